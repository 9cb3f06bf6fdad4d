//! Takes in what the devices report: keeps each operation's results, and tells the fleet.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use warpbox_device::{Code, Error, Event, Finished, StepFailure};
use warpbox_sched::fleet::{Migration, Payload};
use warpbox_sched::{Event as SchedulerEvent, Ticket};

use super::{Loss, State};
use crate::job::{Job, Task};

impl State {
    /// Returns what the scheduler must know of an event.
    pub(super) fn on_event(&mut self, now: Duration, device: usize, event: Event) -> SchedulerEvent<Error> {
        let mut finished = match event {
            Event::Started(id) => {
                if let Some(Payload::Requested { work: job, .. }) = self.fleet.payload(Ticket(id).op()) {
                    job.looping_since = Some(now);
                }
                return SchedulerEvent::Started(Ticket(id));
            }
            Event::Finished(finished) => finished,
        };
        let ticket = Ticket(finished.id);
        let mut result = std::mem::replace(&mut finished.result, Ok(()));
        if let Some(error) = self.failed_to_start.remove(&ticket) {
            result = result.and(Err(error));
        }
        if let Some(loss) =
            finished.failed_steps.iter().find(|failure| failure.error.code() == Code::DeviceLost)
        {
            result = Err(loss.error.clone());
        }
        let mut culprit = None;
        let mut measured = None;
        let mut has_failed_transfer_step = false;
        if let Some(payload) = self.fleet.payload(ticket.op()) {
            if let Some((recorder, timing)) = self.recorder.as_mut().zip(finished.timing) {
                recorder.ran(now, device, payload, timing);
            }
            match payload {
                Payload::Requested { work: job, .. } => {
                    if job.is_counted && job.result.parts == 0 {
                        self.stats.count_removed(finished.removed);
                    }
                    measured = job.add_part(now, finished);
                    has_failed_transfer_step =
                        matches!(&job.task, Task::Segment(segment) if segment.has_failed_transfer());
                    result = result.map_err(|error| job.group_error(error));
                    if result.is_err() {
                        culprit = job.culprit();
                    }
                }
                Payload::Migration(Migration::Move { to, range, .. }) => {
                    if let Some(bytes) = finished.downloaded {
                        self.backing.deliver(to.allocation, range.start, bytes);
                    }
                }
                _ => {}
            }
        }
        self.has_failed_transfer |= (result.is_err() && culprit.is_none()) || has_failed_transfer_step;
        if let Some(elapsed) = measured {
            self.fleet.observe(ticket.op(), device, elapsed);
        }
        match result {
            Err(error) if error.code() == Code::DeviceLost => {
                self.loss.get_or_insert(Loss { error: error.clone(), culprit });
                SchedulerEvent::DeviceLost(device, error)
            }
            result => SchedulerEvent::Finished(ticket, result),
        }
    }

    /// Notes the failure of a job that has retired, for the trace and for [`State::loss`].
    pub(super) fn note_end(&mut self, job: &Job, error: Option<&Error>) {
        let Some(error) = error else { return };
        if let Some((recorder, entry)) = self.recorder.as_mut().zip(job.entry) {
            recorder.failed(entry, error.code());
        }
        if error.code() == Code::DeviceLost {
            let loss = self.loss.get_or_insert(Loss { error: error.clone(), culprit: None });
            if job.has_hung.get() {
                loss.culprit = job.culprit();
            }
        }
    }
}

impl Job {
    /// Adds a finished part to its result. For the last part of a timed launch or segment, returns the time of all of
    /// them.
    fn add_part(
        &mut self,
        now: Duration,
        Finished { downloaded, timing, printed, removed, failed_steps, .. }: Finished,
    ) -> Option<Duration> {
        let result = &mut self.result;
        let elapsed = timing.map(|timing| timing.duration);
        result.bytes = downloaded.map(Into::into);
        result.elapsed += elapsed.unwrap_or_default();
        result.parts += 1;
        result.removed = removed;
        if let Task::Segment(segment) = &self.task {
            let label = |StepFailure { step, error }| StepFailure {
                step,
                error: self.labelled(error, segment.labels[step]),
            };
            let failures = failed_steps.into_iter().map(label).collect();
            if let Task::Segment(segment) = &mut self.task {
                segment.failures = failures;
            }
            return elapsed;
        }
        let result = &mut self.result;
        let Task::Launch(piece) = &self.task else { return None };
        if let Some(group) = &self.group {
            group.note_progress(now);
        }
        if let Some((turns, since)) = piece.turns.as_ref().zip(self.looping_since.take()) {
            let is_long =
                turns.has_long_blocks(piece.parts.get(result.parts - 1).len(), now.saturating_sub(since));
            self.invocation.tenant.long_blocks.fetch_add(is_long.into(), Relaxed);
        }
        let all = &mut result.printed;
        all.is_cut |= 8 * all.records.len() as u64 >= self.invocation.limits.printf_output
            && !printed.records.is_empty();
        if !all.is_cut {
            all.records.extend(&printed.records);
        }
        all.is_cut |= printed.is_cut;
        all.data = printed.data;
        let is_last = result.parts == piece.parts.count();
        (is_last && elapsed.is_some()).then_some(result.elapsed)
    }

    /// Only a kernel can break a device.
    fn culprit(&self) -> Option<String> {
        matches!(self.task, Task::Launch(_) | Task::Segment(_)).then(|| self.invocation.tenant.name.clone())
    }
}
