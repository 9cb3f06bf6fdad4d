//! Lazy expressions: a [`Tensor`] is a strided view of a [`Node`], and a node is an operation on other nodes.
//!
//! A node's value never changes. Once it has been computed, it lets go of its operands and keeps a [`Source`].

mod bounds;
mod node;
mod survey;

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

pub use self::bounds::Bounds;
pub use self::node::{Handle, Node, Source};
pub(crate) use self::node::{Pending, State};
pub use self::survey::Survey;
pub(crate) use self::survey::is_expansion;
use crate::error::{Result, invalid};
use crate::layout::Layout;
use crate::op::Op;
use crate::shape::{ShapeText, check_shape};
use crate::{Element, Number};

#[derive(Clone)]
pub struct Tensor {
    node: Arc<Node>,
    layout: Layout,
}

impl Tensor {
    /// `layout` must come from one of the node's size.
    pub fn new(node: Arc<Node>, layout: Layout) -> Self {
        Self { node, layout }
    }

    /// All of it, on one axis.
    pub fn of_node(node: Arc<Node>) -> Self {
        Self { layout: Layout::of_checked(&[node.size()]), node }
    }

    /// `source` has the elements in row-major order.
    pub fn of_source(element: Element, shape: &[u64], source: Arc<dyn Source>) -> Result<Self> {
        let layout = Layout::row_major(shape)?;
        Ok(Self { node: Node::new(element, layout.size(), State::Stored(source)), layout })
    }

    /// With no axes.
    pub fn constant(element: Element, number: impl Into<Number>) -> Self {
        let node = Node::constant(element, 1, element.encode(number.into()));
        Self { node, layout: Layout::of_checked(&[]) }
    }

    pub fn full(element: Element, shape: &[u64], number: impl Into<Number>) -> Result<Self> {
        Self::constant(element, number).broadcast_to(shape)
    }

    /// Each element's place in row-major order, as int64.
    pub fn iota(shape: &[u64]) -> Result<Self> {
        Self::checked_primitive(Op::Iota, Element::Int64, shape, SmallVec::new())
    }

    pub(crate) fn checked_primitive(
        op: Op,
        element: Element,
        shape: &[u64],
        operands: SmallVec<[Arc<Node>; 3]>,
    ) -> Result<Self> {
        check_shape(shape)?;
        Ok(Self::primitive(op, element, shape, operands))
    }

    /// For a shape that is known to be good.
    pub(crate) fn primitive(
        op: Op,
        element: Element,
        shape: &[u64],
        operands: SmallVec<[Arc<Node>; 3]>,
    ) -> Self {
        let layout = Layout::of_checked(shape);
        Self { node: Node::pending(op, element, layout.size(), operands), layout }
    }

    pub fn element(&self) -> Element {
        self.node.element()
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn shape(&self) -> &[u64] {
        self.layout.shape()
    }

    pub fn rank(&self) -> usize {
        self.layout.rank()
    }

    /// The number of elements.
    pub fn size(&self) -> u64 {
        self.layout.size()
    }

    /// The node that it is a view of.
    pub fn viewed(&self) -> &Arc<Node> {
        &self.node
    }

    /// A node with just its elements, in row-major order.
    pub fn to_node(&self) -> Arc<Node> {
        if self.layout.is_whole(self.node.size()) {
            return self.node.clone();
        }
        match self.node.constant_bits() {
            Some(bits) => Node::constant(self.element(), self.size(), bits),
            None => {
                let view = Op::View(self.layout.merged());
                Node::pending(view, self.element(), self.size(), smallvec![self.node.clone()])
            }
        }
    }

    /// The same tensor, straight from the node below its own if that is only a view which has not been stored.
    pub fn through_view(self) -> Self {
        let State::Pending(pending) = self.node.state() else { return self };
        let Op::View(inner) = &pending.op else { return self };
        match self.layout.within(inner) {
            Some(layout) => Self { node: pending.operands[0].clone(), layout },
            None => self,
        }
    }

    /// The same tensor, as the whole of a node.
    pub fn dense(&self) -> Self {
        Self { node: self.to_node(), layout: Layout::of_checked(self.shape()) }
    }

    /// The value of every element, if it is known to be one.
    pub fn as_constant(&self) -> Option<Number> {
        self.node.constant_bits().map(|bits| self.element().decode(bits))
    }

    /// Another view of the same node. `layout` must come from this one's.
    pub fn with_layout(&self, layout: Layout) -> Self {
        Self { node: self.node.clone(), layout }
    }

    pub fn reshape(&self, shape: &[u64]) -> Result<Self> {
        if check_shape(shape)? != self.size() {
            let own = ShapeText(self.shape());
            return Err(invalid(format!(
                "an array of shape {own} cannot be reshaped to {}",
                ShapeText(shape)
            )));
        }
        Ok(match self.layout.reshaped(shape) {
            Some(layout) => self.with_layout(layout),
            None => Self { node: self.to_node(), layout: Layout::of_checked(shape) },
        })
    }

    pub fn flatten(&self) -> Result<Self> {
        self.reshape(&[self.size()])
    }

    pub fn broadcast_to(&self, shape: &[u64]) -> Result<Self> {
        Ok(self.with_layout(self.layout.broadcast_to(shape)?))
    }

    /// `order` has each axis once.
    pub fn transpose(&self, order: &[usize]) -> Self {
        self.with_layout(self.layout.transposed(order))
    }

    pub fn move_axis(&self, from: usize, to: usize) -> Self {
        let mut order: SmallVec<[usize; 4]> = (0..self.rank()).filter(|axis| *axis != from).collect();
        order.insert(to, from);
        self.transpose(&order)
    }

    /// `length` places from `start`, which must all be on the axis.
    pub fn narrow(&self, axis: usize, start: u64, length: u64) -> Self {
        self.with_layout(self.layout.clone().sliced(axis, start, length, 1))
    }

    pub fn flip(&self, axis: usize) -> Self {
        self.with_layout(self.layout.clone().flipped(axis))
    }

    /// Adds an axis along which each element is repeated.
    pub fn with_axis(&self, axis: usize, length: u64) -> Result<Self> {
        Ok(self.with_layout(self.layout.clone().with_axis(axis, length)?))
    }
}
