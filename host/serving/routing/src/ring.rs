//! Consistent hashing: a node that comes or goes moves only its own share of the functions.

use crate::{Key, NodeId, Report, mix};

/// Virtual nodes. With n points, a share of the ring varies by about 1/√n, which is 9% here.
const POINTS_PER_CELL: u64 = 128;
/// A node with more cells than this gets no more of the ring.
const MOST_CELLS: u16 = 64;

/// The points of all nodes that run calls, in order of position.
#[derive(Default)]
pub struct Ring {
    points: Vec<Point>,
    nodes: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Point {
    position: u64,
    node: NodeId,
}

impl Ring {
    pub(crate) fn of<'a>(reports: impl Iterator<Item = &'a Report>) -> Self {
        let mut ring = Self::default();
        for report in reports {
            let seat = mix(report.seat);
            let count = POINTS_PER_CELL * u64::from(report.cells.min(MOST_CELLS));
            for index in 0..count {
                ring.points.push(Point { position: mix(seat.wrapping_add(index)), node: report.node });
            }
            ring.nodes += 1;
        }
        ring.points.sort_unstable();
        ring
    }

    /// How many nodes run calls.
    pub fn nodes(&self) -> usize {
        self.nodes
    }

    /// The first node that is not in `except`, from `skip` points past the function's own.
    pub fn after(&self, key: Key, skip: usize, except: &[NodeId]) -> Option<NodeId> {
        let position = mix(key);
        let own = self.points.partition_point(|point| point.position < position);
        let (before, rest) = self.points.split_at((own + skip).checked_rem(self.points.len())?);
        rest.iter().chain(before).map(|point| point.node).find(|node| !except.contains(node))
    }

    /// The function's home, and the nodes that take over from it in turn.
    pub fn homes(&self, key: Key, count: usize) -> Vec<NodeId> {
        let mut homes = Vec::new();
        while homes.len() < count.min(self.nodes)
            && let Some(node) = self.after(key, 0, &homes)
        {
            homes.push(node);
        }
        homes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ring(nodes: impl Iterator<Item = (NodeId, u16)>) -> Ring {
        let report = |(node, cells)| Report { node, seat: node, cells, has_gpu: true, load: 0.0 };
        Ring::of(nodes.map(report).collect::<Vec<_>>().iter())
    }

    #[test]
    fn only_a_lost_nodes_functions_move_and_they_go_to_their_second_home() {
        let whole = ring((0..10).map(|node| (node, 1)));
        let less = ring((1..10).rev().map(|node| (node, 1)));
        for key in 0..5000 {
            let homes = whole.homes(key, 2);
            assert_eq!(less.homes(key, 1), [homes[usize::from(homes[0] == 0)]]);
        }
        assert_eq!(Ring::default().after(7, 3, &[]), None);
    }

    #[test]
    fn a_share_follows_the_cells() {
        let ring = ring([(0, 1), (1, 3)].into_iter());
        let small = (0..10_000).filter(|key| ring.homes(*key, 1) == [0]).count();
        assert!((2000..3000).contains(&small), "{small}");
    }
}
