//! A simulated cluster, routed by the real `warpbox_routing`.
//!
//! Calls arrive at random, at random nodes, and last 100 ms on average; 250 ms more if the weights must be
//! loaded. A node holds the weights that it used last. Messages take no time, and no node fails.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpbox_routing::{Gate, Key, Offer, Report, Ring, Roster, Router};

const CALL_SECONDS: f64 = 0.1;
const LOAD_SECONDS: f64 = 0.25;
/// The mean of each node's calls under way, loading aside.
const BUSYNESS: f64 = 8.0;
/// How many functions' weights a node has room for.
const ROOM: usize = 250;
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
    /// The latest first.
    weights: Vec<u32>,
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
    /// Every roster would make the same.
    ring: std::sync::Arc<Ring>,
    events: BinaryHeap<Reverse<(Duration, Event)>>,
    counts: Counts,
}

impl World {
    fn new(count: usize) -> Self {
        let node = |seed| {
            let (router, gate) = (Router::new(seed as u64), Gate::new(1));
            Node { roster: Roster::default(), router, gate, weights: Vec::new(), busy_seconds: 0.0 }
        };
        let (ring, events, counts) = Default::default();
        let mut world = Self { nodes: (0..count).map(node).collect(), ring, events, counts };
        (0..count).for_each(|node| world.announce(Duration::ZERO, node));
        world.ring = world.nodes[0].roster.ring();
        let period = world.nodes[0].roster.period();
        let first = |node| Reverse((period.mul_f64(node as f64 / count as f64), Event::Announce(node)));
        world.events.extend((0..count).map(first));
        world
    }

    fn announce(&mut self, now: Duration, node: usize) {
        let (id, load) = (node as u64, self.nodes[node].gate.load(now));
        let report = Report { node: id, seat: id, cells: 1, has_gpu: true, load };
        self.nodes.iter_mut().for_each(|hearer| hearer.roster.hear(now, report));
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
            let [own, other] = [entry, node].map(|node| self.nodes[node].gate.load(now));
            self.nodes[entry].roster.hear_load(now, id, other);
            let asked = &mut self.nodes[node];
            asked.roster.hear_load(now, entry as u64, own);
            asked.roster.hear_load(now, id, other);
            if insists || asked.gate.admits(now, key, asked.roster.mean_load()) {
                self.nodes[entry].router.settle(now, &search);
                return node;
            }
            search.busy(other);
        }
    }

    fn start(&mut self, now: Duration, index: usize, function: u32, seconds: f64) {
        let node = &mut self.nodes[index];
        let place = node.weights.iter().position(|held| *held == function);
        node.weights.truncate(ROOM - usize::from(place.is_none()));
        place.into_iter().for_each(|place| _ = node.weights.remove(place));
        node.weights.insert(0, function);
        let seconds = seconds + if place.is_some() { 0.0 } else { LOAD_SECONDS };
        node.gate.begin(now, function.into());
        node.busy_seconds += seconds;
        self.events
            .push(Reverse((now + Duration::from_secs_f64(seconds), Event::End(index, function.into()))));
        self.counts.calls += 1.0;
        self.counts.hits += f64::from(place.is_some());
    }
}

pub fn simulate(Scenario { nodes, functions, skew, policy }: Scenario) -> Outcome {
    let (mut world, mut random) = (World::new(nodes), SmallRng::seed_from_u64(1));
    let add = |total: &mut f64, rank: usize| {
        *total += (rank as f64).powf(-skew);
        Some(*total)
    };
    let popularity: Vec<f64> = (1..=functions).scan(0.0, add).collect();
    let exponential = |random: &mut SmallRng, mean: f64| -mean * (1.0 - random.random::<f64>()).ln();
    let mut seconds = 0.0;
    for end in [SECONDS * 2.0 / 3.0, SECONDS] {
        world.counts = Counts::default();
        world.nodes.iter_mut().for_each(|node| node.busy_seconds = 0.0);
        while seconds < end {
            seconds += exponential(&mut random, CALL_SECONDS / BUSYNESS / nodes as f64);
            let now = Duration::from_secs_f64(seconds);
            world.run_until(now);
            let (draw, entry) =
                (random.random::<f64>() * popularity[functions - 1], random.random_range(0..nodes));
            let function = popularity.partition_point(|total| *total < draw) as u32;
            let node = match policy {
                Policy::Warpbox => world.route(now, entry, function.into()),
                Policy::Home => world.ring.homes(function.into(), 1)[0] as usize,
                Policy::Random => entry,
            };
            world.start(now, node, function, exponential(&mut random, CALL_SECONDS));
        }
    }
    let (loads, Counts { calls, hits, offers, probes, announcements }) =
        (world.nodes.iter().map(|node| node.busy_seconds), &world.counts);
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
