//! Compares the results of a function and its twin, on the device.

use warpbox_runtime::{Code, Result};

use crate::graph::Text;
use crate::{Array, Arrays, Binary, Element, Operand, Reduction, Unary};

#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

impl Arrays {
    pub async fn compare(
        &self,
        name: &str,
        cpu: &Array,
        gpu: &Array,
        tolerance: Option<Tolerance>,
    ) -> Result<()> {
        super::check_name(name)?;
        let mismatch = |how: String| {
            let message = format!("`{}` and its GPU twin disagree: {how}", name.escape_debug());
            Err(Code::Other.because(message).with("kind", "mismatch"))
        };
        if cpu.shape() != gpu.shape() {
            return mismatch(format!(
                "the CPU gave shape {}, and the GPU {}",
                Text(cpu.shape()),
                Text(gpu.shape())
            ));
        }
        let either = |element| cpu.element() == element || gpu.element() == element;
        let usual = if either(Element::Real32) {
            1e-4
        } else if either(Element::Real64) {
            1e-9
        } else {
            0.0
        };
        let tolerance = tolerance.unwrap_or(Tolerance { relative: usual, absolute: usual });
        self.compute(vec![cpu.0.clone(), gpu.0.clone()]).await?;
        let cpu = self.reshape(&self.cast(cpu, Element::Real64).await?, &[-1]).await?;
        let gpu = self.reshape(&self.cast(gpu, Element::Real64).await?, &[-1]).await?;
        let agrees = self.agreement(&cpu, &gpu, tolerance).await?;
        if self.number(&self.reduce(&agrees, Reduction::All, None, false).await?, 0).await? == 1.0 {
            return Ok(());
        }
        let place =
            self.number(&self.reduce(&agrees, Reduction::Argmin, None, false).await?, 0).await? as i64;
        let (cpu, gpu) = (self.number(&cpu, place).await?, self.number(&gpu, place).await?);
        mismatch(format!("element {place} is {cpu:?} on the CPU, and {gpu:?} on the GPU"))
    }

    async fn agreement(&self, cpu: &Array, gpu: &Array, tolerance: Tolerance) -> Result<Array> {
        use Binary::*;
        use Operand::{Array as Of, Real};
        let gap = self.unary(Unary::Absolute, Of(&self.binary(Subtract, Of(gpu), Of(cpu)).await?)).await?;
        let share = self
            .binary(Multiply, Of(&self.unary(Unary::Absolute, Of(cpu)).await?), Real(tolerance.relative))
            .await?;
        let allowed = self.binary(Add, Of(&share), Real(tolerance.absolute)).await?;
        let allowed = self.binary(Minimum, Of(&allowed), Real(f64::MAX)).await?;
        let is_near = self.binary(LessEqual, Of(&gap), Of(&allowed)).await?;
        let is_same = self.binary(Equal, Of(cpu), Of(gpu)).await?;
        let is_same = self
            .select(
                Of(&self.unary(Unary::Isnan, Of(cpu)).await?),
                Of(&self.unary(Unary::Isnan, Of(gpu)).await?),
                Of(&is_same),
            )
            .await?;
        self.binary(LogicalOr, Of(&is_near), Of(&is_same)).await
    }

    /// One element, by its place in row-major order.
    async fn number(&self, array: &Array, place: i64) -> Result<f64> {
        let one = self.index(&self.reshape(array, &[-1]).await?, &[crate::Subscript::At(place)]).await?;
        let bytes = self.buffer(&self.cast(&one, Element::Real64).await?).await?.read(0, 8).await?;
        Ok(f64::from_le_bytes(bytes.try_into().expect("eight bytes were read")))
    }
}
