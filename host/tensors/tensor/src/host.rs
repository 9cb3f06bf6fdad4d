//! Works out small tensors on the host, such as the arithmetic that a model does on shapes.
//!
//! It takes only operations whose results are exact or correctly rounded, so it agrees with any device.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::expression::{Pending, State};
use crate::function::Function;
use crate::op::{Op, Rows};
use crate::{Binary, Element, Fold, Layout, Node, Number, Tensor, Unary};

/// With these two, one call takes at most about a millisecond.
pub const MAX_HOST_ELEMENTS: u64 = 4096;
const MAX_NODES: usize = 64;

/// A node's elements. A constant of any size has just one.
#[derive(Clone)]
struct Elements(Rc<[Number]>);

impl Elements {
    fn at(&self, place: u64) -> Number {
        if self.0.len() == 1 { self.0[0] } else { self.0[place as usize] }
    }
}

#[derive(Default)]
struct Evaluator {
    /// By the serial numbers of their nodes.
    known: FxHashMap<u64, Elements>,
    nodes_visited: usize,
}

impl Tensor {
    /// Its elements in row-major order, if it is small and is made simply from literals and numbers.
    pub fn on_host(&self) -> Option<Vec<Number>> {
        if self.size() == 0 {
            return Some(Vec::new());
        }
        if self.size() > MAX_HOST_ELEMENTS {
            return None;
        }
        let elements = Evaluator::default().evaluate(self.viewed())?;
        Some(places(self.layout()).map(|place| elements.at(place)).collect())
    }
}

/// Where each of a view's elements lies, in row-major order.
fn places(layout: &Layout) -> impl Iterator<Item = u64> {
    (0..layout.size()).map(|index| {
        let mut rest = index;
        let mut place = layout.offset() as i64;
        for (length, stride) in layout.shape().iter().zip(layout.strides()).rev() {
            place += (rest % length) as i64 * stride;
            rest /= length;
        }
        place as u64
    })
}

impl Evaluator {
    fn evaluate(&mut self, node: &Node) -> Option<Elements> {
        if let Some(known) = self.known.get(&node.serial) {
            return Some(known.clone());
        }
        self.nodes_visited += 1;
        let element = node.element();
        let numbers = match node.state() {
            State::Pending(pending) if pending.op == Op::Constant => vec![element.decode(pending.bits)],
            _ if node.size() > MAX_HOST_ELEMENTS || self.nodes_visited > MAX_NODES => return None,
            State::Stored(_) => element.decode_all(&node.literal()?.0).collect(),
            State::Pending(pending) => {
                let rounded = |number| element.decode(element.encode(number));
                self.compute(node, &pending)?.into_iter().map(rounded).collect()
            }
        };
        let elements = Elements(numbers.into());
        self.known.insert(node.serial, elements.clone());
        Some(elements)
    }

    fn compute(&mut self, node: &Node, pending: &Pending) -> Option<Vec<Number>> {
        let operands: Vec<Elements> =
            pending.operands.iter().map(|operand| self.evaluate(operand)).collect::<Option<_>>()?;
        let all = 0..node.size();
        match &pending.op {
            Op::Iota => Some(all.map(Number::from).collect()),
            Op::View(layout) => Some(places(layout).map(|place| operands[0].at(place)).collect()),
            Op::Map(function) => {
                all.map(|place| apply(*function, node.element(), &operands, place)).collect()
            }
            Op::Gather { inner } => {
                let runs = pending.operands[0].size() / inner;
                let gathered = |place: u64| {
                    let run = u64::try_from(operands[1].at(place / inner).as_integer()).ok();
                    Some(operands[0].at(run.filter(|run| *run < runs)? * inner + place % inner))
                };
                all.map(gathered).collect()
            }
            Op::Reduce(fold, rows) if !node.element().is_real() && rows.size() <= MAX_HOST_ELEMENTS => {
                all.map(|row| reduce(*fold, rows, &operands[0], row)).collect()
            }
            Op::Assemble { has_base, windows } => {
                let mut numbers: Vec<Number> =
                    all.map(|place| if *has_base { operands[0].at(place) } else { 0.into() }).collect();
                for (window, part) in windows.iter().zip(&operands[usize::from(*has_base)..]) {
                    for (index, place) in (0..).zip(places(window)) {
                        numbers[place as usize] = part.at(index);
                    }
                }
                Some(numbers)
            }
            _ => None,
        }
    }
}

/// One row of integers.
fn reduce(fold: Fold, rows: &Rows, source: &Elements, row: u64) -> Option<Number> {
    let combine = match fold {
        _ if rows.chunks() > 1 => return None,
        Fold::Sum => i128::wrapping_add,
        Fold::Prod => i128::wrapping_mul,
        Fold::Min => i128::min,
        Fold::Max => i128::max,
        Fold::Argmin | Fold::Argmax => return None,
    };
    let start = row / rows.inner * rows.length * rows.inner + row % rows.inner;
    let line = (0..rows.length).map(|place| source.at(start + place * rows.inner).as_integer());
    line.reduce(combine).map(Number::Integer)
}

/// `element` is the type of the result, which the caller rounds or wraps it to.
fn apply(function: Function, element: Element, operands: &[Elements], place: u64) -> Option<Number> {
    let operand = |index: usize| operands[index].at(place);
    match (function, operand(0)) {
        (Function::Cast(_), Number::Real(real)) if element.is_integer() => {
            let fits = real.is_finite() && (element.least()..=element.most()).contains(&(real as i128));
            fits.then_some(Number::Real(real))
        }
        (Function::Cast(Element::Float32), Number::Integer(integer)) => {
            Some(f64::from(integer as f32).into())
        }
        (Function::Cast(_), number) => Some(number),
        (Function::Select, condition) => Some(operand(if condition.as_integer() == 0 { 2 } else { 1 })),
        (Function::Unary(Unary::Invert), Number::Integer(flag)) if element == Element::Bool => {
            Some((flag == 0).into())
        }
        (Function::Unary(operation), number) => unary(operation, number),
        (Function::Binary(operation), Number::Integer(a)) => {
            of_integers(operation, a, operand(1).as_integer())
        }
        (Function::Binary(operation), Number::Real(a)) => of_reals(operation, a, operand(1).as_real()),
        (Function::Reinterpret(_) | Function::ShortGelu | Function::Philox, _) => None,
    }
}

fn unary(operation: Unary, number: Number) -> Option<Number> {
    Some(match (operation, number) {
        (Unary::Negative, Number::Integer(integer)) => (-integer).into(),
        (Unary::Absolute, Number::Integer(integer)) => integer.abs().into(),
        (Unary::Sign, Number::Integer(integer)) => integer.signum().into(),
        (Unary::Negative, Number::Real(real)) => (-real).into(),
        (Unary::Absolute, Number::Real(real)) => real.abs().into(),
        (Unary::Square, Number::Real(real)) => (real * real).into(),
        (Unary::Reciprocal, Number::Real(real)) => real.recip().into(),
        (Unary::Sqrt, Number::Real(real)) => real.sqrt().into(),
        (Unary::Floor, Number::Real(real)) => real.floor().into(),
        (Unary::Ceil, Number::Real(real)) => real.ceil().into(),
        (Unary::Round, Number::Real(real)) => real.round_ties_even().into(),
        _ => return None,
    })
}

fn of_integers(operation: Binary, a: i128, b: i128) -> Option<Number> {
    let floored_remainder = || Some((a.checked_rem(b)? + b) % b);
    Some(Number::Integer(match operation {
        Binary::Add => a + b,
        Binary::Subtract => a - b,
        Binary::Multiply => a.wrapping_mul(b),
        Binary::FloorDivide => (a - floored_remainder()?) / b,
        Binary::Remainder => floored_remainder()?,
        Binary::Fmod => a.checked_rem(b)?,
        Binary::Minimum => a.min(b),
        Binary::Maximum => a.max(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        _ => return compare(operation, a, b),
    }))
}

fn of_reals(operation: Binary, a: f64, b: f64) -> Option<Number> {
    Some(Number::Real(match operation {
        Binary::Add => a + b,
        Binary::Subtract => a - b,
        Binary::Multiply => a * b,
        Binary::Divide => a / b,
        Binary::Minimum if a < b || a.is_nan() => a,
        Binary::Maximum if a > b || a.is_nan() => a,
        Binary::Minimum | Binary::Maximum => b,
        _ => return compare(operation, a, b),
    }))
}

fn compare<T: PartialOrd>(operation: Binary, a: T, b: T) -> Option<Number> {
    Some(Number::from(match operation {
        Binary::Equal => a == b,
        Binary::NotEqual => a != b,
        Binary::Less => a < b,
        Binary::LessEqual => a <= b,
        Binary::Greater => a > b,
        Binary::GreaterEqual => a >= b,
        _ => return None,
    }))
}
