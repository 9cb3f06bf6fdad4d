//! Gives tasks to the runtime in order, except that one which has to wait holds up only those that share an
//! allocation with it.
//!
//! A task waits for room in the runtime or on the link, for its kernel to compile, or for its launch to be proved.
//! The session's thread waits for none of these, since all of the borrower's tenants share it.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use warpbox_device::{ALIGNMENT, Owner, Part};
use warpbox_remote::link::Credit;
use warpbox_remote::message::{Checks, Launch, Spot, View};
use warpbox_runtime::lending::{Deferred, Launched, Loan, LoanedView, Window};
use warpbox_runtime::{Buffer, Code, Kernel, Result, Shape, Variant};

use super::Session;
use super::code::Slot;
use crate::wait::{POLL_INTERVAL, wait};

pub(super) enum Action {
    Write {
        to: Buffer,
        bytes: Bytes,
        is_last: bool,
    },
    Read(Buffer),
    Copy {
        to: Buffer,
        from: Buffer,
    },
    Fill {
        to: Buffer,
        pattern: u32,
        width: u8,
    },
    /// With a buffer for each view and for the variables, unless the launch is said not to touch it.
    Launch {
        launch: Box<Launch>,
        params: Bytes,
        kernel: Slot,
        buffers: Vec<Option<Buffer>>,
    },
    /// A launch that is proved on another thread. Dropping it stops the proof.
    DeferredLaunch {
        launch: Box<Deferred>,
        time_limit: Duration,
    },
}

pub(super) struct Task {
    owner: Owner,
    op: u64,
    allocations: Vec<u32>,
    action: Result<Action>,
    _credit: Arc<Credit>,
}

impl Task {
    pub fn new(
        owner: Owner,
        op: u64,
        spots: impl Iterator<Item = Spot>,
        action: Result<Action>,
        credit: &Arc<Credit>,
    ) -> Self {
        let allocations = spots.map(|spot| spot.allocation).filter(|allocation| *allocation != 0).collect();
        Self { owner, op, allocations, action, _credit: credit.clone() }
    }

    fn can_be_withdrawn(&self) -> bool {
        matches!(self.action, Ok(Action::Launch { .. } | Action::DeferredLaunch { .. } | Action::Read(_)))
    }

    fn is_being_proved(&self) -> bool {
        matches!(&self.action, Ok(Action::DeferredLaunch { launch, .. }) if launch.has_started() && !launch.is_proved())
    }
}

#[derive(Default)]
pub(super) struct Queue {
    waiting: VecDeque<Task>,
    /// The allocations that waiting tasks use.
    blocked: HashSet<u32>,
    /// The waiting launches and reads that have not been withdrawn.
    wanted: HashSet<u64>,
    /// The owners that have a proof under way. Each has one at a time, so that it cannot take all of the session's
    /// places among the compilers.
    proving: HashSet<u64>,
    next_retry: Option<Instant>,
    /// Stands for the buffers that a launch does not touch.
    nothing: Option<Buffer>,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Returns whether such a launch or read was waiting.
    pub fn withdraw(&mut self, op: u64) -> bool {
        self.wanted.remove(&op)
    }

    fn push(&mut self, mut task: Task) {
        if let Ok(Action::DeferredLaunch { launch, .. }) = &mut task.action
            && !launch.has_started()
            && self.proving.insert(task.owner.id)
        {
            launch.start_proof();
        }
        self.blocked.extend(&task.allocations);
        if task.can_be_withdrawn() {
            self.wanted.insert(task.op);
        }
        self.waiting.push_back(task);
    }
}

impl Session {
    pub(super) fn start(&mut self, task: Task) {
        let is_blocked = task.allocations.iter().any(|allocation| self.queue.blocked.contains(allocation));
        if is_blocked || !self.is_ready(&task) {
            self.queue.push(task);
            return;
        }
        match task.action.and_then(|action| self.submit(task.owner, task.op, action)) {
            Ok(None) => {}
            Ok(Some(rest)) => self.queue.push(Task { action: Ok(rest), ..task }),
            Err(error) => self.answers.finish(&self.link, task.owner, task.op, Err(error)),
        }
    }

    /// Looking through a long queue takes a quarter of the time at most.
    pub(super) fn retry(&mut self) {
        let start = Instant::now();
        if self.queue.is_empty() || self.queue.next_retry.is_some_and(|next| start < next) {
            return;
        }
        let tasks = std::mem::take(&mut self.queue.waiting);
        let wanted = std::mem::take(&mut self.queue.wanted);
        self.queue.blocked.clear();
        self.queue.proving =
            tasks.iter().filter(|task| task.is_being_proved()).map(|task| task.owner.id).collect();
        for task in tasks {
            if !task.can_be_withdrawn() || wanted.contains(&task.op) {
                self.start(task);
            }
        }
        let pause = 4 * start.elapsed().min(POLL_INTERVAL);
        self.queue.next_retry = if self.queue.is_empty() { None } else { Some(start + pause) };
    }

    fn is_ready(&self, task: &Task) -> bool {
        let (upload_bytes, download_bytes) = match &task.action {
            Ok(Action::Launch { kernel, .. }) if kernel.get().is_none() => return false,
            Ok(Action::DeferredLaunch { launch, .. }) if !launch.is_proved() => return false,
            Ok(Action::Write { to, .. }) => (to.size(), 0),
            Ok(Action::Read(from)) => (0, from.size()),
            _ => (0, 0),
        };
        self.borrower.has_room(upload_bytes) && self.answers.has_room(&self.link, task.owner, download_bytes)
    }

    /// Returns what is left to do, if the task must wait again.
    fn submit(&mut self, owner: Owner, op: u64, action: Action) -> Result<Option<Action>> {
        match action {
            Action::Write { to, bytes, is_last } => {
                wait(&self.link, to.write(0, &bytes))?;
                if !is_last {
                    return Ok(None);
                }
            }
            Action::Copy { to, from } => wait(&self.link, to.copy_from(&from))?,
            Action::Fill { to, pattern, width } => {
                wait(&self.link, to.fill(&pattern.to_le_bytes()[..width.into()]))?
            }
            Action::Read(from) => {
                self.answers.expect_read(owner, op, from.size(), self.borrower.read(&from));
                return Ok(None);
            }
            Action::Launch { launch, params, kernel, buffers } => {
                let kernel = kernel.get().expect("it was ready").clone()?;
                return self.launch_now(owner, &launch, &params, &kernel, &buffers);
            }
            Action::DeferredLaunch { launch, time_limit } => {
                self.check_launch_number(op)?;
                let pieces = wait(&self.link, launch.launch())?;
                self.answers.expect_launch(owner, op, pieces, time_limit);
                return Ok(None);
            }
        }
        self.answers.finish(&self.link, owner, op, Ok(()));
        Ok(None)
    }

    fn check_launch_number(&self, op: u64) -> Result<()> {
        if self.answers.expects_launch(op) {
            return Err(Code::InvalidArgument.because("two launches have the same number"));
        }
        Ok(())
    }

    fn launch_now(
        &mut self,
        owner: Owner,
        launch: &Launch,
        params: &[u8],
        kernel: &Kernel,
        buffers: &[Option<Buffer>],
    ) -> Result<Option<Action>> {
        let &Launch { op, grid, block, shared_bytes, first, blocks, time_limit, .. } = launch;
        self.check_launch_number(op)?;
        let nothing = match &self.queue.nothing {
            Some(nothing) => nothing,
            None => self.queue.nothing.insert(wait(&self.link, self.borrower.nothing())?),
        };
        // Views with no allocation lie one after another, beyond the end of an empty buffer.
        let mut end = 0i64;
        let mut place = |index: usize, Spot { offset, .. }, size: u64| match &buffers[index] {
            Some(buffer) => (buffer, offset),
            None => {
                let start = end.saturating_add(offset.rem_euclid(ALIGNMENT as i64));
                end = start.saturating_add_unsigned(size.saturating_add(ALIGNMENT)) & -(ALIGNMENT as i64);
                (nothing, start)
            }
        };
        let view = |(index, &View { position, start, size, writable }): (usize, &View)| {
            let (buffer, offset) = place(index, start, size);
            LoanedView { position, window: Window { buffer, offset, size, writable } }
        };
        let views: Vec<_> = launch.views.iter().enumerate().map(view).collect();
        let (data, data_offset) = place(views.len(), launch.data, 0);
        let loan = Loan {
            tag: op,
            shape: Shape { grid, block, shared_bytes },
            part: Part { first, blocks },
            params,
            data,
            data_offset,
            views: &views,
            time_limit,
            variant: match launch.checks {
                Checks::Auto => Variant::Auto,
                Checks::All => Variant::Checked,
                Checks::Fewest => Variant::Lean,
            },
            is_timed: launch.timed,
        };
        match wait(&self.link, self.borrower.launch(kernel, loan))? {
            Launched::Queued { pieces } => {
                self.answers.expect_launch(owner, op, pieces, time_limit);
                Ok(None)
            }
            Launched::Deferred(launch) => Ok(Some(Action::DeferredLaunch { launch, time_limit })),
        }
    }
}
