//! The threads that compress a link's frames and write them.

use std::net::Shutdown;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::MutexGuard;

use super::channel::{Sender, on_the_wire};
use super::outbox::Stage;
use super::{ACKNOWLEDGEMENT, BULK_CREDIT, CREDIT, Count, End, FAST_CHUNK, Link, Mark, State, closing};
use crate::frame::{Encoder, Method};

/// The largest piece of a frame. An urgent message goes between two.
const PIECE: usize = 32 << 10;
const PIECES_AT_ONCE: usize = 4;
const HEARTBEAT: Duration = Duration::from_millis(200);
/// So much is acknowledged at once. Less waits for the next heartbeat.
const NEWS_BYTES: u64 = 8 << 10;
const NEWS_COST: u64 = 4 << 20;
/// The first lane does not wait for the window, but no peer makes this end keep more than this.
const MOST_IN_FLIGHT: u64 = 32 << 20;
/// Small messages that come in a rush wait for company, for this share of a round trip and this long at most.
const GATHERING_SHARE: u32 = 16;
const MOST_GATHERING: Duration = Duration::from_millis(2);

enum Step {
    Send(u8, Bytes),
    Seal(Mark),
    Wait(Option<Instant>),
}

impl State {
    pub(super) fn owes_news(&self) -> bool {
        self.received.bytes - self.announced.bytes >= NEWS_BYTES
            || self.repaid - self.announced.cost >= NEWS_COST
    }

    fn next_step(&mut self, now: Instant, last_frame: Instant) -> Step {
        if !self.is_aligned {
            return Step::Wait(None);
        }
        if let Some((lane, piece)) = self.unacknowledged.get(self.carried).cloned() {
            self.carried += 1;
            return Step::Send(lane, piece);
        }
        let (in_flight, owed) = (self.in_flight(), self.sent.cost - self.acknowledged.cost);
        let Some((mark @ Mark { lane, .. }, stage, has_more)) = self.outbox.front() else {
            self.pace.run_short();
            self.is_hurried = false;
            return Step::Wait(None);
        };
        let (window, credit) =
            if lane == 0 { (MOST_IN_FLIGHT, CREDIT) } else { (self.pace.window(), BULK_CREDIT) };
        let gathered = last_frame + (self.pace.round_trip / GATHERING_SHARE).min(MOST_GATHERING);
        let until = match stage {
            _ if in_flight >= window => return Step::Wait(None),
            Stage::Draft(draft, _) if draft.has_room() && !has_more && !self.is_hurried && now < gathered => {
                Some(gathered)
            }
            _ if stage.is_quick() => return Step::Seal(mark),
            Stage::Sealed(bytes, cost) if *cost == 0 || owed + *cost <= credit => {
                let piece = bytes.split_to(PIECE.min(bytes.len()));
                self.sent.cost += std::mem::take(cost);
                if bytes.is_empty() {
                    self.outbox.pop(lane);
                }
                self.sent.bytes += piece.len() as u64;
                self.pace.send(now, in_flight);
                self.unacknowledged.push_back((lane as u8, piece.clone()));
                self.carried += 1;
                return Step::Send(lane as u8, piece);
            }
            _ => None,
        };
        self.pace.run_short();
        Step::Wait(until)
    }
}

impl Link {
    pub(super) fn write(&self, connection: u64, mut sender: Sender) {
        let (mut encoder, mut pieces) = (Encoder::default(), Vec::new());
        let (mut next_beat, mut last_frame) = (Instant::now(), Instant::now());
        let mut state = self.state.lock();
        while state.connection == connection && state.stream.is_some() {
            if let Some(end) = state.end.clone() {
                if let End::Here(reason) = end {
                    MutexGuard::unlocked(&mut state, || {
                        let _ = sender.push(&[&closing(reason.as_ref())]).and_then(|()| sender.flush());
                        let _ = sender.stream.shutdown(Shutdown::Write);
                    });
                }
                break;
            }
            let (now, mut until) = (Instant::now(), next_beat);
            while pieces.len() < PIECES_AT_ONCE {
                match state.next_step(now, last_frame) {
                    Step::Send(lane, piece) => pieces.push((lane, piece)),
                    Step::Seal(mark) if pieces.is_empty() => {
                        self.seal(&mut state, &mut encoder, mark);
                        until = now;
                        break;
                    }
                    Step::Seal(_) => break,
                    Step::Wait(time) => {
                        until = time.map_or(until, |time| time.min(until));
                        break;
                    }
                }
            }
            let mut news = Vec::new();
            if now >= next_beat || state.owes_news() {
                state.announced = Count { bytes: state.received.bytes, cost: state.repaid };
                let counts = (ACKNOWLEDGEMENT, state.announced.bytes, state.announced.cost);
                (news, next_beat) = (postcard::to_stdvec(&counts).unwrap_or_default(), now + HEARTBEAT);
            } else if pieces.is_empty() {
                if until > now {
                    self.to_write.wait_until(&mut state, until);
                }
                continue;
            }
            if !pieces.is_empty() {
                last_frame = now;
                if state.outbox.find_bulk(self.lookahead()).is_some() {
                    self.to_compress.notify_one();
                }
            }
            // Counted first, so that whoever has seen an answer finds its question counted.
            let records = pieces.iter().map(|(_, piece)| 1 + piece.len()).chain([news.len()]);
            state.traffic.sent += records.filter(|size| *size > 0).map(on_the_wire).sum::<u64>();
            let written = MutexGuard::unlocked(&mut state, || {
                if !news.is_empty() {
                    sender.push(&[&news])?;
                }
                pieces.drain(..).try_for_each(|(lane, piece)| sender.push(&[&[lane], &piece]))?;
                sender.flush()
            });
            // The reader goes on, since the peer may have said why before it hung up.
            if written.is_err() {
                break;
            }
        }
        if state.connection == connection && state.end.is_some() {
            state.stream = None;
        }
        self.parted.notify_all();
    }

    fn lookahead(&self) -> usize {
        2 * self.compressors + 2
    }

    pub(super) fn compress(&self) {
        let (mut encoder, mut state) = (Encoder::default(), self.state.lock());
        while state.end.is_none() {
            let Some(mark) = state.outbox.find_bulk(self.lookahead()) else {
                self.to_compress.wait(&mut state);
                continue;
            };
            let size = self.seal(&mut state, &mut encoder, mark);
            let in_flight = state.in_flight();
            if size >= FAST_CHUNK && state.outbox.front().is_some_and(|(front, ..)| front == mark) {
                state.pace.starve(Instant::now(), in_flight);
            }
            self.to_write.notify_all();
        }
    }

    /// Returns its expanded size.
    fn seal(&self, state: &mut MutexGuard<State>, encoder: &mut Encoder, mark: Mark) -> usize {
        let ((draft, is_raw), rate) = (state.outbox.take(mark), state.pace.rate());
        let choose = |encoder: &mut Encoder, plain: &[u8]| match is_raw {
            true => Method::NONE,
            false => encoder.choose(self.compression, plain, rate, self.compressors),
        };
        let (header, bytes) = MutexGuard::unlocked(state, || draft.seal(encoder, choose));
        tracing::trace!("{header:?} at {rate:.0} bytes a second");
        state.outbox.give_back(mark, (header, bytes));
        header.size as usize
    }
}
