//! The thread that puts operations on streams, and watches them.

mod placement;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warpbox_device::{Code, Error, Event, Finished, Isolation, Notify, Operation, Result, Work};

use self::placement::first_bulk;
use crate::activity::{Activity, Presence};
use crate::driver::{Context, Function, Marker, Partition, Pinned, Queue};
use crate::loader::{Load, Loader};
use crate::outbox::Outbox;
use crate::program::variants;
use crate::replay::Replayer;
use crate::stream::{RECORD_BYTES, Stream};

/// The most operations queued between two looks at the events.
const BURST: usize = 64;
/// While commands keep coming, one stream is polled for so many of them.
const COMMANDS_PER_POLL: usize = 8;
/// How long the worker spins after it last had something to do.
const SPIN: Duration = Duration::from_millis(2);

pub(crate) enum Command {
    Run(Operation),
    Cancel(u64),
    Load(Load),
    Unload(Vec<Function>),
    Close,
}

pub(crate) fn stopped() -> Error {
    Code::DeviceLost.because("the GPU has failed or was closed; run the program again")
}

/// What the worker is started with.
pub(crate) struct Setup {
    pub context: Arc<Context>,
    pub commands: Receiver<Command>,
    pub outbox: Arc<Outbox>,
    pub notify: Notify,
    /// Of all launches, and of those that are not brief.
    pub activity: Arc<Activity>,
    pub lengthy: Arc<Activity>,
    pub partition: Option<Arc<Partition>>,
    /// At least two.
    pub streams: u32,
    pub replayed: Arc<AtomicU64>,
    pub max_shared_bytes: u32,
}

struct Node {
    /// Taken when it goes on a stream.
    operation: Option<Operation>,
    stream: Option<usize>,
    unfinished: usize,
    dependents: SmallVec<[u64; 2]>,
    is_cancelled: bool,
}

pub(crate) struct Worker {
    setup: Setup,
    presence: Presence,
    lengthy: Presence,
    streams: Vec<Stream>,
    /// The stream that was polled last.
    cursor: usize,
    /// Commands that no poll has made up for.
    unpolled: usize,
    epoch: Marker,
    nodes: FxHashMap<u64, Node>,
    /// Operations that may have become able to join a chain.
    hopeful: VecDeque<u64>,
    /// Transfers, launches and bulk launches that wait only for an idle stream.
    ready: [VecDeque<u64>; 3],
    /// Those that could join a chain but for its stream being full.
    crowded: Vec<u64>,
    replayer: Replayer,
    loader: Loader,
    events: Vec<Event>,
    is_closing: bool,
}

impl Worker {
    pub fn new(setup: Setup) -> Result<Self> {
        const CONTROL_STRIDE: u64 = 256;
        let (context, count) = (&setup.context, setup.streams);
        let controls = context.allocate(u64::from(count) * CONTROL_STRIDE)?;
        let records = Arc::new(Pinned::new(context, count as usize * RECORD_BYTES)?);
        let stream = |lane: u32| {
            let queue =
                Queue::new(context, setup.partition.as_ref(), lane as usize >= first_bulk(count as usize))?;
            Ok(Stream::new(
                context,
                queue,
                lane,
                controls + u64::from(lane) * CONTROL_STRIDE,
                records.clone(),
            ))
        };
        let mut streams = (0..count).map(stream).collect::<Result<Vec<_>>>()?;
        streams[0].clear(controls, u64::from(count) * CONTROL_STRIDE)?;
        let (epoch, presence) = (streams[0].mark(true)?, Presence::new(setup.activity.clone()));
        let replayer = Replayer::new(context, setup.lengthy.clone(), setup.replayed.clone())?;
        let lengthy = Presence::new(setup.lengthy.clone());
        let (nodes, hopeful, ready, crowded, loader, events) = Default::default();
        Ok(Self {
            setup,
            presence,
            lengthy,
            streams,
            cursor: 0,
            unpolled: 0,
            epoch,
            nodes,
            hopeful,
            ready,
            crowded,
            replayer,
            loader,
            events,
            is_closing: false,
        })
    }

    pub fn run(mut self) {
        if let Err(error) = self.serve() {
            tracing::error!("the GPU is lost: {}", error.message());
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
                self.unpolled += 1;
                self.accept(command);
                is_busy = true;
            }
            is_busy |= self.dispatch()?;
            self.replayer.tend(&mut self.streams, !self.setup.commands.is_empty())?;
            is_busy |= self.poll()?;
            self.tend_code();
            if is_busy {
                last_busy = Instant::now();
            } else if let Some(command) = self.rest(last_busy.elapsed()) {
                self.accept(command);
                last_busy = Instant::now();
            }
        }
        Ok(())
    }

    fn is_quiet(&self) -> bool {
        self.streams.iter().all(|stream| stream.len() == 0)
    }

    /// Spins at first; then sleeps, for a small share of the time that the work has taken so far.
    fn rest(&self, idle: Duration) -> Option<Command> {
        match &self.setup.commands {
            _ if idle < SPIN => {
                std::hint::spin_loop();
                None
            }
            commands if self.nodes.is_empty() && self.loader.is_idle() => {
                Some(commands.recv().unwrap_or(Command::Close))
            }
            commands => commands.recv_timeout((idle / 100).min(Duration::from_micros(500))).ok(),
        }
    }

    fn accept(&mut self, command: Command) {
        match command {
            Command::Run(mut operation) => {
                let id = operation.id;
                if let Work::Launch(launch, _) = &operation.work {
                    variants(&launch.program).into_iter().for_each(|all| all.improve_for(launch));
                }
                operation
                    .after
                    .retain(|other| self.nodes.get_mut(other).map(|node| node.dependents.push(id)).is_some());
                let unfinished = operation.after.len();
                self.nodes.insert(
                    id,
                    Node {
                        operation: Some(operation),
                        stream: None,
                        unfinished,
                        dependents: SmallVec::new(),
                        is_cancelled: false,
                    },
                );
                self.reconsider(id);
            }
            Command::Cancel(id) => {
                let Some(node) = self.nodes.get_mut(&id) else { return };
                node.is_cancelled = true;
                node.stream.into_iter().for_each(|stream| self.streams[stream].cancel(|other| other == id));
            }
            Command::Load(load) => self.loader.add(load),
            Command::Unload(functions) => self.loader.unloads.extend(functions),
            Command::Close => {
                self.is_closing = true;
                self.streams.iter_mut().for_each(|stream| stream.cancel(|_| true));
            }
        }
    }

    /// Passes on what has happened. Returns whether anything has. Each stream takes microseconds to ask, so
    /// this breaks off for news or a command, and goes on from there the next time.
    fn poll(&mut self) -> Result<bool> {
        let mut events = std::mem::take(&mut self.events);
        for _ in 0..self.streams.len() {
            if self.unpolled < COMMANDS_PER_POLL && !(events.is_empty() && self.setup.commands.is_empty()) {
                break;
            }
            self.cursor = (self.cursor + 1) % self.streams.len();
            let Some(stream) = self.streams.get_mut(self.cursor).filter(|stream| stream.len() > 0) else {
                continue;
            };
            let is_free = |id| self.nodes.get(&id).is_some_and(|node| node.unfinished == 0);
            stream.poll(&self.epoch, &mut events, is_free)?;
            self.unpolled = self.unpolled.saturating_sub(COMMANDS_PER_POLL);
        }
        self.unpolled %= COMMANDS_PER_POLL;
        for event in &events {
            let Event::Finished(Finished { id, .. }) = event else { continue };
            for dependent in self.nodes.remove(id).into_iter().flat_map(|node| node.dependents) {
                // One on another stream may have been seen to finish first.
                let Some(node) = self.nodes.get_mut(&dependent) else { continue };
                node.unfinished -= 1;
                self.reconsider(dependent);
            }
        }
        let has_news = !events.is_empty();
        if has_news {
            self.hopeful.extend(self.crowded.drain(..));
            self.setup.outbox.put(&mut events);
            (self.setup.notify)();
        }
        self.events = events;
        Ok(has_news)
    }

    /// Loads and unloads kernels, if none is running in any partition.
    fn tend_code(&mut self) {
        if self.streams.iter().all(|stream| stream.launches == 0) {
            self.presence.leave();
        }
        if !self.streams.iter().any(Stream::has_lengthy_launches) {
            self.lengthy.leave();
        }
        if !self.loader.is_idle() {
            let Setup { activity, context, max_shared_bytes, .. } = &self.setup;
            activity.while_quiet(|| {
                self.replayer.forget_unloaded();
                self.loader.work(context, *max_shared_bytes);
            });
        }
        self.presence.hold(self.loader.holds_launches());
    }

    /// Answers everything, now and later, with the error that broke the context.
    fn fail_all(&mut self, error: &Error) {
        let mut ids: Vec<u64> = self.nodes.drain().map(|(id, _)| id).collect();
        self.loader.give_up();
        self.presence.hold(false);
        self.presence.leave();
        self.lengthy.leave();
        loop {
            let failed = |id| Event::Finished(Finished::new(id, Err(error.clone())));
            self.setup.outbox.put(&mut ids.drain(..).map(failed).collect());
            (self.setup.notify)();
            match self.setup.commands.recv() {
                Ok(Command::Run(operation)) => ids.push(operation.id),
                Ok(Command::Close) | Err(_) => return,
                Ok(Command::Cancel(_) | Command::Load(..) | Command::Unload(_)) => {}
            }
        }
    }
}
