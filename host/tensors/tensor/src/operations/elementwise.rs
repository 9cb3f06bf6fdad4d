//! Operations on each element.
//!
//! A result lies in memory as an operand does that is still to be computed. So an image whose channels come last keeps
//! them there from layer to layer, and what follows a product fuses with it, though its axes have been moved.

use smallvec::{SmallVec, smallvec};

use crate::error::Result;
use crate::function::Function;
use crate::op::Op;
use crate::shape::{Shape, broadcast_shapes};
use crate::{Binary, Element, Layout, Number, Tensor, Unary};

/// Each axis once.
type Order = SmallVec<[usize; 4]>;

impl Tensor {
    /// The order of its axes in its node, if it shows all of a pending one, and that is not row-major.
    pub(super) fn pending_order(&self) -> Option<Order> {
        let node = self.viewed();
        if self.layout().is_contiguous() || self.size() != node.size() || !node.is_pending() {
            return None;
        }
        let order = self.layout().axes_by_stride();
        self.layout().transposed(&order).is_contiguous().then_some(order)
    }

    /// Puts its axes in the order of these numbers, which undoes a transposition by them.
    pub(super) fn transpose_back(&self, order: &[usize]) -> Self {
        let mut back: Order = (0..order.len()).collect();
        back.sort_unstable_by_key(|place| order[*place]);
        self.transpose(&back)
    }

    pub(super) fn map(function: Function, element: Element, operands: &[&Self]) -> Result<Self> {
        // Most operands are row-major and of one shape, or numbers. They need no broadcasting and have no other order.
        let usual = operands
            .iter()
            .map(|operand| operand.shape())
            .find(|shape| !shape.is_empty())
            .unwrap_or_default();
        let is_usual = |operand: &&Self| {
            operand.rank() == 0 || (operand.shape() == usual && operand.layout().is_contiguous())
        };
        if operands.iter().all(is_usual) {
            let nodes = operands.iter().map(|operand| operand.to_node()).collect();
            return Ok(Self::primitive(Op::Map(function), element, usual, nodes));
        }
        let mut shape = Shape::from_slice(operands[0].shape());
        for operand in &operands[1..] {
            shape = broadcast_shapes(&shape, operand.shape())?;
        }
        let mut fitted = SmallVec::<[Self; 3]>::new();
        for operand in operands {
            fitted.push(if operand.size() == 1 {
                (*operand).clone()
            } else {
                operand.broadcast_to(&shape)?
            });
        }
        Ok(Self::map_fitted(function, element, &shape, &fitted))
    }

    /// Each operand has the shape, or one element.
    fn map_fitted(function: Function, element: Element, shape: &[u64], operands: &[Self]) -> Self {
        let whole =
            operands.iter().filter(|operand| operand.size() > 1 && operand.size() == operand.viewed().size());
        let latest = whole
            .filter(|operand| operand.viewed().is_pending())
            .max_by_key(|operand| operand.viewed().serial);
        let Some(order) = latest.and_then(Self::pending_order) else {
            return Self::primitive(
                Op::Map(function),
                element,
                shape,
                operands.iter().map(Self::to_node).collect(),
            );
        };
        let node_of = |operand: &Self| {
            if operand.size() == 1 { operand.to_node() } else { operand.transpose(&order).to_node() }
        };
        let own_shape: Shape = order.iter().map(|axis| shape[*axis]).collect();
        Self::primitive(Op::Map(function), element, &own_shape, operands.iter().map(node_of).collect())
            .transpose_back(&order)
    }

    fn map_one(&self, function: Function, element: Element) -> Self {
        Self::map_fitted(function, element, self.shape(), std::slice::from_ref(self))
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
        if self.element() == other.element() {
            return Self::map(Function::Binary(operation), element, &[self, other]);
        }
        Self::map(Function::Binary(operation), element, &[&self.cast(common), &other.cast(common)])
    }

    /// The same with a number of its own type.
    pub fn with(&self, operation: Binary, number: impl Into<Number>) -> Self {
        let operands = [self.clone(), Self::constant(self.element(), number)];
        let element = if operation.is_comparison() { Element::Bool } else { self.element() };
        Self::map_fitted(Function::Binary(operation), element, self.shape(), &operands)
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

    /// An equal tensor with a row-major node of its own, which takes its own memory once it is stored.
    pub fn copied(&self) -> Self {
        Self::primitive(
            Op::Map(Function::Cast(self.element())),
            self.element(),
            self.shape(),
            smallvec![self.to_node()],
        )
    }

    /// A single element, repeated over a shape that is known to be good.
    pub(super) fn filling(&self, shape: &[u64]) -> Self {
        self.with_layout(Layout::repeating(self.layout().offset(), shape))
    }
}
