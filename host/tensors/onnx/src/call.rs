//! One use of an operator: its inputs and attributes, each checked as it is taken.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use warpbox_tensor::{
    Axes, Binary, Bounds, Element, ErrorKind, MAX_AXES, Number, Target, Tensor, resolve_axis,
};

use crate::error::{Code, Error, Result, excerpt, invalid};
use crate::syntax::{Attribute, Constant, Data, Node, element_of_code};
use crate::value::Value;

/// The most elements that an operator may look at on the host.
const MAX_READ_ELEMENTS: u64 = 1 << 20;

/// It only builds expressions, so it can be called again with the same result.
#[derive(Clone, Copy)]
pub(crate) enum Operator {
    /// By what it gives. It may give more tensors than the node has outputs.
    One(fn(&Call) -> Result<Tensor>),
    Several(fn(&Call) -> Result<Vec<Tensor>>),
    Value(fn(&Call) -> Result<Value>),
    Stepwise(fn(&Call) -> Result<Box<dyn Steps>>),
}

/// The work of an operator whose expression grows with its input, as a recurrent layer's does. Between its steps, the walk
/// can pause, and compute what there is.
pub(crate) trait Steps: Send + Sync {
    /// Takes the next step, and gives what it has made. That is nothing once all are done.
    fn advance(&mut self) -> Result<Vec<Tensor>>;

    /// All that later steps or the outputs are made from.
    fn live(&self) -> Vec<Tensor>;

    fn outputs(&self) -> Result<Vec<Tensor>>;
}

/// What is the same for all the calls of one walk.
pub(crate) struct Setting {
    pub target: Target,
    /// Each is flat.
    pub weights: Arc<[Tensor]>,
    /// A single integer that differs from run to run.
    pub seed: Tensor,
    /// Each operation that is still held has a clone.
    pub census: Arc<()>,
}

pub(crate) struct Call<'a> {
    setting: &'a Setting,
    node: &'a Node,
    inputs: &'a [Value],
    /// Those of the function that the node is in.
    outer_attributes: &'a [(&'a str, &'a Attribute)],
    /// How many nodes the walk ran before this one.
    pub serial: u64,
    /// The elements that its earlier attempts asked for, and how many of those this one has taken.
    answers: &'a [Vec<Number>],
    answers_taken: Cell<usize>,
    /// Set if it has stopped because it needs this tensor's elements.
    pub wanted: RefCell<Option<Tensor>>,
    /// Flags that must all be false, each with the error otherwise.
    pub checks: RefCell<Vec<(Tensor, Error)>>,
}

impl Setting {
    pub fn tensor(&self, Constant { element, shape, data }: &Constant) -> Result<Tensor> {
        let flat = match data {
            Data::Small(literal) => Tensor::of_literal(*element, shape, literal.clone())?,
            Data::Weight(place) => self.weights[*place].clone(),
        };
        // A single number is a parameter of kernels, and needs no memory.
        match (flat.size() == 1).then(|| flat.on_host()).flatten() {
            Some(number) => Tensor::of_numbers(*element, shape, &number),
            None => flat.reshape(shape),
        }
    }
}

/// `None` if the node lacks it, or takes it from a function's call that does.
pub(crate) fn resolve<'a>(
    attribute: &'a Attribute,
    outer: &[(&str, &'a Attribute)],
) -> Option<&'a Attribute> {
    let Attribute::Reference(name) = attribute else { return Some(attribute) };
    outer.iter().find(|(other, _)| other == name).map(|(_, attribute)| *attribute)
}

impl<'a> Call<'a> {
    pub fn new(
        setting: &'a Setting,
        node: &'a Node,
        inputs: &'a [Value],
        outer_attributes: &'a [(&'a str, &'a Attribute)],
        serial: u64,
        answers: &'a [Vec<Number>],
    ) -> Self {
        Self {
            setting,
            node,
            inputs,
            outer_attributes,
            serial,
            answers,
            answers_taken: Cell::new(0),
            wanted: RefCell::default(),
            checks: RefCell::default(),
        }
    }

    /// The operator's.
    pub fn name(&self) -> &str {
        &self.node.callee.name
    }

    pub fn opset(&self) -> i64 {
        self.node.opset
    }

    pub fn target(&self) -> Target {
        self.setting.target
    }

    pub fn seed(&self) -> &Tensor {
        &self.setting.seed
    }

    pub fn output_count(&self) -> usize {
        self.node.outputs.len()
    }

    pub fn has_output(&self, place: usize) -> bool {
        self.node.outputs.get(place).is_some_and(|name| !name.is_empty())
    }

    pub fn new_sequence(&self, items: Vec<Tensor>) -> Result<Value> {
        Value::sequence(items, &self.setting.census)
    }
}

/// Inputs.
impl Call<'_> {
    pub fn value(&self, place: usize) -> &Value {
        self.inputs.get(place).unwrap_or(&Value::Absent)
    }

    pub fn optional(&self, place: usize) -> Result<Option<&Tensor>> {
        match self.value(place) {
            Value::Tensor(tensor) => Ok(Some(tensor)),
            Value::Absent => Ok(None),
            Value::Sequence(_) => Err(invalid(format!("input {place} must be a tensor, and not a sequence"))),
        }
    }

    pub fn tensor(&self, place: usize) -> Result<&Tensor> {
        self.optional(place)?.ok_or_else(|| invalid(format!("input {place} is missing")))
    }

    /// A tensor whose type passes a test.
    pub fn typed(&self, place: usize, is_allowed: impl Fn(Element) -> bool) -> Result<&Tensor> {
        let tensor = self.tensor(place)?;
        if is_allowed(tensor.element()) {
            return Ok(tensor);
        }
        Err(ErrorKind::Type.because(format!("input {place} cannot be of {}", tensor.element())))
    }

    pub fn reals(&self, place: usize) -> Result<&Tensor> {
        self.typed(place, Element::is_real)
    }

    /// Of any type but bool.
    pub fn numeric(&self, place: usize) -> Result<&Tensor> {
        self.typed(place, |element| element != Element::Bool)
    }

    /// A tensor of the type of another.
    pub fn like(&self, place: usize, other: &Tensor) -> Result<&Tensor> {
        self.typed(place, |element| element == other.element())
    }

    pub fn optional_like(&self, place: usize, other: &Tensor) -> Result<Option<&Tensor>> {
        self.optional(place)?.map(|_| self.like(place, other)).transpose()
    }

    /// All its inputs, of which there is at least one, and which have one type.
    pub fn all_alike(&self) -> Result<Vec<Tensor>> {
        let first = self.tensor(0)?;
        (0..self.inputs.len()).map(|place| self.like(place, first).cloned()).collect()
    }

    pub fn sequence(&self, place: usize) -> Result<&[Tensor]> {
        match self.value(place) {
            Value::Sequence(sequence) => Ok(&sequence.items),
            Value::Tensor(_) | Value::Absent => Err(invalid(format!("input {place} must be a sequence"))),
        }
    }
}

/// Attributes.
impl<'a> Call<'a> {
    fn attribute<T>(&self, name: &str, take: impl Fn(&'a Attribute) -> Option<T>) -> Result<Option<T>> {
        let own = self.node.attributes.iter().find(|(other, _)| other == name);
        let Some(attribute) = own.and_then(|(_, own)| resolve(own, self.outer_attributes)) else {
            return Ok(None);
        };
        take(attribute).map(Some).ok_or_else(|| invalid(format!("the attribute `{name}` has the wrong type")))
    }

    pub fn integer(&self, name: &str) -> Result<Option<i64>> {
        self.attribute(name, |found| if let Attribute::Integer(value) = found { Some(*value) } else { None })
    }

    pub fn real(&self, name: &str) -> Result<Option<f64>> {
        self.attribute(
            name,
            |found| if let Attribute::Real(value) = found { Some((*value).into()) } else { None },
        )
    }

    pub fn text(&self, name: &str) -> Result<Option<&'a str>> {
        self.attribute(
            name,
            |found| if let Attribute::Text(text) = found { Some(text.as_str()) } else { None },
        )
    }

    pub fn integers(&self, name: &str) -> Result<Option<&'a [i64]>> {
        self.attribute(
            name,
            |found| if let Attribute::Integers(list) = found { Some(&list[..]) } else { None },
        )
    }

    pub fn real_list(&self, name: &str) -> Result<Option<&'a [f32]>> {
        self.attribute(name, |found| if let Attribute::Reals(list) = found { Some(&list[..]) } else { None })
    }

    pub fn texts(&self, name: &str) -> Result<Option<&'a [String]>> {
        self.attribute(name, |found| if let Attribute::Texts(list) = found { Some(&list[..]) } else { None })
    }

    pub fn constant(&self, name: &str) -> Result<Option<Tensor>> {
        let constant = |found: &'a Attribute| {
            if let Attribute::Constant(constant) = found { Some(constant) } else { None }
        };
        self.attribute(name, constant)?.map(|constant| self.setting.tensor(constant)).transpose()
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.integer(name)?.map_or(default, |value| value != 0))
    }

    /// An integer that must be above zero.
    pub fn count(&self, name: &str) -> Result<Option<u64>> {
        self.integer(name)?.map(|value| positive(value, name)).transpose()
    }

    /// The attribute `axis`, of a tensor with so many.
    pub fn axis(&self, default: i64, rank: usize) -> Result<usize> {
        resolve_axis(self.integer("axis")?.unwrap_or(default), rank)
    }

    /// A type, by its code.
    pub fn element(&self, name: &str) -> Result<Option<Element>> {
        let lacked = |type_name| Code::Unsupported.because(format!("Warpbox lacks {type_name}"));
        let code = self.integer(name)?.filter(|code| *code != 0);
        code.map(|code| element_of_code(code).map_err(lacked)).transpose()
    }

    /// What one of some texts stands for. The first is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(text) = self.text(name)? else { return Ok(choices[0].1) };
        let chosen = choices.iter().find(|(choice, _)| *choice == text);
        chosen
            .map(|(_, value)| *value)
            .ok_or_else(|| invalid(format!("`{name}` cannot be `{}`", excerpt(text))))
    }
}

/// Elements that decide a shape.
impl Call<'_> {
    /// Unless the host can work them out, this fails. The walk then computes them, and calls the operator again.
    pub fn read(&self, tensor: &Tensor) -> Result<Vec<Number>> {
        if let Some(numbers) = tensor.on_host() {
            return Ok(numbers);
        }
        if tensor.size() > MAX_READ_ELEMENTS {
            let size = tensor.size();
            return Err(invalid(format!(
                "{size} elements would decide a shape, and the most is {MAX_READ_ELEMENTS}"
            )));
        }
        let taken = self.answers_taken.get();
        self.answers_taken.set(taken + 1);
        self.answers.get(taken).cloned().ok_or_else(|| {
            self.wanted.replace(Some(tensor.clone()));
            invalid("some elements are not known yet")
        })
    }

    /// The same for a tensor of one element.
    pub fn read_one(&self, tensor: &Tensor) -> Result<Number> {
        Ok(self.read(&tensor.reshape(&[])?)?[0])
    }

    /// The elements of an optional input of integers.
    pub fn read_integers(&self, place: usize) -> Result<Option<Vec<i64>>> {
        if self.optional(place)?.is_none() {
            return Ok(None);
        }
        let numbers = self.read(self.typed(place, Element::is_integer)?)?;
        Ok(Some(numbers.iter().map(|number| number.as_integer() as i64).collect()))
    }

    /// The same for an input that has just one.
    pub fn read_integer(&self, place: usize) -> Result<Option<i64>> {
        let read = |_| Ok(self.read_one(self.typed(place, Element::is_integer)?)?.as_integer() as i64);
        self.optional(place)?.map(read).transpose()
    }

    /// A list that older opsets have as an attribute, and later ones as an input.
    pub fn list(&self, name: &str, place: usize) -> Result<Option<Vec<i64>>> {
        match self.integers(name)? {
            Some(list) => Ok(Some(list.to_vec())),
            None => self.read_integers(place),
        }
    }

    /// An input that is a shape.
    pub fn read_shape(&self, place: usize) -> Result<Vec<u64>> {
        lengths(&required(self.read_integers(place)?, "shape")?)
    }
}

/// Checks on elements.
impl Call<'_> {
    /// The run fails with the error if any of the flags is true.
    pub fn forbid(&self, flags: Tensor, error: Error) {
        self.checks.borrow_mut().push((flags, error));
    }

    /// Checks indices into an axis, of which negative ones count from its end. Gives them as int64 that count from its start.
    pub fn places(&self, indices: &Tensor, length: u64) -> Result<Tensor> {
        if !indices.element().is_integer() {
            return Err(ErrorKind::Type.because(format!("indices cannot be of {}", indices.element())));
        }
        let indices = indices.cast(Element::Int64);
        if indices.is_within(Bounds::below(length)) {
            return Ok(indices);
        }
        let places = indices.with(Binary::Less, 0).select(&indices.with(Binary::Add, length), &indices)?;
        if !indices.is_within(Bounds::new(-i128::from(length), i128::from(length) - 1)) {
            // As an unsigned number, a negative place is past any length.
            let is_outside = places.cast(Element::Uint64).with(Binary::GreaterEqual, length);
            self.forbid(
                is_outside,
                ErrorKind::Index.because(format!("an index is out of range for an axis of length {length}")),
            );
        }
        Ok(places)
    }
}

pub(crate) fn required<T>(found: Option<T>, name: &str) -> Result<T> {
    found.ok_or_else(|| invalid(format!("its `{name}` is missing")))
}

pub(crate) fn positive(value: i64, name: &str) -> Result<u64> {
    let count = u64::try_from(value).ok().filter(|count| *count > 0);
    count.ok_or_else(|| invalid(format!("`{name}` must be above zero, but is {value}")))
}

pub(crate) fn lengths(list: &[i64]) -> Result<Vec<u64>> {
    let length =
        |length: &i64| u64::try_from(*length).map_err(|_| invalid(format!("a length cannot be {length}")));
    list.iter().map(length).collect()
}

/// Distinct axes of a tensor with so many, in the order in which they are named.
pub(crate) fn named_axes(named: &[i64], rank: usize) -> Result<Vec<usize>> {
    if rank > MAX_AXES {
        return Err(invalid(format!("a tensor cannot have {rank} axes; the most is {MAX_AXES}")));
    }
    Axes::named(named, rank)?;
    named.iter().map(|axis| resolve_axis(*axis, rank)).collect()
}

/// The shape of a tensor that must have so many axes.
pub(crate) fn shape_of<const RANK: usize>(tensor: &Tensor) -> Result<[u64; RANK]> {
    let wrong = |_| invalid(format!("an input must have {RANK} axes, but has {}", tensor.rank()));
    tensor.shape().try_into().map_err(wrong)
}

/// Refuses a tensor with fewer axes.
pub(crate) fn check_least_rank(tensor: &Tensor, least: usize) -> Result<()> {
    if tensor.rank() >= least {
        return Ok(());
    }
    Err(invalid(format!("an input must have at least {least} axes, but has {}", tensor.rank())))
}
