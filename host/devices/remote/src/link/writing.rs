//! The threads that compress a link's frames and write them.

use std::net::Shutdown;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;
use warpbox_device::Owner;

use super::channel::{Sender, on_the_wire};
use super::outbox::Stage;
use super::{
    ACKNOWLEDGEMENT, BULK_CREDIT, CREDIT, Count, End, FAST_CHUNK, Link, Mark, Piece, State, closing,
};
use crate::frame::{Encoder, Method};

/// The largest piece of a frame. An urgent message goes between two.
const MAX_PIECE_BYTES: usize = 32 << 10;
const PIECES_AT_ONCE: usize = 4;
const HEARTBEAT: Duration = Duration::from_millis(200);
/// So much is acknowledged at once. Less waits for the next heartbeat.
const ACKNOWLEDGE_BYTES: u64 = 8 << 10;
const ACKNOWLEDGE_COST: u64 = 4 << 20;
/// The first lane may send this much beyond the window, so that small work seldom waits for an
/// acknowledgement. One owner's flood of small messages holds up another's for as long as this takes to cross:
/// 40 ms at 100 Mbit/s.
const BEYOND_WINDOW: u64 = 512 << 10;
/// Small messages that come in a rush are batched, as in Nagle's algorithm, for this share of a round trip and this
/// long at most. Launches resemble each other, so a batch compresses to a few bytes for each.
const GATHERING_SHARE: u32 = 16;
const MOST_GATHERING: Duration = Duration::from_millis(2);

enum Step {
    Send(Piece),
    Seal(Mark),
    Wait(Option<Instant>),
}

impl State {
    pub(super) fn owes_acknowledgement(&self) -> bool {
        self.received.bytes - self.announced.bytes >= ACKNOWLEDGE_BYTES
            || self.repaid - self.announced.cost >= ACKNOWLEDGE_COST
    }

    fn next_step(&mut self, now: Instant, last_frame: &mut Instant) -> Step {
        if !self.is_aligned {
            return Step::Wait(None);
        }
        if let Some(piece) = self.unacknowledged.get(self.carried).cloned() {
            self.carried += 1;
            return Step::Send(piece);
        }
        let in_flight = self.in_flight();
        let owed = self.sent.cost - self.acknowledged.cost;
        let gathered = *last_frame + (self.pace.round_trip / GATHERING_SHARE).min(MOST_GATHERING);
        let turns = self.outbox.turns();
        if turns.is_empty() {
            self.is_hurried = false;
        }
        let is_shared = turns.len() > 1;
        let mut until = None;
        // An owner whose frame is not ready, or has no credit, loses its turn. One that waits for the window
        // does not, or another's small messages could keep the window full for ever.
        for turn in turns {
            let lane = turn.mark.lane;
            let window = self.pace.window() + if lane == 0 { BEYOND_WINDOW } else { 0 };
            if in_flight >= window {
                return Step::Wait(until);
            }
            let credit = if lane == 0 { CREDIT } else { BULK_CREDIT };
            let (entry, has_more) = self.outbox.front(turn);
            if entry.is_open() && !has_more && !is_shared && !self.is_hurried && now < gathered {
                until = Some(gathered);
                break;
            }
            if entry.is_quick() {
                return Step::Seal(turn.mark);
            }
            if let Stage::Sealed { cost, .. } = entry.stage
                && (cost == 0 || owed + cost <= credit)
            {
                let piece = self.outbox.next_piece(turn, MAX_PIECE_BYTES);
                // What was gathered with the host's frame follows it at once.
                if turn.mark.owner != Owner::HOST.id {
                    *last_frame = now;
                }
                self.sent.cost += cost;
                self.sent.bytes += piece.len() as u64;
                self.pace.send(now, in_flight);
                let piece = Piece { lane: lane as u8, bytes: piece };
                self.unacknowledged.push_back(piece.clone());
                self.carried += 1;
                return Step::Send(piece);
            }
        }
        self.pace.run_short();
        Step::Wait(until)
    }
}

impl Link {
    pub(super) fn write(&self, connection: u64, mut sender: Sender) {
        let mut encoder = Encoder::default();
        let mut pieces = Vec::new();
        let mut next_beat = Instant::now();
        let mut last_frame = Instant::now();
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
            let now = Instant::now();
            let mut until = next_beat;
            while pieces.len() < PIECES_AT_ONCE {
                match state.next_step(now, &mut last_frame) {
                    Step::Send(piece) => pieces.push(piece),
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
            let mut acknowledgement = Vec::new();
            if now >= next_beat || state.owes_acknowledgement() {
                state.announced = Count { bytes: state.received.bytes, cost: state.repaid };
                let counts = (ACKNOWLEDGEMENT, state.announced.bytes, state.announced.cost);
                acknowledgement = postcard::to_stdvec(&counts).unwrap_or_default();
                next_beat = now + HEARTBEAT;
            } else if pieces.is_empty() {
                if until > now {
                    self.to_write.wait_until(&mut state, until);
                }
                continue;
            }
            if !pieces.is_empty() && state.outbox.find_bulk(self.lookahead()).is_some() {
                self.to_compress.notify_one();
            }
            // Counted first, so that whoever has seen an answer finds its question counted.
            let records = pieces.iter().map(|piece| 1 + piece.bytes.len()).chain([acknowledgement.len()]);
            state.traffic.sent += records.filter(|size| *size > 0).map(on_the_wire).sum::<u64>();
            let written = MutexGuard::unlocked(&mut state, || {
                if !acknowledgement.is_empty() {
                    sender.push(&[&acknowledgement])?;
                }
                for Piece { lane, bytes } in pieces.drain(..) {
                    sender.push(&[&[lane], &bytes])?;
                }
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
        self.writer_stopped.notify_all();
    }

    fn lookahead(&self) -> usize {
        2 * self.compressors + 2
    }

    pub(super) fn compress(&self) {
        let mut encoder = Encoder::default();
        let mut state = self.state.lock();
        while state.end.is_none() {
            let Some(mark) = state.outbox.find_bulk(self.lookahead()) else {
                self.to_compress.wait(&mut state);
                continue;
            };
            let size = self.seal(&mut state, &mut encoder, mark);
            let in_flight = state.in_flight();
            if size >= FAST_CHUNK && state.outbox.turns().first().is_some_and(|turn| turn.mark == mark) {
                state.pace.starve(Instant::now(), in_flight);
            }
            self.to_write.notify_all();
        }
    }

    /// Returns its expanded size.
    fn seal(&self, state: &mut MutexGuard<State>, encoder: &mut Encoder, mark: Mark) -> usize {
        let (draft, framing) = state.outbox.take(mark);
        let rate = state.pace.rate();
        let choose = |encoder: &mut Encoder, plain: &[u8]| {
            if framing.is_raw {
                Method::NONE
            } else {
                encoder.choose(self.compression, plain, rate, self.compressors)
            }
        };
        let (header, bytes) = MutexGuard::unlocked(state, || draft.seal(encoder, choose));
        tracing::trace!("{header:?} at {rate:.0} bytes a second");
        state.outbox.give_back(mark, framing, header, bytes);
        header.size as usize
    }
}
