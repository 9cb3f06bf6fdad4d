//! What is supposed of a loop. [`loops`](super::loops) guesses and confirms it.

use smallvec::SmallVec;

use super::form::Form;
use super::interval::StridedInterval;
use super::walk::Arrival;

/// The most limits in one invariant. Each is a fact that the bounds in the body may have to try.
pub(super) const MAX_LIMITS: usize = 3;

/// How a carried value changes from round to round.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    /// It grows by this in each round, modulo its width.
    Step(i64),
    /// It stays in this interval.
    Within(StridedInterval),
    /// It moves `factor` times as far as another of the carried values, which follows none.
    Follows { leader: usize, factor: i64 },
}

/// A value that one round passes to the next.
pub(super) struct Carried {
    pub node: usize,
    pub bits: u32,
    pub first: Form,
    pub change: Change,
}

/// `slack - loss × round` is never negative.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub slack: Form,
    pub loss: i64,
}

/// What is supposed to hold at the start of every round.
pub(super) struct Invariant {
    pub loop_index: usize,
    pub entry: Arrival,
    pub carried: Vec<Carried>,
    pub limits: SmallVec<[Limit; MAX_LIMITS]>,
}
