//! Whose task runs next: start-time fair queuing, with no threads or clock.
//!
//! Each tenant has a *lane* of tasks, and a *virtual time*: the processor time that its tasks have had,
//! divided by its weight. The lane with the least goes next. A lane that was idle starts no further
//! behind the others than [`SAVINGS`], so idleness earns a quick turn but not a long one. When nothing is left
//! to run, all start level again. Otherwise the lane that ran last would wait for the savings of every other.
//!
//! A turn is charged [`USUAL_TURN`] as it starts, and the difference when it stops. Otherwise a lane that is
//! barely behind would take every core at once, and overshoot its share by that many turns.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

/// How much processor time a tenant can save up. It covers the few turns that a short request takes,
/// with the 2 ms for which one of them may watch a GPU.
const SAVINGS: Duration = Duration::from_millis(10);
/// A guest that computes yields at each tick of the epoch.
const USUAL_TURN: Duration = Duration::from_millis(1);

pub(super) type LaneId = u64;

struct Lane<T> {
    tasks: VecDeque<T>,
    running: usize,
    weight: u32,
    virtual_time: Duration,
}

impl<T> Lane<T> {
    fn begin_turn(&mut self) {
        self.running += 1;
        self.virtual_time += USUAL_TURN / self.weight;
    }
}

pub(super) struct FairQueue<T> {
    lanes: HashMap<LaneId, Lane<T>>,
    /// Exactly the lanes that have a task and may start it, by virtual time.
    ready: BTreeSet<(Duration, LaneId)>,
    /// The latest virtual time at which a task has started.
    now: Duration,
    /// The greatest that any lane has had at the end of a turn.
    furthest: Duration,
    /// How many tasks run, of all lanes.
    running: usize,
    most_running: usize,
    last_id: LaneId,
}

impl<T> FairQueue<T> {
    /// No lane runs more than `most_running` tasks at once.
    pub fn new(most_running: usize) -> Self {
        Self {
            lanes: HashMap::new(),
            ready: BTreeSet::new(),
            now: Duration::ZERO,
            furthest: Duration::ZERO,
            running: 0,
            most_running,
            last_id: 0,
        }
    }

    pub fn open_lane(&mut self) -> LaneId {
        self.last_id += 1;
        let lane = Lane { tasks: VecDeque::new(), running: 0, weight: 1, virtual_time: Duration::ZERO };
        self.lanes.insert(self.last_id, lane);
        self.last_id
    }

    pub fn close_lane(&mut self, id: LaneId) {
        let closed = self.lanes.remove(&id);
        debug_assert!(closed.is_some_and(|lane| lane.tasks.is_empty()), "a task keeps its lane open");
    }

    pub fn set_weight(&mut self, id: LaneId, weight: u32) {
        self.change(id, |lane| lane.weight = weight.max(1));
    }

    pub fn push(&mut self, id: LaneId, task: T) {
        let now = self.now;
        self.change(id, |lane| {
            // A busy lane keeps more of its claim, which grows when a turn starts beside its overdue ones.
            let is_idle = lane.running == 0 && lane.tasks.is_empty();
            let most_behind = if is_idle { SAVINGS / lane.weight } else { SAVINGS };
            lane.virtual_time = lane.virtual_time.max(now.saturating_sub(most_behind));
            lane.tasks.push_back(task);
        });
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// How much more processor time a lane may have before it has passed the lane that goes next.
    pub fn entitlement(&self, id: LaneId) -> Duration {
        let Some((lane, (next, _))) = self.lanes.get(&id).zip(self.ready.first()) else {
            return Duration::ZERO;
        };
        next.saturating_sub(lane.virtual_time).saturating_mul(lane.weight)
    }

    /// The next task, which counts as running until [`Self::stop`].
    pub fn start(&mut self) -> Option<(LaneId, T)> {
        let &(virtual_time, id) = self.ready.first()?;
        self.now = self.now.max(virtual_time);
        self.running += 1;
        let task = self.change(id, |lane| {
            lane.begin_turn();
            lane.tasks.pop_front()
        });
        Some((id, task.flatten()?))
    }

    /// A task of the lane no longer runs, and has used so much processor time.
    pub fn stop(&mut self, id: LaneId, used: Duration) {
        let reached = self.change(id, |lane| {
            lane.running -= 1;
            lane.virtual_time =
                (lane.virtual_time + used / lane.weight).saturating_sub(USUAL_TURN / lane.weight);
            lane.virtual_time
        });
        self.furthest = self.furthest.max(reached.unwrap_or_default());
        self.running -= 1;
        if self.running == 0 && self.ready.is_empty() {
            self.now = self.furthest + SAVINGS;
        }
    }

    /// A task that stopped in the middle of its turn goes on with it.
    pub fn resume(&mut self, id: LaneId) {
        self.running += 1;
        let least = self.now.saturating_sub(SAVINGS);
        self.change(id, |lane| {
            lane.virtual_time = lane.virtual_time.max(least);
            lane.begin_turn();
        });
    }

    /// Changes a lane, if it is still open, and keeps `ready` true to it.
    fn change<R>(&mut self, id: LaneId, change: impl FnOnce(&mut Lane<T>) -> R) -> Option<R> {
        let lane = self.lanes.get_mut(&id)?;
        self.ready.remove(&(lane.virtual_time, id));
        let result = change(lane);
        if !lane.tasks.is_empty() && lane.running < self.most_running {
            self.ready.insert((lane.virtual_time, id));
        }
        Some(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TURN: Duration = Duration::from_millis(1);

    fn lane(queue: &mut FairQueue<()>, weight: u32, tasks: usize) -> LaneId {
        let id = queue.open_lane();
        queue.set_weight(id, weight);
        for _ in 0..tasks {
            queue.push(id, ());
        }
        id
    }

    /// Runs tasks that never end, and returns how many of the turns `watched` got.
    fn turns_of(watched: LaneId, queue: &mut FairQueue<()>, turns: usize) -> usize {
        let mut count = 0;
        for _ in 0..turns {
            let (id, task) = queue.start().unwrap();
            queue.push(id, task);
            queue.stop(id, TURN);
            count += usize::from(id == watched);
        }
        count
    }

    #[test]
    fn time_goes_by_weight_and_not_by_the_number_of_tasks() {
        let mut queue = FairQueue::new(2);
        lane(&mut queue, 1, 64);
        let heavy = lane(&mut queue, 4, 1);
        assert_eq!(turns_of(heavy, &mut queue, 500), 400);
    }

    #[test]
    fn weights_hold_on_many_cores_whose_turns_all_end_at_the_same_tick() {
        const CORES: usize = 16;
        let mut queue = FairQueue::new(CORES);
        let light = lane(&mut queue, 1, 8 * CORES);
        lane(&mut queue, 4, CORES);
        let mut running: Vec<LaneId> = (0..CORES).map(|_| queue.start().unwrap().0).collect();
        for _ in 0..100 {
            let light_turns = running.iter().filter(|id| **id == light).count();
            assert!((3..=4).contains(&light_turns), "it has {light_turns} of the cores");
            for id in &mut running {
                queue.push(*id, ());
                queue.stop(*id, TURN);
                *id = queue.start().unwrap().0;
            }
        }
    }

    #[test]
    fn a_newcomer_goes_first_but_has_saved_little() {
        let mut queue = FairQueue::new(2);
        let busy = lane(&mut queue, 1, 64);
        turns_of(busy, &mut queue, 1000);
        let newcomer = lane(&mut queue, 1, 64);
        assert_eq!(turns_of(newcomer, &mut queue, 11), 11);
        assert_eq!(turns_of(newcomer, &mut queue, 100), 50);
    }

    #[test]
    fn a_lane_that_ran_alone_starts_level_with_a_crowd_that_comes_after_a_lull() {
        let mut queue = FairQueue::new(2);
        let alone = lane(&mut queue, 1, 1);
        turns_of(alone, &mut queue, 1000);
        queue.start().unwrap();
        queue.stop(alone, TURN);

        for _ in 0..255 {
            lane(&mut queue, 1, 1);
        }
        queue.push(alone, ());
        assert_eq!(turns_of(alone, &mut queue, 256), 1);
    }

    #[test]
    fn a_lane_whose_turns_never_end_leaves_the_next_to_others() {
        let mut queue = FairQueue::new(2);
        let stuck = lane(&mut queue, 10_000, 64);
        assert_eq!(
            [queue.start(), queue.start(), queue.start()],
            [Some((stuck, ())), Some((stuck, ())), None]
        );
        let other = lane(&mut queue, 1, 1);
        assert_eq!(queue.start(), Some((other, ())));
    }
}
