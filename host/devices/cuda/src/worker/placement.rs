//! Which stream each operation goes on: greedy list scheduling, first come first served within each class.
//!
//! An operation is queued behind another only if it depends on it. One that follows the last operations
//! of some streams joins one of them, and waits there for the rest; any other waits here until it can
//! have an idle stream. So nothing is held up by work that it does not need.
//! The exception is brief launches, which take less time to run than to keep apart. Bulk launches keep
//! to the last few streams, whose priority is lower.

use std::collections::VecDeque;

use smallvec::SmallVec;
use warpbox_device::{Operation, Result, Work};

use super::Worker;
use crate::lane::{Lane, is_brief, is_launch};
use crate::program::variants;
use crate::unguarded::AsWritten;

/// An operation with more unfinished dependencies than this does not look for a chain to join. It looks again
/// whenever one of them is placed or finishes, which would otherwise take quadratic time.
const MAX_JOINED: usize = 32;

/// Operations whose dependencies have finished, and which wait only for a lane.
#[derive(Default)]
pub(super) struct Ready {
    transfers: VecDeque<u64>,
    launches: VecDeque<u64>,
    bulk_launches: VecDeque<u64>,
}

impl Ready {
    fn push(&mut self, operation: &Operation) {
        let class = match &operation.work {
            Work::Launch(launch, _) if launch.is_bulk => &mut self.bulk_launches,
            Work::Launch(..) | Work::Segment(_) => &mut self.launches,
            _ => &mut self.transfers,
        };
        class.push_back(operation.id);
    }

    fn is_empty(&self) -> bool {
        self.transfers.is_empty() && self.launches.is_empty() && self.bulk_launches.is_empty()
    }
}

/// An operation, and the lane that it is to go on.
struct Placement {
    id: u64,
    lane: usize,
}

impl Worker {
    /// Call it when an operation arrives, and when one of its dependencies finishes.
    pub(super) fn reconsider(&mut self, id: u64) {
        let node = &self.nodes[&id];
        match &node.operation {
            Some(operation) if node.unfinished == 0 => self.ready.push(operation),
            Some(_) if node.unfinished <= MAX_JOINED => self.joinable.push_back(id),
            _ => {}
        }
    }

    /// Puts the next operation on a stream. Returns whether there was one that could go.
    pub(super) fn send_next(&mut self) -> Result<bool> {
        if self.is_closing || (self.joinable.is_empty() && self.ready.is_empty()) {
            return Ok(false);
        }
        let is_held = !self.busy.enter();
        let Some(Placement { id, lane }) = self.next_placement(is_held) else { return Ok(false) };
        let node = self.nodes.get_mut(&id).expect("it was just placed");
        let operation = node.operation.take().expect("it is placed once");
        node.lane = Some(lane);
        self.joinable.extend(node.dependents.iter().copied());
        let is_cancelled = node.is_cancelled;
        self.seal_before(lane, &operation.work)?;
        self.join(lane, &operation)?;
        self.lanes[lane].push(operation, is_cancelled, &mut self.graphs)?;
        Ok(true)
    }

    fn next_placement(&mut self, holds_launches: bool) -> Option<Placement> {
        let mut placement = self.place_transfer();
        if placement.is_none() && !holds_launches {
            placement = self.place_launch().or_else(|| self.place_bulk_launch());
        }
        placement.or_else(|| self.place_in_chain(holds_launches))
    }

    fn place_transfer(&mut self) -> Option<Placement> {
        let id = *self.ready.transfers.front()?;
        let lane = self.idle_lane()?;
        self.ready.transfers.pop_front();
        Some(Placement { id, lane })
    }

    /// A brief launch goes behind other brief ones if it can. Any other needs an idle lane.
    fn place_launch(&mut self) -> Option<Placement> {
        let id = *self.ready.launches.front()?;
        let work = &self.nodes[&id].operation.as_ref().expect("it has not been placed").work;
        let is_brief = is_brief(work);
        let is_quick =
            |lane: &Lane| is_brief && lane.lengthy == 0 && !lane.is_empty() && lane.has_room_for(work);
        let idle = || self.idle_lane().filter(|index| self.takes_launches(*index));
        let lane = self.lanes.iter().position(is_quick).or_else(idle)?;
        if !is_brief && !self.busy_lengthy.enter() {
            return None;
        }
        self.ready.launches.pop_front();
        Some(Placement { id, lane })
    }

    fn place_bulk_launch(&mut self) -> Option<Placement> {
        let id = *self.ready.bulk_launches.front()?;
        let mut bulk_lanes = first_bulk(self.lanes.len())..self.lanes.len();
        let lane = bulk_lanes.find(|index| self.lanes[*index].is_empty())?;
        if !self.busy_lengthy.enter() {
            return None;
        }
        self.ready.bulk_launches.pop_front();
        Some(Placement { id, lane })
    }

    /// One that is passed over here is looked at again when a dependency is placed or finishes.
    fn place_in_chain(&mut self, holds_launches: bool) -> Option<Placement> {
        while let Some(id) = self.joinable.pop_front() {
            let Some((operation, index)) = self.chain_of(id) else { continue };
            let is_launch = is_launch(&operation.work);
            let is_brief = is_brief(&operation.work);
            if !self.lanes[index].has_room_for(&operation.work) {
                self.blocked.push(id);
            } else if !is_launch
                || (!holds_launches && self.takes_launches(index) && (is_brief || self.busy_lengthy.enter()))
            {
                return Some(Placement { id, lane: index });
            }
        }
        None
    }

    fn idle_lane(&self) -> Option<usize> {
        self.lanes.iter().position(Lane::is_empty)
    }

    /// A quarter of the streams are kept for transfers, which so get through however many kernels run.
    fn takes_launches(&self, index: usize) -> bool {
        let most = self.lanes.len() - (self.lanes.len() / 4).max(1);
        self.lanes[index].launches > 0 || self.lanes.iter().filter(|lane| lane.launches > 0).count() < most
    }

    /// A stream to join, if all that an operation still waits for is on streams, with nothing slow after it.
    fn chain_of(&self, id: u64) -> Option<(&Operation, usize)> {
        let node = self.nodes.get(&id).filter(|node| node.unfinished <= MAX_JOINED)?;
        let operation = node.operation.as_ref().filter(|operation| !needs_idle_stream(&operation.work))?;
        let is_next = |index: usize| {
            let lane = &self.lanes[index];
            lane.last().is_some_and(|last| operation.after.contains(&last))
                || (lane.lengthy == 0 && is_brief(&operation.work))
        };
        // A transfer's stream is not given to a launch if another will do.
        let mut best = None;
        for lane in self.lanes_before(operation) {
            let index = lane.filter(|index| is_next(*index))?;
            if best.is_none() || self.lanes[index].launches > 0 {
                best = Some(index);
            }
        }
        let index = best.filter(|index| !is_bulk(operation) || *index >= first_bulk(self.lanes.len()))?;
        Some((operation, index))
    }

    /// The stream of each unfinished operation that this one follows, if it has one yet.
    fn lanes_before(&self, operation: &Operation) -> impl Iterator<Item = Option<usize>> {
        operation.after.iter().filter_map(|other| self.nodes.get(other)).map(|node| node.lane)
    }

    /// Makes a stream wait for the others that hold what an operation follows.
    fn join(&mut self, index: usize, operation: &Operation) -> Result<()> {
        let mut others: SmallVec<[usize; MAX_JOINED]> =
            self.lanes_before(operation).flatten().filter(|other| *other != index).collect();
        if others.is_empty() {
            return Ok(());
        }
        others.sort_unstable();
        others.dedup();
        // What is on the stream already must not be reported only after the wait.
        self.lanes[index].seal()?;
        for other in others {
            let [lane, other] = self.lanes.get_disjoint_mut([index, other]).expect("they are two lanes");
            lane.stream().wait_for(other.end()?)?;
        }
        Ok(())
    }
}

/// The lowest lane for bulk launches, of so many: they get a sixth, which is four of a whole GPU's. Those streams
/// have a lower priority, so the blocks of other kernels start as soon as any block ends.
pub(super) fn first_bulk(lanes: usize) -> usize {
    lanes - (lanes / 6).max(1)
}

fn is_bulk(operation: &Operation) -> bool {
    matches!(&operation.work, Work::Launch(launch, _) if launch.is_bulk)
}

/// Whether work must wait on the host for an idle stream, rather than queue behind its dependencies:
/// - A copy of pageable memory blocks its caller until all that is ahead on the stream has run.
/// - A lane has one buffer for what a launch prints.
/// - A launch whose lean variant is being made should choose late, and the gap before it lets that be loaded.
/// - The copies of an unguarded kernel's variables would soon fill a stream.
fn needs_idle_stream(work: &Work) -> bool {
    match work {
        Work::Upload { from, .. } => !from.memory.is_pinned(),
        Work::Download { to, .. } => !to.is_pinned(),
        Work::Launch(launch, _) if !launch.is_brief => {
            variants(&launch.program).is_ok_and(|all| all.is_improving() || all.checked().prints())
                || AsWritten::of(launch).is_some_and(AsWritten::has_variables)
        }
        _ => false,
    }
}
