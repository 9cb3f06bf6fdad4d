//! Arrays in plain Rust, an element at a time.

use warpbox_array::Element::{self, *};
use warpbox_array::{Binary, Reduction};

#[derive(Clone, Debug)]
pub struct Plain {
    pub element: Element,
    pub shape: Vec<u64>,
    pub values: Vec<f64>,
}

/// Every place in a shape, in row-major order.
pub fn places(shape: &[u64]) -> Vec<Vec<u64>> {
    shape.iter().fold(vec![vec![]], |all, length| {
        all.iter().flat_map(|start| (0..*length).map(move |last| [&start[..], &[last]].concat())).collect()
    })
}

pub fn cast(value: f64, element: Element) -> f64 {
    match element {
        Boolean => u8::from(value != 0.0).into(),
        Int32 if value < 2f64.powi(31) => (value as i32).into(),
        Int32 => i32::MIN.into(),
        Real32 => (value as f32).into(),
        Real64 => value,
    }
}

pub fn promoted(a: Element, b: Element) -> Element {
    if matches!((a, b), (Int32, Real32) | (Real32, Int32)) { Real64 } else { a.max(b) }
}

pub fn broadcast(a: &[u64], b: &[u64]) -> Option<Vec<u64>> {
    let length = |shape: &[u64], back: usize| shape.iter().rev().nth(back).copied().unwrap_or(1);
    let both = |back| match (length(a, back), length(b, back)) {
        (1, other) | (other, 1) => Some(other),
        (a, b) => (a == b).then_some(a),
    };
    (0..a.len().max(b.len())).rev().map(both).collect()
}

impl Plain {
    pub fn new(element: Element, shape: &[u64], mut value: impl FnMut(&[u64]) -> f64) -> Self {
        let values = places(shape).iter().map(|place| cast(value(place), element)).collect();
        Self { element, shape: shape.into(), values }
    }

    /// The index in `values` of a place, which may be one of a shape that this array broadcasts to.
    pub fn flat(&self, place: &[u64]) -> usize {
        let axes_and_indices = self.shape.iter().zip(&place[place.len() - self.shape.len()..]);
        axes_and_indices.fold(0, |flat, (length, at)| flat * length + at % length) as usize
    }

    pub fn at(&self, place: &[u64]) -> f64 {
        self.values[self.flat(place)]
    }

    pub fn binary(&self, operation: Binary, other: &Self) -> Option<Self> {
        let common = promoted(self.element, other.element);
        let shape = broadcast(&self.shape, &other.shape)?;
        let element = match (operation, common) {
            (Binary::Subtract, Boolean) => return None,
            (Binary::Divide, Boolean | Int32) => Real64,
            (Binary::Less | Binary::NotEqual | Binary::LogicalXor, _) => Boolean,
            _ => common,
        };
        let wrapped = |exact: i64, real: f64| if element == Int32 { (exact as i32).into() } else { real };
        Some(Self::new(element, &shape, |place| {
            let a = self.at(place);
            let b = other.at(place);
            let i = i64::from(a as i32);
            let j = i64::from(b as i32);
            match operation {
                Binary::Add => wrapped(i + j, a + b),
                Binary::Subtract => wrapped(i - j, a - b),
                Binary::Multiply => wrapped(i * j, a * b),
                Binary::Divide => a / b,
                Binary::Maximum => {
                    if a > b || a.is_nan() {
                        a
                    } else {
                        b
                    }
                }
                Binary::Less => u8::from(a < b).into(),
                Binary::NotEqual => u8::from(a != b).into(),
                Binary::LogicalXor => u8::from((a != 0.0) != (b != 0.0)).into(),
                _ => unreachable!(),
            }
        }))
    }

    /// `None` if it has no value for no elements.
    pub fn reduce(&self, operation: Reduction, axes: &[usize]) -> Option<Self> {
        use Reduction::*;
        let lengths = |is_reduced| {
            (0..self.shape.len())
                .filter(move |axis| axes.contains(axis) == is_reduced)
                .map(|axis| self.shape[axis])
        };
        let shape: Vec<u64> = lengths(false).collect();
        let inner = places(&lengths(true).collect::<Vec<_>>());
        let element = match operation {
            Min | Max | Argmin | Argmax if inner.is_empty() => return None,
            Min | Max => self.element,
            Sum | Prod => self.element.max(Int32),
            Mean if self.element == Real32 => Real32,
            Mean => Real64,
            Any | All => Boolean,
            Argmin | Argmax => Int32,
        };
        Some(Self::new(element, &shape, |kept| {
            let value = |reduced: &Vec<u64>| {
                let mut sides = [kept.iter(), reduced.iter()];
                let place = (0..self.shape.len())
                    .map(|axis| *sides[usize::from(axes.contains(&axis))].next().unwrap());
                self.at(&place.collect::<Vec<_>>())
            };
            let values: Vec<f64> = inner.iter().map(value).collect();
            let sum = values.iter().fold(0.0, |sum, value| sum + value);
            let best = |pick: fn(f64, f64) -> f64| {
                let best = values.iter().copied().reduce(pick).unwrap();
                values
                    .iter()
                    .position(|value| value.is_nan())
                    .or(values.iter().position(|value| *value == best))
                    .unwrap()
            };
            match operation {
                Sum => sum,
                Prod => values.iter().product(),
                Mean => sum / values.len() as f64,
                Any => u8::from(values.iter().any(|value| *value != 0.0)).into(),
                All => u8::from(values.iter().all(|value| *value != 0.0)).into(),
                Min => values[best(f64::min)],
                Max => values[best(f64::max)],
                Argmin => best(f64::min) as f64,
                Argmax => best(f64::max) as f64,
            }
        }))
    }

    /// Of matrices, or batches of them.
    pub fn matmul(&self, other: &Self) -> Self {
        let (a_batch, [m, k]) = self.shape.split_last_chunk().unwrap();
        let (b_batch, [_, n]) = other.shape.split_last_chunk().unwrap();
        let shape = [&broadcast(a_batch, b_batch).unwrap()[..], &[*m, *n]].concat();
        Self::new(promoted(self.element, other.element), &shape, |place| {
            let (batch, [i, j]) = place.split_last_chunk().unwrap();
            (0..*k).fold(0.0, |sum, l| {
                sum + self.at(&[batch, &[*i, l]].concat()) * other.at(&[batch, &[l, *j]].concat())
            })
        })
    }
}
