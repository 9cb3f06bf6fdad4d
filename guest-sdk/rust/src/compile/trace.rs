//! One run of a function on placeholders, and its replay.

use std::cell::Cell;

use super::traced::{Description, Traced};
use crate::sys::tensors;
use crate::{Error, Result};

thread_local! {
    static IS_TRACING: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn is_tracing() -> bool {
    IS_TRACING.get()
}

pub(super) struct Trace<R> {
    plan: tensors::Compiled,
    /// What the function returned, with no arrays in it. Each replay puts its own in their places.
    form: R,
}

impl<R: Traced> Trace<R> {
    pub(super) fn record<A: Traced>(function: &dyn Fn(A) -> Result<R>, arguments: &A) -> Result<Self> {
        let placeholders = tensors::begin_trace(&Description::of(arguments)?.arrays)?;
        let placeholders = filled(arguments, placeholders);
        IS_TRACING.set(true);
        // The host lets nothing assign to a placeholder. The function gets clones, which copy before they change.
        let result = function(placeholders.clone());
        IS_TRACING.set(false);
        let trace = result.and_then(|result| Self::finish(&result));
        if trace.is_err() {
            tensors::abandon_trace();
        }
        trace
    }

    fn finish(result: &R) -> Result<Self> {
        let plan = tensors::finish_trace(&Description::of(result)?.arrays)?;
        Ok(Self { plan, form: filled(result, Vec::new()) })
    }

    pub(super) fn replay(&self, arguments: &[&tensors::Array]) -> Result<R> {
        Ok(filled(&self.form, self.plan.call(arguments)?))
    }
}

/// A value like `form`, with these arrays in place of its own. Places that are left over hold an error.
fn filled<T: Traced>(form: &T, arrays: Vec<tensors::Array>) -> T {
    let mut arrays = arrays.into_iter();
    form.with_arrays(&mut || arrays.next().ok_or_else(|| Error::invalid("this array is only a form".into())))
}
