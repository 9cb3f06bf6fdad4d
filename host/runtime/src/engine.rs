//! Carries out the scheduler's orders on the device, and tells it what the device did.
//!
//! Whoever has something to say does this work under one lock: a caller as it submits, a waiter as
//! it spins, and otherwise a background thread. So a short wait involves no sleeping thread.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use warpbox_compile::Compiler;
use warpbox_device::{Code, Device, Error, Event, Finished, Operation, Result, Variant, Work};
use warpbox_sched::{BufferId, Event as News, Op, Order, Scheduler, Ticket};

use crate::job::{Job, Task};
use crate::record::{Recorder, Stats};
use crate::signal::Signal;
use crate::storage::Allocation;
use crate::tenant::Account;

/// How long a waiter watches a GPU before it sleeps. Waking costs tens of microseconds.
const SPIN: Duration = Duration::from_millis(2);

pub(crate) struct Engine {
    pub device: Box<dyn Device>,
    pub compiler: Arc<Compiler>,
    pub variant: Variant,
    state: Mutex<State>,
    signal: Arc<Signal>,
    epoch: Instant,
}

pub(crate) struct State {
    scheduler: Scheduler<Job>,
    /// Allocations whose last handle is gone, until the scheduler frees them.
    released: FxHashMap<BufferId, Allocation>,
    pub stats: Stats,
    pub recorder: Option<Recorder>,
    /// When the background thread will wake by itself.
    alarm: Option<Duration>,
    events: Vec<Event>,
    batch: Vec<Operation>,
}

impl Engine {
    pub fn start(
        device: Box<dyn Device>,
        compiler: Arc<Compiler>,
        signal: Arc<Signal>,
        config: &crate::Config,
    ) -> Result<Arc<Self>> {
        let (released, stats, alarm, events, batch) = Default::default();
        let (scheduler, recorder) =
            (Scheduler::new(config.cancel_grace), config.record.then(Recorder::default));
        let state = Mutex::new(State { scheduler, released, stats, recorder, alarm, events, batch });
        let engine = Arc::new(Self {
            device,
            compiler,
            variant: config.variant,
            state,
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
            engine.pump(&mut state);
            state.scheduler.handle(engine.epoch.elapsed(), News::Tick);
            state.alarm = state.scheduler.deadline();
            engine.carry_out(&mut state);
            alarm = state.alarm.and_then(|deadline| engine.epoch.checked_add(deadline));
        }
    }

    /// Drops a reference while the background thread holds none. If it is the last, the device so
    /// closes on this thread, and not behind the back of a process that is exiting.
    pub fn let_go(self: Arc<Self>) {
        let signal = self.signal.clone();
        let _asleep = signal.awake.lock();
        drop(self);
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn submit(&self, op: Op<Job>) {
        let (account, held_bytes) = (op.work.account.clone(), op.work.held_bytes);
        let state = &mut *self.state();
        if let Task::Launch { kernel, .. } = &op.work.task {
            state.stats.launches += 1;
            state.stats.global_checks_kept += kernel.global_accesses() as u64;
            state.stats.private_checks_kept += kernel.private_accesses() as u64;
        }
        if let Some(recorder) = &mut state.recorder {
            recorder.submitted(op.work.task.name(), &op.accesses);
        }
        let (_, weight) = state.scheduler.submit(self.epoch.elapsed(), op);
        account.queued(weight, held_bytes);
        self.carry_out(state);
    }

    pub fn release(&self, allocation: Allocation) {
        let (state, id) = (&mut *self.state(), allocation.id);
        state.released.insert(id, allocation);
        state.scheduler.handle(self.epoch.elapsed(), News::Released(id));
        self.carry_out(state);
    }

    pub fn cancel(&self, account: &Arc<Account>, error: &Error) {
        let state = &mut *self.state();
        state.scheduler.cancel(self.epoch.elapsed(), error, |job| Arc::ptr_eq(&job.account, account));
        self.carry_out(state);
    }

    /// Watches the device for a moment, in the hope that `ready` soon gives a value.
    pub fn spin<T>(&self, ready: &mut impl FnMut() -> Option<T>) -> Option<T> {
        // The CPU device has better use for the core.
        if !self.device.info().accelerated {
            return None;
        }
        self.signal.spinners.fetch_add(1, SeqCst);
        let (start, mut value) = (Instant::now(), None);
        while value.is_none() && start.elapsed() < SPIN {
            if let Some(mut state) = self.state.try_lock() {
                self.pump(&mut state);
            }
            std::hint::spin_loop();
            value = ready();
        }
        self.signal.spinners.fetch_sub(1, SeqCst);
        self.pump(&mut self.state());
        value
    }

    fn pump(&self, state: &mut State) {
        self.device.poll(&mut state.events);
        if state.events.is_empty() {
            return;
        }
        let (now, mut events) = (self.epoch.elapsed(), std::mem::take(&mut state.events));
        for event in events.drain(..) {
            let news = match event {
                Event::Started(id) => News::Started(Ticket(id)),
                Event::Finished(finished) => state.harvest(finished),
            };
            state.scheduler.handle(now, news);
            self.carry_out(state);
        }
        state.events = events;
    }

    fn carry_out(&self, state: &mut State) {
        while let Some(order) = state.scheduler.next_order() {
            match order {
                Order::Run { ticket, part, after } => state.run(ticket, part, &after),
                Order::Cancel(ticket) => {
                    self.device.submit(&mut state.batch);
                    self.device.cancel(ticket.0);
                }
                Order::Resolve { op, work, weight, outcome } => {
                    if let Some(recorder) = &mut state.recorder {
                        recorder.retired(op, outcome.error());
                    }
                    work.account.clone().retired(op, work, weight, outcome);
                }
                Order::Free(id) => state
                    .released
                    .remove(&id)
                    .into_iter()
                    .for_each(|allocation| allocation.free(&*self.device)),
            }
        }
        if !state.batch.is_empty() {
            self.device.submit(&mut state.batch);
        }
        if let Some(deadline) =
            state.scheduler.deadline().filter(|deadline| state.alarm.is_none_or(|alarm| *deadline < alarm))
        {
            state.alarm = Some(deadline);
            self.signal.raise();
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.signal.is_closed.store(true, SeqCst);
        self.signal.raise();
    }
}

impl State {
    fn run(&mut self, ticket: Ticket, part: u64, after: &[Ticket]) {
        let Some(job) = self.scheduler.work(ticket.op()) else { return };
        let Some(work) = job.task.work(part) else { return };
        match &work {
            Work::Launch(..) => self.stats.parts += 1,
            Work::Upload { from, .. } => self.stats.bytes_uploaded += from.range.len() as u64,
            Work::Download { to, .. } => self.stats.bytes_downloaded += (**to).as_ref().len() as u64,
            Work::Copy { .. } | Work::Fill { .. } => {}
        }
        // A launch has a promise only for its time.
        let is_asked = job.promise.is_some() && matches!(work, Work::Launch(..));
        let timed = is_asked || self.recorder.as_ref().is_some_and(|recorder| recorder.holds(ticket.op()));
        self.batch.push(Operation {
            id: ticket.0,
            after: after.iter().map(|ticket| ticket.0).collect(),
            timed,
            work,
        });
    }

    /// Keeps what an operation gave, and returns what the scheduler must know of it.
    fn harvest(
        &mut self,
        Finished { id, result, downloaded, timing, removed, printed }: Finished,
    ) -> News<Error> {
        let ticket = Ticket(id);
        if let Some(job) = self.scheduler.work(ticket.op()) {
            job.fruit.bytes = downloaded;
            job.fruit.elapsed += timing.map(|timing| timing.duration).unwrap_or_default();
            if job.fruit.removed.replace(removed).is_none() {
                self.stats.count_removed(removed);
            }
            let all = &mut job.fruit.printed;
            all.is_cut |= 8 * all.records.len() as u64 >= job.account.limits.printf_output
                && !printed.records.is_empty();
            all.records.extend(printed.records.iter().filter(|_| !all.is_cut));
            all.is_cut |= printed.is_cut;
        }
        if let Some((recorder, timing)) = self.recorder.as_mut().zip(timing) {
            recorder.ran(ticket.op(), timing);
        }
        match result {
            Err(error) if error.code() == Code::DeviceLost => News::DeviceLost(error),
            result => News::Finished(ticket, result),
        }
    }
}
