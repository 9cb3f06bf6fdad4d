//! Einstein's summation, as a matrix product for each pair of operands.

use std::collections::BTreeMap;

use crate::error::{Error, Result, invalid};
use crate::shape::{Axes, MAX_AXES, Shape};
use crate::{Binary, Fold, Target, Tensor};

const MAX_OPERANDS: usize = 32;
const MAX_TEXT_BYTES: usize = 4096;

/// A letter, or for an axis under an ellipsis, its number from the right. Those numbers are below every letter.
type Label = u8;

#[derive(Clone)]
struct Labelled {
    tensor: Tensor,
    labels: Vec<Label>,
}

fn malformed(reason: impl std::fmt::Display) -> Error {
    invalid(format!("these subscripts do not suit einsum: {reason}"))
}

/// The labels of a term, where an ellipsis stands for as many axes as `count_hidden` gives for the number of letters.
fn parse(term: &str, count_hidden: impl Fn(usize) -> usize) -> Result<Vec<Label>> {
    let (before, after) = term.split_once("...").unwrap_or((term, ""));
    if let Some(stray) = before.chars().chain(after.chars()).find(|letter| !letter.is_ascii_alphabetic()) {
        return Err(malformed(format_args!("{stray:?} is not a letter")));
    }
    let hidden = if term.contains("...") { count_hidden(before.len() + after.len()) } else { 0 };
    Ok(before.bytes().chain((0..hidden as Label).rev()).chain(after.bytes()).collect())
}

/// With no arrow, the result has the ellipsis and then the letters that occur once, in order.
fn output_labels(term: Option<&str>, operands: &[Labelled]) -> Result<Vec<Label>> {
    let mut occurrences: BTreeMap<Label, usize> = BTreeMap::new();
    for label in operands.iter().flat_map(|operand| &operand.labels) {
        *occurrences.entry(*label).or_default() += 1;
    }
    let hidden = occurrences.range(..MAX_AXES as Label).count();
    let Some(term) = term else {
        let single = occurrences.range(MAX_AXES as Label..).filter(|(_, count)| **count == 1);
        return Ok((0..hidden as Label).rev().chain(single.map(|(label, _)| *label)).collect());
    };
    if hidden > 0 && !term.contains("...") {
        return Err(malformed("the result needs an ellipsis, since an operand has one"));
    }
    let labels = parse(term, |_| hidden)?;
    for label in &labels {
        if occurrences.remove(label).is_none() {
            return Err(malformed(format_args!(
                "the result repeats {:?}, or no operand has it",
                char::from(*label)
            )));
        }
    }
    Ok(labels)
}

impl Labelled {
    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|own| *own == label)
    }

    /// Takes the diagonal wherever a label is repeated.
    fn without_repeats(mut self) -> Result<Self> {
        loop {
            let repeated = |second: usize| {
                self.axis(self.labels[second]).filter(|first| *first < second).zip(Some(second))
            };
            let Some((first, second)) = (0..self.labels.len()).find_map(repeated) else { return Ok(self) };
            if self.tensor.shape()[first] != self.tensor.shape()[second] {
                return Err(malformed(format_args!(
                    "{:?} names two lengths in one operand",
                    char::from(self.labels[first])
                )));
            }
            self.tensor = self.tensor.with_layout(self.tensor.layout().diagonal(0, first, second));
            self.labels.remove(second);
            let label = self.labels.remove(first);
            self.labels.push(label);
        }
    }

    /// Sums along each axis whose label is not wanted.
    fn keeping(&self, is_wanted: impl Fn(Label) -> bool) -> Result<Self> {
        let axes: Axes = (0..self.labels.len()).filter(|axis| !is_wanted(self.labels[*axis])).collect();
        let labels: Vec<Label> = self.labels.iter().copied().filter(|label| is_wanted(*label)).collect();
        let tensor = if labels.len() == self.labels.len() {
            self.tensor.clone()
        } else {
            self.tensor.reduce(Fold::Sum, axes)?
        };
        Ok(Self { tensor, labels })
    }

    /// With its axes in the order of these labels, which are all of its own.
    fn arranged(&self, labels: &[Label]) -> Tensor {
        let order: Vec<usize> = labels.iter().filter_map(|label| self.axis(*label)).collect();
        self.tensor.transpose(&order)
    }

    fn lengths(&self, labels: &[Label]) -> Shape {
        labels.iter().filter_map(|label| self.axis(*label)).map(|axis| self.tensor.shape()[axis]).collect()
    }

    /// With one axis for each group of labels.
    fn grouped(&self, groups: [&[Label]; 3]) -> Result<Tensor> {
        self.arranged(&groups.concat()).reshape(&groups.map(|group| self.lengths(group).iter().product()))
    }

    fn times(&self, other: &Self, is_needed_later: impl Fn(Label) -> bool, target: Target) -> Result<Self> {
        let a = self.keeping(|label| is_needed_later(label) || other.axis(label).is_some())?;
        let b = other.keeping(|label| is_needed_later(label) || self.axis(label).is_some())?;
        let (common, rows): (Vec<Label>, Vec<Label>) =
            a.labels.iter().partition(|label| b.axis(**label).is_some());
        let (batch, summed): (Vec<Label>, Vec<Label>) =
            common.iter().partition(|label| is_needed_later(**label));
        let columns: Vec<Label> = b.labels.iter().copied().filter(|label| a.axis(*label).is_none()).collect();
        let left = a.grouped([&batch, &rows, &summed])?;
        let right = b.grouped([&batch, &summed, &columns])?;
        let product = if summed.is_empty() {
            left.binary(Binary::Multiply, &right)?
        } else {
            left.matmul(&right, target)?
        };
        let shape = [a.lengths(&batch), a.lengths(&rows), b.lengths(&columns)].concat();
        Ok(Self { tensor: product.reshape(&shape)?, labels: [batch, rows, columns].concat() })
    }
}

/// Gives each label one length. As in NumPy, a length of 1 is broadcast.
fn broadcast_labels(operands: &mut [Labelled]) -> Result<()> {
    let mut lengths: BTreeMap<Label, u64> = BTreeMap::new();
    for (label, length) in
        operands.iter().flat_map(|operand| operand.labels.iter().zip(operand.tensor.shape()))
    {
        let known = lengths.entry(*label).or_insert(1);
        if *known == 1 {
            *known = *length;
        }
    }
    for operand in operands {
        let shape: Shape = operand.labels.iter().map(|label| lengths[label]).collect();
        operand.tensor = operand.tensor.broadcast_to(&shape)?;
    }
    Ok(())
}

impl Tensor {
    pub fn einsum(subscripts: &str, tensors: &[Self], target: Target) -> Result<Self> {
        if subscripts.len() > MAX_TEXT_BYTES || tensors.len() > MAX_OPERANDS {
            return Err(invalid(format!(
                "einsum takes at most {MAX_OPERANDS} operands and {MAX_TEXT_BYTES} bytes of subscripts"
            )));
        }
        let text = subscripts.replace(' ', "");
        let (inputs, output) =
            text.split_once("->").map_or((&text[..], None), |(inputs, output)| (inputs, Some(output)));
        let terms: Vec<&str> = inputs.split(',').collect();
        if terms.len() != tensors.len() {
            return Err(malformed(format_args!(
                "they name {} operands, but there are {}",
                terms.len(),
                tensors.len()
            )));
        }
        let element = tensors.iter().fold(tensors[0].element(), |all, tensor| all.promoted(tensor.element()));
        let mut operands = Vec::new();
        for (term, tensor) in terms.into_iter().zip(tensors) {
            let labels = parse(term, |letters| tensor.rank().saturating_sub(letters))?;
            if labels.len() != tensor.rank() {
                return Err(malformed(format_args!(
                    "`{term}` does not name the {} axes of its operand",
                    tensor.rank()
                )));
            }
            operands.push(Labelled { tensor: tensor.cast(element), labels });
        }
        let output = output_labels(output, &operands)?;
        let mut operands: Vec<Labelled> =
            operands.into_iter().map(Labelled::without_repeats).collect::<Result<_>>()?;
        broadcast_labels(&mut operands)?;

        // The next operand is the first that shares a label, so that no outer product is made too soon.
        let mut result = operands.remove(0);
        while !operands.is_empty() {
            let shares_label =
                |operand: &Labelled| operand.labels.iter().any(|label| result.axis(*label).is_some());
            let next = operands.remove(operands.iter().position(shares_label).unwrap_or(0));
            let is_needed_later = |label| {
                output.contains(&label) || operands.iter().any(|operand| operand.axis(label).is_some())
            };
            result = result.times(&next, is_needed_later, target)?;
        }
        Ok(result.keeping(|label| output.contains(&label))?.arranged(&output))
    }
}
