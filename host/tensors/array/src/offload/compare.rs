//! Compares the results of a function and its twin, on the device.

use warpbox_runtime::{Code, Result};
use warpbox_tensor::{Axes, Binary, Element, Fold, ShapeText, Tensor, Unary};

use crate::{Array, Arrays};

#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

/// `None` for integers, which must be equal.
fn usual_tolerance(elements: [Element; 2]) -> Option<Tolerance> {
    let shortest =
        elements.into_iter().filter(|element| element.is_real()).min_by_key(|element| element.bytes())?;
    let usual = match shortest {
        Element::Float64 => 1e-9,
        Element::Float32 => 1e-4,
        _ => 2e-2,
    };
    Some(Tolerance { relative: usual, absolute: usual })
}

fn agreement(cpu: &Tensor, gpu: &Tensor, tolerance: Option<Tolerance>) -> Result<Tensor> {
    let is_same = cpu.binary(Binary::Equal, gpu)?;
    let Some(Tolerance { relative, absolute }) = tolerance else { return Ok(is_same) };
    let [cpu, gpu] = [cpu, gpu].map(|side| side.cast(Element::Float64));
    let gap = gpu.binary(Binary::Subtract, &cpu)?.unary(Unary::Absolute);
    let allowed = cpu.unary(Unary::Absolute).with(Binary::Multiply, relative).with(Binary::Add, absolute);
    let is_near = gap.binary(Binary::LessEqual, &allowed.with(Binary::Minimum, f64::MAX))?;
    cpu.unary(Unary::Isnan).select(&gpu.unary(Unary::Isnan), &is_same.binary(Binary::Or, &is_near)?)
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
                ShapeText(cpu.shape()),
                ShapeText(gpu.shape())
            ));
        }
        if cpu.layout.size() == 0 {
            return Ok(());
        }
        self.evaluate(&[cpu.clone(), gpu.clone()]).await?;
        let tolerance = tolerance.or_else(|| usual_tolerance([cpu.element(), gpu.element()]));
        let cpu = self.value(cpu)?.flatten()?;
        let gpu = self.value(gpu)?.flatten()?;
        let agrees = agreement(&cpu, &gpu, tolerance)?;
        if self.read_count(&agrees.reduce(Fold::Min, Axes::only(0))?).await? == 1 {
            return Ok(());
        }
        let place = self.read_count(&agrees.reduce(Fold::Argmin, Axes::only(0))?).await?.min(cpu.size() - 1);
        let on_cpu = self.runner.read_number(&cpu.narrow(0, place, 1)).await?;
        let on_gpu = self.runner.read_number(&gpu.narrow(0, place, 1)).await?;
        mismatch(format!("element {place} is {on_cpu} on the CPU, and {on_gpu} on the GPU"))
    }
}
