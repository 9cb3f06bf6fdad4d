//! A simulated cluster, routed by the real `warpbox_routing`.
//!
//! Calls arrive at random, at random nodes, and last 100 ms on average; 250 ms more if the weights must be
//! loaded. A node holds the weights that it used last. Messages take no time, and no node fails.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpbox_routing::{Gate, Key, Offer, Report, Ring, Roster, Router};

const CALL_SECONDS: f64 = 0.1;
const LOAD_SECONDS: f64 = 0.25;
/// The mean of each node's calls under way, loading aside.
const BUSYNESS: f64 = 8.0;
/// How many functions' weights a node has room for.
const ROOM: NonZero<usize> = NonZero::new(250).unwrap();
/// The loads are averaged over the last third, so that the caches have filled.
const SECONDS: f64 = 60.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    Warpbox,
    /// Always the function's home on the same ring.
    Home,
    Random,
}

#[derive(Clone, Copy)]
pub struct Scenario {
    pub nodes: usize,
    pub functions: usize,
    /// The function of rank r gets calls in proportion to 1 / r^skew.
    pub skew: f64,
    pub policy: Policy,
}

#[derive(Debug)]
pub struct Outcome {
    /// The share of calls that found their weights.
    pub resident: f64,
    /// The busiest node's load, over the mean.
    pub peak: f64,
    /// For each call. A probe is a round trip to a node that has not been heard from lately.
    pub offers: f64,
    pub probes: f64,
    /// Heard by each node in a second.
    pub announcements: f64,
}

struct Node {
    roster: Roster,
    router: Router,
    gate: Gate,
    /// The functions whose weights it holds.
    weights: LruCache<u32, ()>,
    busy_seconds: f64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    End(usize, Key),
    Announce(usize),
}

#[derive(Default)]
struct Counts {
    calls: f64,
    hits: f64,
    offers: f64,
    probes: f64,
    announcements: f64,
}

struct World {
    nodes: Vec<Node>,
    /// All rosters would make the same ring, so the nodes share one.
    ring: Arc<Ring>,
    events: BinaryHeap<Reverse<(Duration, Event)>>,
    counts: Counts,
}

impl World {
    fn new(count: usize) -> Self {
        let node = |seed| {
            let router = Router::new(seed as u64);
            let gate = Gate::new(1);
            Node { roster: Roster::default(), router, gate, weights: LruCache::new(ROOM), busy_seconds: 0.0 }
        };
        let mut world = Self {
            nodes: (0..count).map(node).collect(),
            ring: Arc::default(),
            events: BinaryHeap::new(),
            counts: Counts::default(),
        };
        for node in 0..count {
            world.announce(Duration::ZERO, node);
        }
        world.ring = world.nodes[0].roster.ring();
        let period = world.nodes[0].roster.period();
        let first = |node| Reverse((period.mul_f64(node as f64 / count as f64), Event::Announce(node)));
        world.events.extend((0..count).map(first));
        world
    }

    fn announce(&mut self, now: Duration, node: usize) {
        let id = node as u64;
        let load = self.nodes[node].gate.load(now);
        let report = Report { node: id, seat: id, cells: 1, has_gpu: true, load };
        for hearer in &mut self.nodes {
            hearer.roster.hear(now, report);
        }
        self.counts.announcements += 1.0;
    }

    fn run_until(&mut self, now: Duration) {
        while self.events.peek().is_some_and(|Reverse((time, _))| *time <= now)
            && let Some(Reverse((time, event))) = self.events.pop()
        {
            match event {
                Event::End(node, key) => self.nodes[node].gate.end(time, key),
                Event::Announce(node) => {
                    self.announce(time, node);
                    self.events.push(Reverse((time + self.nodes[node].roster.period(), event)));
                }
            }
        }
    }

    /// As a server does: each message tells its sender's load, and the node that is asked decides.
    fn route(&mut self, now: Duration, entry: usize, key: Key) -> usize {
        let mut search = self.nodes[entry].router.search(now, key);
        loop {
            let Offer { node: id, insists } = search.next(&self.ring).expect("some node must take a call");
            let node = id as usize;
            self.counts.offers += 1.0;
            self.counts.probes += f64::from(node != entry && !self.nodes[entry].roster.is_fresh(now, id));
            let entry_load = self.nodes[entry].gate.load(now);
            let node_load = self.nodes[node].gate.load(now);
            self.nodes[entry].roster.hear_load(now, id, node_load);
            let asked = &mut self.nodes[node];
            asked.roster.hear_load(now, entry as u64, entry_load);
            asked.roster.hear_load(now, id, node_load);
            if insists || asked.gate.admits(now, key, asked.roster.mean_load()) {
                self.nodes[entry].router.settle(now, &search);
                return node;
            }
            search.busy(node_load);
        }
    }

    fn start(&mut self, now: Duration, index: usize, function: u32, seconds: f64) {
        let node = &mut self.nodes[index];
        let is_resident = node.weights.put(function, ()).is_some();
        let seconds = seconds + if is_resident { 0.0 } else { LOAD_SECONDS };
        node.gate.begin(now, function.into());
        node.busy_seconds += seconds;
        self.events
            .push(Reverse((now + Duration::from_secs_f64(seconds), Event::End(index, function.into()))));
        self.counts.calls += 1.0;
        self.counts.hits += f64::from(is_resident);
    }
}

pub fn simulate(Scenario { nodes, functions, skew, policy }: Scenario) -> Outcome {
    let mut world = World::new(nodes);
    let mut random = SmallRng::seed_from_u64(1);
    let add = |total: &mut f64, rank: usize| {
        *total += (rank as f64).powf(-skew);
        Some(*total)
    };
    let popularity: Vec<f64> = (1..=functions).scan(0.0, add).collect();
    let exponential = |random: &mut SmallRng, mean: f64| -mean * (1.0 - random.random::<f64>()).ln();
    let mut seconds = 0.0;
    for end in [SECONDS * 2.0 / 3.0, SECONDS] {
        world.counts = Counts::default();
        for node in &mut world.nodes {
            node.busy_seconds = 0.0;
        }
        while seconds < end {
            seconds += exponential(&mut random, CALL_SECONDS / BUSYNESS / nodes as f64);
            let now = Duration::from_secs_f64(seconds);
            world.run_until(now);
            let draw = random.random::<f64>() * popularity[functions - 1];
            let entry = random.random_range(0..nodes);
            let function = popularity.partition_point(|total| *total < draw) as u32;
            let node = match policy {
                Policy::Warpbox => world.route(now, entry, function.into()),
                Policy::Home => world.ring.homes(function.into(), 1)[0] as usize,
                Policy::Random => entry,
            };
            world.start(now, node, function, exponential(&mut random, CALL_SECONDS));
        }
    }
    let loads = world.nodes.iter().map(|node| node.busy_seconds);
    let Counts { calls, hits, offers, probes, announcements } = &world.counts;
    Outcome {
        resident: hits / calls,
        peak: loads.clone().fold(0.0, f64::max) / loads.sum::<f64>() * nodes as f64,
        offers: offers / calls,
        probes: probes / calls,
        announcements: announcements / (SECONDS / 3.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routing_has_both_the_hits_of_hashing_and_the_balance_of_chance() {
        let [ours, home, random] = [Policy::Warpbox, Policy::Home, Policy::Random]
            .map(|policy| simulate(Scenario { nodes: 40, functions: 4000, skew: 1.0, policy }));
        assert!(ours.resident >= 0.95 && ours.peak <= 1.25, "{ours:?}");
        assert!(home.peak > 3.0 && random.resident < 0.7, "{home:?} {random:?}");
    }
}
