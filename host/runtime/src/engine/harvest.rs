//! Keeps what the devices' operations gave.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use warpbox_device::{Code, Error, Event, Finished};
use warpbox_sched::fleet::{Chore, Load};
use warpbox_sched::{Event as News, Ticket};

use super::State;
use crate::job::{Job, Task};

impl State {
    /// Returns what the scheduler must know of an event.
    pub(super) fn harvest(&mut self, now: Duration, device: usize, event: Event) -> News<Error> {
        let mut finished = match event {
            Event::Started(id) => {
                if let Some(Load::Own { work: job, .. }) = self.fleet.load(Ticket(id).op()) {
                    job.looping_since = Some(now);
                }
                return News::Started(Ticket(id));
            }
            Event::Finished(finished) => finished,
        };
        let (ticket, mut result) = (Ticket(finished.id), std::mem::replace(&mut finished.result, Ok(())));
        if let Some(error) = self.stillborn.remove(&ticket) {
            result = result.and(Err(error));
        }
        let (mut culprit, mut measured) = (None, None);
        if let Some(load) = self.fleet.load(ticket.op()) {
            if let Some((recorder, timing)) = self.recorder.as_mut().zip(finished.timing) {
                recorder.ran(now, device, load, timing);
            }
            match load {
                Load::Own { work: job, .. } => {
                    if job.is_counted && job.fruit.parts == 0 {
                        self.stats.count_removed(finished.removed);
                    }
                    measured = job.gather(now, finished);
                    result = result.map_err(|error| job.shared(error));
                    culprit = result.is_err().then(|| job.culprit()).flatten();
                }
                Load::Chore(Chore::Move { to: (holder, _), range, .. }) => finished
                    .downloaded
                    .into_iter()
                    .for_each(|bytes| self.sites.deliver(*holder, range.start, bytes)),
                _ => {}
            }
        }
        self.has_failed_transfer |= result.is_err() && culprit.is_none();
        measured.into_iter().for_each(|elapsed| self.fleet.observe(ticket.op(), device, elapsed));
        match result {
            Err(error) if error.code() == Code::DeviceLost => {
                self.loss.get_or_insert((error.clone(), culprit));
                News::DeviceLost(device, error)
            }
            result => News::Finished(ticket, result),
        }
    }

    pub(super) fn note_end(&mut self, job: &Job, error: Option<&Error>) {
        let Some(error) = error else { return };
        if let Some((recorder, entry)) = self.recorder.as_mut().zip(job.entry) {
            recorder.failed(entry, error.code());
        }
        if error.code() == Code::DeviceLost {
            let (_, culprit) = self.loss.get_or_insert((error.clone(), None));
            if job.has_hung.get() {
                *culprit = job.culprit();
            }
        }
    }
}

impl Job {
    /// Returns a timed launch's whole time, with its last part.
    fn gather(
        &mut self,
        now: Duration,
        Finished { downloaded, timing, printed, removed, .. }: Finished,
    ) -> Option<Duration> {
        let (fruit, elapsed) = (&mut self.fruit, timing.map(|timing| timing.duration));
        fruit.bytes = downloaded.map(Into::into);
        fruit.elapsed += elapsed.unwrap_or_default();
        (fruit.parts, fruit.removed) = (fruit.parts + 1, removed);
        let Task::Launch(piece) = &self.task else { return None };
        self.team.iter().for_each(|team| team.note_progress(now));
        if let Some((turns, since)) = piece.turns.as_ref().zip(self.looping_since.take()) {
            let is_long =
                turns.has_long_blocks(piece.parts.get(fruit.parts - 1).len(), now.saturating_sub(since));
            self.account.share.long_blocks.fetch_add(is_long.into(), Relaxed);
        }
        let all = &mut fruit.printed;
        all.is_cut |=
            8 * all.records.len() as u64 >= self.account.limits.printf_output && !printed.records.is_empty();
        all.records.extend(printed.records.iter().filter(|_| !all.is_cut));
        (all.is_cut, all.data) = (all.is_cut || printed.is_cut, printed.data);
        elapsed.filter(|_| fruit.parts == piece.parts.count()).map(|_| fruit.elapsed)
    }

    /// Only a kernel can break a device.
    fn culprit(&self) -> Option<String> {
        matches!(self.task, Task::Launch(_)).then(|| self.account.share.name.clone())
    }
}
