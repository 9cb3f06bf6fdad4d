//! Gives a GPU's unused memory back to the driver, so that other processes can have it.
//!
//! Memory that is freed stays in its pool for [a few seconds](KEPT_FOR), and then a thread of this module
//! releases it, whether or not the GPU has work. It releases a small piece at a time and pauses between two, so
//! no allocation and no launch waits for more than one piece. The same thread pins memory for those who could not
//! wait for that.

use std::sync::Arc;
use std::thread::{JoinHandle, sleep};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use warpbox_device::{Code, Result};

use super::idle::KEPT_FOR;
use super::{DeviceMemory, PinnedMemory};
use crate::activity::OpenGpus;

/// How often it looks for unused memory.
const PERIOD: Duration = Duration::from_millis(250);
/// Long enough for a thread that waits for the driver's lock to wake and take it.
const PAUSE: Duration = Duration::from_micros(100);
/// Freeing waits for running kernels, so launches are held back for at most this long in each period, to let
/// those end. That is two slices of a shared GPU's time.
const LONGEST_HOLD: Duration = Duration::from_millis(4);
/// How long it goes on freeing once no kernel runs. Launches wait meanwhile.
const LONGEST_QUIET: Duration = Duration::from_millis(4);

/// Dropping it ends its thread.
pub(crate) struct Trimmer {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Trimmer {
    pub fn start(
        memory: Arc<DeviceMemory>,
        pinned: Arc<PinnedMemory>,
        gpus: &'static OpenGpus,
    ) -> Result<Self> {
        let (stop, stopped) = bounded(1);
        let builder = std::thread::Builder::new().name("warpbox-trim".into());
        let thread = builder.spawn(move || serve(&memory, &pinned, gpus, &stopped));
        let thread =
            thread.map_err(|error| Code::Other.because(format!("cannot start a thread: {error}")))?;
        Ok(Self { stop, thread: Some(thread) })
    }
}

impl Drop for Trimmer {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

fn serve(memory: &DeviceMemory, pinned: &PinnedMemory, gpus: &OpenGpus, stopped: &Receiver<()>) {
    while stopped.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
        if let Err(error) = pinned.catch_up() {
            tracing::debug!("no more memory is pinned: {}", error.message());
        }
        while stopped.is_empty() && memory.unmap_one(KEPT_FOR) {
            sleep(PAUSE);
        }
        // A GPU that is quiet by itself gets as many spells as it takes, and a busy one gets one in a period.
        let mut was_quiet = true;
        while was_quiet && stopped.is_empty() && (memory.has_stale_slab() || pinned.has_stale_slab()) {
            let mut quiet = gpus.reserve_all(Duration::ZERO);
            was_quiet = quiet.is_some();
            if !was_quiet {
                quiet = gpus.reserve_all(LONGEST_HOLD);
            }
            let start = Instant::now();
            while quiet.is_some()
                && start.elapsed() < LONGEST_QUIET
                && (memory.free_stale_slab() || pinned.free_stale_slab())
            {}
            drop(quiet);
            sleep(LONGEST_QUIET);
        }
    }
}
