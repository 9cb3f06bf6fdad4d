//! The fake's streams and events, and the running of their work.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use warpbox_ptx::abi::mailbox;

use super::{INVALID, Outcome, State};

/// A launch of `tests/step.ptx`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kernel {
    pub module: usize,
    pub data: u64,
    pub addend: u32,
    /// If it is not zero, the kernel loops until it is cancelled, and this is the id of its operation.
    pub endless: u32,
    /// The host address of its mailbox, if it is guarded.
    pub mailbox: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Task {
    Launch(Kernel),
    Upload {
        to: u64,
        from: usize,
        size: usize,
    },
    Download {
        to: usize,
        from: u64,
        size: usize,
    },
    Copy {
        to: u64,
        from: u64,
        size: usize,
    },
    Fill {
        to: u64,
        pattern: [u8; 4],
        size: usize,
    },
    Signal {
        address: usize,
        value: u32,
    },
    /// Each of these two has an index into [`Streams::passed_at`].
    Record(usize),
    Wait(usize),
}

pub(super) struct Stream {
    pub gpu: usize,
    pub tasks: VecDeque<Task>,
    /// The launches so far, while it is capturing a graph.
    pub captured: Option<Vec<Kernel>>,
    /// The handle of the last of those, which is its number from one. The host reads it through a pointer.
    pub last_node: Box<usize>,
}

pub(super) struct Event {
    pub is_timed: bool,
    /// Its latest recording. A stream that waits for the event keeps to the one that was the latest then.
    pub recording: Option<usize>,
}

pub(super) struct Streams {
    random: SmallRng,
    pub all: BTreeMap<usize, Stream>,
    pub events: BTreeMap<usize, Event>,
    /// For each recording of an event, the clock when its stream passed it.
    pub passed_at: Vec<Option<u64>>,
    /// Counts the tasks that have run.
    clock: u64,
}

impl Streams {
    pub fn new(seed: u64) -> Self {
        Self {
            random: SmallRng::seed_from_u64(seed),
            all: BTreeMap::new(),
            events: BTreeMap::new(),
            passed_at: Vec::new(),
            clock: 0,
        }
    }

    pub fn drop_all_work(&mut self) {
        for stream in self.all.values_mut() {
            stream.tasks.clear();
        }
    }

    pub fn has_kernels(&self, gpu: Option<usize>) -> bool {
        let streams = self.all.values().filter(|stream| gpu.is_none_or(|gpu| gpu == stream.gpu));
        streams.flat_map(|stream| &stream.tasks).any(|task| matches!(task, Task::Launch(_)))
    }

    pub fn leaks(&self) -> impl Iterator<Item = String> {
        let streams = self.all.keys().map(|_| "leaked a stream".into());
        streams.chain(self.events.keys().map(|_| "leaked an event".into()))
    }
}

impl State {
    pub(super) fn add_stream(&mut self, gpu: usize) -> usize {
        let handle = self.new_handle();
        let stream = Stream { gpu, tasks: VecDeque::new(), captured: None, last_node: Box::new(0) };
        self.streams.all.insert(handle, stream);
        handle
    }

    pub(super) fn stream(&mut self, handle: usize) -> Outcome<&mut Stream> {
        self.require(self.streams.all.contains_key(&handle), "a stream was used after it was destroyed")?;
        self.streams.all.get_mut(&handle).ok_or(INVALID)
    }

    pub(super) fn event(&mut self, handle: usize) -> Outcome<&mut Event> {
        self.require(self.streams.events.contains_key(&handle), "an event was used after it was destroyed")?;
        self.streams.events.get_mut(&handle).ok_or(INVALID)
    }

    /// When the latest recording of an event was passed, if it has been.
    pub(super) fn passed_at(&mut self, event: usize) -> Outcome<Option<u64>> {
        let recording = self.event(event)?.recording;
        self.require(recording.is_some(), "an event was asked about before it was recorded")?;
        Ok(recording.and_then(|recording| self.streams.passed_at[recording]))
    }

    pub(super) fn queue(&mut self, stream: usize, task: Task) -> Outcome {
        let stream = self.stream(stream)?;
        match (&mut stream.captured, task) {
            (None, _) => stream.tasks.push_back(task),
            (Some(captured), Task::Launch(kernel)) => {
                captured.push(kernel);
                *stream.last_node = captured.len();
            }
            (Some(_), _) => return self.require(false, "a graph captured something that is not a launch"),
        }
        Ok(())
    }

    /// A copy of pageable memory would block its caller until the work ahead of it had run.
    pub(super) fn queue_host_copy(&mut self, stream: usize, host: usize, task: Task) -> Outcome {
        if self.memory.is_pinned(host) {
            return self.queue(stream, task);
        }
        let is_idle = self
            .stream(stream)?
            .tasks
            .iter()
            .all(|task| matches!(task, Task::Record(_) | Task::Signal { .. }));
        self.require(is_idle, "pageable memory was copied on a busy stream")?;
        let gpu = self.stream(stream)?.gpu;
        self.run(gpu, task).ok_or(INVALID)
    }

    /// Runs a few tasks, or none. It is slow on average, so that streams fill and orders differ.
    pub(super) fn run_some(&mut self) {
        let count = [0, 0, 0, 1, 1, 2, 8][self.streams.random.random_range(0..7)];
        for _ in 0..count {
            self.run_one();
        }
    }

    /// The same for a call that the host makes only when it has waited a while.
    pub(super) fn run_many(&mut self) {
        for _ in 0..32 {
            self.run_some();
        }
    }

    pub(super) fn run_all(&mut self) {
        while self.run_one() {}
    }

    /// Runs the first task of any stream that can move, and returns whether one could.
    fn run_one(&mut self) -> bool {
        let mut movable = Vec::new();
        for (handle, stream) in &self.streams.all {
            if stream.tasks.front().is_some_and(|task| self.can_end(task)) {
                movable.push(*handle);
            }
        }
        let Some(handle) = movable.choose(&mut self.streams.random) else { return false };
        let stream = self.streams.all.get_mut(handle).unwrap();
        let task = stream.tasks.pop_front().unwrap();
        let gpu = stream.gpu;
        if self.run(gpu, task).is_none() {
            self.misuses.push(format!("{task:?} used memory or code that was gone"));
        }
        true
    }

    /// An endless kernel does as a guarded one would: it says that it has started, and looks for its cancellation.
    fn can_end(&self, task: &Task) -> bool {
        match *task {
            Task::Wait(recording) => self.streams.passed_at[recording].is_some(),
            Task::Launch(Kernel { endless: 1.., mailbox: None, .. }) => false,
            Task::Launch(Kernel { endless: token @ 1.., mailbox: Some(address), .. }) => {
                if !self.memory.is_pinned(address) {
                    return false;
                }
                // SAFETY: the mailbox lies in pinned memory that is still live, and the host uses it atomically.
                let word =
                    |offset: i32| unsafe { AtomicU64::from_ptr((address + offset as usize) as *mut u64) };
                word(mailbox::STARTED).store(token.into(), Ordering::Release);
                word(mailbox::CANCEL).load(Ordering::Acquire) == u64::from(token)
            }
            _ => true,
        }
    }

    /// Gives `None` if the task needs something that is gone.
    fn run(&mut self, gpu: usize, task: Task) -> Option<()> {
        self.streams.clock += 1;
        match task {
            Task::Launch(Kernel { module, data, addend, endless, .. }) => {
                self.objects.get(&module)?;
                if endless == 0 {
                    let word = u32::from_le_bytes(self.memory.read(gpu, data, 4)?.try_into().ok()?);
                    self.memory.write(gpu, data, &word.wrapping_mul(3).wrapping_add(addend).to_le_bytes())?;
                }
            }
            Task::Upload { to, from, size } => {
                // SAFETY: whoever queues a copy keeps its host memory until it has run.
                let bytes = unsafe { std::slice::from_raw_parts(from as *const u8, size) };
                self.memory.write(gpu, to, bytes)?;
            }
            Task::Download { to, from, size } => {
                let bytes = self.memory.read(gpu, from, size)?;
                // SAFETY: as for an upload.
                unsafe { (to as *mut u8).copy_from(bytes.as_ptr(), size) };
            }
            Task::Copy { to, from, size } => {
                let bytes = self.memory.read(gpu, from, size)?;
                self.memory.write(gpu, to, &bytes)?;
            }
            Task::Fill { to, pattern, size } => {
                self.memory.write(gpu, to, &pattern.repeat(size.div_ceil(4))[..size])?;
            }
            Task::Signal { address, value } => {
                if !self.memory.is_pinned(address) {
                    return None;
                }
                // SAFETY: the word lies in pinned memory that is still live, and the host uses it atomically.
                unsafe { AtomicU64::from_ptr(address as *mut u64) }.store(value.into(), Ordering::Release);
            }
            Task::Record(recording) => self.streams.passed_at[recording] = Some(self.streams.clock),
            Task::Wait(_) => {}
        }
        Some(())
    }
}
