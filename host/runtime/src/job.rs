//! What the runtime keeps with each scheduled operation.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use warpbox_device::{Code, Error, Launch, Parts, Printed, Result, Staging, Work};
use warpbox_ptx::{Removed, Valid};

use crate::tenant::Account;

/// It holds no buffer: the scheduler keeps their memory, and a job may be dropped under its lock.
pub(crate) struct Job {
    pub account: Arc<Account>,
    pub task: Task,
    /// The bytes of writes that it holds in host memory.
    pub held_bytes: u64,
    pub promise: Option<Promise>,
    pub fruit: Fruit,
}

pub(crate) enum Task {
    Launch {
        launch: Arc<Launch>,
        parts: Parts,
        kernel: Arc<Valid>,
    },
    /// Taken when it goes to the device.
    Transfer(Option<Work>),
    Wait,
}

/// What an operation gives, besides its effect.
#[derive(Default)]
pub(crate) struct Fruit {
    pub bytes: Option<Staging>,
    pub elapsed: Duration,
    /// Of a launch's first part, once that has finished.
    pub removed: Option<Removed>,
    pub printed: Printed,
}

/// Filled when the operation retires.
pub(crate) type Promise = Arc<Mutex<Option<Result<Fruit>>>>;

impl Task {
    pub fn parts(&self) -> u64 {
        match self {
            Self::Launch { parts, .. } => parts.count(),
            Self::Transfer(_) => 1,
            Self::Wait => 0,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Launch { kernel, .. } => &kernel.kernel().name,
            Self::Transfer(Some(Work::Upload { .. })) => "write",
            Self::Transfer(Some(Work::Download { .. })) => "read",
            Self::Transfer(Some(Work::Fill { .. })) => "fill",
            Self::Transfer(_) => "copy",
            Self::Wait => "wait",
        }
    }

    /// The device's share of one part. Each is asked for once.
    pub fn work(&mut self, part: u64) -> Option<Work> {
        match self {
            Self::Launch { launch, parts, .. } => Some(Work::Launch(launch.clone(), parts.get(part))),
            Self::Transfer(work) => work.take(),
            Self::Wait => None,
        }
    }
}

impl warpbox_sched::Work for Job {
    type Error = Error;

    fn timed_out(&self) -> Error {
        let (name, limit) =
            (self.task.name(), humantime::format_duration(self.account.limits.kernel_timeout));
        let message = format!(
            "kernel `{name}` ran past its time limit of {limit} and was stopped; \
             make sure that its loops end, give it less work, or raise `--kernel-timeout`"
        );
        Code::TimedOut.because(message).with("kernel", name).with("limit", "kernel-timeout")
    }

    fn hung(&self) -> Error {
        let name = self.task.name();
        let message = format!(
            "kernel `{name}` did not stop when it was cancelled (`cancel-grace`), so the device was given up"
        );
        Code::DeviceLost.because(message).with("kernel", name)
    }
}
