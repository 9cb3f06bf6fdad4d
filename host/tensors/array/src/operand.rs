//! Operands, and NumPy 2's rules for their types.

use warpbox_runtime::Result;
use warpbox_tensor::{Element, ErrorKind, Number, Tensor, invalid};

use crate::{Array, Arrays};

/// The WIT's `operand`.
#[derive(Clone)]
pub enum Operand {
    Array(Array),
    Boolean(bool),
    Integer(i128),
    Real(f64),
    Text(String),
}

/// An operand's value.
#[derive(Clone)]
pub(crate) enum Value {
    Tensor(Tensor),
    /// With the type that it has alone. It takes that of the tensor beside it, unless it is of a higher kind.
    Weak(Number, Element),
}

/// As much of a guest's text as a message should repeat.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(64)]
}

/// The type of a maths function's result.
pub(crate) fn real_type(element: Element) -> Element {
    if element.is_real() { element } else { element.promoted(Element::Float16) }
}

/// The type of a quotient or a mean.
pub(crate) fn quotient_type(element: Element) -> Element {
    if element.is_real() { element } else { Element::Float64 }
}

impl Arrays {
    pub(crate) fn value_of(&self, operand: &Operand) -> Result<Value> {
        Ok(match *operand {
            Operand::Array(ref array) => Value::Tensor(self.value(array)?),
            Operand::Boolean(value) => Value::Weak(value.into(), Element::Bool),
            Operand::Integer(value) if value > Element::Int64.most() => {
                Value::Weak(value.into(), Element::Uint64)
            }
            Operand::Integer(value) => Value::Weak(value.into(), Element::Int64),
            Operand::Real(value) => Value::Weak(value.into(), Element::Float64),
            Operand::Text(_) => {
                return Err(ErrorKind::Type.because("an array or a number is needed here, not text"));
            }
        })
    }
}

impl Value {
    /// The type that it has alone.
    pub fn element(&self) -> Element {
        match self {
            Self::Tensor(tensor) => tensor.element(),
            Self::Weak(_, element) => *element,
        }
    }

    pub fn as_weak(&self) -> Option<Number> {
        if let Self::Weak(number, _) = self { Some(*number) } else { None }
    }

    /// The type in which it combines with something of this one.
    pub fn type_beside(&self, other: Element) -> Element {
        match self {
            Self::Tensor(tensor) => tensor.element().promoted(other),
            Self::Weak(_, own) if other == Element::Bool || (own.is_real() && !other.is_real()) => *own,
            Self::Weak(..) => other,
        }
    }

    pub fn common_type(&self, other: &Self) -> Element {
        match (self, other) {
            (Self::Weak(_, Element::Int64), Self::Weak(_, Element::Uint64)) => Element::Uint64,
            (Self::Weak(_, Element::Uint64), Self::Weak(_, Element::Int64)) => Element::Uint64,
            (Self::Weak(..), Self::Weak(..)) => self.element().promoted(other.element()),
            (Self::Weak(..), Self::Tensor(tensor)) => self.type_beside(tensor.element()),
            (Self::Tensor(tensor), _) => other.type_beside(tensor.element()),
        }
    }

    pub fn into_tensor(self) -> Tensor {
        match self {
            Self::Tensor(tensor) => tensor,
            Self::Weak(number, element) => Tensor::constant(element, number),
        }
    }

    /// A tensor is cast. A number must fit.
    pub fn converted(&self, element: Element) -> Result<Tensor> {
        let number = match self {
            Self::Tensor(tensor) => return Ok(tensor.cast(element)),
            Self::Weak(number, _) => *number,
        };
        if element.is_integer() && number.as_real().is_nan() {
            return Err(invalid(format!("NaN cannot be converted to {element}")));
        }
        if element.is_integer() && !(element.least()..=element.most()).contains(&number.as_integer()) {
            return Err(ErrorKind::Overflow.because(format!(
                "{number} is out of bounds for {element}; cast the array to a wider type"
            )));
        }
        Ok(Tensor::constant(element, number))
    }
}
