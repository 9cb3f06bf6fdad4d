//! Talks to the scheduler, and turns its orders into the fleet's commands.

use std::collections::VecDeque;

use super::trust::Transfer;
use super::{AllocationId, Command, Fleet, Payload};
use crate::{Event, Op, OpId, Order, Outcome, Place, Receipt, Work};

impl<W: Work> Fleet<W> {
    pub(super) fn queue(&mut self, op: Op<Payload<W>>) -> Receipt {
        if let Some(device) = op.place.device() {
            self.forecast.begin(device, self.now.as_secs_f64());
        }
        let submitted = self.scheduler.submit(self.now, op);
        self.drain();
        submitted
    }

    pub(super) fn tell(&mut self, event: Event<W::Error>) {
        self.scheduler.handle(self.now, event);
        self.drain();
    }

    /// Takes all the scheduler's orders. What it must hear in return waits until then.
    pub(super) fn drain(&mut self) {
        let mut replies = VecDeque::new();
        loop {
            while let Some(order) = self.scheduler.next_order() {
                match order {
                    Order::Run { place, ticket, part, after } => {
                        if let Some(&mut Payload::Gate(allocation)) = self.scheduler.work(ticket.op()) {
                            self.ledger.wait(allocation, ticket);
                        } else if let Place::Device(device) = place {
                            self.commands.push_back(Command::Run { device, ticket, part, after });
                        }
                    }
                    Order::Cancel(place, ticket) => {
                        if let Place::Device(device) = place {
                            self.commands.push_back(Command::Cancel { device, ticket });
                        }
                    }
                    Order::Resolve { op, place, work, entries, outcome } => {
                        self.resolve(op, place, work, entries, outcome)
                    }
                    Order::Free(id) => {
                        let allocation = AllocationId::from_buffer(id);
                        self.commands.push_back(Command::Free(allocation));
                        if let Some(buffer) = self.ledger.free(allocation) {
                            self.commands.push_back(Command::Forget(buffer));
                        }
                    }
                    Order::Lost(device, error) => {
                        self.lost[device] = Some(error);
                        self.residency.lose(device);
                    }
                }
            }
            while let Some((ticket, command)) = self.ledger.next_granted() {
                self.commands.push_back(command);
                replies.push_back(Event::Finished(ticket, Ok(())));
            }
            let Some(reply) = replies.pop_front() else { break };
            self.scheduler.handle(self.now, reply);
        }
    }

    fn resolve(
        &mut self,
        op: OpId,
        place: Place,
        payload: Payload<W>,
        entries: usize,
        outcome: Outcome<W::Error>,
    ) {
        if let Some(device) = place.device() {
            let seconds = if let Payload::Requested { cost: Some(expected), .. } = payload {
                expected.seconds
            } else {
                0.0
            };
            self.forecast.end(device, seconds, self.now.as_secs_f64());
        }
        let has_failed = outcome.error().is_some();
        if let Payload::Requested { work, migration_entries, .. } = payload {
            // A read on the host takes its bytes as it resolves, so its allocation must outlast that.
            let is_freeing = |command: &&Command<W>| {
                place == Place::Host && matches!(command, Command::Free(_) | Command::Forget(_))
            };
            let at = self.commands.len() - self.commands.iter().rev().take_while(is_freeing).count();
            self.commands
                .insert(at, Command::Resolve { op, work, entries: entries + migration_entries, outcome });
        } else if (has_failed || !self.suspects.is_empty())
            && let Some(transfer) = Transfer::of(op, &payload, has_failed)
        {
            self.suspects.push(transfer);
        }
    }
}
