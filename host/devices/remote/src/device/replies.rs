//! Turns a lender's replies into events. Whatever it says, the runtime hears only what a device could say.

use std::time::Duration;

use bytes::Bytes;
use warpbox_device::{Error, Event, Finished, Printed, Result, StepFailure, Timing};
use warpbox_ptx::Removed;

use super::{Expects, Ledger, Pending, Shared};
use crate::frame::Frame;
use crate::link::LANES;
use crate::message::{MAX_KEPT, MAX_PRINTED_BYTES, Ran, Reply, refusal};

/// Caps the time that a lender reports, so that sums of times cannot overflow.
const LONGEST_LAUNCH: Duration = Duration::from_secs(366 * 24 * 3600);

impl Shared {
    pub(super) fn receive(&self, mut frame: Frame) -> Result<()> {
        let mut events = Vec::new();
        let mut read = || {
            while let Some((reply, payload)) = frame.take()? {
                if let Some(finished) =
                    self.ledger.lock().apply_reply(reply, &payload, self.epoch.elapsed())?
                {
                    events.push(Event::Finished(finished));
                }
            }
            Ok(())
        };
        let result = read();
        if !events.is_empty() {
            self.update_progress(false);
            self.events.lock().append(&mut events);
            (self.notify)();
        }
        result
    }
}

fn unasked() -> Error {
    refusal("an answer to something that it had not asked")
}

impl Ledger {
    fn apply_reply(&mut self, reply: Reply, payload: &Bytes, now: Duration) -> Result<Option<Finished>> {
        match reply {
            Reply::More(op) => self.append_payload(op, payload)?,
            Reply::Finished { op, failure, ran } => {
                return self.finish(op, failure.map(Error::from), ran.unwrap_or_default(), now).map(Some);
            }
            Reply::StepFailed { op, step, failure } => {
                let Some(Pending { expects: Expects::Segment { failures, .. }, .. }) =
                    self.pending.get_mut(&op)
                else {
                    return Err(unasked());
                };
                failures.get_mut(step as usize).ok_or_else(unasked)?.get_or_insert(failure.into());
            }
            Reply::Kept(fingerprint) => {
                if self.kept.len() < 2 * MAX_KEPT {
                    self.kept.insert(fingerprint);
                }
            }
        }
        Ok(None)
    }

    fn append_payload(&mut self, op: u64, bytes: &[u8]) -> Result<()> {
        let too_much = || refusal("more bytes than it had asked for");
        let pending = self.pending.get_mut(&op).ok_or_else(unasked)?;
        let owner = pending.owner.id;
        match &mut pending.expects {
            Expects::Nothing | Expects::Written | Expects::Segment { .. } => return Err(too_much()),
            Expects::Bytes { staging, received } => {
                let target =
                    (**staging).as_mut().get_mut(*received..*received + bytes.len()).ok_or_else(too_much)?;
                target.copy_from_slice(bytes);
                *received += bytes.len();
                self.read_bytes_left -= bytes.len() as u64;
            }
            Expects::Launch(_) => {
                let printed = self.printed.entry(op).or_default();
                printed.extend_from_slice(bytes);
                let is_too_long = printed.len() > MAX_PRINTED_BYTES;
                // Each lane of an owner carries the output of one launch at a time.
                let is_own = |op: &&u64| self.pending.get(op).is_some_and(|other| other.owner.id == owner);
                if is_too_long || self.printed.keys().filter(is_own).count() > LANES {
                    return Err(too_much());
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self, op: u64, error: Option<Error>, ran: Ran, now: Duration) -> Result<Finished> {
        // Staging may hold another tenant's bytes, so all of it must have been overwritten.
        if let Expects::Bytes { staging, received } = &self.pending.get(&op).ok_or_else(unasked)?.expects {
            let missing = (**staging).as_ref().len() - received;
            if missing > 0 && error.is_none() {
                return Err(refusal("fewer bytes than it had asked for"));
            }
            self.read_bytes_left -= missing as u64;
        }
        let Pending { turn, timed, expects, .. } = self.pending.remove(&op).ok_or_else(unasked)?;
        self.unawaited = self.unawaited.saturating_sub(usize::from(turn == self.round_trips));
        let mut finished = Finished::new(op, error.map_or(Ok(()), Err));
        finished.timing = timed.map(|start| Timing { start, duration: now.saturating_sub(start), lane: 1 });
        match expects {
            Expects::Nothing | Expects::Written => {}
            Expects::Bytes { staging, .. } => {
                if finished.result.is_ok() {
                    finished.downloaded = Some(staging);
                }
            }
            Expects::Segment { checks, failures } => {
                take_in_run(&mut finished, ran, checks, now);
                let failure =
                    |(step, error): (usize, Option<Error>)| Some(StepFailure { step, error: error? });
                finished.failed_steps = failures.into_iter().enumerate().filter_map(failure).collect();
            }
            Expects::Launch(checks) => {
                take_in_run(&mut finished, ran, checks, now);
                let bytes = self.printed.remove(&op).unwrap_or_default();
                let records = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
                finished.printed = Printed { records, is_cut: ran.is_cut, data: Some(ran.data) };
            }
        }
        Ok(finished)
    }
}

/// Believes the lender's account of a run only as far as it can be true. `checks` are all that the run has.
fn take_in_run(finished: &mut Finished, ran: Ran, checks: Removed, now: Duration) {
    let duration = Duration::from_nanos(ran.nanoseconds).min(LONGEST_LAUNCH);
    if let Some(timing) = &mut finished.timing {
        *timing = Timing { start: now.saturating_sub(duration), duration, lane: 0 };
    }
    let [global, private] = ran.removed.map(|count| count as usize);
    finished.removed = Removed { global: global.min(checks.global), private: private.min(checks.private) };
}
