//! Makes running guests yield, so that one which spins holds up no other and can be stopped.

use std::sync::Arc;
use std::thread::Thread;
use std::time::Duration;

use wasmtime::Engine;

/// The executor's time slice: a guest that computes yields this often, and other tenants' tasks then get their
/// turn.
const TICK: Duration = Duration::from_millis(1);
/// After each so many ticks, the thread sleeps if there is no guest.
const IDLE_TICKS: u32 = 100;

pub(super) struct Ticker {
    /// Each running guest holds a clone. The thread ends once it finds none at all.
    guests: Option<Arc<()>>,
    thread: Thread,
}

impl Ticker {
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let guests = Arc::new(());
        let watched = Arc::downgrade(&guests);
        let tick = move || {
            while watched.strong_count() > 0 {
                if watched.strong_count() == 1 {
                    std::thread::park();
                }
                for _ in 0..IDLE_TICKS {
                    std::thread::sleep(TICK);
                    engine.increment_epoch();
                }
            }
        };
        let thread = std::thread::Builder::new().name("warpbox-epoch".into()).spawn(tick)?.thread().clone();
        Ok(Self { guests: Some(guests), thread })
    }

    /// It ticks until the result is dropped.
    pub fn run(&self) -> impl Sized + use<> {
        let guest = self.guests.clone();
        self.thread.unpark();
        guest
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.guests = None;
        self.thread.unpark();
    }
}
