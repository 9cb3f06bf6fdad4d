//! Runs a future of the runtime on this thread, for as long as its borrower is there.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::Duration;

use warpbox_remote::link::Link;
use warpbox_runtime::{Code, Result};

pub const GLANCE: Duration = Duration::from_millis(50);

struct Sleeper(Thread);

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

thread_local! {
    static WAKER: Waker = Arc::new(Sleeper(std::thread::current())).into();
}

pub fn wait<T>(link: &Link, future: impl Future<Output = Result<T>>) -> Result<T> {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(result) = WAKER.with(|waker| future.as_mut().poll(&mut Context::from_waker(waker)))
        {
            return result;
        }
        link.outlook().map_err(|_| Code::Cancelled.because("the borrower has gone"))?;
        std::thread::park_timeout(GLANCE);
    }
}
