//! Notices where int64 may have wrapped or been divided by zero, for a twin of a function whose own integers do neither.
//!
//! Beside each operation that the known bounds do not clear, the same one is done in float64 on the operands' absolute
//! values. That *shadow* is no smaller than any partial result of the operation itself.

use warpbox_runtime::Result;
use warpbox_tensor::{Axes, Binary, Bounds, Element, ErrorKind, Fold, Tensor, Unary};

use crate::operations::Arguments;
use crate::{Array, Arrays, Operand};

/// Below 2^63 by far more than a shadow's rounding.
const LIMIT: f64 = 9.2e18;

#[derive(Default)]
pub(crate) struct Exact {
    /// A single bool, once there has been anything to check.
    has_overflowed: Option<Array>,
}

fn magnitudes(tensor: &Tensor) -> Tensor {
    tensor.cast(Element::Float64).unary(Unary::Absolute)
}

/// NaN counts too.
fn is_too_large(shadow: &Tensor) -> Tensor {
    shadow.with(Binary::Less, LIMIT).unary(Unary::Invert)
}

impl Arrays {
    pub fn begin_exact(&self) {
        self.exact.lock().get_or_insert_default();
    }

    pub fn end_exact(&self) {
        self.exact.lock().take();
    }

    /// Evaluates the results, and fails if any integer may have gone wrong since [`Self::begin_exact`].
    pub async fn check_exact(&self, results: &[Array]) -> Result<()> {
        let flag = self.exact.lock().as_ref().and_then(|exact| exact.has_overflowed.clone());
        self.evaluate(&[results, flag.as_slice()].concat()).await?;
        if let Some(flag) = flag
            && self.read_count(&flag.whole()).await? != 0
        {
            return Err(
                ErrorKind::Overflow.because("an integer may have outgrown 64 bits, or been divided by zero")
            );
        }
        Ok(())
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.exact.lock().is_some()
    }

    /// A compiled function may be called either way, so its trace always has the checks.
    pub(crate) fn watches_integers(&self) -> bool {
        self.is_exact() || self.is_tracing()
    }

    pub(crate) async fn note_overflow(&self, flags: &Tensor) -> Result<()> {
        let joined = |earlier: Option<Tensor>| match earlier {
            Some(earlier) => flags.any()?.binary(Binary::Or, &earlier.reshape(&[])?),
            None => flags.any(),
        };
        if let Some(trace) = &mut *self.trace.lock() {
            let flag = joined(trace.overflow.take())?;
            return self.enrol(trace.overflow.insert(flag).viewed());
        }
        let earlier =
            self.exact.lock().as_ref().and_then(|exact| exact.has_overflowed.as_ref().map(Array::whole));
        let flag = self.hand_out(joined(earlier)?).await?;
        if let Some(exact) = &mut *self.exact.lock() {
            exact.has_overflowed = Some(flag);
        }
        Ok(())
    }

    /// For an operation that has given this result.
    pub(crate) async fn note_operation(
        &self,
        name: &str,
        operands: &[Operand],
        options: &[i64],
        result: &Tensor,
    ) -> Result<()> {
        let tensor = |place: usize| -> Result<Tensor> { Ok(self.value_of(&operands[place])?.into_tensor()) };
        if matches!(name, "divide" | "floor_divide" | "remainder" | "fmod") {
            let divisor = tensor(1)?;
            if !divisor.element().is_real() && !divisor.is_within(Bounds::new(1, u64::MAX)) {
                self.note_overflow(&divisor.with(Binary::Equal, 0)).await?;
            }
        }
        if result.element() != Element::Int64
            || result.viewed().bounds() != Some(Bounds::of_type(Element::Int64))
        {
            return Ok(());
        }
        let shadow = match name {
            "negative" | "absolute" | "floor_divide" | "astype" => magnitudes(&tensor(0)?),
            "subtract" => magnitudes(&tensor(0)?).binary(Binary::Add, &magnitudes(&tensor(1)?))?,
            "left_shift" => magnitudes(&tensor(0)?)
                .binary(Binary::Multiply, &magnitudes(&tensor(1)?).unary(Unary::Exp2))?,
            "diff" => magnitudes(&tensor(0)?).with(Binary::Multiply, (options[0] as f64).exp2()),
            "arange" => magnitudes(&tensor(1)?)
                .with(Binary::Multiply, result.size())
                .binary(Binary::Add, &magnitudes(&tensor(0)?))?,
            "add" | "multiply" | "power" | "square" | "sum" | "prod" | "cumsum" | "cumprod" | "matmul"
            | "einsum" | "convolve" | "correlate" | "conv" => self.shadow(name, operands, options).await?,
            _ => return Ok(()),
        };
        self.note_overflow(&is_too_large(&shadow)).await
    }

    async fn shadow(&self, name: &str, operands: &[Operand], options: &[i64]) -> Result<Tensor> {
        let mut shadows = Vec::new();
        for operand in operands {
            shadows.push(match operand {
                Operand::Text(_) => operand.clone(),
                _ => Operand::Array(self.new_array(&magnitudes(&self.value_of(operand)?.into_tensor()))),
            });
        }
        self.operate(&mut Arguments::new(self, name, &shadows, options)?).await
    }

    /// For values that are combined into some of the old elements.
    pub(crate) async fn note_combined(&self, old: &Tensor, values: &Tensor, operation: Binary) -> Result<()> {
        if !self.watches_integers() || old.element() != Element::Int64 || old.size() == 0 {
            return Ok(());
        }
        let (fold, join) = match operation {
            Binary::Add | Binary::Subtract => (Fold::Sum, Binary::Add),
            Binary::Multiply => (Fold::Prod, Binary::Multiply),
            _ => return Ok(()),
        };
        let change = magnitudes(values).with(Binary::Maximum, 1).reduce(fold, Axes::all(values.rank()))?;
        let shadow = magnitudes(old).reduce(Fold::Max, Axes::all(old.rank()))?.binary(join, &change)?;
        self.note_overflow(&is_too_large(&shadow)).await
    }
}
