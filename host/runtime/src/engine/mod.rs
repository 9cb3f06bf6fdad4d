//! Carries out the scheduler's commands on the devices, and tells it what they did.
//!
//! Whoever has something to say does this work under one lock: a caller as it submits, a waiter as
//! it spins, and otherwise a background thread. So a short wait involves no sleeping thread.

mod dispatch;
mod harvest;
mod sites;
mod transfers;

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use warpbox_compile::Compiler;
use warpbox_device::{Code, Error, Event, Operation, Result};
use warpbox_sched::fleet::{Fleet, HolderId, Need, Request};
use warpbox_sched::{BufferId, Event as News, Ticket};

pub(crate) use self::sites::Parcel;
use self::sites::Sites;
use crate::Config;
use crate::account::Account;
use crate::devices::Devices;
use crate::job::Job;
use crate::library::Library;
use crate::record::Recorder;
use crate::signal::Signal;
use crate::stats::Stats;
use crate::storage::Charge;

/// How long a waiter watches a GPU before it sleeps. Waking costs tens of microseconds.
const SPIN: Duration = Duration::from_millis(2);
/// For the same reason, it tries for the lock this often before it sleeps: some tens of microseconds.
const LOCK_TRIES: usize = 1000;
/// While calls keep coming, the background thread leaves the devices to them for this long at a time.
/// Waking it for each result would cost the device's thread a system call, and the caller the lock.
const DOZE: Duration = Duration::from_micros(250);

pub(crate) struct Engine {
    pub library: Library,
    state: Mutex<State>,
    pub devices: Devices,
    pub compiler: Arc<Compiler>,
    pub config: Config,
    /// The bytes of buffers that lie in the host's memory, with those that only queued work still needs.
    host_bytes: Arc<AtomicU64>,
    /// The order in which the next launch that is too large goes through its pieces.
    pub pages_backwards: AtomicBool,
    max_spinners: usize,
    signal: Arc<Signal>,
    epoch: Instant,
}

pub(crate) struct State {
    pub fleet: Fleet<Job>,
    sites: Sites,
    /// Buffers whose last handle is gone, until the scheduler has done with them.
    released: FxHashMap<BufferId, Charge>,
    /// Operations that could not be made ready, and so only keep their places on a device.
    stillborn: FxHashMap<Ticket, Error>,
    pub stats: Stats,
    pub recorder: Option<Recorder>,
    /// The first loss of a device, and the tenant whose work brought it about.
    pub loss: Option<(Error, Option<String>)>,
    has_failed_transfer: bool,
    /// When the background thread will wake by itself.
    alarm: Option<Duration>,
    /// Operations queued since it last looked.
    submissions: usize,
    events: Vec<Event>,
    /// What goes to one device next.
    batch: (usize, Vec<Operation>),
}

impl Engine {
    pub fn start(
        devices: Devices,
        compiler: Arc<Compiler>,
        signal: Arc<Signal>,
        config: &Config,
    ) -> Result<Arc<Self>> {
        let (released, stillborn, stats, loss, alarm, submissions, events, batch) = Default::default();
        let fleet = Fleet::new(devices.measure()?, config.policy, config.evicted_memory, config.cancel_grace);
        let (sites, recorder) = (Sites::default(), config.record.then(|| Recorder::new(devices.len())));
        // The CPU device has better use for the cores.
        let is_accelerated = devices.iter().all(|device| device.info().accelerated);
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let engine = Arc::new(Self {
            max_spinners: if is_accelerated { cores.div_ceil(2) } else { 0 },
            library: Library::default(),
            host_bytes: sites.host_bytes.clone(),
            state: Mutex::new(State {
                fleet,
                sites,
                released,
                stillborn,
                stats,
                recorder,
                loss,
                has_failed_transfer: false,
                alarm,
                submissions,
                events,
                batch,
            }),
            devices,
            compiler,
            config: config.clone(),
            pages_backwards: AtomicBool::new(false),
            signal: signal.clone(),
            epoch: Instant::now(),
        });
        let weak = Arc::downgrade(&engine);
        let spawned = std::thread::Builder::new()
            .name("warpbox-engine".into())
            .spawn(move || Self::serve(&weak, &signal));
        spawned
            .map_err(|error| Code::Other.because(format!("cannot start the runtime's thread: {error}")))?;
        Ok(engine)
    }

    fn serve(engine: &Weak<Self>, signal: &Signal) {
        let mut alarm = None;
        while !signal.is_closed.load(SeqCst) {
            signal.wait(alarm);
            let _awake = signal.awake.lock();
            let Some(engine) = engine.upgrade() else { return };
            let mut state = engine.state();
            let dozes = std::mem::take(&mut state.submissions) > 1;
            signal.is_dozing.store(dozes, SeqCst);
            engine.pump(&mut state);
            state.fleet.handle(engine.now(), News::Tick);
            state.alarm = state.fleet.deadline().into_iter().chain(dozes.then(|| engine.now() + DOZE)).min();
            engine.carry_out(&mut state);
            alarm = state.alarm.and_then(|deadline| engine.epoch.checked_add(deadline));
        }
    }

    /// Drops a reference while the background thread holds none. If it is the last, the devices so
    /// close on this thread, and not behind the back of a process that is exiting.
    pub fn let_go(self: Arc<Self>) {
        let signal = self.signal.clone();
        let _asleep = signal.awake.lock();
        drop(self);
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        let tries = if self.max_spinners > 1 { LOCK_TRIES } else { 0 };
        for _ in 0..tries {
            match self.state.try_lock() {
                Some(state) => return state,
                None => std::hint::spin_loop(),
            }
        }
        self.state.lock()
    }

    pub fn now(&self) -> Duration {
        self.epoch.elapsed()
    }

    /// Whether the host holds more of the buffers than it is meant to, until queued work has run.
    pub fn is_host_full(&self) -> bool {
        self.host_bytes.load(SeqCst) > self.config.evicted_memory
    }

    /// Queues a tenant's operation on a device. `make` gets the holder of each need.
    pub fn submit(
        &self,
        state: &mut State,
        device: usize,
        needs: &[Need],
        request: Request,
        make: impl FnOnce(&[HolderId]) -> Job,
    ) {
        let mut owner = None;
        let (_, weight) = state.fleet.submit(self.now(), device, needs, request, |holders| {
            let job = make(holders);
            owner = Some((job.account.clone(), job.held_bytes));
            job
        });
        owner.into_iter().for_each(|(account, bytes)| account.queued(weight, bytes));
        self.carry_out(state);
        state.submissions += 1;
        if self.signal.is_dozing.load(SeqCst) {
            self.pump(state);
        }
    }

    pub fn release(&self, buffer: BufferId, charge: Charge) {
        let state = &mut *self.state();
        state.released.insert(buffer, charge);
        state.fleet.release(self.now(), buffer);
        self.carry_out(state);
    }

    pub fn cancel(&self, account: &Arc<Account>, error: &Error) {
        self.cancel_some(error, |job| Arc::ptr_eq(&job.account, account));
    }

    pub fn cancel_some(&self, error: &Error, is_doomed: impl Fn(&Job) -> bool) {
        let state = &mut *self.state();
        state.fleet.cancel(self.now(), error, is_doomed);
        self.carry_out(state);
    }

    /// A caller is about to sleep, and will not look at the devices.
    pub fn rouse(&self) {
        if self.signal.is_dozing.load(SeqCst) {
            self.state().submissions = 0;
            self.signal.raise();
        }
    }

    /// Watches the devices for a moment, in the hope that `ready` soon gives a value.
    pub fn spin<T>(&self, ready: &mut impl FnMut() -> Option<T>) -> Option<T> {
        let join = |spinners: usize| (spinners < self.max_spinners).then_some(spinners + 1);
        self.signal.spinners.try_update(SeqCst, SeqCst, join).ok()?;
        let (start, mut value) = (Instant::now(), None);
        while value.is_none() && start.elapsed() < SPIN {
            if self.signal.has_news.load(SeqCst)
                && let Some(mut state) = self.state.try_lock()
            {
                self.pump(&mut state);
            }
            std::hint::spin_loop();
            value = ready();
        }
        self.signal.spinners.fetch_sub(1, SeqCst);
        if self.signal.has_news.load(SeqCst) {
            self.pump(&mut self.state());
        }
        value
    }

    fn pump(&self, state: &mut State) {
        self.signal.has_news.store(false, SeqCst);
        let mut events = std::mem::take(&mut state.events);
        for (index, device) in self.devices.iter().enumerate() {
            device.poll(&mut events);
            let now = if events.is_empty() { continue } else { self.now() };
            for event in events.drain(..) {
                let news = state.harvest(now, index, event);
                state.fleet.handle(now, news);
                self.carry_out(state);
            }
        }
        state.events = events;
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.signal.is_closed.store(true, SeqCst);
        self.signal.raise();
    }
}
