//! The processor time that work takes, so that its owner can be charged for it.

use std::time::Duration;

use cpu_time::ThreadTime;

/// Runs `work`, and also returns the processor time that this thread spent on it. Waiting is free.
pub fn with_processor_time<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = ThreadTime::now();
    let result = work();
    (result, start.elapsed())
}
