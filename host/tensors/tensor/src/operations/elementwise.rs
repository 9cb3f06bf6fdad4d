//! Operations on each element.

use std::sync::Arc;

use smallvec::smallvec;

use crate::error::Result;
use crate::function::Function;
use crate::op::Op;
use crate::shape::{Shape, broadcast_shapes};
use crate::{Binary, Element, Layout, Node, Number, Tensor, Unary};

impl Tensor {
    /// As an operand of a function whose result has this shape.
    fn operand(&self, shape: &[u64]) -> Result<Arc<Node>> {
        if self.size() == 1 { Ok(self.to_node()) } else { Ok(self.broadcast_to(shape)?.to_node()) }
    }

    pub(super) fn map(function: Function, element: Element, operands: &[&Self]) -> Result<Self> {
        let mut shape = Shape::from_slice(operands[0].shape());
        for operand in &operands[1..] {
            shape = broadcast_shapes(&shape, operand.shape())?;
        }
        let nodes = operands.iter().map(|operand| operand.operand(&shape)).collect::<Result<_>>()?;
        Ok(Self::primitive(Op::Map(function), element, &shape, nodes))
    }

    fn map_one(&self, function: Function, element: Element) -> Self {
        Self::primitive(Op::Map(function), element, self.shape(), smallvec![self.to_node()])
    }

    /// The operation must be defined for its type.
    pub fn unary(&self, operation: Unary) -> Self {
        self.map_one(
            Function::Unary(operation),
            if operation.is_test() { Element::Bool } else { self.element() },
        )
    }

    /// The operation must be defined for the type that holds both.
    pub fn binary(&self, operation: Binary, other: &Self) -> Result<Self> {
        let common = self.element().promoted(other.element());
        let element = if operation.is_comparison() { Element::Bool } else { common };
        Self::map(Function::Binary(operation), element, &[&self.cast(common), &other.cast(common)])
    }

    /// The same with a number of its own type.
    pub fn with(&self, operation: Binary, number: impl Into<Number>) -> Self {
        let operands = smallvec![self.to_node(), Self::constant(self.element(), number).to_node()];
        let element = if operation.is_comparison() { Element::Bool } else { self.element() };
        Self::primitive(Op::Map(Function::Binary(operation)), element, self.shape(), operands)
    }

    /// NumPy's `where`, with this as the condition.
    pub fn select(&self, if_true: &Self, if_false: &Self) -> Result<Self> {
        let element = if_true.element().promoted(if_false.element());
        let operands = [&self.cast(Element::Bool), &if_true.cast(element), &if_false.cast(element)];
        Self::map(Function::Select, element, &operands)
    }

    /// Its elements where the condition holds, and elsewhere a number.
    pub fn only_where(&self, condition: &Self, otherwise: impl Into<Number>) -> Result<Self> {
        condition.select(self, &Self::constant(self.element(), otherwise))
    }

    pub fn cast(&self, element: Element) -> Self {
        if element == self.element() {
            return self.clone();
        }
        // A number stays one, unless the device's rules for a real that is out of range may apply.
        match self.as_constant().filter(|_| !(self.element().is_real() && element.is_integer())) {
            Some(number) => Self::constant(element, number).filling(self.shape()),
            None => self.map_one(Function::Cast(element), element),
        }
    }

    /// The same bits, as a type of the same size.
    pub fn reinterpret(&self, element: Element) -> Self {
        if element == self.element() {
            self.clone()
        } else {
            self.map_one(Function::Reinterpret(element), element)
        }
    }

    /// An equal tensor with a node of its own, which takes its own memory once it is stored.
    pub fn copied(&self) -> Self {
        self.map_one(Function::Cast(self.element()), self.element())
    }

    /// A single element, repeated over a shape that is known to be good.
    pub(super) fn filling(&self, shape: &[u64]) -> Self {
        self.with_layout(Layout::repeating(self.layout().offset(), shape))
    }
}
