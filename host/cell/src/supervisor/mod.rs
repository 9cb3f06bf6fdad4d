//! The supervisor's side.

mod backoff;
mod devices;
mod invoke;
mod news;
mod placement;
mod process;
mod state;

use std::collections::BTreeMap;
use std::os::unix::fs::DirBuilderExt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use warpbox_compile::Cache;

use self::state::State;
use crate::helper::Helper;
use crate::wire::ToCell;
use crate::{CellStatus, Error, ErrorKind, Event, Function, Options, Result, Usage, layout};

const MAX_EVENTS: usize = 1 << 16;
/// How often to look for a back-off that is over, or a cell that is idle.
const TICK: Duration = Duration::from_millis(50);
/// How long a shutdown waits for killed processes to be gone.
const EXIT_TIME: Duration = Duration::from_secs(5);

/// All the cells of one machine. Clones share them, and they are killed when the last is dropped.
#[derive(Clone)]
pub struct Cells {
    state: Arc<Mutex<State>>,
    /// Told whenever what someone waits for may have come about.
    changed: Arc<Notify>,
    helper: Arc<Helper>,
}

impl Cells {
    /// Returns once every shared cell is ready, or with the reason why one cannot start. It needs a
    /// tokio runtime with I/O and timers. Events that are not taken promptly are dropped.
    pub async fn start(options: Options) -> Result<(Self, mpsc::Receiver<Event>)> {
        let (options, helper, devices) = in_background(move || {
            let scratch = &options.scratch_directory;
            let _ = std::fs::remove_dir_all(scratch);
            let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(scratch);
            made.map_err(|error| Error::internal(format!("cannot make {}: {error}", scratch.display())))?;
            let cache = Cache::open(options.cache_directory.as_deref());
            let helper = Helper::new(options.program.clone(), cache, options.limits.clone(), 1)?;
            let devices = devices::resolve(&options.devices, || helper.list_gpus())?;
            Ok((options, Arc::new(helper), devices))
        })
        .await?;
        let ((sender, events), changed) = (mpsc::channel(MAX_EVENTS), Arc::new(Notify::new()));
        let state = Arc::new_cyclic(|this| {
            Mutex::new(State::new(this.clone(), options, devices, sender, changed.clone()))
        });
        tokio::spawn(keep_house(Arc::downgrade(&state)));
        let cells = Self { state, changed, helper };
        let started =
            cells.until(|state| state.first_failure().map(Err).or(state.is_ready().then_some(Ok(())))).await;
        if started.is_err() {
            cells.shutdown(Duration::ZERO).await;
        }
        started.map(|()| (cells, events))
    }

    /// Compiles the component into the cache, in a process with limits, and checks its imports and
    /// exports, its files' paths and its variables' names. `version` is not looked at.
    pub async fn validate(&self, function: &Function) -> Result<()> {
        layout::check(function)?;
        let (helper, component) = (self.helper.clone(), function.component.clone());
        in_background(move || helper.load(&component).map(drop)).await
    }

    /// Frees what cells hold for a version, once its requests have ended. It may be invoked again.
    pub fn retire(&self, version: u64) {
        self.state.lock().cells.values().for_each(|cell| cell.send(ToCell::Retire { version }));
    }

    /// Stops a tenant's requests, and forgets its cells, its stored data and its usage.
    pub fn forget(&self, tenant: &str) {
        self.state.lock().forget(tenant);
    }

    /// By tenant. A request is counted when it ends, and ten times a second while it runs.
    pub fn usage(&self) -> BTreeMap<String, Usage> {
        self.state.lock().usage()
    }

    pub fn status(&self) -> Vec<CellStatus> {
        self.state.lock().status()
    }

    /// Whether every device has a shared cell that is ready.
    pub fn is_ready(&self) -> bool {
        self.state.lock().is_ready()
    }

    /// Refuses new requests, gives the running ones `grace` to end, and then ends every cell.
    pub async fn shutdown(&self, grace: Duration) {
        self.state.lock().is_closing = true;
        self.changed.notify_waiters();
        let drained =
            self.until(|state| state.cells.values().all(|cell| cell.requests.is_empty()).then_some(()));
        let _ = tokio::time::timeout(grace, drained).await;
        let scratch = {
            let mut state = self.state.lock();
            let stopped = ErrorKind::Cancelled.because("the server shut down before the function ended");
            while let Some(&id) = state.cells.keys().next() {
                state.remove(id, &stopped);
            }
            state.options.scratch_directory.clone()
        };
        let _ =
            tokio::time::timeout(EXIT_TIME, self.until(|state| (state.processes == 0).then_some(()))).await;
        let _ = in_background(move || std::fs::remove_dir_all(scratch).map_err(Error::internal)).await;
    }

    async fn until<T>(&self, mut ready: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(value) = ready(&mut self.state.lock()) {
                return value;
            }
            changed.await;
        }
    }
}

async fn keep_house(state: Weak<Mutex<State>>) {
    while state.upgrade().map(|state| state.lock().reconcile()).is_some() {
        tokio::time::sleep(TICK).await;
    }
}

async fn in_background<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}
