//! The operations whose results share their operand's memory.

use warpbox_runtime::{Code, Result};
use warpbox_tensor::{Axes, Element, Shape, ShapeText, check_shape, invalid, resolve_axis};

use super::Arguments;
use crate::{Array, Arrays};

/// One length may be -1, for what the others leave.
fn resolve_shape(array: &Array, lengths: &[i64]) -> Result<Shape> {
    let size = array.layout.size();
    let mut shape: Shape = lengths.iter().map(|length| length.unsigned_abs()).collect();
    let known_size = check_shape(&shape)?;
    let negative: Vec<usize> = (0..lengths.len()).filter(|axis| lengths[*axis] < 0).collect();
    let fits = match negative[..] {
        [] => known_size == size,
        [axis] if lengths[axis] == -1 && known_size > 0 => {
            shape[axis] = size / known_size;
            size.is_multiple_of(known_size)
        }
        _ => false,
    };
    if !fits {
        return Err(invalid(format!(
            "an array of shape {} cannot be reshaped to {}",
            ShapeText(array.shape()),
            ShapeText(lengths)
        )));
    }
    Ok(shape)
}

impl Arrays {
    pub(super) async fn view(&self, arguments: &mut Arguments<'_>) -> Result<Option<Array>> {
        let name = arguments.name;
        if !matches!(
            name,
            "reshape" | "transpose" | "flip" | "view" | "broadcast_to" | "diagonal" | "sliding_window"
        ) {
            return Ok(None);
        }
        let array = arguments.array().await?;
        let layout = array.layout.clone();
        let rank = layout.rank();
        // Writing to these would be ambiguous, or is not allowed in NumPy.
        let read_only = |layout| Array { is_writable: false, ..array.view(layout) };
        Ok(Some(match name {
            "reshape" => {
                let shape = resolve_shape(&array, arguments.options())?;
                match layout.reshaped(&shape) {
                    Some(layout) => array.view(layout),
                    None => self.hand_out(self.value(&array)?.reshape(&shape)?).await?,
                }
            }
            "transpose" => {
                let axes = arguments.options();
                if axes.len() != rank {
                    return Err(invalid(format!(
                        "an order of {} axes does not suit an array of {rank}",
                        axes.len()
                    )));
                }
                Axes::named(axes, rank)?;
                let order: Vec<usize> =
                    axes.iter().map(|axis| resolve_axis(*axis, rank)).collect::<Result<_>>()?;
                array.view(layout.transposed(&order))
            }
            "flip" => {
                let axes = Axes::named(arguments.options(), rank)?;
                array.view(
                    (0..rank)
                        .filter(|axis| axes.has(*axis))
                        .fold(layout, |layout, axis| layout.flipped(axis)),
                )
            }
            "view" => retyped(array, arguments.element()?)?,
            "broadcast_to" => read_only(layout.broadcast_to(&arguments.lengths()?)?),
            "diagonal" => {
                let offset = arguments.option()?;
                let first = arguments.axis(rank)?;
                let second = arguments.axis(rank)?;
                if first == second {
                    return Err(invalid("a diagonal needs two different axes"));
                }
                read_only(layout.diagonal(offset, first, second))
            }
            _ => read_only(layout.windows(arguments.axis(rank)?, arguments.length()?, 1, 1)?),
        }))
    }
}

fn retyped(array: Array, element: Element) -> Result<Array> {
    // A memory of bools holds only 0 and 1, so it could not keep another byte that was assigned to it.
    let is_lossy = element != array.element && [element, array.element].contains(&Element::Bool);
    if element.bytes() == array.element.bytes() {
        return Ok(Array { element, is_writable: array.is_writable && !is_lossy, ..array });
    }
    let message = format!(
        "an array of {} has no view as {element}, which has another size; make an array of its buffer",
        array.element
    );
    Err(Code::Unsupported.because(message))
}
