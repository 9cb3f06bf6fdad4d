//! Launches: their arguments, how they are divided among devices, and how they are queued.

mod arguments;
mod call;
mod division;
mod kernel;
mod pace;
mod queued;

pub use self::arguments::{Arg, Packed, Pointer};
pub use self::division::Split;
pub(crate) use self::kernel::Prepared;
pub use self::kernel::{Kernel, Parameter, Timing};
pub(crate) use self::pace::Pace;
pub(crate) use self::queued::Queued;

pub(crate) const MAX_THREADS_PER_BLOCK: u32 = 1024;
