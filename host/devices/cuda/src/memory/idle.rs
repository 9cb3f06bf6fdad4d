//! Remembers since when pieces of a pool have been unused.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

/// How long unused memory stays in its pool. Requests that follow one another find it there, and the rest of
/// the ten seconds that we promise is left for giving back a whole GPU's.
pub(super) const KEPT_FOR: Duration = Duration::from_secs(3);

/// Pieces are known by a number, such as their address.
#[derive(Default)]
pub(super) struct Idle {
    since: FxHashMap<u64, Instant>,
    by_age: BTreeSet<(Instant, u64)>,
}

impl Idle {
    pub fn len(&self) -> usize {
        self.since.len()
    }

    pub fn insert(&mut self, piece: u64, now: Instant) {
        self.remove(piece);
        self.since.insert(piece, now);
        self.by_age.insert((now, piece));
    }

    pub fn remove(&mut self, piece: u64) {
        if let Some(since) = self.since.remove(&piece) {
            self.by_age.remove(&(since, piece));
        }
    }

    /// The piece that has been unused for longest, if that is at least `age`.
    pub fn oldest(&self, now: Instant, age: Duration) -> Option<u64> {
        let (since, piece) = *self.by_age.first()?;
        (now.saturating_duration_since(since) >= age).then_some(piece)
    }

    pub fn pop(&mut self, now: Instant, age: Duration) -> Option<u64> {
        let piece = self.oldest(now, age)?;
        self.remove(piece);
        Some(piece)
    }
}

#[test]
fn a_piece_goes_once_it_has_been_unused_for_long_enough_without_a_break() {
    let start = Instant::now();
    let mut idle = Idle::default();
    for piece in [1, 2, 3] {
        idle.insert(piece, start);
    }
    idle.remove(1);
    idle.insert(1, start + KEPT_FOR / 2);
    idle.remove(2);
    assert_eq!(idle.pop(start + KEPT_FOR / 2, KEPT_FOR), None);
    assert_eq!([(); 2].map(|()| idle.pop(start + KEPT_FOR, KEPT_FOR)), [Some(3), None]);
    assert_eq!([(); 2].map(|()| idle.pop(start + KEPT_FOR, Duration::ZERO)), [Some(1), None]);
}
