//! Tenants whose copies go to a modelled device, which does them in the order in which it gets them.

use std::collections::VecDeque;
use std::time::Duration;

use warpbox_sched::{Access, BufferId, Demand, Event, Mode, Op, Order, Place, Scheduler, Ticket, Work};

const NOW: Duration = Duration::ZERO;
const LARGE: u64 = 8 << 20;

struct Transfer(Demand);

impl Work for Transfer {
    type Error = ();

    fn timed_out(&self) {}

    fn hung(&self) {}

    fn demand(&self) -> Option<Demand> {
        Some(self.0)
    }
}

struct Rig {
    scheduler: Scheduler<Transfer>,
    device: VecDeque<Ticket>,
    /// The tenant of each transfer that has succeeded.
    done: Vec<u64>,
}

impl Rig {
    fn new() -> Self {
        Self { scheduler: Scheduler::new(Duration::from_secs(2)), device: VecDeque::new(), done: Vec::new() }
    }

    /// Transfers with the same buffer follow one another.
    fn submit(&mut self, tenant: u64, weight: u32, bytes: u64, buffer: u64) {
        let access = Access { buffer: BufferId(buffer), range: 0..1, mode: Mode::Replace };
        let op = Op {
            accesses: [access].into_iter().collect(),
            parts: 1,
            time_limit: None,
            place: Place::Device(0),
            work: Transfer(Demand { tenant, weight, bytes }),
        };
        self.scheduler.submit(NOW, op);
        self.obey();
    }

    fn obey(&mut self) {
        while let Some(order) = self.scheduler.next_order() {
            match order {
                Order::Run { ticket, .. } => self.device.push_back(ticket),
                Order::Resolve { work, outcome, .. } if outcome.error().is_none() => {
                    self.done.push(work.0.tenant)
                }
                _ => {}
            }
        }
    }

    fn finish(&mut self) {
        while let Some(ticket) = self.device.pop_front() {
            self.scheduler.handle(NOW, Event::Finished(ticket, Ok(())));
            self.obey();
        }
        assert!(self.scheduler.is_idle());
    }
}

#[test]
fn a_copy_finds_only_a_window_of_a_flood_ahead_of_it() {
    for (bytes, window) in [(LARGE, 4), (1 << 30, 1), (8, 256)] {
        let mut rig = Rig::new();
        for buffer in 0..1000 {
            rig.submit(1, 1, bytes, buffer);
        }
        rig.submit(2, 1, 8, 1000);
        rig.finish();
        assert_eq!(rig.done.iter().position(|tenant| *tenant == 2), Some(window));
        assert_eq!(rig.done.len(), 1001);
    }
}

#[test]
fn two_floods_share_by_weight() {
    let mut rig = Rig::new();
    for buffer in 0..500 {
        rig.submit(1, 1, LARGE, buffer);
    }
    for buffer in 500..1000 {
        rig.submit(2, 2, LARGE, buffer);
    }
    rig.finish();
    assert_eq!(rig.done[8..308].iter().filter(|tenant| **tenant == 2).count(), 200);
}

#[test]
fn a_long_chain_holds_up_none_of_its_tenants_other_copies() {
    let mut rig = Rig::new();
    for _ in 0..100 {
        rig.submit(1, 1, LARGE, 0);
    }
    assert_eq!(rig.device.len(), 5);
    rig.submit(1, 1, LARGE, 1);
    rig.submit(1, 1, 8, 2);
    assert_eq!(rig.device.len(), 7);
    rig.finish();
    assert_eq!(rig.done.len(), 102);
}

#[test]
fn cancelled_copies_give_their_places_back() {
    let mut rig = Rig::new();
    for buffer in 0..100 {
        rig.submit(1, 1, LARGE, buffer);
    }
    rig.scheduler.cancel(NOW, &(), |_| true);
    rig.obey();
    rig.submit(1, 1, LARGE, 100);
    assert_eq!(rig.device.len(), 4);
    rig.finish();
    assert_eq!(rig.done, [1]);
}
