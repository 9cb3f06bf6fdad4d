//! Convolutions, as matrix products with a view of the input's windows.
//!
//! A network's are computed with the channels last, so that a kernel loads many of them at once. The result is a view
//! with the usual order of axes, and elementwise operations keep its layout for the next convolution.

use super::product::multiply;
use crate::error::{Result, invalid};
use crate::shape::{Axes, Shape, ShapeText, check_shape};
use crate::{Binary, Fold, Padding, Target, Tensor};

/// Tensor cores get channels in runs of so many, which is why a group's are padded to a multiple.
const CHANNEL_RUN: u64 = 8;
/// With fewer outputs in each of several groups, a tile of a product would be nearly empty.
const LEAST_GROUP_OUTPUTS: u64 = 8;

/// Which places a convolution of vectors has a result for. These are NumPy's modes.
#[derive(Clone, Copy)]
pub enum Overlap {
    Full,
    Same,
    Valid,
}

/// How a window moves along one axis.
#[derive(Clone, Copy)]
pub struct Window {
    pub stride: u64,
    /// The zeros before and after.
    pub padding: [u64; 2],
    pub dilation: u64,
}

impl Tensor {
    fn padded_with_zeros(&self, widths: &[[u64; 2]]) -> Result<Self> {
        self.pad(widths, &Padding::Constant(Self::constant(self.element(), 0)))
    }

    /// NumPy's `correlate`.
    pub fn correlate(&self, other: &Self, overlap: Overlap, target: Target) -> Result<Self> {
        if [self, other].iter().any(|tensor| tensor.rank() != 1 || tensor.size() == 0) {
            let shapes = [self, other].map(|tensor| ShapeText(tensor.shape()));
            return Err(invalid(format!(
                "shapes {} and {} are not both of vectors with elements",
                shapes[0], shapes[1]
            )));
        }
        let width = other.size();
        if width > self.size() {
            return Ok(other.correlate(self, overlap, target)?.flip(0));
        }
        let padding = match overlap {
            Overlap::Full => [width - 1; 2],
            Overlap::Same => [width / 2, (width - 1) / 2],
            Overlap::Valid => [0; 2],
        };
        let padded = self.cast(self.element().promoted(other.element())).padded_with_zeros(&[padding])?;
        // A copy is read far more quickly than each element could be tested for the border.
        let padded = if padding == [0, 0] { padded } else { padded.copied() };
        padded.with_layout(padded.layout().clone().windows(0, width, 1, 1)?).matmul(other, target)
    }

    /// NumPy's `convolve`.
    pub fn convolve(&self, other: &Self, overlap: Overlap, target: Target) -> Result<Self> {
        let (long, short) = if other.size() > self.size() { (other, self) } else { (self, other) };
        let reversed = if short.rank() == 1 { short.flip(0) } else { short.clone() };
        long.correlate(&reversed, overlap, target)
    }

    /// A network's convolution, of this as (batch, channels, space...), with weights as (outputs, channels / groups,
    /// window...).
    pub fn conv(&self, weights: &Self, groups: u64, windows: &[Window], target: Target) -> Result<Self> {
        let unsuited = |reason: &str| {
            let shapes = [self, weights].map(|tensor| ShapeText(tensor.shape()));
            invalid(format!(
                "an input of shape {} cannot be convolved with weights of {}: {reason}",
                shapes[0], shapes[1]
            ))
        };
        let space = windows.len();
        if self.rank() != space + 2 || weights.rank() != space + 2 {
            return Err(unsuited(&format!("each needs {} axes", space + 2)));
        }
        let [batch, channels] = [0, 1].map(|axis| self.shape()[axis]);
        let [outputs, group_channels] = [0, 1].map(|axis| weights.shape()[axis]);
        if groups == 0
            || groups > outputs
            || group_channels.checked_mul(groups) != Some(channels)
            || outputs % groups != 0
        {
            return Err(unsuited(&format!("their channels do not make {groups} groups")));
        }
        if windows.iter().any(|window| window.stride == 0 || window.dilation == 0) {
            return Err(unsuited("a stride or a dilation is zero"));
        }

        let element = self.element().promoted(weights.element());
        let group_outputs = outputs / groups;
        let is_direct = group_outputs == 1 || (groups > 1 && group_outputs < LEAST_GROUP_OUTPUTS);
        let is_tiled = !is_direct && target.has_tensor_cores_for(element) && !target.wants_only_gemm();
        let spare = if is_tiled { group_channels.next_multiple_of(CHANNEL_RUN) - group_channels } else { 0 };
        let input = self.cast(element).channels_last(groups, spare)?;
        let patches = input.patches(&weights.shape()[2..], windows)?;
        let shape: Shape = patches.shape()[..=space].iter().copied().chain([outputs]).collect();
        if check_shape(&shape)? == 0 || weights.size() == 0 {
            return Ok(Self::full(element, &shape, 0)?.move_axis(space + 1, 1));
        }

        let places = batch * shape[1..=space].iter().product::<u64>();
        let filters = weights.cast(element).channels_last(1, spare)?;
        let depth = filters.size() / outputs;
        let filters = filters.reshape(&[groups, group_outputs, depth])?;
        let result = if is_direct {
            let patches =
                patches.move_axis(space + 1, patches.rank() - 1).reshape(&[places, depth, groups, 1])?;
            weighted_sums(&patches, &filters.move_axis(2, 0).copied())?
        } else {
            let patches = patches.move_axis(space + 1, 0).reshape(&[groups, places, depth])?;
            multiply(&patches, &filters.move_axis(1, 2), is_tiled, target)?.move_axis(0, 1)
        };
        Ok(result.reshape(&shape)?.move_axis(space + 1, 1))
    }

    /// From (batch, channels, space...) to (batch, space..., groups, channels), with some zeros after each group's
    /// channels. It is a copy unless the elements lie so already.
    fn channels_last(&self, groups: u64, spare: u64) -> Result<Self> {
        let moved = self.move_axis(1, self.rank() - 1);
        let (others, channels) = moved.shape().split_at(self.rank() - 1);
        let grouped = moved.reshape(&[others, &[groups, channels[0] / groups]].concat())?;
        if spare == 0 && moved.layout().is_contiguous() {
            return Ok(grouped);
        }
        let mut widths = vec![[0; 2]; self.rank()];
        widths.push([0, spare]);
        Ok(grouped.padded_with_zeros(&widths)?.copied())
    }

    /// From such a tensor to a view of (batch, places..., groups, window..., channels).
    fn patches(&self, lengths: &[u64], windows: &[Window]) -> Result<Self> {
        let mut widths = vec![[0; 2]; self.rank()];
        for (axis, window) in (1..).zip(windows) {
            widths[axis] = window.padding;
        }
        let padded = self.padded_with_zeros(&widths)?;
        let mut layout = padded.layout().clone();
        for (axis, (length, window)) in (1..).zip(lengths.iter().zip(windows)) {
            layout = layout.windows(axis, *length, window.stride, window.dilation)?;
        }
        let last = layout.rank() - 1;
        Ok(padded.with_layout(layout).move_axis(self.rank() - 1, last))
    }
}

/// Of patches as (places, depth, groups, 1) and filters as (depth, groups, outputs). A thread sums for each result.
fn weighted_sums(patches: &Tensor, filters: &Tensor) -> Result<Tensor> {
    let element = patches.element();
    let wide = if element.is_real() { element.widened() } else { element };
    let terms = patches.cast(wide).binary(Binary::Multiply, &filters.cast(wide))?;
    let accumulator = if element.is_real() { wide } else { Fold::Sum.accumulator(element) };
    Ok(terms.accumulate(Fold::Sum, Axes::only(1), accumulator)?.cast(element))
}
