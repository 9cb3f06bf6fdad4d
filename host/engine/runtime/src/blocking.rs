//! For a thread that waits for a future by parking, and has something else to look at between its waits.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Polls once. If the future is pending, it unparks this thread when it is worth polling again.
pub fn poll_on_this_thread<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    thread_local! {
        static WAKER: Waker = Arc::new(Unpark(thread::current())).into();
    }
    WAKER.with(|waker| future.poll(&mut Context::from_waker(waker)))
}
