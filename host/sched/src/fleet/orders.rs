//! Talks to the scheduler, and turns its orders into the fleet's commands.

use std::collections::VecDeque;

use super::trust::Transfer;
use super::{Command, Fleet, Load};
use crate::{Event, Op, OpId, Order, Outcome, Place, Work};

impl<W: Work> Fleet<W> {
    pub(super) fn queue(&mut self, op: Op<Load<W>>) -> (OpId, usize) {
        op.place.device().into_iter().for_each(|device| self.forecast.begin(device, self.now.as_secs_f64()));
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
                        match (self.scheduler.work(ticket.op()), place) {
                            (Some(&mut Load::Gate(holder)), _) => self.ledger.wait(holder, ticket),
                            (_, place) => self.commands.extend(place.device().map(|device| Command::Run {
                                device,
                                ticket,
                                part,
                                after,
                            })),
                        }
                    }
                    Order::Cancel(place, ticket) => {
                        self.commands.extend(place.device().map(|device| Command::Cancel { device, ticket }))
                    }
                    Order::Resolve { op, place, work, weight, outcome } => {
                        self.resolve(op, place, work, weight, outcome)
                    }
                    Order::Free(holder) => {
                        self.commands.push_back(Command::Free(holder));
                        self.commands.extend(self.ledger.free(holder).map(Command::Forget));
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

    fn resolve(&mut self, op: OpId, place: Place, load: Load<W>, weight: usize, outcome: Outcome<W::Error>) {
        if let Some(device) = place.device() {
            let seconds =
                if let Load::Own { cost: Some(expected), .. } = load { expected.seconds } else { 0.0 };
            self.forecast.end(device, seconds, self.now.as_secs_f64());
        }
        let has_failed = outcome.error().is_some();
        if let Load::Own { work, burden, .. } = load {
            // A read on the host takes its bytes as it resolves, so its holder must outlast that.
            let is_freeing = |command: &&Command<W>| {
                place == Place::Host && matches!(command, Command::Free(_) | Command::Forget(_))
            };
            let at = self.commands.len() - self.commands.iter().rev().take_while(is_freeing).count();
            self.commands.insert(at, Command::Resolve { op, work, weight: weight + burden, outcome });
        } else if has_failed || !self.suspects.is_empty() {
            self.suspects.extend(Transfer::of(op, &load, has_failed));
        }
    }
}
