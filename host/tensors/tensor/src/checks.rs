//! Checks on elements that become part of a program, so that each run says which of them failed first.

use crate::error::{Error, Result};
use crate::{Axes, Element, Fold, Number, Tensor};

#[derive(Default)]
pub struct Checks {
    /// A single integer: 0, or 1 more than the place in `errors` of the first check that fails.
    pub failure: Option<Tensor>,
    pub errors: Failures,
}

/// What each check fails with.
#[derive(Default)]
pub struct Failures(Vec<Error>);

impl Checks {
    /// Adds a check that fails if any of the flags is true. Gives the new `failure`.
    pub fn forbid(&mut self, flags: &Tensor, error: Error) -> Result<&Tensor> {
        let number = Tensor::constant(Element::Int32, self.errors.0.len() as u64 + 1);
        let own = number.only_where(&flags.any()?, 0)?;
        let failure = match &self.failure {
            Some(earlier) => earlier.select(earlier, &own)?,
            None => own,
        };
        self.errors.0.push(error);
        Ok(self.failure.insert(failure))
    }
}

impl Failures {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `failure` is what a run computed for [`Checks::failure`].
    pub fn outcome(&self, failure: Number) -> Result<()> {
        let place = usize::try_from(failure.as_integer() - 1).ok();
        match place.and_then(|place| self.0.get(place)) {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }
}

impl Tensor {
    /// Whether any of these bools is true, as a single bool.
    pub fn any(&self) -> Result<Self> {
        self.reduce(Fold::Sum, Axes::all(self.rank()))
    }
}
