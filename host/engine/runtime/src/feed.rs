//! How a borrower hears of its operations, in place of the failures and the output that are kept for a guest.

use std::time::Duration;

use warpbox_device::{Printed, Result};
use warpbox_ptx::Removed;

/// Called under the runtime's lock, as an operation retires.
pub(crate) type Feed = Box<dyn Fn(Report) + Send + Sync>;

pub enum Report {
    /// Of one piece of a launch.
    Launch {
        tag: u64,
        step: Option<u32>,
        result: Result<()>,
        elapsed: Duration,
        removed: Removed,
        printed: Printed,
    },
    /// Some [`Reading`](crate::lending::Reading) may be over.
    Read,
}
