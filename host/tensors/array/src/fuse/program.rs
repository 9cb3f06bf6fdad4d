//! A kernel's steps, with the buffers and numbers that one launch gives them.

use smallvec::{SmallVec, smallvec};
use warpbox_runtime::Buffer;

use crate::Element;
use crate::emit::{BLOCK, Form, Step, Stride, Structure, Type, Work};
use crate::graph::Shape;

/// A kernel has 4,096 bytes of parameters, and the guard adds some for each buffer.
const MAX_PARAMETER_BYTES: usize = 3072;
const BUFFER_BYTES: usize = 32;

/// For each axis, in elements.
pub(super) type Strides = SmallVec<[i64; 4]>;

pub(super) struct Program {
    pub steps: Vec<Step>,
    /// Each with the byte at which all coordinates are zero.
    pub sources: Vec<(Buffer, u64)>,
    pub constants: Vec<(Element, f64)>,
    pub forms: Vec<Strides>,
    pub lengths: Shape,
}

/// Those of row-major order, with 0 for an axis that has one place.
pub(super) fn dense(lengths: &[u64]) -> Strides {
    let stride =
        |axis: usize| if lengths[axis] > 1 { lengths[axis + 1..].iter().product::<u64>() as i64 } else { 0 };
    (0..lengths.len()).map(stride).collect()
}

fn number_of<T>(items: &mut Vec<T>, item: T, is_same: impl Fn(&T, &T) -> bool) -> usize {
    items.iter().position(|other| is_same(other, &item)).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

impl Program {
    pub fn new(shape: &[u64]) -> Self {
        let (steps, sources, constants, forms) = Default::default();
        Self { steps, sources, constants, forms, lengths: shape.into() }
    }

    pub fn form(&mut self, strides: Strides) -> usize {
        number_of(&mut self.forms, strides, Strides::eq)
    }

    pub fn constant(&mut self, element: Element, value: f64) -> usize {
        number_of(&mut self.constants, (element, value), |a, b| a.0 == b.0 && a.1.to_bits() == b.1.to_bits())
    }

    /// If a step is only a load: its buffer, the byte of its first element, and its strides.
    pub fn plain(&self, step: usize) -> Option<(&Buffer, u64, &Strides)> {
        let Step::Load { source, form, .. } = self.steps[step] else { return None };
        Some((&self.sources[source].0, self.sources[source].1, &self.forms[form]))
    }

    pub fn fits(&self) -> bool {
        let strides = self.forms.iter().flatten().filter(|stride| !(0..=1).contains(*stride)).count();
        BUFFER_BYTES * self.sources.len() + 8 * (self.constants.len() + strides) <= MAX_PARAMETER_BYTES
    }

    /// Puts the axes in the order of these groups, and makes one of neighbours in a group that every form steps
    /// through evenly. Each group keeps at least one axis. Returns how many the first has.
    pub fn regroup(&mut self, groups: &[Vec<usize>]) -> usize {
        let (mut lengths, mut forms) = (Shape::new(), vec![Strides::new(); self.forms.len()]);
        let mut counts: SmallVec<[usize; 2]> = smallvec![];
        for group in groups {
            let first = lengths.len();
            for &axis in group.iter().filter(|axis| self.lengths[**axis] > 1) {
                let mut length = self.lengths[axis];
                let follows = |(new, old): (&Strides, &Strides)| {
                    new.last().copied() == old[axis].checked_mul(length as i64)
                };
                if lengths.len() > first && forms.iter().zip(&self.forms).all(follows) {
                    length *= lengths.pop().expect("the group has an axis");
                    forms.iter_mut().for_each(|form| form.truncate(lengths.len()));
                }
                lengths.push(length);
                forms.iter_mut().zip(&self.forms).for_each(|(new, old)| new.push(old[axis]));
            }
            if lengths.len() == first {
                lengths.push(1);
                forms.iter_mut().for_each(|form| form.push(0));
            }
            counts.push(lengths.len() - first);
        }
        (self.lengths, self.forms) = (lengths, forms);
        counts[0]
    }

    /// No counter of the kernel gets further than a block past `most`.
    pub fn structure(&self, work: Work, most: u64) -> Structure {
        let reach = |strides: &Strides| -> u64 {
            strides
                .iter()
                .zip(&self.lengths)
                .map(|(stride, length)| stride.unsigned_abs() * (length - 1))
                .sum()
        };
        let is_wide = self.forms.iter().map(reach).fold(most, u64::max) + BLOCK > i32::MAX as u64;
        let row_major = matches!(work, Work::Map(_)).then(|| dense(&self.lengths));
        let kind = |stride: &i64| match stride {
            0 => Stride::Zero,
            1 => Stride::One,
            _ => Stride::Other,
        };
        let form = |strides: &Strides| match row_major.as_ref() == Some(strides) {
            true => Form::Dense,
            false => Form::Strided(strides.iter().map(kind).collect()),
        };
        let (steps, forms) = (self.steps.clone(), self.forms.iter().map(form).collect());
        Structure {
            steps,
            forms,
            rank: self.lengths.len(),
            index: if is_wide { Type::S64 } else { Type::S32 },
            work,
        }
    }
}
