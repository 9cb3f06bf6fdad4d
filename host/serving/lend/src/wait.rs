//! Runs a future of the runtime on this thread, for as long as its borrower is there.

use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use warpbox_remote::link::Link;
use warpbox_runtime::{Code, Result, poll_on_this_thread};

/// How often a waiting thread checks that its borrower is still there. It bounds how long a session outlasts its
/// link.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub fn wait<T>(link: &Link, future: impl Future<Output = Result<T>>) -> Result<T> {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(result) = poll_on_this_thread(future.as_mut()) {
            return result;
        }
        link.outlook().map_err(|_| Code::Cancelled.because("the borrower has gone"))?;
        std::thread::park_timeout(POLL_INTERVAL);
    }
}
