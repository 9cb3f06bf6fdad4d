//! What a model's file says, without what no run needs.

use std::fmt;
use std::sync::Arc;

use warpbox_tensor::{Element, Literal, MAX_HOST_ELEMENTS, Shape, ShapeText};

use crate::call::Operator;
use crate::error::excerpt;

/// How deeply graphs and calls of functions may nest. It bounds every recursion over them.
pub(crate) const MAX_DEPTH: usize = 32;
/// Reals take part in shapes only as scales and the like. More of them than this are weights.
const MAX_HOST_REALS: u64 = 64;

/// An input or an output of a graph.
#[derive(Clone, Debug, Default)]
pub struct Port {
    pub name: String,
    /// Either is `None` if the model does not say.
    pub element: Option<Element>,
    pub shape: Option<Vec<Dimension>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Dimension {
    Fixed(u64),
    /// Its name may be empty.
    Free(String),
}

/// Elements that the model has, and that its description leaves where they are.
pub struct Weight {
    pub element: Element,
    /// The number of elements.
    pub size: u64,
    pub origin: Origin,
}

pub enum Origin {
    /// `external` is a path from the model's folder, or `None` for the model's own file.
    File { external: Option<String>, offset: u64 },
    /// The file has them as numbers of varying length, so they have been decoded.
    Memory(Arc<Literal>),
}

/// A tensor that is part of the model.
pub(crate) struct Constant {
    pub element: Element,
    pub shape: Shape,
    pub data: Data,
}

pub(crate) enum Data {
    Small(Arc<Literal>),
    /// Its place among the model's weights.
    Weight(usize),
}

#[derive(Default)]
pub(crate) struct Graph {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub initializers: Vec<(String, Constant)>,
    /// Once it is linked, each comes after those whose outputs it uses.
    pub nodes: Vec<Node>,
}

/// An empty name stands for an optional input or output that is left out.
#[derive(Default)]
pub(crate) struct Node {
    pub name: String,
    pub callee: Callee,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<(String, Attribute)>,
    /// Linking sets these three.
    pub action: Action,
    pub opset: i64,
    /// The values of its graph that no later node uses.
    pub last_uses: Vec<String>,
}

/// The name of an operator or a function. The standard's domain is empty.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Callee {
    pub domain: String,
    pub name: String,
    pub overload: String,
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Action {
    /// A model that has such a node is never run.
    #[default]
    Missing,
    Operator(Operator),
    /// Its place among the model's functions.
    Function(usize),
    If,
    Loop,
    Scan,
}

pub(crate) enum Attribute {
    Integer(i64),
    Real(f32),
    Text(String),
    Integers(Vec<i64>),
    Reals(Vec<f32>),
    Texts(Vec<String>),
    Constant(Constant),
    Graph(Box<Graph>),
    /// It has the value of this attribute of the function that it is in.
    Reference(String),
    /// Of a kind that no operator of ours takes.
    Other,
}

#[derive(Default)]
pub(crate) struct Function {
    pub callee: Callee,
    pub body: Graph,
    pub defaults: Vec<(String, Attribute)>,
    /// The version of the standard's operators that it uses, if it says.
    pub opset: Option<i64>,
}

/// Whether so many elements are kept on the host, where they can decide shapes.
pub(crate) fn is_small(element: Element, size: u64) -> bool {
    size <= if element.is_real() { MAX_HOST_REALS } else { MAX_HOST_ELEMENTS }
}

impl Weight {
    pub fn bytes(&self) -> u64 {
        self.size * self.element.bytes()
    }

    /// Whether it is better kept on the host, as the numbers that decide shapes are.
    pub fn is_small(&self) -> bool {
        is_small(self.element, self.size)
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(length) => write!(f, "{length}"),
            Self::Free(name) if name.is_empty() => f.write_str("?"),
            Self::Free(name) => f.write_str(&excerpt(name)),
        }
    }
}

/// Its type and shape, such as `int64 (batch, 128)`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element {
            Some(element) => write!(f, "{element} ")?,
            None => f.write_str("any type ")?,
        }
        match &self.shape {
            Some(shape) => write!(f, "{}", ShapeText(shape)),
            None => f.write_str("of any shape"),
        }
    }
}

impl fmt::Display for Callee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.domain.is_empty() {
            write!(f, "{}.", excerpt(&self.domain))?;
        }
        f.write_str(&excerpt(&self.name))
    }
}

/// The type that one of ONNX's codes names. The error is the name of a type that we lack.
pub(crate) fn element_of_code(code: i64) -> Result<Element, &'static str> {
    use Element::*;
    Ok(match code {
        1 => Float32,
        2 => Uint8,
        3 => Int8,
        4 => Uint16,
        5 => Int16,
        6 => Int32,
        7 => Int64,
        9 => Bool,
        10 => Float16,
        11 => Float64,
        12 => Uint32,
        13 => Uint64,
        16 => Bfloat16,
        8 => return Err("strings"),
        14 | 15 => return Err("complex numbers"),
        17..=20 | 24 => return Err("8-bit reals"),
        21..=23 => return Err("4-bit numbers"),
        25 | 26 => return Err("2-bit integers"),
        _ => return Err("an unknown type of element"),
    })
}
