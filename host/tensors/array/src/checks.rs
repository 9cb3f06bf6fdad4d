//! Checks on elements, such as that indices are in range.
//!
//! One that the known bounds do not settle waits for the device, so that the error comes from the call that makes the
//! mistake. In a function that is being compiled, it becomes part of each call.

use warpbox_runtime::{Error, Result};
use warpbox_tensor::{Axes, Binary, Bounds, Fold, Tensor};

use crate::Arrays;

impl Arrays {
    /// Fails with the error if any of the flags is true.
    pub(crate) async fn forbid(&self, flags: &Tensor, error: Error) -> Result<()> {
        if let Some(trace) = &mut *self.trace.lock() {
            return self.enrol(trace.checks.forbid(flags, error)?.viewed());
        }
        if self.runner.read_number(&flags.any()?).await?.as_integer() == 0 { Ok(()) } else { Err(error) }
    }

    /// Gives the integers again, now known to be within the bounds. `refusal` gets one that is not, if that is known.
    pub(crate) async fn confine(
        &self,
        integers: &Tensor,
        bounds: Bounds,
        refusal: impl FnOnce(Option<i128>) -> Error,
    ) -> Result<Tensor> {
        if integers.is_within(bounds) {
            return Ok(integers.clone());
        }
        if self.is_tracing() {
            let own = Bounds::of_type(integers.element());
            let least = bounds.least.max(own.least);
            let most = bounds.most.min(own.most);
            let is_outside = integers
                .with(Binary::Less, least)
                .binary(Binary::Or, &integers.with(Binary::Greater, most))?;
            self.forbid(&is_outside, refusal(None)).await?;
            return Ok(integers.clone());
        }
        let (measured, found) = self.measure(integers).await?;
        if found.is_within(bounds) {
            return Ok(measured);
        }
        Err(refusal(Some(if found.most > bounds.most { found.most } else { found.least })))
    }

    /// Waits for the least and the most of some integers, of which there must be one. The tensor that it gives knows them.
    pub(crate) async fn measure(&self, integers: &Tensor) -> Result<(Tensor, Bounds)> {
        // What is known of a source that may change would not last.
        let integers = if integers.viewed().is_volatile() { integers.copied() } else { integers.dense() };
        let all = Axes::all(integers.rank());
        let least = integers.reduce(Fold::Min, all)?.dense();
        let most = integers.reduce(Fold::Max, all)?.dense();
        let pending = [&least, &most].into_iter().filter(|end| end.as_constant().is_none());
        self.runner.compute(pending.map(Tensor::to_node).collect()).await?;
        let least = self.runner.read_number(&least).await?.as_integer();
        let bounds = Bounds::new(least, self.runner.read_number(&most).await?.as_integer().max(least));
        integers.viewed().set_bounds(bounds);
        Ok((integers, bounds))
    }

    /// Waits for a count, which then decides a shape.
    pub(crate) async fn read_count(&self, count: &Tensor) -> Result<u64> {
        Ok(self.runner.read_number(count).await?.as_integer().try_into().unwrap_or(u64::MAX))
    }
}
