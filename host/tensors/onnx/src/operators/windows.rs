//! The windows of convolutions and pools, from the attributes that all of those have.

use warpbox_tensor::{Padding, Tensor, Window};

use crate::call::Call;
use crate::error::{Result, invalid};

/// No kernel, stride, dilation or padding is larger, so that no arithmetic on those and a length overflows.
const MAX_STEP: i64 = 1 << 24;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum AutoPad {
    NotSet,
    Valid,
    /// There is a window for each stride of the input. An odd place of padding goes after it, or before it.
    SameUpper,
    SameLower,
}

/// How a window moves along one axis of space.
#[derive(Clone, Copy)]
pub(super) struct Sweep {
    pub kernel: u64,
    pub stride: u64,
    pub dilation: u64,
    pub padding: [u64; 2],
}

/// The axes of space of a tensor that is (batch, channels, space...).
pub(super) fn space_of(x: &Tensor) -> Result<&[u64]> {
    crate::call::check_least_rank(x, 3)?;
    Ok(&x.shape()[2..])
}

/// An attribute with so many integers, none of which is below `least`. That is also the default.
pub(super) fn steps(call: &Call, name: &str, count: usize, least: u64) -> Result<Vec<u64>> {
    let Some(given) = call.integers(name)? else { return Ok(vec![least; count]) };
    if given.len() != count || !given.iter().all(|step| (least as i64..=MAX_STEP).contains(step)) {
        return Err(invalid(format!("`{name}` must have {count} integers from {least} to {MAX_STEP}")));
    }
    Ok(given.iter().map(|step| *step as u64).collect())
}

impl AutoPad {
    pub fn of(call: &Call) -> Result<Self> {
        let choices = [
            ("NOTSET", Self::NotSet),
            ("", Self::NotSet),
            ("VALID", Self::Valid),
            ("SAME_UPPER", Self::SameUpper),
            ("SAME_LOWER", Self::SameLower),
        ];
        call.choice("auto_pad", &choices)
    }

    pub fn is_same(self) -> bool {
        matches!(self, Self::SameUpper | Self::SameLower)
    }
}

impl Sweep {
    /// One for each length of the kernel, with the padding that `pads` gives.
    pub fn as_written(call: &Call, kernel: &[u64]) -> Result<Vec<Self>> {
        if !kernel.iter().all(|length| (1..=MAX_STEP as u64).contains(length)) {
            return Err(invalid(format!("a kernel's lengths must be from 1 to {MAX_STEP}")));
        }
        let axes = kernel.len();
        let strides = steps(call, "strides", axes, 1)?;
        let dilations = steps(call, "dilations", axes, 1)?;
        let pads = if AutoPad::of(call)? == AutoPad::NotSet {
            steps(call, "pads", 2 * axes, 0)?
        } else {
            vec![0; 2 * axes]
        };
        let sweep = |axis: usize| Self {
            kernel: kernel[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            padding: [pads[axis], pads[axes + axis]],
        };
        Ok((0..axes).map(sweep).collect())
    }

    /// The same, with the padding that `auto_pad` asks for over this space.
    pub fn over(call: &Call, space: &[u64], kernel: &[u64]) -> Result<Vec<Self>> {
        if kernel.len() != space.len() {
            return Err(invalid(format!("a kernel of {} axes cannot go over {}", kernel.len(), space.len())));
        }
        let auto_pad = AutoPad::of(call)?;
        let mut sweeps = Self::as_written(call, kernel)?;
        for (sweep, length) in sweeps.iter_mut().zip(space).filter(|_| auto_pad.is_same()) {
            let total = sweep.span(length.div_ceil(sweep.stride)).saturating_sub(*length);
            let before = if auto_pad == AutoPad::SameUpper { total / 2 } else { total.div_ceil(2) };
            sweep.padding = [before, total - before];
        }
        Ok(sweeps)
    }

    /// From a window's first place to its last.
    pub fn extent(&self) -> u64 {
        (self.kernel - 1) * self.dilation + 1
    }

    /// The length that so many windows cover.
    pub fn span(&self, windows: u64) -> u64 {
        windows.saturating_sub(1) * self.stride + self.extent()
    }

    pub fn window(&self) -> Window {
        Window { stride: self.stride, padding: self.padding, dilation: self.dilation }
    }
}

/// Pads the axes of space with a number.
pub(super) fn padded(x: &Tensor, widths: impl Iterator<Item = [u64; 2]>, filler: Tensor) -> Result<Tensor> {
    let widths: Vec<[u64; 2]> = [[0; 2]; 2].into_iter().chain(widths).collect();
    if widths.iter().all(|sides| *sides == [0, 0]) {
        Ok(x.clone())
    } else {
        x.pad(&widths, &Padding::Constant(filler))
    }
}

/// A view of a padded tensor as (batch, channels, windows..., places in a window...).
pub(super) fn windows(padded: &Tensor, sweeps: &[Sweep]) -> Result<Tensor> {
    let mut layout = padded.layout().clone();
    for (axis, sweep) in (2..).zip(sweeps) {
        layout = layout.windows(axis, sweep.kernel, sweep.stride, sweep.dilation)?;
    }
    Ok(padded.with_layout(layout))
}
