//! Decodes ONNX's messages. The numbers of their fields are those of the standard's `onnx.proto`.

mod constant;

use std::collections::BTreeSet;

use warpbox_tensor::{Element, MAX_AXES};

use crate::error::{Result, malformed, too_large};
use crate::syntax::{Attribute, Dimension, Function, Graph, MAX_DEPTH, Node, Port, Weight, element_of_code};
use crate::wire::{Span, Wire};

/// An operator looks through them for each that it takes.
const MAX_ATTRIBUTES: usize = 256;
/// A walk cannot pause within a node, so this bounds its inputs, its outputs, and each list among its attributes.
const MAX_LIST: usize = 1 << 16;

pub(crate) struct Decoder<'a> {
    wire: Wire<'a>,
    pub weights: Vec<Weight>,
    /// What it has met that we cannot run.
    pub missing: BTreeSet<String>,
}

pub(crate) struct Decoded {
    pub graph: Graph,
    pub functions: Vec<Function>,
    /// The version of the standard's operators.
    pub opset: Option<i64>,
}

/// The standard's domain has two names.
fn plain_domain(domain: String) -> String {
    if domain == "ai.onnx" { String::new() } else { domain }
}

fn check_lists(lengths: impl IntoIterator<Item = usize>) -> Result<()> {
    if lengths.into_iter().all(|length| length <= MAX_LIST) {
        return Ok(());
    }
    Err(too_large(format_args!("has a node with a list of more than {MAX_LIST} inputs, outputs or numbers")))
}

impl<'a> Decoder<'a> {
    pub fn new(wire: Wire<'a>) -> Self {
        Self { wire, weights: Vec::new(), missing: BTreeSet::new() }
    }

    /// Adds an item that takes more memory than a field is charged for.
    fn push<T>(&mut self, list: &mut Vec<T>, item: T) -> Result<()> {
        self.wire.take_memory(2 * size_of::<T>() as u64)?;
        // A vector would otherwise start with room for four.
        list.reserve_exact(usize::from(list.is_empty()));
        list.push(item);
        Ok(())
    }

    pub fn model(&mut self, mut rest: Span) -> Result<Decoded> {
        let mut graph = None;
        let mut functions = Vec::new();
        let mut opset = None;
        while let Some((number, payload)) = self.wire.field(&mut rest)? {
            match number {
                7 => graph = Some(self.graph(payload.span()?, 0)?),
                8 => opset = self.standard_opset(payload.span()?)?.or(opset),
                25 => {
                    let function = self.function(payload.span()?)?;
                    self.push(&mut functions, function)?;
                }
                _ => {}
            }
        }
        Ok(Decoded { graph: graph.ok_or_else(|| malformed("it has no graph"))?, functions, opset })
    }

    /// `None` for another domain's.
    fn standard_opset(&mut self, mut rest: Span) -> Result<Option<i64>> {
        let mut domain = String::new();
        let mut version = 0;
        while let Some((number, payload)) = self.wire.field(&mut rest)? {
            match number {
                1 => domain = plain_domain(self.wire.text(payload)?),
                2 => version = payload.integer()?,
                _ => {}
            }
        }
        Ok(domain.is_empty().then_some(version))
    }

    fn graph(&mut self, mut rest: Span, depth: usize) -> Result<Graph> {
        if depth > MAX_DEPTH {
            return Err(too_large(format_args!("nests graphs more than {MAX_DEPTH} deep")));
        }
        self.wire.take_memory(size_of::<Graph>() as u64)?;
        let mut graph = Graph::default();
        while let Some((number, payload)) = self.wire.field(&mut rest)? {
            match number {
                1 => {
                    let node = self.node(payload.span()?, depth)?;
                    self.push(&mut graph.nodes, node)?;
                }
                5 => {
                    let initializer = self.constant(payload.span()?)?;
                    self.push(&mut graph.initializers, initializer)?;
                }
                11 | 12 => {
                    let port = self.port(payload.span()?, depth == 0)?;
                    self.push(if number == 11 { &mut graph.inputs } else { &mut graph.outputs }, port)?;
                }
                15 => self.lack("sparse tensors"),
                _ => {}
            }
        }
        Ok(graph)
    }

    fn function(&mut self, mut rest: Span) -> Result<Function> {
        let mut function = Function::default();
        while let Some((number, payload)) = self.wire.field(&mut rest)? {
            let body = &mut function.body;
            match number {
                1 => function.callee.name = self.wire.text(payload)?,
                10 => function.callee.domain = plain_domain(self.wire.text(payload)?),
                13 => function.callee.overload = self.wire.text(payload)?,
                4 | 5 => {
                    let port = Port { name: self.wire.text(payload)?, ..Port::default() };
                    self.push(if number == 4 { &mut body.inputs } else { &mut body.outputs }, port)?;
                }
                7 => {
                    let node = self.node(payload.span()?, 1)?;
                    self.push(&mut body.nodes, node)?;
                }
                9 => function.opset = self.standard_opset(payload.span()?)?.or(function.opset),
                11 => self.attribute(payload.span()?, 1, &mut function.defaults)?,
                _ => {}
            }
        }
        Ok(function)
    }

    fn node(&mut self, mut rest: Span, depth: usize) -> Result<Node> {
        let mut node = Node::default();
        while let Some((number, payload)) = self.wire.field(&mut rest)? {
            match number {
                1 => node.inputs.push(self.wire.text(payload)?),
                2 => node.outputs.push(self.wire.text(payload)?),
                3 => node.name = self.wire.text(payload)?,
                4 => node.callee.name = self.wire.text(payload)?,
                5 => self.attribute(payload.span()?, depth, &mut node.attributes)?,
                7 => node.callee.domain = plain_domain(self.wire.text(payload)?),
                8 => node.callee.overload = self.wire.text(payload)?,
                _ => {}
            }
        }
        check_lists([node.inputs.len(), node.outputs.len()])?;
        Ok(node)
    }

    fn attribute(&mut self, mut rest: Span, depth: usize, list: &mut Vec<(String, Attribute)>) -> Result<()> {
        if list.len() == MAX_ATTRIBUTES {
            return Err(too_large(format_args!("has a node with more than {MAX_ATTRIBUTES} attributes")));
        }
        let mut name = String::new();
        let mut kind = 0;
        let mut reference = String::new();
        let mut single = None;
        let mut integers = Vec::new();
        let mut reals = Vec::new();
        let mut texts = Vec::new();
        while let Some((number, payload)) = self.wire.field(&mut rest)? {
            match number {
                1 => name = self.wire.text(payload)?,
                2 => single = Some(Attribute::Real(payload.real()?)),
                3 => single = Some(Attribute::Integer(payload.integer()?)),
                4 => single = Some(Attribute::Text(self.wire.text(payload)?)),
                5 => single = Some(Attribute::Constant(self.constant(payload.span()?)?.1)),
                6 => single = Some(Attribute::Graph(Box::new(self.graph(payload.span()?, depth + 1)?))),
                7 => self.wire.reals(payload, &mut reals)?,
                8 => self.wire.integers(payload, &mut integers)?,
                9 => texts.push(self.wire.text(payload)?),
                20 => kind = payload.integer()?,
                21 => reference = self.wire.text(payload)?,
                22 => self.lack("sparse tensors"),
                _ => {}
            }
        }
        check_lists([integers.len(), reals.len(), texts.len()])?;
        // A writer may leave out a value that is zero or empty.
        let attribute = match (single, kind) {
            _ if !reference.is_empty() => Attribute::Reference(reference),
            (Some(single), _) => single,
            (None, 1) => Attribute::Real(0.0),
            (None, 2) => Attribute::Integer(0),
            (None, 3) => Attribute::Text(String::new()),
            (None, 6) => Attribute::Reals(reals),
            (None, 7) => Attribute::Integers(integers),
            (None, 8) => Attribute::Texts(texts),
            (None, _) => Attribute::Other,
        };
        self.push(list, (name, attribute))
    }

    /// Only tensors can cross between a model and its caller, which `is_outer` ports do.
    fn port(&mut self, mut rest: Span, is_outer: bool) -> Result<Port> {
        let mut port = Port::default();
        while let Some((number, payload)) = self.wire.field(&mut rest)? {
            if number == 1 {
                port.name = self.wire.text(payload)?;
            } else if number == 2 {
                let mut kinds = payload.span()?;
                while let Some((kind, payload)) = self.wire.field(&mut kinds)? {
                    match kind {
                        1 => self.tensor_type(payload.span()?, &mut port)?,
                        4 | 5 | 8 | 9 if is_outer => {
                            self.lack("inputs and outputs that are not plain tensors")
                        }
                        _ => {}
                    }
                }
            }
        }
        Ok(port)
    }

    fn tensor_type(&mut self, mut rest: Span, port: &mut Port) -> Result<()> {
        while let Some((number, payload)) = self.wire.field(&mut rest)? {
            match number {
                1 if payload.integer()? != 0 => port.element = self.element(payload.integer()?),
                2 => port.shape = Some(self.shape(payload.span()?)?),
                _ => {}
            }
        }
        Ok(())
    }

    fn shape(&mut self, mut rest: Span) -> Result<Vec<Dimension>> {
        let mut shape = Vec::new();
        while let Some((number, payload)) = self.wire.field(&mut rest)? {
            if number != 1 {
                continue;
            }
            if shape.len() == MAX_AXES {
                return Err(too_large(format_args!("has a tensor with more than {MAX_AXES} axes")));
            }
            let mut dimension = Dimension::Free(String::new());
            let mut fields = payload.span()?;
            while let Some((number, payload)) = self.wire.field(&mut fields)? {
                match number {
                    // Some exporters write -1 for a free length.
                    1 if payload.integer()? >= 0 => dimension = Dimension::Fixed(payload.integer()? as u64),
                    2 => dimension = Dimension::Free(self.wire.text(payload)?),
                    _ => {}
                }
            }
            shape.push(dimension);
        }
        Ok(shape)
    }

    fn element(&mut self, code: i64) -> Option<Element> {
        element_of_code(code).inspect_err(|name| self.lack(name)).ok()
    }

    fn lack(&mut self, what: &str) {
        self.missing.insert(what.into());
    }
}
