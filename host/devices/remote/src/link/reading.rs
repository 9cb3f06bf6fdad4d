//! Runs one connection of a link, and reads from it.

use std::sync::{Arc, Weak};
use std::time::Instant;

use warpbox_device::{Error, Result};

use super::channel::{Receiver, close_gracefully, on_the_wire};
use super::{ACKNOWLEDGEMENT, Break, CLOSE, CREDIT, Channel, Count, End, LANES, Link, State};
use crate::frame::{Decoder, Frame};
use crate::message::{Failure, refusal};

/// A connection that is quiet for this share of the limit is given up for another, which may take a better path.
const QUIET_SHARE: u32 = 3;

/// The room that a frame takes at its receiver. Dropping it lets the peer send as much again.
pub struct Credit {
    link: Weak<Link>,
    cost: u64,
}

impl Drop for Credit {
    fn drop(&mut self) {
        let Some(link) = self.link.upgrade() else { return };
        let mut state = link.state.lock();
        state.repaid += self.cost;
        if state.owes_acknowledgement() {
            link.to_write.notify_all();
        }
    }
}

impl Link {
    /// Carries the session over this connection until one of them ends. It replaces any other connection.
    /// An error from `deliver` ends the session.
    pub fn run(self: &Arc<Self>, channel: Channel, mut deliver: impl FnMut(Frame, Credit) -> Result<()>) {
        let Channel { sender, mut receiver, round_trip } = channel;
        let number = {
            let mut state = self.state.lock();
            state.hang_up();
            state.connection += 1;
            state.connection
        };
        self.to_write.notify_all();
        let mut decoders = self.decoders.lock();
        let mut state = self.state.lock();
        let now = Instant::now();
        if state.connection != number {
            return;
        }
        // Until the first acknowledgement, there is no telling what an earlier connection delivered.
        state.is_aligned = state.sent.bytes == 0;
        state.carried = 0;
        state.stream = sender.stream.try_clone().ok();
        state.pace.round_trip = round_trip;
        if number == 1 {
            state.last_heard = now;
        }
        drop(state);
        let _ = sender.stream.set_read_timeout(Some(self.silence / QUIET_SHARE));
        let _ = sender.stream.set_write_timeout(Some(self.silence));
        std::thread::scope(|scope| {
            let writer = std::thread::Builder::new().name("warpbox-send".into());
            let Ok(writer) = writer.spawn_scoped(scope, || self.write(number, sender)) else { return };
            match self.read(&mut receiver, &mut decoders, &mut deliver) {
                Break::Dropped(error) => tracing::debug!("a connection ended: {error}"),
                Break::Refused(error) => self.end(End::Here(Some(error))),
            }
            let mut state = self.state.lock();
            if matches!(state.end, Some(End::Here(_))) {
                drop(state);
                let _ = writer.join();
                return close_gracefully(receiver.stream.get_ref());
            }
            if state.connection == number {
                state.hang_up();
            }
            self.to_write.notify_all();
        });
    }

    fn read(
        self: &Arc<Self>,
        receiver: &mut Receiver,
        decoders: &mut [Decoder; LANES],
        deliver: &mut impl FnMut(Frame, Credit) -> Result<()>,
    ) -> Break {
        loop {
            let taken = receiver.receive().and_then(|record| {
                let Some((lane, piece)) = self.take(record)? else { return Ok(()) };
                let Some(frame) = decoders[lane].feed(piece)? else { return Ok(()) };
                let credit = self.charge(frame.header.cost())?;
                Ok(deliver(frame, credit)?)
            });
            if let Err(reason) = taken {
                return reason;
            }
        }
    }

    /// Returns a piece of a frame with its lane, if that is what the record holds.
    fn take<'a>(&self, record: &'a [u8]) -> std::result::Result<Option<(usize, &'a [u8])>, Break> {
        let mut state = self.state.lock();
        let now = Instant::now();
        if state.end.is_some() {
            return Err(Break::Dropped(std::io::Error::other("the session is over")));
        }
        state.last_heard = now;
        state.traffic.received += on_the_wire(record.len());
        match record {
            [lane, piece @ ..] if usize::from(*lane) < LANES => {
                state.received.bytes += piece.len() as u64;
                if state.owes_acknowledgement() {
                    self.to_write.notify_all();
                }
                return Ok(Some((usize::from(*lane), piece)));
            }
            [ACKNOWLEDGEMENT, counts @ ..] => {
                let (bytes, cost) = postcard::from_bytes(counts).map_err(|_| refusal("a garbled record"))?;
                state.acknowledge(now, Count { bytes, cost })?;
                if state.outbox.waiting > 0 || state.carried < state.unacknowledged.len() {
                    self.to_write.notify_all();
                }
            }
            [CLOSE, reason @ ..] => {
                let reason: Option<Failure> =
                    postcard::from_bytes(reason).map_err(|_| refusal("a garbled record"))?;
                drop(state);
                self.end(End::There(reason.map(Error::from)));
                return Err(Break::Dropped(std::io::Error::other("the peer has left")));
            }
            _ => return Err(refusal("a garbled record, of no known kind").into()),
        }
        Ok(None)
    }

    fn charge(self: &Arc<Self>, cost: u64) -> Result<Credit> {
        let mut state = self.state.lock();
        state.received.cost += cost;
        if state.received.cost - state.repaid > CREDIT {
            return Err(refusal("more frames than there was room for"));
        }
        Ok(Credit { link: Arc::downgrade(self), cost })
    }
}

impl State {
    fn acknowledge(&mut self, now: Instant, count: Count) -> Result<()> {
        let before = self.acknowledged.bytes;
        while self.acknowledged.bytes < count.bytes
            && let Some(piece) = self.unacknowledged.pop_front()
        {
            self.acknowledged.bytes += piece.bytes.len() as u64;
            self.carried = self.carried.saturating_sub(1);
        }
        if self.acknowledged.bytes != count.bytes || count.cost > self.sent.cost {
            return Err(refusal("an acknowledgement of what was never sent"));
        }
        if std::mem::replace(&mut self.is_aligned, true) {
            self.pace.acknowledge(now, count.bytes - before, self.in_flight());
        } else {
            self.pace.run_short();
        }
        self.acknowledged.cost = count.cost;
        Ok(())
    }
}
