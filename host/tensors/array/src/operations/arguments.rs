//! Takes an operation's operands and options in order, and refuses those that are missing, wrong or left over.

use warpbox_runtime::{Code, Error, Result};
use warpbox_tensor::{Element, ErrorKind, Number, Shape, Target, Tensor, invalid, resolve_axis};

use crate::operand::Value;
use crate::{Array, Arrays, Operand};

/// No operation takes more of either.
const MAX_OPERANDS: usize = 4096;
const MAX_OPTIONS: usize = 128;

pub(crate) struct Arguments<'a> {
    arrays: &'a Arrays,
    pub name: &'a str,
    /// Those that have not been taken.
    operands: &'a [Operand],
    options: &'a [i64],
}

/// The type that the WIT's `element` names.
pub fn element_named(code: i64) -> Result<Element> {
    let place = usize::try_from(code).ok().and_then(|code| code.checked_sub(1));
    place.and_then(|place| Element::ALL.get(place).copied()).ok_or_else(|| {
        Code::Unsupported
            .because(format!("this host has no arrays of type {code}; complex numbers are left out"))
    })
}

fn length(option: i64) -> Result<u64> {
    option.try_into().map_err(|_| invalid(format!("a length or a count cannot be negative, as {option} is")))
}

impl<'a> Arguments<'a> {
    pub fn new(
        arrays: &'a Arrays,
        name: &'a str,
        operands: &'a [Operand],
        options: &'a [i64],
    ) -> Result<Self> {
        if operands.len() > MAX_OPERANDS || options.len() > MAX_OPTIONS {
            return Err(invalid(format!(
                "an operation takes at most {MAX_OPERANDS} arrays and {MAX_OPTIONS} options; join arrays in groups"
            )));
        }
        Ok(Self { arrays, name, operands, options })
    }

    pub fn target(&self) -> Target {
        self.arrays.runner.devices()
    }

    pub fn is_traced(&self) -> bool {
        self.arrays.is_tracing()
    }

    /// `what` completes "needs".
    fn needs(&self, what: &str) -> Error {
        ErrorKind::Type.because(format!("{} needs {what}", self.name))
    }

    pub fn not_defined_for(&self, element: Element) -> Error {
        let remedy = match element {
            Element::Bool => "use a logical operation, or cast to a number",
            _ if element.is_real() => "cast to an integer type first",
            _ => "cast to a real type first",
        };
        ErrorKind::Type.because(format!("{} is not defined for {element}; {remedy}", self.name))
    }

    fn operand(&mut self) -> Result<&'a Operand> {
        self.operands.split_off_first().ok_or_else(|| self.needs("more operands"))
    }

    pub fn value(&mut self) -> Result<Value> {
        self.arrays.value_of(self.operand()?)
    }

    pub fn optional_value(&mut self) -> Result<Option<Value>> {
        if self.operands.is_empty() { Ok(None) } else { self.value().map(Some) }
    }

    pub fn tensor(&mut self) -> Result<Tensor> {
        Ok(self.value()?.into_tensor())
    }

    /// All that are left, of which there must be one.
    pub fn tensors(&mut self) -> Result<Vec<Tensor>> {
        (0..self.operands.len().max(1)).map(|_| self.tensor()).collect()
    }

    /// A number gives an array of its own.
    pub async fn array(&mut self) -> Result<Array> {
        match self.operand()? {
            Operand::Array(array) => Ok(array.clone()),
            number => self.arrays.hand_out(self.arrays.value_of(number)?.into_tensor()).await,
        }
    }

    pub fn number(&mut self) -> Result<Number> {
        self.value()?.as_weak().ok_or_else(|| self.needs("a plain number there, not an array"))
    }

    pub fn text(&mut self) -> Result<&'a str> {
        match self.operand()? {
            Operand::Text(text) => Ok(text),
            _ => Err(self.needs("text there")),
        }
    }

    /// What the next operand names.
    pub fn choice<T: Clone>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        let found = choices.iter().find(|(name, _)| *name == text).map(|(_, choice)| choice.clone());
        found.ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            Code::Unsupported.because(format!("{} has only these ways: {}", self.name, names.join(", ")))
        })
    }

    pub fn option(&mut self) -> Result<i64> {
        self.options.split_off_first().copied().ok_or_else(|| self.needs("more options"))
    }

    /// All that are left.
    pub fn options(&mut self) -> &'a [i64] {
        std::mem::take(&mut self.options)
    }

    pub fn flag(&mut self) -> Result<bool> {
        Ok(self.option()? != 0)
    }

    pub fn length(&mut self) -> Result<u64> {
        length(self.option()?)
    }

    /// All that are left.
    pub fn lengths(&mut self) -> Result<Shape> {
        self.options().iter().copied().map(length).collect()
    }

    pub fn axis(&mut self, rank: usize) -> Result<usize> {
        resolve_axis(self.option()?, rank)
    }

    pub fn element(&mut self) -> Result<Element> {
        element_named(self.option()?)
    }

    pub fn finish(&self) -> Result<()> {
        if self.operands.is_empty() && self.options.is_empty() {
            Ok(())
        } else {
            Err(self.needs("fewer operands or options"))
        }
    }
}
