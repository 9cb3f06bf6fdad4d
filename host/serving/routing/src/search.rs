//! The order in which a call is offered to nodes.
//!
//! A function of *width* w goes to any of its first 2^w points of the ring. A busy node doubles that,
//! and it narrows again by chance, so a function spreads over as many nodes as its calls need.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::{Key, NodeId, Ring, mix};

/// After so many busy nodes, one of them must take the call.
const MOST_BUSY: usize = 5;
/// The most nodes that one call is offered to.
const MOST_NODES: usize = 12;
/// One call in so many tries a narrower width.
const NARROW_ONE_IN: u64 = 12;
/// How long a width is kept after a function's last call.
const WIDTH_LIFETIME: Duration = Duration::from_secs(60);
/// The first node asked is the likeliest to hold the weights, so its load counts as this much.
const FIRST_NODE_FACTOR: f32 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Offer {
    pub node: NodeId,
    /// The node may not say that it is busy.
    pub insists: bool,
}

/// What the node that takes calls in remembers between them.
pub struct Router {
    widths: FxHashMap<Key, KeptWidth>,
    /// How many there may be before the old ones are dropped.
    room: usize,
    random: u64,
}

/// A width above zero, and when a call last had it.
struct KeptWidth {
    width: u32,
    at: Duration,
}

struct BusyNode {
    node: NodeId,
    load: f32,
}

impl Router {
    pub fn new(seed: u64) -> Self {
        Self { widths: FxHashMap::default(), room: 0, random: seed }
    }

    pub fn search(&mut self, now: Duration, key: Key) -> Search {
        self.random = mix(self.random);
        let kept = self.widths.get(&key).filter(|kept| now.saturating_sub(kept.at) < WIDTH_LIFETIME);
        let width = match kept {
            Some(kept) if self.random.is_multiple_of(NARROW_ONE_IN) => kept.width - 1,
            Some(kept) => kept.width,
            None => 0,
        };
        Search { key, width, random: !self.random, asked: Vec::new(), busy: Vec::new(), last: None }
    }

    /// The search's last offer was taken.
    pub fn settle(&mut self, now: Duration, search: &Search) {
        if search.width == 0 {
            self.widths.remove(&search.key);
            return;
        }
        if self.widths.len() >= self.room {
            self.widths.retain(|_, kept| now.saturating_sub(kept.at) < WIDTH_LIFETIME);
            self.room = 2 * self.widths.len() + 64;
        }
        self.widths.insert(search.key, KeptWidth { width: search.width, at: now });
    }
}

/// One call's way to a node.
pub struct Search {
    key: Key,
    width: u32,
    random: u64,
    asked: Vec<NodeId>,
    busy: Vec<BusyNode>,
    last: Option<Offer>,
}

impl Search {
    /// The node of the last offer is busy, with this load for each cell. One that is not said to be
    /// busy cannot take the call at all.
    pub fn busy(&mut self, load: f32) {
        if let Some(Offer { node, insists: false }) = self.last {
            let load = if self.asked.len() == 1 { load * FIRST_NODE_FACTOR } else { load };
            self.busy.push(BusyNode { node, load });
            self.width += 1;
        }
    }

    /// None if no node can take it.
    pub fn next(&mut self, ring: &Ring) -> Option<Offer> {
        self.last = self.next_unasked(ring).or_else(|| {
            let least =
                (0..self.busy.len()).min_by(|a, b| self.busy[*a].load.total_cmp(&self.busy[*b].load))?;
            Some(Offer { node: self.busy.swap_remove(least).node, insists: true })
        });
        self.last
    }

    fn next_unasked(&mut self, ring: &Ring) -> Option<Offer> {
        self.width = self.width.min(ring.nodes().next_power_of_two().ilog2() + 2);
        if self.busy.len() >= MOST_BUSY || self.asked.len() >= MOST_NODES {
            return None;
        }
        self.random = mix(self.random);
        let points = 1 << self.width;
        // After a busy node, only the half that the doubling added.
        let skip = (self.random as usize % points) | if self.busy.is_empty() { 0 } else { points / 2 };
        let node = ring.after(self.key, skip, &self.asked)?;
        self.asked.push(node);
        Some(Offer { node, insists: ring.nodes() == 1 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Report;

    fn ring(nodes: u64) -> Ring {
        let report = |node| Report { node, seat: node, cells: 1, has_gpu: true, load: 0.0 };
        Ring::of((0..nodes).map(report).collect::<Vec<_>>().iter())
    }

    #[test]
    fn a_search_ends_and_insists_only_on_nodes_that_were_busy() {
        for (nodes, seed) in (0..40).flat_map(|nodes| (0..20).map(move |seed| (nodes, seed))) {
            let ring = ring(nodes);
            let mut offers = Vec::new();
            let mut search = Router::new(seed).search(Duration::ZERO, seed);
            let is_busy = |node: NodeId| mix(node ^ seed).is_multiple_of(2);
            while let Some(offer) = search.next(&ring) {
                assert!(!offers.contains(&offer) && offers.len() < 2 * MOST_NODES);
                assert!(!offer.insists || nodes == 1 || is_busy(offer.node));
                offers.push(offer);
                if is_busy(offer.node) {
                    search.busy(1.0);
                }
            }
            assert_eq!(offers.first().map(|offer| offer.node), ring.homes(seed, 1).pop());
            let mut busy = offers.iter().filter(|offer| is_busy(offer.node));
            assert!(busy.all(|offer| offers.contains(&Offer { insists: true, ..*offer })));
        }
    }

    #[test]
    fn a_function_widens_while_nodes_are_busy_and_then_goes_home() {
        let ring = ring(100);
        let mut router = Router::new(1);
        let mut call = |is_crowded: bool| {
            let mut search = router.search(Duration::ZERO, 7);
            let mut offer = search.next(&ring).unwrap();
            if is_crowded {
                search.busy(9.0);
                offer = search.next(&ring).unwrap();
            }
            router.settle(Duration::ZERO, &search);
            offer.node
        };
        let used: std::collections::HashSet<_> = (0..200).map(|_| call(true)).collect();
        assert!(used.len() > 50);
        let later: Vec<_> = (0..1000).map(|_| call(false)).collect();
        assert_eq!(later[900..], ring.homes(7, 1).repeat(100));
    }
}
