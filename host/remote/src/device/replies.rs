//! Turns a lender's replies into events. Whatever it says, the runtime hears only what a device could say.

use std::time::Duration;

use bytes::Bytes;
use warpbox_device::{Error, Event, Finished, Printed, Result, Timing};
use warpbox_ptx::Removed;

use super::{Expects, Ledger, Pending, Shared};
use crate::frame::Frame;
use crate::link::LANES;
use crate::message::{MAX_KEPT, MAX_PRINTED_BYTES, Ran, Reply, refusal};

const LONGEST_LAUNCH: Duration = Duration::from_secs(366 * 24 * 3600);

impl Shared {
    pub(super) fn receive(&self, mut frame: Frame) -> Result<()> {
        let mut events = Vec::new();
        let mut read = || {
            while let Some((reply, payload)) = frame.take()? {
                events.extend(
                    self.ledger.lock().hear(reply, &payload, self.epoch.elapsed())?.map(Event::Finished),
                );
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
    fn hear(&mut self, reply: Reply, payload: &Bytes, now: Duration) -> Result<Option<Finished>> {
        match reply {
            Reply::More(op) => self.gather(op, payload)?,
            Reply::Finished { op, failure, ran } => {
                return self.finish(op, failure.map(Error::from), ran.unwrap_or_default(), now).map(Some);
            }
            Reply::Kept(fingerprint) if self.kept.len() < 2 * MAX_KEPT => drop(self.kept.insert(fingerprint)),
            Reply::Kept(_) => {}
        }
        Ok(None)
    }

    fn gather(&mut self, op: u64, bytes: &[u8]) -> Result<()> {
        let too_much = || refusal("more bytes than it had asked for");
        match &mut self.pending.get_mut(&op).ok_or_else(unasked)?.expects {
            Expects::Nothing => return Err(too_much()),
            Expects::Bytes(staging, filled) => {
                let place =
                    (**staging).as_mut().get_mut(*filled..*filled + bytes.len()).ok_or_else(too_much)?;
                place.copy_from_slice(bytes);
                (*filled, self.coming) = (*filled + bytes.len(), self.coming - bytes.len() as u64);
            }
            Expects::Launch(_) => {
                let printed = self.printed.entry(op).or_default();
                printed.extend_from_slice(bytes);
                if printed.len() > MAX_PRINTED_BYTES || self.printed.len() > LANES {
                    return Err(too_much());
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self, op: u64, error: Option<Error>, ran: Ran, now: Duration) -> Result<Finished> {
        // Staging may hold another tenant's bytes, so all of it must have been overwritten.
        if let Expects::Bytes(staging, filled) = &self.pending.get(&op).ok_or_else(unasked)?.expects {
            let missing = (**staging).as_ref().len() - filled;
            if missing > 0 && error.is_none() {
                return Err(refusal("fewer bytes than it had asked for"));
            }
            self.coming -= missing as u64;
        }
        let Pending { turn, timed, expects, .. } = self.pending.remove(&op).ok_or_else(unasked)?;
        self.unawaited = self.unawaited.saturating_sub(usize::from(turn == self.round_trips));
        let mut finished = Finished::new(op, error.map_or(Ok(()), Err));
        finished.timing = timed.map(|start| Timing { start, duration: now.saturating_sub(start), lane: 1 });
        match expects {
            Expects::Nothing => {}
            Expects::Bytes(staging, _) => finished.downloaded = finished.result.is_ok().then_some(staging),
            Expects::Launch(all) => {
                let duration = Duration::from_nanos(ran.nanoseconds).min(LONGEST_LAUNCH);
                finished.timing =
                    timed.map(|_| Timing { start: now.saturating_sub(duration), duration, lane: 0 });
                let [global, private] = ran.removed.map(|count| count as usize);
                finished.removed =
                    Removed { global: global.min(all.global), private: private.min(all.private) };
                let bytes = self.printed.remove(&op).unwrap_or_default();
                let records = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
                finished.printed = Printed { records, is_cut: ran.is_cut, data: Some(ran.data) };
            }
        }
        Ok(finished)
    }
}
