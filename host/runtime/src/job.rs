//! What the runtime keeps with each scheduled operation.

use std::cell::Cell;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use warpbox_device::{Code, Error, HostBytes, Printed, Result};
use warpbox_sched::Claim;
use warpbox_sched::fleet::HolderId;

use crate::account::Account;
use crate::engine::Parcel;
use crate::launch::Queued;

/// It holds no buffer: the scheduler keeps their memory, and a job may be dropped under its lock.
pub(crate) struct Job {
    pub account: Arc<Account>,
    pub task: Task,
    /// The bytes of writes that it holds in host memory.
    pub held_bytes: u64,
    pub promise: Option<Promise>,
    pub fruit: Fruit,
    /// Its call's place in the recorded graph.
    pub entry: Option<usize>,
    pub team: Option<Arc<Team>>,
    /// Whether it stands for its launch in the totals.
    pub is_counted: bool,
    pub has_hung: Cell<bool>,
    /// When the part that is running began to loop.
    pub looping_since: Option<Duration>,
}

/// A holder, and an offset in its buffer.
pub(crate) type Spot = (HolderId, u64);

pub(crate) enum Task {
    Launch(Queued),
    Upload {
        to: Spot,
        from: HostBytes,
    },
    Download {
        from: Spot,
        size: u64,
    },
    /// A read of bytes that are on the host, or on their way there.
    Collect {
        parcel: Parcel,
        range: Range<u64>,
    },
    Copy {
        to: Spot,
        from: Spot,
        size: u64,
    },
    Fill {
        to: Spot,
        size: u64,
        pattern: u32,
        width: u8,
    },
    Wait,
}

/// What an operation gives, besides its effect.
#[derive(Default)]
pub(crate) struct Fruit {
    pub bytes: Option<HostBytes>,
    pub elapsed: Duration,
    /// How many of its parts have finished.
    pub parts: u64,
    pub printed: Printed,
    pub removed: warpbox_ptx::Removed,
}

/// Filled when the operation retires.
pub(crate) type Promise = Arc<Mutex<Option<Result<Fruit>>>>;

/// The pieces of one launch have one failure and one time limit between them.
#[derive(Default)]
pub(crate) struct Team {
    failure: OnceLock<Error>,
    first_progress: OnceLock<Duration>,
}

impl Team {
    pub fn failure(&self) -> Option<Error> {
        self.failure.get().cloned()
    }

    pub fn note_progress(&self, now: Duration) {
        self.first_progress.get_or_init(|| now);
    }

    pub fn is_late(&self, now: impl FnOnce() -> Duration, limit: Duration) -> bool {
        self.first_progress.get().is_some_and(|first| now().saturating_sub(*first) > limit)
    }
}

impl Job {
    pub fn new(account: &Arc<Account>, task: Task, entry: Option<usize>) -> Self {
        let held_bytes = if let Task::Upload { from, .. } = &task { from.range.len() as u64 } else { 0 };
        let (promise, fruit, team, is_counted, has_hung, looping_since) = Default::default();
        Self {
            account: account.clone(),
            task,
            held_bytes,
            promise,
            fruit,
            entry,
            team,
            is_counted,
            has_hung,
            looping_since,
        }
    }

    /// The failure of its whole launch, which is this unless another piece was first. A device's loss is its own.
    pub fn shared(&self, error: Error) -> Error {
        match &self.team {
            Some(team) if error.code() != Code::DeviceLost => team.failure.get_or_init(|| error).clone(),
            _ => error,
        }
    }

    fn kernel_name(&self) -> &str {
        if let Task::Launch(piece) = &self.task { &piece.kernel.kernel().name } else { "transfer" }
    }
}

impl warpbox_sched::Work for Job {
    type Error = Error;

    fn timed_out(&self) -> Error {
        let limit = match &self.task {
            Task::Launch(piece) => piece.launch.time_limit,
            _ => self.account.limits.kernel_timeout,
        };
        let (name, limit) = (self.kernel_name(), humantime::format_duration(limit));
        let message = format!(
            "kernel `{name}` ran past its time limit of {limit} and was stopped; \
             make sure that its loops end, give it less work, or raise `--kernel-timeout`"
        );
        self.shared(Code::TimedOut.because(message).with("kernel", name).with("limit", "kernel-timeout"))
    }

    fn claim(&self, part: u64) -> Option<Claim> {
        let Task::Launch(piece) = &self.task else { return None };
        Some(piece.turns.as_ref()?.claim(&self.account.share, piece.parts.get(part).len()))
    }

    fn charge(&mut self, seconds: f64) {
        if let Task::Launch(Queued { turns: Some(turns), parts, .. }) = &self.task {
            turns.charge(&self.account.share, parts.get(self.fruit.parts.saturating_sub(1)).len(), seconds);
        }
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
