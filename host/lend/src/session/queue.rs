//! Gives tasks to the runtime in order, except that one which has to wait holds up only those that share an
//! allocation with it.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use warpbox_device::{ALIGNMENT, Part};
use warpbox_remote::link::Credit;
use warpbox_remote::message::{Checks, Launch, Spot, View};
use warpbox_runtime::lending::{Loan, Window};
use warpbox_runtime::{Buffer, Code, Kernel, Result, Shape, Variant};

use super::Session;
use super::code::Slot;
use crate::wait::wait;

pub(super) enum Deed {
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
}

pub(super) struct Task {
    op: u64,
    allocations: Vec<u32>,
    deed: Result<Deed>,
    _credit: Arc<Credit>,
}

impl Task {
    pub fn new(op: u64, spots: impl Iterator<Item = Spot>, deed: Result<Deed>, credit: &Arc<Credit>) -> Self {
        let allocations = spots.map(|spot| spot.allocation).filter(|allocation| *allocation != 0).collect();
        Self { op, allocations, deed, _credit: credit.clone() }
    }
}

#[derive(Default)]
pub(super) struct Queue {
    waiting: VecDeque<Task>,
    /// What those use, and which of them are launches that are still wanted.
    blocked: HashSet<u32>,
    launches: HashSet<u64>,
    next_retry: Option<Instant>,
    /// Stands for the buffers that a launch does not touch.
    nothing: Option<Buffer>,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Returns whether such a launch was waiting.
    pub fn withdraw(&mut self, op: u64) -> bool {
        self.launches.remove(&op)
    }
}

impl Session {
    pub(super) fn start(&mut self, task: Task) {
        let is_blocked = task.allocations.iter().any(|allocation| self.queue.blocked.contains(allocation));
        if is_blocked || !self.is_ready(&task.deed) {
            self.queue.blocked.extend(&task.allocations);
            self.queue.launches.extend(matches!(task.deed, Ok(Deed::Launch { .. })).then_some(task.op));
            return self.queue.waiting.push_back(task);
        }
        if let Err(error) = task.deed.and_then(|deed| self.carry_out(task.op, deed)) {
            self.answers.finish(&self.link, task.op, Err(error));
        }
    }

    /// Looking through a long queue takes a quarter of the time at most.
    pub(super) fn retry(&mut self) {
        let start = Instant::now();
        if self.queue.is_empty() || self.queue.next_retry.is_some_and(|next| start < next) {
            return;
        }
        let (tasks, wanted) =
            (std::mem::take(&mut self.queue.waiting), std::mem::take(&mut self.queue.launches));
        self.queue.blocked.clear();
        for task in tasks {
            if !matches!(task.deed, Ok(Deed::Launch { .. })) || wanted.contains(&task.op) {
                self.start(task);
            }
        }
        self.queue.next_retry =
            (!self.queue.is_empty()).then(|| start + 4 * start.elapsed().min(super::GLANCE));
    }

    fn is_ready(&self, deed: &Result<Deed>) -> bool {
        let (up, down) = match deed {
            Ok(Deed::Launch { kernel, .. }) if kernel.get().is_none() => return false,
            Ok(Deed::Write { to, .. }) => (to.size(), 0),
            Ok(Deed::Read(from)) => (0, from.size()),
            _ => (0, 0),
        };
        self.borrower.has_room(up) && self.answers.has_room(&self.link, down)
    }

    fn carry_out(&mut self, op: u64, deed: Deed) -> Result<()> {
        match deed {
            Deed::Write { to, bytes, is_last } => {
                wait(&self.link, to.write(0, &bytes))?;
                if !is_last {
                    return Ok(());
                }
            }
            Deed::Copy { to, from } => wait(&self.link, to.copy_from(&from))?,
            Deed::Fill { to, pattern, width } => {
                wait(&self.link, to.fill(&pattern.to_le_bytes()[..width.into()]))?
            }
            Deed::Read(from) => {
                self.answers.expect_read(op, from.size(), self.borrower.read(&from));
                return Ok(());
            }
            Deed::Launch { launch, params, kernel, buffers } => {
                let kernel = kernel.get().expect("it was ready").clone()?;
                return self.launch_now(&launch, &params, &kernel, &buffers);
            }
        }
        self.answers.finish(&self.link, op, Ok(()));
        Ok(())
    }

    fn launch_now(
        &mut self,
        launch: &Launch,
        params: &[u8],
        kernel: &Kernel,
        buffers: &[Option<Buffer>],
    ) -> Result<()> {
        let &Launch { op, grid, block, shared_bytes, first, blocks, time_limit, .. } = launch;
        if self.answers.expects_launch(op) {
            return Err(Code::InvalidArgument.because("two launches have the same number"));
        }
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
            (position, Window { buffer, offset, size, writable })
        };
        let views: Vec<_> = launch.views.iter().enumerate().map(view).collect();
        let loan = Loan {
            tag: op,
            shape: Shape { grid, block, shared_bytes },
            part: Part { first, blocks },
            params,
            data: place(views.len(), launch.data, 0),
            views: &views,
            time_limit,
            variant: match launch.checks {
                Checks::Auto => Variant::Auto,
                Checks::All => Variant::Checked,
                Checks::Fewest => Variant::Lean,
            },
            is_timed: launch.timed,
        };
        let pieces = wait(&self.link, self.borrower.launch(kernel, loan))?;
        self.answers.expect_launch(op, pieces, time_limit);
        Ok(())
    }
}
