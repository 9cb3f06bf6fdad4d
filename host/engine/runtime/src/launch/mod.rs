//! Launches: from a guest's arguments to work in the engine's queue.
//!
//! On the caller's thread, a launch is
//!
//! 1. checked (`typed`, `arguments`), with addresses that only *stand in* for its buffers;
//! 2. proved (`checked`), which gives the bytes that it may touch;
//! 3. placed, and perhaps divided into *pieces* (`division`), each an operation with its own proof and device;
//! 4. queued (`kernel`, `parts`).
//!
//! A piece gets real addresses as it starts, so it can be placed before it has any memory. It goes to its
//! device in *parts*: boxes of blocks that end soon, so that it can be stopped, and can take turns ([`crate::turns`])
//! with other tenants' work.

mod arguments;
mod checked;
mod descriptor;
mod division;
mod kernel;
mod loan;
mod number;
mod parts;
mod product;
mod typed;
mod unguarded;

pub use self::arguments::{Arg, Packed, Pointer};
pub use self::descriptor::Descriptor;
pub use self::kernel::{Kernel, Parameter, Timing};
pub use self::loan::{Deferred, Launched, Loan, LoanedView, Window};
pub use self::number::Number;
pub(crate) use self::product::product_shape;
pub use self::typed::{TypedArg, TypedPointer, convert_arguments};
