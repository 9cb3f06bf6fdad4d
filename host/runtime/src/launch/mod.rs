//! Launches: their arguments, how they are divided among devices, and how they are queued.

mod arguments;
mod call;
mod descriptor;
mod division;
mod kernel;
mod loan;
mod pace;
mod product;
mod queued;
mod unguarded;

pub use self::arguments::{Arg, Packed, Pointer};
pub use self::descriptor::Descriptor;
pub use self::division::Split;
pub(crate) use self::kernel::Prepared;
pub use self::kernel::{Kernel, Parameter, Timing};
pub use self::loan::{Loan, Window};
pub(crate) use self::pace::Pace;
pub(crate) use self::queued::Queued;
pub(crate) use self::unguarded::{Fallback, Instance};

pub(crate) const MAX_THREADS_PER_BLOCK: u32 = 1024;
