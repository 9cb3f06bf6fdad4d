//! Orders and dominators of a directed graph, which is given as each node's successors.
//!
//! Dominators are found by the iterative algorithm of Cooper, Harvey and Kennedy. It is quadratic at worst, and so
//! runs under a budget.

use smallvec::SmallVec;

use super::budget::Budget;

pub(super) type Neighbours = SmallVec<[usize; 2]>;

/// Stands for a node that the root does not reach.
pub(super) const UNREACHED: usize = usize::MAX;

pub(super) fn reversed(graph: &[Neighbours]) -> Vec<Neighbours> {
    let mut reversed = vec![Neighbours::new(); graph.len()];
    for (from, successors) in graph.iter().enumerate() {
        for &to in successors {
            reversed[to].push(from);
        }
    }
    reversed
}

pub(super) struct Dominators {
    /// The nodes that the root reaches, in reverse postorder, and each node's place in that.
    pub order: Vec<usize>,
    pub rank: Vec<usize>,
    /// Each node's nearest dominator. The root is its own.
    pub parent: Vec<usize>,
    subtree: Vec<Subtree>,
}

/// The nodes that one dominates, which are together in a preorder walk of the dominator tree.
#[derive(Clone, Copy)]
struct Subtree {
    start: usize,
    size: usize,
}

impl Dominators {
    pub fn new(graph: &[Neighbours], root: usize, budget: &mut Budget) -> Option<Self> {
        let order = reverse_postorder(graph, root);
        let mut rank = vec![UNREACHED; graph.len()];
        for (position, &node) in order.iter().enumerate() {
            rank[node] = position;
        }
        let predecessors = reversed(graph);
        let mut parent = vec![UNREACHED; graph.len()];
        parent[root] = root;
        let mut has_changed = true;
        while has_changed {
            has_changed = false;
            for &node in &order[1..] {
                budget.spend(predecessors[node].len())?;
                let mut known: Neighbours =
                    predecessors[node].iter().copied().filter(|other| parent[*other] != UNREACHED).collect();
                // Deepest first, so that many edges from one chain climb it only once.
                known.sort_unstable_by_key(|other| rank[*other]);
                let mut common = known.pop()?;
                while let Some(mut other) = known.pop() {
                    while common != other {
                        budget.spend(1)?;
                        let deeper = if rank[common] > rank[other] { &mut common } else { &mut other };
                        *deeper = parent[*deeper];
                    }
                }
                has_changed |= parent[node] != common;
                parent[node] = common;
            }
        }
        let mut subtree = vec![Subtree { start: 0, size: 1 }; graph.len()];
        for &node in order[1..].iter().rev() {
            subtree[parent[node]].size += subtree[node].size;
        }
        let mut taken = vec![1; graph.len()];
        for &node in &order[1..] {
            subtree[node].start = subtree[parent[node]].start + taken[parent[node]];
            taken[parent[node]] += subtree[node].size;
        }
        Some(Self { order, rank, parent, subtree })
    }

    /// The places of a node and of all that it dominates, in a walk of the tree.
    pub fn span(&self, node: usize) -> std::ops::Range<usize> {
        let Subtree { start, size } = self.subtree[node];
        start..start + size
    }
}

fn reverse_postorder(graph: &[Neighbours], root: usize) -> Vec<usize> {
    let mut order = Vec::new();
    let mut is_seen = vec![false; graph.len()];
    let mut path = vec![(root, 0)];
    is_seen[root] = true;
    while let Some((node, next)) = path.pop() {
        let Some(&successor) = graph[node].get(next) else {
            order.push(node);
            continue;
        };
        path.push((node, next + 1));
        if !std::mem::replace(&mut is_seen[successor], true) {
            path.push((successor, 0));
        }
    }
    order.reverse();
    order
}
