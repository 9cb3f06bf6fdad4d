//! Orders and dominators of a directed graph, which is given as each node's successors.

use smallvec::SmallVec;

use super::budget::Budget;

pub(super) type Neighbours = SmallVec<[usize; 2]>;

/// Stands for a node that the root does not reach.
pub(super) const UNREACHED: usize = usize::MAX;

pub(super) fn reversed(graph: &[Neighbours]) -> Vec<Neighbours> {
    let mut reversed = vec![Neighbours::new(); graph.len()];
    for (from, successors) in graph.iter().enumerate() {
        successors.iter().for_each(|to| reversed[*to].push(from));
    }
    reversed
}

pub(super) struct Dominators {
    /// The nodes that the root reaches, in reverse postorder, and each node's place in that.
    pub order: Vec<usize>,
    pub rank: Vec<usize>,
    /// Each node's nearest dominator. The root is its own.
    pub parent: Vec<usize>,
    /// Where each node's subtree starts in a walk of the tree, and its size.
    subtree: Vec<(usize, usize)>,
}

impl Dominators {
    pub fn new(graph: &[Neighbours], root: usize, budget: &mut Budget) -> Option<Self> {
        let order = reverse_postorder(graph, root);
        let mut rank = vec![UNREACHED; graph.len()];
        order.iter().enumerate().for_each(|(place, node)| rank[*node] = place);
        let (predecessors, mut parent) = (reversed(graph), vec![UNREACHED; graph.len()]);
        parent[root] = root;
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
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
                has_changed |= std::mem::replace(&mut parent[node], common) != common;
            }
        }
        let mut subtree = vec![(0, 1); graph.len()];
        order[1..].iter().rev().for_each(|&node| subtree[parent[node]].1 += subtree[node].1);
        let mut taken = vec![1; graph.len()];
        for &node in &order[1..] {
            subtree[node].0 = subtree[parent[node]].0 + taken[parent[node]];
            taken[parent[node]] += subtree[node].1;
        }
        Some(Self { order, rank, parent, subtree })
    }

    /// The places of a node and of all that it dominates, in a walk of the tree.
    pub fn span(&self, node: usize) -> std::ops::Range<usize> {
        let (start, size) = self.subtree[node];
        start..start + size
    }
}

fn reverse_postorder(graph: &[Neighbours], root: usize) -> Vec<usize> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; graph.len()]);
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
