//! The worker: one thread for each device, which puts operations on streams and watches them finish.
//!
//! It is an event loop over a dependency graph. Each [`Lane`] is a CUDA stream with the operations on it, and
//! [`placement`] chooses among them. The worker learns of progress from words in host memory that the GPU writes,
//! since the driver's ways to wait would block it. [`sealing`] says when it has those written.
//!
//! # Invariants
//!
//! - It makes no call that waits for a kernel, because it also delivers the cancellation that would end that
//!   kernel. So code is loaded and unloaded only while the GPU is [quiet](crate::activity).
//! - An operation runs after all that it depends on: they have finished, or are ahead of it on its stream, or its
//!   stream waits for an event behind them.
//! - Until the device is closed, each operation ends in exactly one [`Event::Finished`], even if the driver fails.
//!
//! # Life cycle
//!
//! An operation arrives in a [`Command::Run`], and becomes a [`Node`]. It is *joinable* while its dependencies may
//! be on lanes that it can queue behind, and *ready* once they have finished. It is placed from either state, and
//! its node is removed when its lane says that it has finished.
//!
//! The worker serves until [`Command::Close`], when it cancels what is on its lanes and waits for that. If the
//! driver refuses one operation, only that fails. If it fails to order or watch work, the device is lost: the
//! worker stops what still runs, and answers every operation with that error until it is closed.

mod loader;
mod placement;
mod sealing;

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warpbox_device::{Code, Error, Event, Finished, Isolation, Notify, Operation, Result, Work};

use self::loader::{Loader, is_in_unasked_hold};
use self::placement::{Ready, first_bulk};
use self::sealing::Seals;
use crate::activity::{Activity, BusyGuard};
use crate::command::Command;
use crate::driver::{self, Context, Partition, Pinned, Stream};
use crate::graphs::Graphs;
use crate::lane::{CONTROL_BYTES, HOST_BYTES, Lane, LaneRecords};
use crate::memory::DeviceMemory;
use crate::outbox::Outbox;
use crate::program::variants;

/// The most commands that are taken in between two looks at the lanes, so that a flood of them delays no result.
const BURST: usize = 64;
/// How long the worker spins after it last had something to do. Waking a thread takes longer than a brief launch.
const SPIN: Duration = Duration::from_millis(2);
/// After that it sleeps for this fraction of the time that it has been idle, which bounds what a result is late by.
const SLEEP_DIVISOR: u32 = 100;
const LONGEST_SLEEP: Duration = Duration::from_micros(500);
/// How long a lost device waits for its work to stop. It is less than closing waits for the worker.
const STOP_PATIENCE: Duration = Duration::from_secs(1);

/// What the worker is started with.
pub(crate) struct Setup {
    pub context: Arc<Context>,
    pub memory: Weak<DeviceMemory>,
    pub commands: Receiver<Command>,
    pub outbox: Arc<Outbox>,
    pub notify: Notify,
    /// Of all the GPU's launches.
    pub activity: Arc<Activity>,
    /// Of those that are not brief.
    pub lengthy: Arc<Activity>,
    pub partition: Option<Arc<Partition>>,
    /// At least two.
    pub lanes: u32,
    /// Counts the launches that run in graphs.
    pub graph_launches: Arc<AtomicU64>,
    pub max_shared_bytes: u32,
}

/// An operation that has not finished.
struct Node {
    /// Taken when it goes on a stream.
    operation: Option<Operation>,
    lane: Option<usize>,
    /// How many of its dependencies have not finished.
    unfinished: usize,
    dependents: SmallVec<[u64; 2]>,
    is_cancelled: bool,
}

pub(crate) struct Worker {
    setup: Setup,
    /// This worker's parts in [`Setup::activity`] and [`Setup::lengthy`].
    busy: BusyGuard,
    busy_lengthy: BusyGuard,
    lanes: Vec<Lane>,
    seals: Seals,
    /// When the device was opened. Operations are timed from it.
    epoch: driver::Event,
    nodes: FxHashMap<u64, Node>,
    /// Operations that may have become able to join a chain.
    joinable: VecDeque<u64>,
    ready: Ready,
    /// Those that could join a chain but for its stream being full.
    blocked: Vec<u64>,
    graphs: Graphs,
    loader: Loader,
    events: Vec<Event>,
    is_closing: bool,
}

impl Worker {
    pub fn new(setup: Setup) -> Result<Self> {
        let context = &setup.context;
        let count = setup.lanes as usize;
        let control_bytes = (count * CONTROL_BYTES) as u64;
        let controls = context.allocate(control_bytes)?;
        let host = Arc::new(Pinned::new(context, count * HOST_BYTES)?);
        let mut lanes = Vec::new();
        for index in 0..count {
            let stream = Stream::new(context, setup.partition.as_ref(), index >= first_bulk(count))?;
            let records = LaneRecords {
                controls: controls + (index * CONTROL_BYTES) as u64,
                host: host.clone(),
                offset: index * HOST_BYTES,
            };
            lanes.push(Lane::new(context, setup.memory.clone(), stream, index as u32, records));
        }
        let epoch = driver::Event::new(context, true)?;
        lanes[0].stream().record(&epoch)?;
        lanes[0].clear(controls, control_bytes)?;
        let graphs = Graphs::new(context, setup.graph_launches.clone())?;
        Ok(Self {
            busy: BusyGuard::new(setup.activity.clone()),
            busy_lengthy: BusyGuard::new(setup.lengthy.clone()),
            setup,
            lanes,
            seals: Seals::default(),
            epoch,
            nodes: FxHashMap::default(),
            joinable: VecDeque::new(),
            ready: Ready::default(),
            blocked: Vec::new(),
            graphs,
            loader: Loader::default(),
            events: Vec::new(),
            is_closing: false,
        })
    }

    pub fn run(mut self) {
        if let Err(error) = self.serve() {
            tracing::error!("the GPU is lost: {}", error.message());
            self.stop_lanes();
            if !self.is_closing {
                let hint = match *self.setup.context.isolation {
                    Isolation::Shared => "",
                    Isolation::Dedicated => "; a kernel that runs as written may have faulted",
                };
                self.fail_all(&Code::DeviceLost.because(format!("{}{hint}", error.message())));
            }
        }
    }

    fn serve(&mut self) -> Result<()> {
        let mut last_busy = Instant::now();
        while !(self.is_closing && self.is_quiet()) {
            let mut is_busy = false;
            for _ in 0..BURST {
                let Ok(command) = self.setup.commands.try_recv() else { break };
                self.accept(command);
                is_busy = true;
            }
            let has_sent = self.send_next()?;
            self.tend_seals(has_sent)?;
            let now = Instant::now();
            is_busy |= self.poll(now)? || has_sent;
            self.tend_code();
            if is_busy {
                last_busy = now;
            } else if let Some(command) = self.rest(now - last_busy) {
                self.accept(command);
                last_busy = Instant::now();
            }
        }
        Ok(())
    }

    fn is_quiet(&self) -> bool {
        self.lanes.iter().all(Lane::is_empty)
    }

    /// Spins at first; then sleeps, for a small share of the time that the work has taken so far.
    fn rest(&self, idle: Duration) -> Option<Command> {
        let commands = &self.setup.commands;
        if idle < SPIN {
            std::hint::spin_loop();
            None
        } else if self.nodes.is_empty() && self.loader.is_idle() && self.graphs.waiting_since().is_none() {
            Some(commands.recv().unwrap_or(Command::Close))
        } else {
            commands.recv_timeout((idle / SLEEP_DIVISOR).min(LONGEST_SLEEP)).ok()
        }
    }

    fn accept(&mut self, command: Command) {
        match command {
            Command::Run(operation) => self.add(operation),
            Command::Cancel(id) => {
                let Some(node) = self.nodes.get_mut(&id) else { return };
                node.is_cancelled = true;
                if let Some(lane) = node.lane {
                    self.lanes[lane].cancel(|other| other == id);
                }
            }
            Command::Wake => {}
            Command::Load(load) => self.loader.add(load),
            Command::Unload(functions) => self.loader.unloads.extend(functions),
            Command::Close => {
                self.is_closing = true;
                for lane in &mut self.lanes {
                    lane.cancel(|_| true);
                }
            }
        }
    }

    /// Adds an operation to the graph, with only those of its dependencies that have not finished.
    fn add(&mut self, mut operation: Operation) {
        let id = operation.id;
        if let Work::Launch(launch, _) = &operation.work
            && let Ok(variants) = variants(&launch.program)
        {
            variants.improve_for(launch);
        }
        operation.after.retain(|dependency| {
            let Some(node) = self.nodes.get_mut(dependency) else { return false };
            node.dependents.push(id);
            true
        });
        let node = Node {
            unfinished: operation.after.len(),
            operation: Some(operation),
            lane: None,
            dependents: SmallVec::new(),
            is_cancelled: false,
        };
        self.nodes.insert(id, node);
        self.reconsider(id);
    }

    /// Passes on what has happened. Returns whether anything has.
    fn poll(&mut self, now: Instant) -> Result<bool> {
        let mut events = std::mem::take(&mut self.events);
        let is_free = |id| self.nodes.get(&id).is_some_and(|node| node.unfinished == 0);
        for lane in self.lanes.iter_mut().filter(|lane| !lane.is_empty()) {
            lane.poll(now, &self.epoch, &mut events, is_free)?;
        }
        for event in &events {
            let Event::Finished(Finished { id, .. }) = event else { continue };
            let Some(finished) = self.nodes.remove(id) else { continue };
            for dependent in finished.dependents {
                // One on another stream may have been seen to finish first.
                let Some(node) = self.nodes.get_mut(&dependent) else { continue };
                node.unfinished -= 1;
                self.reconsider(dependent);
            }
        }
        let has_news = !events.is_empty();
        if has_news {
            self.joinable.extend(self.blocked.drain(..));
            self.setup.outbox.put(&mut events);
            (self.setup.notify)();
        }
        self.events = events;
        Ok(has_news)
    }

    /// Loads and unloads kernels and records graphs, if the GPU is quiet enough in every partition.
    fn tend_code(&mut self) {
        if self.lanes.iter().all(|lane| lane.launches == 0) {
            self.busy.leave();
        }
        if !self.lanes.iter().any(Lane::has_lengthy_launches) {
            self.busy_lengthy.leave();
        }
        if !self.loader.is_idle() {
            let Setup { activity, context, max_shared_bytes, .. } = &self.setup;
            activity.while_quiet(|| {
                self.graphs.forget_unloaded();
                self.loader.work(context, *max_shared_bytes);
            });
        }
        self.busy.hold(self.loader.holds_launches());
        self.graphs.grant_wish(&self.setup.lengthy, self.lanes[0].stream());
        self.busy_lengthy.hold(self.graphs.waiting_since().is_some_and(is_in_unasked_hold));
    }

    /// A failed call need not have broken the context. Kernels would then run on with nobody to cancel them, and
    /// copies would use memory that their owners have been told is free.
    fn stop_lanes(&mut self) {
        let start = Instant::now();
        loop {
            for lane in &mut self.lanes {
                lane.abandon();
            }
            if self.is_quiet() || start.elapsed() > STOP_PATIENCE {
                return;
            }
            std::thread::sleep(LONGEST_SLEEP);
        }
    }

    /// Answers everything, now and later, with the error that broke the context.
    fn fail_all(&mut self, error: &Error) {
        let mut ids: Vec<u64> = self.nodes.drain().map(|(id, _)| id).collect();
        self.loader.give_up();
        self.busy.hold(false);
        self.busy_lengthy.hold(false);
        self.busy.leave();
        self.busy_lengthy.leave();
        loop {
            let failed = |id| Event::Finished(Finished::new(id, Err(error.clone())));
            self.setup.outbox.put(&mut ids.drain(..).map(failed).collect());
            (self.setup.notify)();
            match self.setup.commands.recv() {
                Ok(Command::Run(operation)) => ids.push(operation.id),
                Ok(Command::Close) | Err(_) => return,
                Ok(Command::Cancel(_) | Command::Wake | Command::Load(..) | Command::Unload(_)) => {}
            }
        }
    }
}
