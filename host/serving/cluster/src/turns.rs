//! Turns at something that all tenants share, such as the connection to NATS.
//!
//! So many turns are out at once. Those who must wait are served by start-time fair queuing: each turn
//! moves its tenant's virtual time on by the inverse of its weight, and the earliest goes next. So however
//! many turns one tenant asks for, another's first comes after at most one of them.
//!
//! A turn should be short, and is given back when it is dropped. The callers bound how many wait.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// The virtual time that a turn takes at a weight of 1. It is large, so that any weight divides it finely.
const TURN_TIME: u64 = 1 << 24;

/// On whose behalf something is done.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub tenant: i64,
    pub weight: u32,
}

/// The node's own work, and the operator's.
impl Default for Share {
    fn default() -> Self {
        Self { tenant: 0, weight: 1 }
    }
}

#[derive(Clone)]
pub struct Turns(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    free: usize,
    /// The start of the turn that was last given out.
    now: u64,
    /// By tenant, when its next turn may start.
    next_start: HashMap<i64, u64>,
    waiting: BTreeMap<Rank, oneshot::Sender<Turn>>,
    arrivals: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    start: u64,
    arrival: u64,
}

/// Dropping it passes it on.
pub struct Turn {
    /// None if it was never handed over.
    turns: Option<Turns>,
}

impl Turns {
    pub fn new(at_once: usize) -> Self {
        Self(Arc::new(Mutex::new(Queue { free: at_once, ..Queue::default() })))
    }

    pub async fn take(&self, share: Share) -> Turn {
        let receiver = {
            let mut queue = self.0.lock();
            let start = queue.next_start.get(&share.tenant).map_or(queue.now, |next| queue.now.max(*next));
            queue.next_start.insert(share.tenant, start + TURN_TIME / u64::from(share.weight.max(1)));
            if queue.free > 0 {
                debug_assert!(queue.waiting.is_empty(), "a turn is free only while nobody waits");
                queue.free -= 1;
                return Turn { turns: Some(self.clone()) };
            }
            let (sender, receiver) = oneshot::channel();
            queue.arrivals += 1;
            let rank = Rank { start, arrival: queue.arrivals };
            queue.waiting.insert(rank, sender);
            receiver
        };
        // The queue keeps the sender until it has sent a turn.
        receiver.await.unwrap_or(Turn { turns: None })
    }

    /// Who gets a turn that has come back. If nobody waits, all tenants start afresh.
    fn successor(&self) -> Option<oneshot::Sender<Turn>> {
        let mut queue = self.0.lock();
        let Some((rank, sender)) = queue.waiting.pop_first() else {
            queue.free += 1;
            queue.now = 0;
            queue.next_start.clear();
            return None;
        };
        queue.now = rank.start;
        Some(sender)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let Some(turns) = self.turns.take() else { return };
        while let Some(sender) = turns.successor() {
            match sender.send(Self { turns: Some(turns.clone()) }) {
                Ok(()) => return,
                // That one has stopped waiting.
                Err(mut unwanted) => unwanted.turns = None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// The tenants of `shares`, in the order in which they get the one turn, if all ask while it is out.
    fn order(shares: &[Share]) -> Vec<i64> {
        let turns = Turns::new(1);
        let first = turns.take(Share::default()).now_or_never().unwrap();
        let mut waiting: Vec<_> =
            shares.iter().map(|share| (share.tenant, Box::pin(turns.take(*share)))).collect();
        assert!(waiting.iter_mut().all(|(_, turn)| turn.now_or_never().is_none()));
        drop(first);
        let mut order = Vec::new();
        while let Some(index) = waiting.iter_mut().position(|(_, turn)| turn.now_or_never().is_some()) {
            order.push(waiting.remove(index).0);
        }
        order
    }

    #[test]
    fn a_tenant_waits_for_one_turn_of_a_crowd() {
        let mut shares = vec![Share { tenant: 1, weight: 1 }; 50];
        shares.push(Share { tenant: 2, weight: 1 });
        let order = order(&shares);
        assert_eq!(order.len(), 51);
        assert_eq!(order[..3], [1, 2, 1]);
    }

    #[test]
    fn turns_go_by_weight() {
        let shares = [[Share { tenant: 1, weight: 1 }; 40], [Share { tenant: 2, weight: 4 }; 40]].concat();
        assert_eq!(order(&shares)[..25].iter().filter(|tenant| **tenant == 2).count(), 20);
    }

    #[test]
    fn a_turn_is_not_lost_to_one_who_stops_waiting() {
        let turns = Turns::new(1);
        let first = turns.take(Share::default()).now_or_never().unwrap();
        assert!(turns.take(Share::default()).now_or_never().is_none());
        drop(first);
        assert!(turns.take(Share::default()).now_or_never().is_some());
    }
}
