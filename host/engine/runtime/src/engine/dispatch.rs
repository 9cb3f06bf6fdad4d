//! Turns the fleet's commands into calls of the devices.

use std::sync::Arc;

use warpbox_device::{Operation, Result, Work};
use warpbox_sched::fleet::{Command, Migration, Payload, Purpose};
use warpbox_sched::{Place, Ticket};

use super::backing::Backing;
use super::retirement::retire;
use super::sharing::owner;
use super::{Batch, Engine, State};
use crate::job::{Job, Position, Task};
use crate::stats::Stats;

impl Engine {
    /// Takes all of the fleet's commands. Call it after every call that changes the fleet.
    pub(super) fn carry_out(&self, state: &mut State) {
        while let Some(command) = state.fleet.next_command() {
            match command {
                Command::Allocate { allocation, device, window } => {
                    state.backing.allocate(&self.devices, allocation, device, window)
                }
                Command::Free(allocation) => {
                    state.backing.free(&self.devices, allocation);
                    state.heap.note_freed();
                }
                Command::Forget(buffer) => {
                    state.owners.remove(&buffer);
                    let charge = state.released.remove(&buffer);
                    debug_assert!(charge.is_some(), "only a released buffer is forgotten");
                }
                Command::Run { device, ticket, part, after } => self.run(state, device, ticket, part, &after),
                Command::Cancel { device, ticket } => {
                    self.flush(state);
                    self.devices[device].cancel(ticket.0);
                }
                Command::Resolve { op, work, entries, outcome } => {
                    state.heap.note_freed();
                    state.note_end(&work, outcome.error());
                    let invocation = retire(op, work, entries, outcome);
                    if state.progressed.last().is_none_or(|last| !Arc::ptr_eq(last, &invocation)) {
                        state.progressed.push(invocation);
                    }
                }
            }
        }
        self.flush(state);
        let is_sooner = |deadline: &_| state.alarm.is_none_or(|alarm| *deadline < alarm);
        if let Some(deadline) = state.fleet.deadline().filter(is_sooner) {
            state.alarm = Some(deadline);
            self.signal.raise();
        }
    }

    fn flush(&self, state: &mut State) {
        let Batch { device, operations } = &mut state.batch;
        if !operations.is_empty() {
            self.devices[*device].submit(operations);
        }
    }

    fn run(&self, state: &mut State, device: usize, ticket: Ticket, part: u64, after: &[Ticket]) {
        let mut timed = state.recorder.as_ref().is_some_and(|recorder| recorder.has_room());
        let State { fleet, backing, owners, stats, .. } = state;
        let (owner, work) = match fleet.payload(ticket.op()) {
            Some(Payload::Requested { work: job, .. }) => {
                timed |= match &job.task {
                    Task::Launch(piece) => piece.is_timed,
                    Task::Segment(segment) => segment.is_timed,
                    _ => false,
                };
                (owner(&job.invocation.tenant), self.job_work(device, job, part, backing, stats))
            }
            Some(Payload::Migration(migration)) => {
                let (Migration::Move { buffer, .. } | Migration::Zero { buffer, .. }) = &*migration;
                (
                    owners.get(buffer).copied().unwrap_or_default(),
                    self.migration_work(migration, backing, stats),
                )
            }
            _ => return,
        };
        let work = work.unwrap_or_else(|error| {
            state.failed_to_start.insert(ticket, error);
            Work::Nothing
        });
        if state.batch.device != device {
            self.flush(state);
            state.batch.device = device;
        }
        let after = after.iter().map(|ticket| ticket.0).collect();
        state.batch.operations.push(Operation { id: ticket.0, owner, after, timed, work });
    }

    fn job_work(
        &self,
        device: usize,
        job: &mut Box<Job>,
        part: u64,
        backing: &Backing,
        stats: &mut Stats,
    ) -> Result<Work> {
        let address = |Position { allocation, offset }| backing.address(allocation, offset);
        // For a copy or a fill: the bytes that earlier parts have done, and the most that this one does.
        let most = self.part_bytes(device);
        let done = part.saturating_mul(most);
        if let Some(group) = &job.group {
            if group.is_late(|| self.now(), job.invocation.limits.kernel_timeout) {
                return Err(warpbox_sched::Work::timed_out(job));
            }
            if let Some(error) = group.failure() {
                return Err(error);
            }
        }
        Ok(match &mut job.task {
            Task::Launch(piece) => {
                if part == 0 {
                    piece.relocate(|allocation| backing.address(allocation, 0))?;
                }
                stats.parts += 1;
                Work::Launch(piece.launch.clone(), piece.parts.get(part))
            }
            Task::Segment(segment) => {
                Work::Segment(segment.run(|allocation| backing.address(allocation, 0))?)
            }
            Task::Upload { to, from } => {
                stats.bytes_uploaded += from.range.len() as u64;
                job.invocation.tenant.count_transfer(from.range.len() as u64, 0);
                Work::Upload { to: address(*to)?, from: from.clone() }
            }
            Task::Download { from, to, size } => {
                stats.bytes_downloaded += *size;
                job.invocation.tenant.count_transfer(0, *size);
                let to = to.take().map_or_else(|| self.devices.stage_at_once(*size as usize), Ok)?;
                Work::Download { from: address(*from)?, to }
            }
            Task::Copy { to, from, size } => Work::Copy {
                to: address(*to)? + done,
                from: address(*from)? + done,
                size: most.min(*size - done),
            },
            &mut Task::Fill { to, size, pattern, width } => {
                Work::Fill { to: address(to)? + done, size: most.min(size - done), pattern, width }
            }
            Task::Collect { .. } | Task::Wait => Work::Nothing,
        })
    }

    fn migration_work(
        &self,
        migration: &Migration,
        backing: &mut Backing,
        stats: &mut Stats,
    ) -> Result<Work> {
        let (from, to, range, purpose) = match migration {
            Migration::Zero { to, range, .. } => {
                let to = backing.address(*to, range.start)?;
                let size = range.end - range.start;
                let width = if (to | size).is_multiple_of(4) { 4 } else { 1 };
                return Ok(Work::Fill { to, size, pattern: 0, width });
            }
            Migration::Move { from, to, range, purpose, .. } => (from, to, range, *purpose),
        };
        let size = range.end - range.start;
        Ok(match (from.place, to.place) {
            (Place::Host, _) => {
                stats.bytes_uploaded += size;
                let to = backing.address(to.allocation, range.start)?;
                // Bytes that never reached the host are spoiled, and so is their copy.
                match backing.host_copy(from.allocation).bytes(range) {
                    Some(from) => Work::Upload { to, from },
                    None => Work::Nothing,
                }
            }
            (_, Place::Host) => {
                stats.bytes_downloaded += size;
                match purpose {
                    Purpose::Evict => stats.bytes_evicted += size,
                    _ => stats.bytes_between_devices += size,
                }
                Work::Download {
                    from: backing.address(from.allocation, range.start)?,
                    to: self.devices.stage_at_once(size as usize)?,
                }
            }
            (source, target) => {
                if source != target {
                    stats.bytes_between_devices += size;
                }
                let to = backing.address(to.allocation, range.start)?;
                let from = backing.address(from.allocation, range.start)?;
                Work::Copy { to, from, size }
            }
        })
    }
}
