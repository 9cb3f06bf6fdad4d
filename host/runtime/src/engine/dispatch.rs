//! Turns the scheduler's commands into calls of the devices.

use warpbox_device::{Operation, Result, Work};
use warpbox_sched::fleet::{Chore, Command, Load, Purpose};
use warpbox_sched::{Place, Ticket};

use super::sites::Sites;
use super::{Engine, State};
use crate::job::{Job, Task};
use crate::stats::Stats;

impl Engine {
    pub(super) fn carry_out(&self, state: &mut State) {
        while let Some(command) = state.fleet.next_command() {
            match command {
                Command::Allocate { holder, device, window } => {
                    state.sites.allocate(&self.devices, holder, device, window)
                }
                Command::Free(holder) => state.sites.free(&self.devices, holder),
                Command::Forget(buffer) => drop(state.released.remove(&buffer)),
                Command::Run { device, ticket, part, after } => self.run(state, device, ticket, part, &after),
                Command::Cancel { device, ticket } => {
                    self.flush(state);
                    self.devices[device].cancel(ticket.0);
                }
                Command::Resolve { op, work, weight, outcome } => {
                    state.note_end(&work, outcome.error());
                    work.account.clone().retired(op, work, weight, outcome);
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

    fn flush(&self, State { batch: (device, operations), .. }: &mut State) {
        if !operations.is_empty() {
            self.devices[*device].submit(operations);
        }
    }

    fn run(&self, state: &mut State, device: usize, ticket: Ticket, part: u64, after: &[Ticket]) {
        let mut timed = state.recorder.as_ref().is_some_and(|recorder| recorder.has_room());
        let State { fleet, sites, stats, .. } = state;
        let work = match fleet.load(ticket.op()) {
            Some(Load::Own { work: job, .. }) => {
                timed |= matches!(&job.task, Task::Launch(piece) if piece.is_timed);
                self.own_work(job, part, sites, stats)
            }
            Some(Load::Chore(chore)) => self.chore(chore, sites, stats),
            _ => return,
        };
        let work = work.unwrap_or_else(|error| {
            state.stillborn.insert(ticket, error);
            Work::Nothing
        });
        if state.batch.0 != device {
            self.flush(state);
            state.batch.0 = device;
        }
        let after = after.iter().map(|ticket| ticket.0).collect();
        state.batch.1.push(Operation { id: ticket.0, after, timed, work });
    }

    fn own_work(&self, job: &mut Job, part: u64, sites: &Sites, stats: &mut Stats) -> Result<Work> {
        let address = |(holder, offset)| sites.address(holder, offset);
        if job
            .team
            .as_ref()
            .is_some_and(|team| team.is_late(|| self.now(), job.account.limits.kernel_timeout))
        {
            return Err(warpbox_sched::Work::timed_out(job));
        }
        if let Some(error) = job.team.as_ref().and_then(|team| team.failure()) {
            return Err(error);
        }
        Ok(match &mut job.task {
            Task::Launch(piece) => {
                if part == 0 {
                    piece.relocate(|holder| address((holder, 0)))?;
                }
                stats.parts += 1;
                Work::Launch(piece.launch.clone(), piece.parts.get(part))
            }
            Task::Upload { to, from } => {
                stats.bytes_uploaded += from.range.len() as u64;
                job.account.share.count_transfer(from.range.len() as u64, 0);
                Work::Upload { to: address(*to)?, from: from.clone() }
            }
            Task::Download { from, size } => {
                stats.bytes_downloaded += *size;
                job.account.share.count_transfer(0, *size);
                Work::Download { from: address(*from)?, to: self.devices.stage(*size as usize)? }
            }
            Task::Copy { to, from, size } => {
                Work::Copy { to: address(*to)?, from: address(*from)?, size: *size }
            }
            &mut Task::Fill { to, size, pattern, width } => {
                Work::Fill { to: address(to)?, size, pattern, width }
            }
            Task::Collect { .. } | Task::Wait => Work::Nothing,
        })
    }

    fn chore(&self, chore: &Chore, sites: &mut Sites, stats: &mut Stats) -> Result<Work> {
        let (from, to, range, purpose) = match chore {
            Chore::Zero { to, range } => {
                let (to, size) = (sites.address(*to, range.start)?, range.end - range.start);
                let width = if (to | size).is_multiple_of(4) { 4 } else { 1 };
                return Ok(Work::Fill { to, size, pattern: 0, width });
            }
            Chore::Move { from, to, range, purpose, .. } => (from, to, range, *purpose),
        };
        let size = range.end - range.start;
        Ok(match (from.1, to.1) {
            (Place::Host, _) => {
                stats.bytes_uploaded += size;
                let to = sites.address(to.0, range.start)?;
                // Bytes that never reached the host are spoiled, and so is their copy.
                sites.parcel(from.0).bytes(range).map_or(Work::Nothing, |from| Work::Upload { to, from })
            }
            (_, Place::Host) => {
                stats.bytes_downloaded += size;
                match purpose {
                    Purpose::Evict => stats.bytes_evicted += size,
                    _ => stats.bytes_between_devices += size,
                }
                Work::Download {
                    from: sites.address(from.0, range.start)?,
                    to: self.devices.stage(size as usize)?,
                }
            }
            (source, target) => {
                stats.bytes_between_devices += if source == target { 0 } else { size };
                let (to, from) = (sites.address(to.0, range.start)?, sites.address(from.0, range.start)?);
                Work::Copy { to, from, size }
            }
        })
    }
}
