//! What the runtime keeps with each scheduled operation.

use std::cell::Cell;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use warpbox_device::{Code, Error, HostBytes, Printed, Result, Staging};
use warpbox_sched::fleet::AllocationId;
use warpbox_sched::{Claim, Demand, Steps};

use crate::checked::Label;
use crate::host_copy::HostCopy;
use crate::invocation::{Invocation, Load};
use crate::queued::{Queued, QueuedSegment};
use crate::turns::Turns;

/// A larger transfer may take milliseconds, over a slow link.
const QUICK_BYTES: u64 = 64 << 10;

/// One operation of an invocation's, from its submission until it retires.
///
/// It holds no [`Buffer`](crate::Buffer): dropping one takes the engine's lock, under which jobs are dropped.
/// The scheduler keeps the memory alive instead.
pub(crate) struct Job {
    pub invocation: Arc<Invocation>,
    pub task: Task,
    /// What it takes of its tenant's window on its device. It is set as it is submitted.
    pub demand: Option<Demand>,
    /// Set if a caller waits for its result.
    pub promise: Option<Promise>,
    pub result: OpResult,
    /// Its call's place in the recorded graph.
    pub entry: Option<usize>,
    /// Set if it is one of several pieces of one call.
    pub group: Option<Arc<LaunchGroup>>,
    /// Whether it stands for its launch in the totals.
    pub is_counted: bool,
    /// Set if it ignored its cancellation, and so cost the device.
    pub has_hung: Cell<bool>,
    /// When the part that is running began to loop.
    pub looping_since: Option<Duration>,
}

/// A byte of a buffer, in one of its allocations.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub allocation: AllocationId,
    /// From the start of the buffer.
    pub offset: u64,
}

pub(crate) enum Task {
    Launch(Queued),
    Segment(Box<QueuedSegment>),
    Upload {
        to: Position,
        from: HostBytes,
    },
    Download {
        from: Position,
        /// Unless it is to be staged as it starts.
        to: Option<Staging>,
        size: u64,
    },
    /// A read of bytes that are on the host, or on their way there.
    Collect {
        host_copy: HostCopy,
        range: Range<u64>,
    },
    Copy {
        to: Position,
        from: Position,
        size: u64,
    },
    Fill {
        to: Position,
        size: u64,
        pattern: u32,
        width: u8,
    },
    Wait,
}

/// What an operation gives, besides its effect.
#[derive(Default)]
pub(crate) struct OpResult {
    pub bytes: Option<HostBytes>,
    pub elapsed: Duration,
    /// How many of its parts have finished.
    pub parts: u64,
    pub printed: Printed,
    pub removed: warpbox_ptx::Removed,
}

/// Filled when the operation retires.
pub(crate) type Promise = Arc<Mutex<Option<Result<OpResult>>>>;

/// The pieces of one launch have one failure and one time limit between them.
#[derive(Default)]
pub(crate) struct LaunchGroup {
    failure: OnceLock<Error>,
    first_progress: OnceLock<Duration>,
}

impl LaunchGroup {
    pub fn failure(&self) -> Option<Error> {
        self.failure.get().cloned()
    }

    pub fn note_progress(&self, now: Duration) {
        self.first_progress.get_or_init(|| now);
    }

    /// Whether `limit` has passed since the first part of any piece ended.
    pub fn is_late(&self, now: impl FnOnce() -> Duration, limit: Duration) -> bool {
        self.first_progress.get().is_some_and(|first| now().saturating_sub(*first) > limit)
    }
}

impl Job {
    /// It is boxed, since it is large and is moved many times on its way through the scheduler.
    pub fn new(invocation: &Arc<Invocation>, task: Task, entry: Option<usize>) -> Box<Self> {
        Box::new(Self {
            invocation: invocation.clone(),
            task,
            demand: None,
            promise: None,
            result: OpResult::default(),
            entry,
            group: None,
            is_counted: false,
            has_hung: Cell::new(false),
            looping_since: None,
        })
    }

    /// One whose result a caller waits for.
    pub fn promised(
        invocation: &Arc<Invocation>,
        task: Task,
        entry: Option<usize>,
        promise: &Promise,
    ) -> Box<Self> {
        let mut job = Self::new(invocation, task, entry);
        job.promise = Some(promise.clone());
        job
    }

    /// What it takes of its invocation's queue. `entries` is what the scheduler takes to track it.
    pub fn load(&self, entries: usize) -> Load {
        let mut load = Load { operations: 1, entries, bytes: 0, is_slow: false };
        match &self.task {
            Task::Launch(piece) => load.is_slow = !piece.launch.is_brief,
            Task::Segment(queued) => {
                load.operations = queued.segment.steps.len();
                load.is_slow = !queued.segment.is_brief;
            }
            Task::Upload { from, .. } => {
                load.bytes = from.range.len() as u64;
                load.is_slow = load.bytes > QUICK_BYTES;
            }
            Task::Download { size, .. } => load.is_slow = *size > QUICK_BYTES,
            Task::Collect { .. } | Task::Copy { .. } | Task::Fill { .. } | Task::Wait => {}
        }
        load
    }

    /// Names the step of a plan that an error is of. A borrower does that itself.
    pub fn labelled(&self, error: Error, label: Label) -> Error {
        match label.step {
            Some(step) if self.invocation.feed.get().is_none() => error.in_step(step),
            _ => error,
        }
    }

    /// The error that all pieces of its launch fail with: the first that any had. A lost device is the
    /// exception: that error is returned as it is, since the engine must act on it for this piece's device
    /// only.
    pub fn group_error(&self, error: Error) -> Error {
        if error.code() == Code::DeviceLost {
            return error;
        }
        let labelled = || match &self.task {
            Task::Launch(piece) => self.labelled(error, piece.label),
            _ => error,
        };
        match &self.group {
            Some(group) => group.failure.get_or_init(labelled).clone(),
            None => labelled(),
        }
    }

    /// How it takes turns, if it does, and the blocks in one of its parts.
    fn turns(&self, part: u64) -> Option<(&Turns, u64)> {
        match &self.task {
            Task::Launch(piece) => Some((piece.turns.as_ref()?, piece.parts.get(part).len())),
            Task::Segment(segment) => Some((segment.turns.as_ref()?, 1)),
            _ => None,
        }
    }

    fn kernel_name(&self) -> &str {
        if let Task::Launch(piece) = &self.task { &piece.kernel.kernel().name } else { "transfer" }
    }
}

impl warpbox_sched::Work for Box<Job> {
    type Error = Error;

    fn timed_out(&self) -> Error {
        let limit = match &self.task {
            Task::Launch(piece) => piece.launch.time_limit,
            _ => self.invocation.limits.kernel_timeout,
        };
        let name = self.kernel_name();
        let limit = humantime::format_duration(limit);
        let message = format!(
            "kernel `{name}` ran past its time limit of {limit} and was stopped; \
             make sure that its loops end, give it less work, or raise `--kernel-timeout`"
        );
        self.group_error(Code::TimedOut.because(message).with("kernel", name).with("limit", "kernel-timeout"))
    }

    fn claim(&self, part: u64) -> Option<Claim> {
        let (turns, blocks) = self.turns(part)?;
        Some(turns.claim(&self.invocation.tenant, blocks))
    }

    fn demand(&self) -> Option<Demand> {
        self.demand
    }

    fn charge(&mut self, seconds: f64) {
        if let Some((turns, blocks)) = self.turns(self.result.parts.saturating_sub(1)) {
            turns.charge(&self.invocation, blocks, seconds);
        }
    }

    fn steps(&mut self) -> Option<&mut dyn Steps<Error>> {
        if let Task::Segment(segment) = &mut self.task { Some(&mut **segment) } else { None }
    }

    fn hung(&self) -> Error {
        self.has_hung.set(true);
        let name = self.kernel_name();
        let message = format!(
            "kernel `{name}` did not stop when it was cancelled (`cancel-grace`), so the device was given up"
        );
        Code::DeviceLost.because(message).with("kernel", name)
    }
}
