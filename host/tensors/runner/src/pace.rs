//! Lets other tasks run during a call whose work need never wait, so that its time limit can stop it too.

use std::future::poll_fn;
use std::task::Poll;

const STEPS: u32 = 16;

#[derive(Default)]
pub struct Pace(u32);

impl Pace {
    pub async fn step(&mut self) {
        self.0 += 1;
        poll_fn(|context| {
            if self.0 < STEPS {
                return Poll::Ready(());
            }
            self.0 = 0;
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await
    }
}
