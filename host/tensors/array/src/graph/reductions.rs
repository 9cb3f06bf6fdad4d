//! Reductions and matrix products.

use warpbox_runtime::Result;

use super::{Array, Axes, Link, Op, Shape, Text, invalid, shape};
use crate::Element::{Boolean, Int32, Real64};
use crate::{Arrays, Binary, Reduction};

impl Arrays {
    pub async fn reduce(
        &self,
        array: &Array,
        operation: Reduction,
        axes: Option<&[i32]>,
        keeps_axes: bool,
    ) -> Result<Array> {
        if operation.gives_places() && axes.is_some_and(|axes| axes.len() != 1) {
            return Err(invalid(format!("{operation:?} takes one axis, or none for the flattened array")));
        }
        let axes = Axes::named(axes, array.shape().len())?;
        self.hand_out(self.reduced(array.0.clone(), operation, axes, keeps_axes)?).await
    }

    fn reduced(&self, source: Link, operation: Reduction, axes: Axes, keeps_axes: bool) -> Result<Link> {
        use Reduction::*;
        let lengths = || source.shape.iter().copied().enumerate();
        let count: u64 = lengths().filter(|(axis, _)| axes.has(*axis)).map(|(_, length)| length).product();
        let kept = |(axis, length)| if axes.has(axis) { keeps_axes.then_some(1) } else { Some(length) };
        let shape: Shape = lengths().filter_map(kept).collect();
        let own = source.element;
        let (inner, outer) = match operation {
            Sum | Prod | Mean if own.is_real() => (Real64, own),
            Sum | Prod => (Int32, Int32),
            Mean => (Real64, Real64),
            Min | Max => (own.max(Int32), own),
            Any | All => (Boolean, Boolean),
            Argmin | Argmax => (own.max(Int32), Int32),
        };
        let op = match (operation, count) {
            (Sum | Any, 0) => Op::Constant(0.0),
            (Prod | All, 0) => Op::Constant(1.0),
            (Mean, 0) => Op::Constant(f64::NAN),
            (_, 0) => return Err(invalid(format!("{operation:?} of no elements is not defined"))),
            (Argmin | Argmax, _) if count > i32::MAX as u64 => {
                return Err(invalid(format!(
                    "{operation:?} of {count} elements may not fit int32; take it in parts"
                )));
            }
            (Any | All, _) => {
                let flags = self.convert(self.convert(source.clone(), inner)?, Int32)?;
                Op::Reduce(if operation == Any { Max } else { Min }, flags, axes)
            }
            _ => Op::Reduce(operation, self.convert(source.clone(), inner)?, axes),
        };
        self.pending(outer, &shape, op)
    }

    pub async fn matmul(&self, a: &Array, b: &Array) -> Result<Array> {
        let unsuited = |reason: &str| {
            invalid(format!(
                "shapes {} and {} have no matrix product: {reason}",
                Text(a.shape()),
                Text(b.shape())
            ))
        };
        let (a_batch, rows, inner) = match *a.shape() {
            [] => return Err(unsuited("the first has no axis; use multiply")),
            [inner] => (&[][..], None, inner),
            [ref batch @ .., rows, inner] => (batch, Some(rows), inner),
        };
        let (b_batch, other, columns) = match *b.shape() {
            [] => return Err(unsuited("the second has no axis; use multiply")),
            [other] => (&[][..], other, None),
            [ref batch @ .., other, columns] => (batch, other, Some(columns)),
        };
        if inner != other {
            return Err(unsuited(&format!("the first has {inner} columns, and the second {other} rows")));
        }
        let batch =
            shape::broadcast(a_batch, b_batch).map_err(|_| unsuited("their batches cannot be broadcast"))?;
        let shape: Shape = batch.iter().copied().chain(rows).chain(columns).collect();
        shape::check(&shape)?;
        let (m, n, element) = (rows.unwrap_or(1), columns.unwrap_or(1), a.element().with(b.element()));
        let shaped = |array: &Array, batch: &[u64], last: &[u64]| {
            self.reshaped(self.convert(array.0.clone(), element)?, &[batch, last].concat())
        };
        let fits_gemm =
            [m, n, inner, batch.iter().product()].iter().all(|size| (1..=i32::MAX as u64).contains(size));
        let product = if element.is_real() && fits_gemm && (m, n) != (1, 1) {
            let side = |array, own, last: [u64; 2]| -> Result<_> {
                let matrices = shaped(array, own, &last)?;
                Ok([matrices.clone(), self.broadcast_to(matrices, &[&batch[..], &last].concat())?])
            };
            self.pending(
                element,
                &shape,
                Op::Product([side(a, a_batch, [m, inner])?, side(b, b_batch, [inner, n])?]),
            )?
        } else {
            let terms = self.combine(
                Binary::Multiply,
                shaped(a, a_batch, &[m, inner, 1])?,
                shaped(b, b_batch, &[1, inner, n])?,
            )?;
            let operation = if element == Boolean { Reduction::Any } else { Reduction::Sum };
            self.reshaped(self.reduced(terms, operation, Axes::only(batch.len() + 1), false)?, &shape)?
        };
        self.hand_out(product).await
    }
}
