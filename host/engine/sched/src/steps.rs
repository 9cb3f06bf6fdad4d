//! Operations that are made of steps: the segments of plans.
//!
//! The scheduler orders such an operation by all its bytes together, but each step fails and spoils by itself. The
//! steps retire with the operation, in order. Every other operation that touches their bytes is then either over or
//! still waiting for this one. So each step sees the spoilage that it would have seen as an operation of its own.

use smallvec::SmallVec;

use crate::spoilage::Spoilage;
use crate::{Access, Outcome};

/// The accesses of their operation must cover theirs.
pub trait Steps<E> {
    fn count(&self) -> usize;

    fn accesses(&self, step: usize) -> SmallVec<[Access; 3]>;

    /// Whether any step has a [failure](Self::failure).
    fn has_failures(&self) -> bool;

    /// What went wrong as a step ran.
    fn failure(&self, step: usize) -> Option<E>;

    /// A step has retired with an error, its own or inherited.
    fn note_error(&mut self, step: usize, outcome: Outcome<E>);
}

/// What ended an operation with steps.
pub(crate) enum Ending<'a, E> {
    Ran,
    Stopped(&'a E),
    DeviceLost(&'a E),
}

/// `accesses` are those of the whole operation.
pub(crate) fn retire<E: Clone>(
    steps: &mut dyn Steps<E>,
    accesses: &[Access],
    ending: Ending<E>,
    spoilage: &mut Spoilage<E>,
) {
    if matches!(ending, Ending::Ran) && !steps.has_failures() && !spoilage.concerns(accesses) {
        return;
    }
    for step in 0..steps.count() {
        let accesses = steps.accesses(step);
        let outcome = match (&ending, spoilage.inherited(&accesses)) {
            (&Ending::DeviceLost(error), _) => Outcome::Failed(error.clone()),
            // Spoiled input is the real cause of whatever else went wrong.
            (_, Some(error)) => Outcome::Inherited(error),
            (&Ending::Stopped(error), None) => Outcome::Failed(error.clone()),
            (Ending::Ran, None) => steps.failure(step).map_or(Outcome::Done, Outcome::Failed),
        };
        spoilage.retire(&accesses, outcome.error());
        if outcome.error().is_some() {
            steps.note_error(step, outcome);
        }
    }
}
