//! A fixed number of places that tenants share, with a queue.
//!
//! A request keeps its place until it ends, which may take minutes, so fairness cannot wait for places
//! to come free. Three rules give it:
//!
//! - A *reserve* is kept for tenants that hold few places. How few depends on what is still free, as
//!   in the dynamic thresholds by which network switches share their buffers.
//! - A place that comes free goes to the waiting tenant that holds the fewest for its weight.
//! - When the queue is full, the tenant with the most waiters for its weight loses its newest one
//!   (longest queue drop).
//!
//! The invariant is that no waiting tenant may take a place. A [`Claim`] waits or holds a place from when
//! it is made until it is dropped, unless it is pushed out of the queue first.
//!
//! Places are shared by how many each tenant *holds*. [`warpbox_cluster::Turns`] is for what is held only briefly,
//! and shares by how many each has *had*.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::api::Name;

/// One place in this many is in the reserve. With the default limits, eleven busy tenants do not reach it.
const RESERVE_DIVISOR: usize = 4;
/// A tenant may take from the reserve while this many places are free for each that it holds. It then
/// gets about a ninth of what it finds, so dozens of busy tenants still leave some for the next.
const FREE_FOR_EACH_HELD: usize = 8;

pub struct Places(Arc<Mutex<Pool>>);

struct Pool {
    free: usize,
    reserve: usize,
    queued: usize,
    queue_length: usize,
    last_claim: u64,
    /// Only those that hold a place or wait for one.
    tenants: HashMap<Name, TenantClaims>,
}

#[derive(Default)]
struct TenantClaims {
    weight: u32,
    /// The numbers of its claims that have a place.
    holding: HashSet<u64>,
    /// By number, so the oldest is first.
    waiting: BTreeMap<u64, oneshot::Sender<()>>,
}

/// Dropping it gives back its place, or leaves the queue.
pub struct Claim {
    pool: Arc<Mutex<Pool>>,
    tenant: Name,
    number: u64,
    /// None if it got its place at once.
    granted: Option<oneshot::Receiver<()>>,
}

impl Places {
    /// For any number of tenants.
    pub fn shared(count: usize, queue_length: usize) -> Self {
        Self::new(count, count / RESERVE_DIVISOR, queue_length)
    }

    /// For a lone tenant, which may take them all.
    pub fn exclusive(count: usize, queue_length: usize) -> Self {
        Self::new(count, 0, queue_length)
    }

    fn new(count: usize, reserve: usize, queue_length: usize) -> Self {
        let pool =
            Pool { free: count, reserve, queued: 0, queue_length, last_claim: 0, tenants: HashMap::new() };
        Self(Arc::new(Mutex::new(pool)))
    }

    pub fn queued(&self) -> usize {
        self.0.lock().queued
    }

    /// Whether a claim would get a place at once.
    pub fn has_room(&self, tenant: &Name) -> bool {
        self.0.lock().has_room(tenant)
    }

    /// Takes a place, or joins the queue. None if the tenant has no room in either.
    pub fn claim(&self, tenant: &Name, weight: u32) -> Option<Claim> {
        let pool = &mut *self.0.lock();
        let has_room = pool.has_room(tenant);
        if !has_room && pool.queued >= pool.queue_length && !pool.push_out_for(tenant, weight) {
            return None;
        }
        pool.last_claim += 1;
        let number = pool.last_claim;
        let user = pool.tenants.entry(tenant.clone()).or_default();
        user.weight = weight;
        let granted = if has_room {
            debug_assert!(user.waiting.is_empty(), "no waiting tenant may take a place");
            user.holding.insert(number);
            pool.free -= 1;
            None
        } else {
            let (sender, granted) = oneshot::channel();
            user.waiting.insert(number, sender);
            pool.queued += 1;
            Some(granted)
        };
        Some(Claim { pool: self.0.clone(), tenant: tenant.clone(), number, granted })
    }
}

/// Compares two counts, each divided by its weight.
fn compare_shares(count: usize, weight: u32, other_count: usize, other_weight: u32) -> Ordering {
    (count as u64 * u64::from(other_weight)).cmp(&(other_count as u64 * u64::from(weight)))
}

fn may_take(held: usize, free: usize, reserve: usize) -> bool {
    free > reserve || held * FREE_FOR_EACH_HELD < free
}

impl Pool {
    fn has_room(&self, tenant: &Name) -> bool {
        let held = self.tenants.get(tenant).map_or(0, |user| user.holding.len());
        may_take(held, self.free, self.reserve)
    }

    /// Makes room in a full queue, if another tenant has more of it than this one would.
    fn push_out_for(&mut self, tenant: &Name, weight: u32) -> bool {
        let wanted = self.tenants.get(tenant).map_or(0, |user| user.waiting.len()) + 1;
        let longest = self.tenants.values_mut().max_by(|one, other| {
            compare_shares(one.waiting.len(), one.weight, other.waiting.len(), other.weight)
        });
        match longest {
            Some(user) if compare_shares(user.waiting.len(), user.weight, wanted, weight).is_gt() => {
                user.waiting.pop_last();
                self.queued -= 1;
                true
            }
            _ => false,
        }
    }

    /// Gives places to waiters until the invariant holds again. Among equals, the oldest is first.
    fn hand_out(&mut self) {
        while self.queued > 0 {
            let candidates = self.tenants.values_mut().filter(|user| {
                !user.waiting.is_empty() && may_take(user.holding.len(), self.free, self.reserve)
            });
            let next = candidates.min_by(|one, other| {
                compare_shares(one.holding.len(), one.weight, other.holding.len(), other.weight)
                    .then_with(|| one.waiting.keys().next().cmp(&other.waiting.keys().next()))
            });
            let Some(user) = next else { return };
            let Some((number, sender)) = user.waiting.pop_first() else { return };
            user.holding.insert(number);
            self.queued -= 1;
            self.free -= 1;
            // If the claim is being dropped, that gives the place back.
            let _ = sender.send(());
        }
    }
}

impl Claim {
    /// Waits for its place. False if it was pushed out of the queue.
    pub async fn wait(&mut self) -> bool {
        match self.granted.take() {
            Some(granted) => granted.await.is_ok(),
            None => true,
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let pool = &mut *self.pool.lock();
        let Some(user) = pool.tenants.get_mut(&self.tenant) else { return };
        if user.holding.remove(&self.number) {
            pool.free += 1;
        } else if user.waiting.remove(&self.number).is_some() {
            pool.queued -= 1;
        }
        if user.holding.is_empty() && user.waiting.is_empty() {
            pool.tenants.remove(&self.tenant);
        }
        pool.hand_out();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    fn name(text: &str) -> Name {
        text.parse().unwrap()
    }

    fn claims(places: &Places, tenant: &str, weight: u32, count: usize) -> VecDeque<Claim> {
        (0..count).filter_map(|_| places.claim(&name(tenant), weight)).collect()
    }

    fn held(places: &Places, tenant: &str) -> usize {
        places.0.lock().tenants.get(tenant).map_or(0, |user| user.holding.len())
    }

    #[test]
    fn many_greedy_tenants_leave_a_place_for_the_next() {
        let places = Places::shared(1000, 0);
        let greedy: Vec<_> = (0..30).map(|index| claims(&places, &format!("t{index}"), 1, 1000)).collect();
        assert_eq!(greedy[0].len(), 750);
        assert!(places.has_room(&name("next")));
        assert_eq!(claims(&Places::exclusive(1000, 0), "app", 1, 2000).len(), 1000);
    }

    #[test]
    fn busy_tenants_come_to_hold_places_by_weight_and_give_all_back() {
        let places = Places::shared(160, 10_000);
        let mut light = claims(&places, "light", 1, 1000);
        let mut heavy = claims(&places, "heavy", 3, 1000);
        for _ in 0..300 {
            light.pop_front();
            heavy.pop_front();
        }
        assert_eq!([held(&places, "light"), held(&places, "heavy")], [30, 90]);
        drop((light, heavy));
        let pool = places.0.lock();
        assert_eq!([pool.free, pool.queued, pool.tenants.len()], [160, 0, 0]);
    }

    #[tokio::test]
    async fn a_full_queue_is_shared_by_weight() {
        let places = Places::shared(1, 8);
        let mut light = claims(&places, "light", 1, 20);
        assert_eq!(light.len(), 1 + 8);
        let heavy = claims(&places, "heavy", 3, 20);
        assert_eq!([heavy.len(), places.queued()], [6, 8]);
        for pushed_out in light.range_mut(3..) {
            assert!(!pushed_out.wait().await);
        }
    }
}
