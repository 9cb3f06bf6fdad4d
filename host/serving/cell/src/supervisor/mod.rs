//! The supervisor's side: [`Cells`] keeps each device's cells running, and gives each request to one.
//!
//! All that it knows is in one [`State`], under one lock, which is never held while waiting. Callers wait for
//! that state to change, and look again. A request goes to one cell, once: if the cell is lost, the request fails.
//!
//! From the bottom up: `request`, `cell` and `tenant` are the state's records, and `process` runs one cell's
//! process. `state` starts and ends cells, `placement` chooses one for a request, `news` acts on what cells say,
//! and `invoke` starts a request.

mod backoff;
mod cell;
mod deployers;
mod devices;
mod events;
mod invoke;
mod news;
mod placement;
mod process;
mod request;
mod state;
mod tenant;

use std::collections::BTreeMap;
use std::os::unix::fs::DirBuilderExt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use warpbox_compile::Cache;

use self::deployers::Deployers;
use self::events::Events;
use self::state::State;
use crate::helper::Helper;
use crate::{CellStatus, Error, ErrorKind, Event, Function, Options, Result, Tenant, Usage, layout};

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
    deployers: Arc<Mutex<Deployers>>,
}

impl Cells {
    /// Returns once every shared cell is ready, or with the reason why one cannot start. It needs a
    /// tokio runtime with I/O and timers. If events are not taken promptly, a tenant that prints much loses lines.
    pub async fn start(options: Options) -> Result<(Self, mpsc::Receiver<Event>)> {
        let (options, helper, devices) = in_background(move || {
            let scratch = &options.scratch_directory;
            let _ = std::fs::remove_dir_all(scratch);
            let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(scratch);
            made.map_err(|error| Error::internal(format!("cannot make {}: {error}", scratch.display())))?;
            let cache = Cache::open(options.cache_directory.as_deref());
            let helper = Helper::new(options.program.clone(), cache, &options.limits.run.settings(), 1)?;
            let devices = devices::resolve(&options.devices, || helper.list_gpus())?;
            Ok((options, Arc::new(helper), devices))
        })
        .await?;
        let (sender, events) = Events::start();
        let changed = Arc::new(Notify::new());
        let state = Arc::new_cyclic(|this| {
            Mutex::new(State::new(this.clone(), options, devices, sender, changed.clone()))
        });
        tokio::spawn(reconcile_periodically(Arc::downgrade(&state)));
        let cells = Self { state, changed, helper, deployers: Arc::default() };
        let started = cells
            .until(|state| match state.first_failure() {
                Some(error) => Some(Err(error)),
                None if state.is_ready() => Some(Ok(())),
                None => None,
            })
            .await;
        if started.is_err() {
            cells.shutdown(Duration::ZERO).await;
        }
        started.map(|()| (cells, events))
    }

    /// Compiles the component into the cache, in a process with limits, and checks its imports and
    /// exports, its files' paths and its variables' names. `version` is not looked at.
    ///
    /// It takes its turn by the tenant's weight, and the result must fit in the tenant's `code-memory`. Dropping
    /// the future stops the compiler.
    pub async fn validate_for(&self, tenant: &Tenant, function: &Function) -> Result<()> {
        layout::check(function)?;
        let helper = self.helper.clone();
        let component = function.component.clone();
        let owner = self.deployers.lock().owner(tenant);
        let ticket = warpbox_compile::submit(owner, move || helper.load(&component).map(drop));
        ticket.wait().await?
    }

    /// The same at the least weight, and leaving it to the cell that loads it to apply `code-memory`.
    pub async fn validate(&self, function: &Function) -> Result<()> {
        let tenant = Tenant { code_memory: u64::MAX, ..Tenant::named(function.tenant.as_str()) };
        self.validate_for(&tenant, function).await
    }

    /// Frees what cells hold for a version, once its requests have ended. It may be invoked again.
    pub fn retire(&self, version: u64) {
        for cell in self.state.lock().cells.values_mut() {
            cell.retire(version);
        }
    }

    /// Stops a tenant's requests, and forgets its cells, its stored data and its usage.
    pub fn forget(&self, tenant: &str) {
        self.deployers.lock().forget(tenant);
        let mut state = self.state.lock();
        state.forget(tenant);
        state.events.forget(tenant);
    }

    pub fn device_count(&self) -> usize {
        self.state.lock().devices.len()
    }

    /// The index of the device whose cells run a tenant's requests.
    pub fn device_of(&self, tenant: &str) -> usize {
        self.state.lock().device_of(tenant)
    }

    /// By tenant. A request is counted when it ends, and ten times a second while it runs.
    pub fn usage(&self) -> BTreeMap<String, Usage> {
        let mut usage = self.state.lock().usage();
        for (tenant, time) in self.deployers.lock().processor_times() {
            usage.entry(tenant.into()).or_default().cpu_time += time;
        }
        usage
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

    /// Waits until `ready` gives a value. It is asked now, and after each change.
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

async fn reconcile_periodically(state: Weak<Mutex<State>>) {
    loop {
        match state.upgrade() {
            Some(state) => state.lock().reconcile(),
            None => return,
        }
        tokio::time::sleep(TICK).await;
    }
}

async fn in_background<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}
