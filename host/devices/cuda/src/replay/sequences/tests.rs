use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Carries out the steps, and checks that a number always stands for the same launches.
struct Follower {
    sequences: Sequences,
    held: VecDeque<u64>,
    graphs: FxHashMap<usize, Vec<u64>>,
    replays: usize,
    replayed: usize,
    learned: usize,
}

impl Follower {
    fn new() -> Self {
        let (held, graphs, replays, replayed, learned) = Default::default();
        Self { sequences: Sequences::new(), held, graphs, replays, replayed, learned }
    }

    fn follow(&mut self, steps: Vec<Step>) {
        for step in steps {
            match step {
                Step::Direct(count) => drop(self.held.drain(..count)),
                Step::Replay { sequence, len } => {
                    let keys: Vec<u64> = self.held.drain(..len).collect();
                    assert_eq!(*self.graphs.entry(sequence).or_insert(keys.clone()), keys);
                    self.replays += 1;
                    self.replayed += len;
                }
                Step::Learned(sequence) => {
                    self.graphs.remove(&sequence);
                    self.learned += 1;
                }
                Step::Missed(_) => {}
            }
        }
        assert!(self.held.len() < LONGEST);
    }

    /// Returns how many launches were replayed meanwhile.
    fn offer(&mut self, launches: impl IntoIterator<Item = u64>) -> usize {
        let before = self.replayed;
        for launch in launches {
            let (key, mut steps) = (BuildHasherDefault::<DefaultHasher>::new().hash_one(launch), Vec::new());
            self.held.push_back(key);
            self.sequences.offer(key, &mut steps);
            self.follow(steps);
        }
        self.replayed - before
    }

    /// The same, with a pause at the end.
    fn round(&mut self, launches: impl IntoIterator<Item = u64>) -> usize {
        let (before, mut steps) = (self.replayed, Vec::new());
        self.offer(launches);
        self.sequences.pause(&mut steps);
        self.follow(steps);
        assert!(self.held.is_empty());
        self.replayed - before
    }
}

#[test]
fn a_hundred_launches_between_waits_are_soon_replayed() {
    for period in [1, 2, 7, 100] {
        let mut follower = Follower::new();
        let replayed = [(); 8].map(|()| follower.round((0..100).map(|n| n % period)));
        assert!(replayed[7] >= 96, "period {period}: {replayed:?}");
    }
}

#[test]
fn a_loop_that_never_waits_is_replayed_whatever_its_length() {
    for period in [1, 3, 31, 32, 33, 100, 101, 500] {
        let mut follower = Follower::new();
        follower.offer((0..3000 + 8 * period).map(|n| n % period));
        let replayed = follower.offer((3000 + 8 * period..8000 + 8 * period).map(|n| n % period));
        assert!(replayed > 4500, "period {period}: {replayed}");
    }
}

#[test]
fn launches_that_do_not_recur_are_never_held() {
    let mut follower = Follower::new();
    for launch in 0..50_000 {
        follower.offer([launch]);
        assert!(follower.held.is_empty());
    }
    assert_eq!(follower.learned, 0);
}

#[test]
fn what_lies_between_launches_that_change_is_replayed() {
    let mut follower = Follower::new();
    let replayed = (100..120).map(|step| follower.offer((0..10).chain([step]))).last();
    assert_eq!(replayed, Some(10));
}

#[test]
fn the_first_launch_after_a_pause_is_not_held() {
    let mut follower = Follower::new();
    assert!(follower.round([1; 500]) > 0);
    follower.offer([1]);
    assert!(follower.held.is_empty());
}

#[test]
fn a_short_sequence_gives_way_to_a_longer_one() {
    let mut follower = Follower::new();
    assert_eq!([(); 8].map(|()| follower.round([1; 6]))[7], 5);
    follower.round([1; 500]);
    follower.replays = 0;
    assert_eq!((follower.round([1; 1 + 4 * LONGEST]), follower.replays), (4 * LONGEST, 4));
}

#[test]
fn a_rejected_sequence_is_not_soon_learned_again() {
    let mut follower = Follower::new();
    assert_eq!([(); 8].map(|()| follower.round(0..10))[7], 9);
    follower.sequences.reject(0);
    assert_eq!([(); 100].map(|()| follower.round(0..10)), [0; 100]);
}

#[test]
fn learning_is_rationed() {
    let (mut follower, groups) = (Follower::new(), 5000);
    for group in 0..groups {
        (0..5).for_each(|_| _ = follower.round(group * 100..group * 100 + 21));
    }
    assert!(follower.learned < groups as usize / 5, "{}", follower.learned);
    assert!(follower.sequences.starts.len() <= MOST_KNOWN);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_launch_goes_once_and_in_its_own_sequence(
        bursts in prop::collection::vec((0..4u64, 1..4u64, 0..80u64, 0..4u8, 0..8usize), 0..200),
    ) {
        let mut follower = Follower::new();
        for (first, period, count, ending, victim) in bursts {
            follower.offer((0..count).map(|n| first + n % period));
            match ending {
                0 => follower.sequences.forget(victim),
                1 => {}
                _ => _ = follower.round([]),
            }
        }
        follower.round([]);
    }
}
