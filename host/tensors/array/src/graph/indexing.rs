//! Operations that rearrange elements, or replace some.

use warpbox_runtime::{Error, Result};

use super::{Array, Axes, Link, Op, Operand, Shape, Text, Track, Window, invalid, shape};
use crate::kinds::Function;
use crate::{Arrays, Element};

/// The most arrays that one call joins. Each takes a launch.
const MAX_PARTS: usize = 4096;

/// One item of NumPy's `a[...]`.
#[derive(Clone, Copy, Debug)]
pub enum Subscript {
    At(i64),
    Span { start: Option<i64>, stop: Option<i64>, step: i64 },
    NewAxis,
    Ellipsis,
}

fn bad_index(message: impl Into<String>) -> Error {
    invalid(message).with("kind", "index")
}

fn whole(axis: usize) -> Track {
    Track { start: 0, along: Some((axis, 1)) }
}

/// The first place of a span, and how many it has.
fn span(start: Option<i64>, stop: Option<i64>, step: i64, length: i64) -> (i64, u64) {
    let (least, most) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let place = |bound: i64| if bound < 0 { bound + length } else { bound }.clamp(least, most);
    let (from, to) = if step > 0 { (least, most) } else { (most, least) };
    let (start, stop) = (start.map_or(from, place), stop.map_or(to, place));
    (start, (((stop - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs()))
}

/// What some subscripts pick out of an array, and the shape of that.
fn window(source: &[u64], subscripts: &[Subscript]) -> Result<(Window, Shape)> {
    let count = |is: fn(&Subscript) -> bool| subscripts.iter().filter(|own| is(own)).count();
    let named = count(|own| matches!(own, Subscript::At(_) | Subscript::Span { .. }));
    let Some(unnamed) = source.len().checked_sub(named) else {
        return Err(bad_index(format!("{named} indices are too many for an array of {} axes", source.len())));
    };
    let implied = match count(|own| matches!(own, Subscript::Ellipsis)) {
        0 => Some(&Subscript::Ellipsis),
        1 => None,
        _ => return Err(bad_index("an index can have only one ellipsis")),
    };
    shape::check_rank(count(|own| matches!(own, Subscript::NewAxis)))?;
    let (mut window, mut shape) = (Window::new(), Shape::new());
    for subscript in subscripts.iter().chain(implied) {
        let axis = window.len();
        match *subscript {
            Subscript::At(place) => {
                let length = source[axis] as i64;
                if !(-length..length).contains(&place) {
                    return Err(bad_index(format!(
                        "index {place} is out of bounds for axis {axis} with size {length}"
                    )));
                }
                window.push(Track { start: place.rem_euclid(length), along: None });
            }
            Subscript::Span { step: 0, .. } => return Err(invalid("the step of a slice cannot be zero")),
            Subscript::Span { start, stop, step } => {
                let (start, length) = span(start, stop, step, source[axis] as i64);
                window.push(Track { start, along: (length > 1).then_some((shape.len(), step)) });
                shape.push(length);
            }
            Subscript::NewAxis => shape.push(1),
            Subscript::Ellipsis => source[axis..][..unnamed].iter().for_each(|length| {
                window.push(whole(shape.len()));
                shape.push(*length);
            }),
        }
    }
    Ok((window, shape))
}

impl Arrays {
    pub async fn index(&self, array: &Array, subscripts: &[Subscript]) -> Result<Array> {
        let (window, shape) = window(array.shape(), subscripts)?;
        self.hand_out(self.view(array.0.clone(), window, &shape)?).await
    }

    pub async fn reshape(&self, array: &Array, lengths: &[i64]) -> Result<Array> {
        shape::check_rank(lengths.len())?;
        let mut shape: Shape = lengths.iter().map(|length| length.unsigned_abs()).collect();
        let negative: Vec<usize> = (0..lengths.len()).filter(|axis| lengths[*axis] < 0).collect();
        let fits = match (&negative[..], shape::check(&shape)?) {
            ([], count) => count == array.0.len(),
            (&[axis], count @ 1..) if lengths[axis] == -1 => {
                shape[axis] = array.0.len() / count;
                array.0.len().is_multiple_of(count)
            }
            _ => false,
        };
        if !fits {
            return Err(invalid(format!(
                "an array of shape {} cannot be reshaped to {}",
                Text(array.shape()),
                Text(lengths)
            )));
        }
        self.hand_out(self.reshaped(array.0.clone(), &shape)?).await
    }

    pub async fn transpose(&self, array: &Array, axes: Option<&[i32]>) -> Result<Array> {
        let rank = array.shape().len();
        let reversed: Vec<i32> = (0..rank as i32).rev().collect();
        let axes = axes.unwrap_or(&reversed);
        if axes.len() != rank {
            return Err(invalid(format!("an order of {} axes does not suit an array of {rank}", axes.len())));
        }
        Axes::named(Some(axes), rank)?;
        let (mut window, mut shape): (Window, _) = ((0..rank).map(whole).collect(), Shape::new());
        for (own, named) in axes.iter().enumerate() {
            let axis = shape::axis(*named, rank)?;
            window[axis] = whole(own);
            shape.push(array.shape()[axis]);
        }
        self.hand_out(self.view(array.0.clone(), window, &shape)?).await
    }

    pub async fn with_slice(
        &self,
        array: &Array,
        subscripts: &[Subscript],
        value: Operand<'_>,
    ) -> Result<Array> {
        let (window, shape) = window(array.shape(), subscripts)?;
        let value = self.assigned(value, array.element(), &shape)?;
        if value.len() == 0 {
            return Ok(array.clone());
        }
        let base = (value.len() < array.0.len()).then(|| array.0.clone());
        let op = Op::Assemble(base, vec![self.part(window, value)]);
        self.hand_out(self.pending(array.element(), array.shape(), op)?).await
    }

    pub async fn with_mask(&self, array: &Array, mask: &Array, value: Operand<'_>) -> Result<Array> {
        let Some(rest) =
            array.shape().strip_prefix(mask.shape()).filter(|_| mask.element() == Element::Boolean)
        else {
            return Err(bad_index(format!(
                "a mask of {} with shape {} does not suit an array of shape {}; it must be of bool, and match the leading axes",
                mask.element(),
                Text(mask.shape()),
                Text(array.shape())
            )));
        };
        let value = self.assigned(value, array.element(), rest)?;
        let padded: Shape = mask.shape().iter().copied().chain(rest.iter().map(|_| 1)).collect();
        let operands = [self.reshaped(mask.0.clone(), &padded)?, value, array.0.clone()];
        self.hand_out(self.apply(Function::Select, array.element(), operands)?).await
    }

    pub async fn concatenate(&self, parts: &[Array], axis: i32) -> Result<Array> {
        if !(1..=MAX_PARTS).contains(&parts.len()) {
            return Err(invalid(format!(
                "{} arrays cannot be concatenated; give 1 to {MAX_PARTS} at a time",
                parts.len()
            )));
        }
        let element = parts.iter().fold(Element::Boolean, |all, part| all.with(part.element()));
        let (mut shape, mut placed) = (Shape::from(parts[0].shape()), Vec::new());
        let axis = shape::axis(axis, shape.len())?;
        shape[axis] = 0;
        for part in parts {
            let own = part.shape();
            if own.len() != shape.len()
                || (0..own.len()).any(|other| other != axis && own[other] != shape[other])
            {
                let (first, own) = (Text(parts[0].shape()), Text(own));
                return Err(invalid(format!(
                    "shapes {first} and {own} cannot be concatenated along axis {axis}"
                )));
            }
            let mut window: Window = (0..own.len()).map(whole).collect();
            window[axis].start = shape[axis] as i64;
            shape[axis] += own[axis];
            if own[axis] > 0 {
                placed.push(self.part(window, self.convert(part.0.clone(), element)?));
            }
        }
        self.hand_out(self.pending(element, &shape, Op::Assemble(None, placed))?).await
    }

    fn view(&self, source: Link, window: Window, shape: &[u64]) -> Result<Link> {
        let is_whole = |(axis, track): (usize, &Track)| track.start == 0 && track.along == Some((axis, 1));
        if source.shape[..] == *shape && window.iter().enumerate().all(is_whole) {
            return Ok(source);
        }
        let element = source.element;
        match source.op().as_deref() {
            Some(Op::Constant(value)) => self.pending(element, shape, Op::Constant(*value)),
            _ => self.pending(element, shape, Op::View(source, window)),
        }
    }

    /// `shape` has as many elements.
    pub(super) fn reshaped(&self, source: Link, shape: &[u64]) -> Result<Link> {
        let long = |shape: &[u64]| shape.iter().copied().filter(|length| *length != 1).collect::<Shape>();
        if long(shape) != long(&source.shape) {
            return self.pending(source.element, shape, Op::Reshape(source));
        }
        if source.shape[..] == *shape {
            return Ok(source);
        }
        let mut axes = (0..shape.len()).filter(|axis| shape[*axis] != 1);
        let track = |length: &u64| Track {
            start: 0,
            along: (*length != 1).then(|| axes.next()).flatten().map(|axis| (axis, 1)),
        };
        let window = source.shape.iter().map(track).collect();
        self.view(source, window, shape)
    }

    pub(super) fn broadcast_to(&self, source: Link, shape: &[u64]) -> Result<Link> {
        if source.shape[..] == *shape {
            return Ok(source);
        }
        if !shape::broadcast(&source.shape, shape).is_ok_and(|both| both[..] == *shape) {
            return Err(invalid(format!(
                "shape {} cannot be broadcast to {}",
                Text(&source.shape),
                Text(shape)
            )));
        }
        let window = Track::broadcasting(&source.shape, shape.len());
        self.view(source, window, shape)
    }

    /// An assignment ignores leading axes of length 1.
    fn assigned(&self, value: Operand<'_>, element: Element, shape: &[u64]) -> Result<Link> {
        let value = self.converted(value, element)?;
        let extra = value.shape.len().saturating_sub(shape.len());
        let own = Shape::from(
            &value.shape[value.shape[..extra].iter().take_while(|length| **length == 1).count()..],
        );
        self.broadcast_to(self.reshaped(value, &own)?, shape)
    }
}

impl Track {
    /// The window that spreads a source over `rank` axes.
    pub fn broadcasting(source: &[u64], rank: usize) -> Window {
        let track =
            |(length, axis): (&u64, usize)| Self { start: 0, along: (*length != 1).then_some((axis, 1)) };
        source.iter().zip(rank - source.len()..).map(track).collect()
    }
}
