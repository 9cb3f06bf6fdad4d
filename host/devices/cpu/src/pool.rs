//! The threads of the CPU device, and the order in which they take work.
//!
//! Operations form a dependency graph, and one starts when all that it follows have finished. A launch then becomes
//! a task for each thread. Tasks run round-robin, for one time slice each, and the last of a launch's tasks to end
//! finishes it. So a kernel that never ends holds up only what depends on it. A segment starts each of its steps
//! in that way, when the one before has ended.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard, RwLock};
use rustc_hash::FxHashMap;
use warpbox_device::{
    Code, Error, Event, Finished, Notify, Operation, Result, SegmentRun, Staging, StepFailure, Timing, Work,
};

use crate::launch::Running;
use crate::machine::block::Block;
use crate::machine::memory::Memory;
use crate::machine::spaces::Region;
use crate::product::Tiles;

/// How long a task runs before it goes to the back of the queue. A copy waits about this long for each launch ahead
/// of it.
const SLICE: Duration = Duration::from_millis(2);
/// Each running launch holds the state of some blocks, so their number is bounded.
const MAX_LAUNCHES: usize = 32;
/// Copies and fills go through a buffer of this size.
const PIECE: usize = 64 << 10;

struct Node {
    /// What starts next, which for a segment is one step. Taken when it starts.
    work: Option<Work>,
    progress: Option<Box<Progress>>,
    timed: bool,
    waits_for: usize,
    dependents: Vec<u64>,
    cancelled: bool,
    running: Option<Arc<Running>>,
    tiles: Option<Arc<Tiles>>,
    /// How many tasks are working on it.
    tasks: usize,
    error: Option<Error>,
    started: Duration,
    lane: u32,
}

/// How far a segment has come.
struct Progress {
    run: SegmentRun,
    step: usize,
    /// Of the steps before that one.
    outcome: Finished,
}

enum Task {
    Start(u64),
    Blocks(Arc<Running>, Option<Box<Block>>),
    Tiles(Arc<Tiles>),
}

#[derive(Default)]
struct State {
    nodes: FxHashMap<u64, Node>,
    tasks: VecDeque<Task>,
    /// Launches that are ready, and wait for one of the running ones to end.
    blocked: VecDeque<u64>,
    /// The lanes of the timeline that are taken, as bits.
    lanes: u128,
    launches: usize,
    events: Vec<Event>,
    closed: bool,
}

pub(crate) struct Allocation {
    pub size: u64,
    pub memory: Arc<Memory>,
}

/// By address.
pub(crate) type Allocations = Arc<RwLock<BTreeMap<u64, Allocation>>>;

pub(crate) struct Pool {
    state: Mutex<State>,
    wake: Condvar,
    pub allocations: Allocations,
    /// The memories of the devices that its copies can read.
    pub peers: RwLock<Vec<Allocations>>,
    threads: usize,
    epoch: Instant,
    notify: Notify,
}

impl Pool {
    pub fn start(threads: usize, notify: Notify) -> std::io::Result<Arc<Self>> {
        let pool = Arc::new(Self {
            state: Mutex::default(),
            wake: Condvar::new(),
            allocations: Allocations::default(),
            peers: RwLock::default(),
            threads,
            epoch: Instant::now(),
            notify,
        });
        for _ in 0..threads {
            let worker = pool.clone();
            std::thread::Builder::new()
                .name("warpbox-cpu".into())
                .spawn(move || worker.serve())
                .inspect_err(|_| pool.close())?;
        }
        Ok(pool)
    }

    pub fn close(&self) {
        self.state.lock().closed = true;
        self.wake.notify_all();
    }

    pub fn submit(&self, batch: &mut Vec<Operation>) {
        let mut state = self.state.lock();
        for Operation { id, after, timed, mut work, .. } in batch.drain(..) {
            let mut waits_for = 0;
            for earlier in &after {
                if let Some(node) = state.nodes.get_mut(earlier) {
                    node.dependents.push(id);
                    waits_for += 1;
                }
            }
            let mut progress = None;
            if let Work::Segment(run) = work {
                work = run.step(0);
                progress = Some(Box::new(Progress { run, step: 0, outcome: Finished::new(id, Ok(())) }));
            }
            let node = Node {
                work: Some(work),
                progress,
                timed,
                waits_for,
                dependents: Vec::new(),
                cancelled: false,
                running: None,
                tiles: None,
                tasks: 0,
                error: None,
                started: Duration::ZERO,
                lane: 0,
            };
            state.nodes.insert(id, node);
            if waits_for == 0 {
                state.tasks.push_back(Task::Start(id));
                self.wake.notify_one();
            }
        }
    }

    pub fn cancel(&self, id: u64) {
        if let Some(node) = self.state.lock().nodes.get_mut(&id) {
            node.cancelled = true;
            if let Some(running) = &node.running {
                running.cancel();
            }
            if let Some(tiles) = &node.tiles {
                tiles.is_cancelled.store(true, Relaxed);
            }
        }
    }

    pub fn poll(&self, events: &mut Vec<Event>) {
        events.append(&mut self.state.lock().events);
    }

    fn serve(&self) {
        let mut state = self.state.lock();
        while !state.closed {
            match state.tasks.pop_front() {
                Some(Task::Start(id)) => self.begin(&mut state, id),
                Some(Task::Blocks(running, block)) => self.resume(&mut state, running, block),
                Some(Task::Tiles(tiles)) => self.multiply(&mut state, tiles),
                None => {
                    self.wake.wait(&mut state);
                    continue;
                }
            }
            if state.tasks.len() > 1 {
                self.wake.notify_one();
            }
            if !state.events.is_empty() {
                MutexGuard::unlocked(&mut state, || (self.notify)());
            }
        }
    }

    fn begin(&self, state: &mut MutexGuard<State>, id: u64) {
        let is_full = state.launches == MAX_LAUNCHES;
        let lane = state.lanes.trailing_ones().min(127);
        let node = state.node(id);
        if is_full && matches!(node.work, Some(Work::Launch(..))) {
            state.blocked.push_back(id);
            return;
        }
        let work = node.work.take().expect("an operation starts once");
        let cancelled = node.cancelled;
        if node.progress.as_ref().is_none_or(|progress| progress.step == 0) {
            node.started = self.epoch.elapsed();
            node.lane = lane;
            state.lanes |= 1 << lane;
        }
        let outcome = match work {
            Work::Launch(..) if cancelled => Ok(None),
            Work::Launch(launch, part) if Tiles::is_for(&launch) => {
                match Tiles::new(id, &launch, part, |address, size| self.region(address, size)) {
                    Ok(tiles) => return state.share_out_tiles(Arc::new(tiles), self.threads),
                    Err(error) => Err(error),
                }
            }
            Work::Launch(launch, part) => {
                match Running::new(id, launch, part, |address, size| self.region(address, size)) {
                    Ok(running) => return state.share_out(Arc::new(running), self.threads),
                    Err(error) => Err(error),
                }
            }
            transfer => MutexGuard::unlocked(state, || self.transfer(transfer)),
        };
        let finished = match outcome {
            Ok(downloaded) => Finished { downloaded, ..Finished::new(id, Ok(())) },
            Err(error) => Finished::new(id, Err(error)),
        };
        state.finish(finished, self.epoch);
    }

    fn resume(&self, state: &mut MutexGuard<State>, running: Arc<Running>, block: Option<Box<Block>>) {
        let outcome = MutexGuard::unlocked(state, || running.work(block, self.epoch, Instant::now() + SLICE));
        let node = state.node(running.id);
        match outcome {
            Ok(Some(block)) if node.error.is_none() => {
                state.tasks.push_back(Task::Blocks(running, Some(block)));
                return;
            }
            Ok(_) => {}
            Err(error) => {
                node.error.get_or_insert(error);
            }
        }
        node.tasks -= 1;
        if node.tasks == 0 {
            let finished = running.outcome(node.error.take());
            state.launches -= 1;
            state.finish(finished, self.epoch);
        }
    }

    fn multiply(&self, state: &mut MutexGuard<State>, tiles: Arc<Tiles>) {
        let pause = Instant::now() + SLICE;
        let has_more = MutexGuard::unlocked(state, || {
            while tiles.step() {
                if Instant::now() >= pause {
                    return true;
                }
            }
            false
        });
        if has_more {
            state.tasks.push_back(Task::Tiles(tiles));
            return;
        }
        let node = state.node(tiles.id);
        node.tasks -= 1;
        if node.tasks == 0 {
            state.finish(Finished::new(tiles.id, Ok(())), self.epoch);
        }
    }

    fn region(&self, address: u64, size: u64) -> Result<Region> {
        Self::region_in(&self.allocations, address, size)
    }

    fn source(&self, address: u64, size: u64) -> Result<Region> {
        let in_peer = || self.peers.read().iter().find_map(|peer| Self::region_in(peer, address, size).ok());
        self.region(address, size).or_else(|error| in_peer().ok_or(error))
    }

    fn region_in(allocations: &Allocations, address: u64, size: u64) -> Result<Region> {
        let allocations = allocations.read();
        match allocations.range(..=address).next_back() {
            Some((base, Allocation { size: length, memory })) if address - base + size <= *length => {
                Ok(Region {
                    address,
                    size,
                    readable: true,
                    writable: true,
                    memory: memory.clone(),
                    start: (address - base) as usize,
                    stride: 0,
                })
            }
            _ => {
                Err(Code::DeviceLost
                    .because(format!("{size} bytes at {address:#x} are not in an allocation")))
            }
        }
    }

    fn transfer(&self, work: Work) -> Result<Option<Staging>> {
        let pieces =
            |size: u64| (0..size as usize).step_by(PIECE).map(move |at| (at, PIECE.min(size as usize - at)));
        match work {
            Work::Upload { to, from } => {
                let data = from.bytes();
                let to = self.region(to, from.range.len() as u64)?;
                to.memory.write(to.start, data);
            }
            Work::Download { mut to, from } => {
                let from = self.region(from, (*to).as_ref().len() as u64)?;
                from.memory.read(from.start, (*to).as_mut());
                return Ok(Some(to));
            }
            Work::Copy { to, from, size } => {
                let to = self.region(to, size)?;
                let from = self.source(from, size)?;
                let mut piece = vec![0; PIECE.min(size as usize)];
                for (at, length) in pieces(size) {
                    from.memory.read(from.start + at, &mut piece[..length]);
                    to.memory.write(to.start + at, &piece[..length]);
                }
            }
            Work::Fill { to, size, pattern, width } => {
                let to = self.region(to, size)?;
                let piece = pattern.to_le_bytes()[..width.into()]
                    .repeat(PIECE.min(size as usize) / usize::from(width));
                for (at, length) in pieces(size) {
                    to.memory.write(to.start + at, &piece[..length]);
                }
            }
            Work::Nothing => {}
            Work::Launch(..) | Work::Segment(_) => {
                unreachable!("launches run in slices, and segments in steps")
            }
        }
        Ok(None)
    }
}

impl State {
    fn node(&mut self, id: u64) -> &mut Node {
        self.nodes.get_mut(&id).expect("an operation has a node until it finishes")
    }

    fn share_out(&mut self, running: Arc<Running>, threads: usize) {
        let tasks = running.blocks.min(threads as u64) as usize;
        self.tasks.extend((0..tasks).map(|_| Task::Blocks(running.clone(), None)));
        self.report_start(running.id);
        self.launches += 1;
        let node = self.node(running.id);
        node.tasks = tasks;
        node.running = Some(running);
    }

    fn share_out_tiles(&mut self, tiles: Arc<Tiles>, threads: usize) {
        let tasks = tiles.tiles.count().min(threads as u64) as usize;
        self.tasks.extend((0..tasks).map(|_| Task::Tiles(tiles.clone())));
        self.report_start(tiles.id);
        let node = self.node(tiles.id);
        node.tasks = tasks;
        node.tiles = Some(tiles);
    }

    fn report_start(&mut self, id: u64) {
        if self.node(id).progress.is_none() {
            self.events.push(Event::Started(id));
        }
    }

    /// What was started last for an operation has ended. That ends the operation, unless it has more steps.
    fn finish(&mut self, ended: Finished, epoch: Instant) {
        if self.launches < MAX_LAUNCHES
            && let Some(id) = self.blocked.pop_front()
        {
            self.tasks.push_back(Task::Start(id));
        }
        let node = self.node(ended.id);
        let Some(mut progress) = node.progress.take() else { return self.finish_operation(ended, epoch) };
        if let Err(error) = ended.result {
            progress.outcome.failed_steps.push(StepFailure { step: progress.step, error });
        }
        progress.outcome.removed += ended.removed;
        progress.step += 1;
        if progress.step == progress.run.segment.steps.len() {
            return self.finish_operation(progress.outcome, epoch);
        }
        node.work = Some(progress.run.step(progress.step));
        node.progress = Some(progress);
        node.running = None;
        node.tiles = None;
        self.tasks.push_back(Task::Start(ended.id));
    }

    fn finish_operation(&mut self, finished: Finished, epoch: Instant) {
        let node = self.nodes.remove(&finished.id).expect("an operation finishes once");
        debug_assert!(
            node.waits_for == 0 && node.tasks == 0,
            "it has started, and no task is still working on it"
        );
        self.lanes &= !(1 << node.lane);
        for dependent in node.dependents {
            self.node(dependent).waits_for -= 1;
            if self.node(dependent).waits_for == 0 {
                self.tasks.push_back(Task::Start(dependent));
            }
        }
        let timing = node.timed.then(|| Timing {
            start: node.started,
            duration: epoch.elapsed() - node.started,
            lane: node.lane,
        });
        self.events.push(Event::Finished(Finished { timing, ..finished }));
    }
}
