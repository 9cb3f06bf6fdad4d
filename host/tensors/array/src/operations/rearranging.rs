//! Copies with their elements in other places.

use warpbox_runtime::Result;
use warpbox_tensor::{Bounds, Element, ErrorKind, Fold, Padding, Tensor, invalid};

use super::Arguments;
use crate::Arrays;

/// No array is this long. The sum of as many counts as one can have still fits 64 bits, or else its repeat is too large.
const MAX_COUNT: u64 = 1 << 38;

impl Arrays {
    pub(super) async fn rearrange(&self, arguments: &mut Arguments<'_>) -> Result<Option<Tensor>> {
        Ok(Some(match arguments.name {
            "concatenate" => {
                let parts = arguments.tensors()?;
                if parts[0].rank() == 0 {
                    return Err(invalid("arrays with no axes cannot be concatenated; stack them"));
                }
                Tensor::concatenate(&parts, arguments.axis(parts[0].rank())?)?
            }
            "tile" => arguments.tensor()?.tile(&arguments.lengths()?)?,
            "repeat" => {
                let a = arguments.tensor()?;
                let counts = arguments.tensor()?;
                if counts.element().is_real() {
                    return Err(arguments.not_defined_for(counts.element()));
                }
                self.repeat(&a, arguments.axis(a.rank())?, &counts).await?
            }
            "roll" => {
                let a = arguments.tensor()?;
                let shift = arguments.option()?;
                a.roll(arguments.axis(a.rank())?, shift)?
            }
            "diff" => {
                let a = arguments.tensor()?;
                let times = arguments.length()?;
                a.diff(arguments.axis(a.rank())?, times)?
            }
            "take_along_axis" => {
                let a = arguments.tensor()?;
                let indices = arguments.tensor()?;
                let axis = arguments.axis(a.rank())?;
                if !indices.element().is_integer() {
                    return Err(ErrorKind::Index
                        .because(format!("indices must be integers, not {}", indices.element())));
                }
                a.take_along_axis(axis, &self.places_on_axis(&indices, axis, a.shape()[axis]).await?)?
            }
            "pad" => pad(arguments)?,
            _ => return Ok(None),
        }))
    }

    async fn repeat(&self, a: &Tensor, axis: usize, counts: &Tensor) -> Result<Tensor> {
        let refusal = |_| invalid("a count of repeats cannot be negative, nor more than 2^38");
        let counts = self.confine(counts, Bounds::new(0, MAX_COUNT), refusal).await?;
        if counts.size() == 1 {
            return a.repeat(axis, self.read_count(&counts).await?);
        }
        let length = a.shape()[axis];
        let ends = counts.broadcast_to(&[length])?.cast(Element::Int64).scan(Fold::Sum, 0)?;
        let total = if length == 0 { 0 } else { self.read_count(&ends.narrow(0, length - 1, 1)).await? };
        a.repeat_each(axis, &ends, total)
    }
}

fn pad(arguments: &mut Arguments) -> Result<Tensor> {
    let a = arguments.tensor()?;
    let mut padding = arguments.choice(&[
        ("constant", Padding::Constant(Tensor::constant(a.element(), 0))),
        ("edge", Padding::Edge),
        ("reflect", Padding::Reflect),
        ("symmetric", Padding::Symmetric),
        ("wrap", Padding::Wrap),
    ])?;
    if let Padding::Constant(number) = &mut padding
        && let Some(value) = arguments.optional_value()?
    {
        *number = value.converted(a.element())?.reshape(&[])?;
    }
    let lengths = arguments.lengths()?;
    let (widths, []) = lengths.as_chunks() else { return Err(invalid("pad needs two widths for each axis")) };
    a.pad(widths, &padding)
}
