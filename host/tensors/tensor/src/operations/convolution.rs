//! Convolutions, as matrix products with a view of the input's windows.

use crate::error::{Result, invalid};
use crate::shape::{Shape, ShapeText};
use crate::{Padding, Target, Tensor};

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

        let widths: Vec<[u64; 2]> =
            [[0; 2]; 2].into_iter().chain(windows.iter().map(|window| window.padding)).collect();
        let padded = self.cast(self.element().promoted(weights.element())).padded_with_zeros(&widths)?;
        let mut layout = padded.layout().clone();
        for (axis, window) in (2..).zip(windows) {
            layout = layout.windows(axis, weights.shape()[axis], window.stride, window.dilation)?;
        }
        let shape: Shape =
            [batch, outputs].into_iter().chain(layout.shape()[2..][..space].iter().copied()).collect();
        let depth = weights.size() / outputs;
        let places = shape[2..].iter().product();
        // From (batch, channels, places..., window...) to a matrix for each group, with a column for each place.
        let order: Vec<usize> = (0..2).chain(2 + space..2 + 2 * space).chain(2..2 + space).collect();
        let columns =
            padded.with_layout(layout.transposed(&order)).reshape(&[batch, groups, depth, places])?;
        weights.reshape(&[groups, outputs / groups, depth])?.matmul(&columns, target)?.reshape(&shape)
    }
}
