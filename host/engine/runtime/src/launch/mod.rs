//! Launches: from a guest's arguments to work in the engine's queue.
//!
//! A guest's launch, a launch for a matrix product, a borrower's and a plan's all go one way. On the caller's thread,
//! each is
//!
//! 1. checked (`typed`, `arguments`), with addresses that only *stand in* for its buffers;
//! 2. proved ([`crate::checked`]), which gives the bytes that it may touch;
//! 3. placed, and perhaps divided into *pieces* (`division`), each an operation with its own proof and device;
//! 4. given its code and queued (`pipeline`): alone, or if it is short, as a [step](crate::step) of a segment.
//!
//! A piece gets real addresses as it starts, so it can be placed before it has any memory. It goes to its
//! device in *parts*: boxes of blocks that end soon, so that it can be stopped, and can take turns ([`crate::turns`])
//! with other tenants' work.

mod arguments;
mod descriptor;
mod division;
mod kernel;
mod loan;
mod number;
mod pipeline;
mod product;
mod typed;
mod unguarded;

pub use self::arguments::{Arg, Packed, Pointer};
pub(crate) use self::descriptor::Described;
pub use self::descriptor::Descriptor;
pub use self::kernel::{Kernel, Parameter, Timing};
pub use self::loan::{Deferred, Launched, Loan, LoanedView, Window};
pub use self::number::Number;
pub(crate) use self::pipeline::{Runner, Submission};
pub(crate) use self::product::product_shape;
pub use self::typed::{TypedArg, TypedPointer, convert_arguments};
pub(crate) use self::typed::{check_output, convert_number};
