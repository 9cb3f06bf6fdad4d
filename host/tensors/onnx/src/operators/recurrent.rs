//! Recurrent layers, unrolled. The inputs of all steps are multiplied at once, and then each step has one small product.

use warpbox_tensor::{Binary, Element, ShapeText, Target, Tensor};

use super::activations::activation;
use super::arithmetic::Arithmetic;
use super::indexing::{reversed_up_to, sequence_lengths};
use super::shapes::stack;
use crate::call::Operator::{self, Stepwise};
use crate::call::{Call, Steps, shape_of};
use crate::error::{Result, excerpt, invalid, too_large};

/// The outputs of all steps are joined by one program.
const MAX_STEPS: u64 = 1 << 14;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Gru,
    Lstm,
}

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(Stepwise(match name {
        "RNN" => |call| layer(call, Kind::Plain),
        "GRU" => |call| layer(call, Kind::Gru),
        "LSTM" => |call| layer(call, Kind::Lstm),
        _ => return None,
    }))
}

impl Kind {
    fn gates(self) -> u64 {
        match self {
            Self::Plain => 1,
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }

    fn default_activations(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &["Tanh"],
            Self::Gru => &["Sigmoid", "Tanh"],
            Self::Lstm => &["Sigmoid", "Tanh", "Tanh"],
        }
    }

    /// The inputs that have the first states: the hidden one, and an LSTM's cell.
    fn state_places(self) -> &'static [usize] {
        if self == Self::Lstm { &[5, 6] } else { &[5] }
    }
}

type Function = Box<dyn Fn(&Tensor) -> Result<Tensor> + Send + Sync>;

/// The weights and the functions of one direction of a layer.
struct Cell {
    kind: Kind,
    size: u64,
    /// As (size, gates × size).
    recurrence: Tensor,
    recurrent_bias: Tensor,
    /// An LSTM's, as (3, size).
    peepholes: Option<Tensor>,
    functions: Vec<Function>,
    clip: Option<f64>,
    /// A GRU's `linear_before_reset`, or an LSTM's `input_forget`.
    is_variant: bool,
    target: Target,
}

/// One direction of a layer, as far as it has got.
struct Pass {
    cell: Cell,
    is_reversed: bool,
    /// The inputs times their weights, in the order of its steps.
    projected: Tensor,
    states: Vec<Tensor>,
    /// The hidden state after each step.
    outputs: Vec<Tensor>,
}

/// All its tensors have the steps, or the directions, on their first axis, and the batch on their second.
struct Layer {
    passes: Vec<Pass>,
    lengths: Option<Tensor>,
    /// Where the batch is in the node's own inputs and states.
    batch_axis: usize,
    element: Element,
}

/// For each direction in turn. Each takes the next of the alphas and the betas, if it has such a parameter.
fn functions(call: &Call, kind: Kind, directions: usize) -> Result<Vec<Function>> {
    let defaults = kind.default_activations().repeat(directions);
    let names: Vec<&str> = match call.texts("activations")? {
        Some(names) if names.len() < defaults.len() => return Err(invalid("there are too few activations")),
        Some(names) => names[..defaults.len()].iter().map(String::as_str).collect(),
        None => defaults,
    };
    let mut alphas = call.real_list("activation_alpha")?.unwrap_or_default().iter();
    let mut betas = call.real_list("activation_beta")?.unwrap_or_default().iter();
    let mut functions: Vec<Function> = Vec::new();
    for name in names {
        let found =
            activation(name).ok_or_else(|| invalid(format!("there is no activation `{}`", excerpt(name))))?;
        let parameter = |place: usize, given: &mut std::slice::Iter<f32>| match found.defaults.get(place) {
            Some(default) => given.next().map_or(*default, |value| (*value).into()),
            None => 0.0,
        };
        let alpha = parameter(0, &mut alphas);
        let beta = parameter(1, &mut betas);
        functions.push(Box::new(move |x| (found.function)(x, alpha, beta)));
    }
    Ok(functions)
}

fn layer(call: &Call, kind: Kind) -> Result<Box<dyn Steps>> {
    let given = call.reals(0)?;
    shape_of::<3>(given)?;
    let batch_axis = if call.flag("layout", false)? { 0 } else { 1 };
    let x = given.wide().move_axis(batch_axis, 1);
    let [steps, batch, features] = shape_of(&x)?;
    if !(1..=MAX_STEPS).contains(&steps) {
        return Err(too_large(format_args!("has a sequence of {steps} steps, and not of 1 to {MAX_STEPS}")));
    }
    let choices = [("forward", &[false][..]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let reversals = call.choice("direction", &choices)?;
    let directions = reversals.len() as u64;
    let [_, _, size] = shape_of(call.tensor(2)?)?;
    let width = kind.gates() * size;
    // An input that is left out is zeros.
    let input = |place: usize, shape: &[u64]| match call.optional_like(place, given)? {
        Some(tensor) if tensor.shape() == shape => Ok(tensor.wide()),
        Some(_) => Err(invalid(format!("input {place} must have the shape {}", ShapeText(shape)))),
        None => Tensor::full(x.element(), shape, 0),
    };
    let weights = input(1, &[directions, width, features])?;
    let recurrence = input(2, &[directions, width, size])?;
    let biases = input(3, &[directions, 2 * width])?;
    let peepholes = call.optional(7)?.map(|_| input(7, &[directions, 3 * size])).transpose()?;
    let state_shape = if batch_axis == 0 { [batch, directions, size] } else { [directions, batch, size] };
    let first_state = |place: &usize| Ok(input(*place, &state_shape)?.move_axis(batch_axis, 1));
    let first_states: Vec<Tensor> = kind.state_places().iter().map(first_state).collect::<Result<_>>()?;
    let lengths = call
        .optional(4)?
        .map(|_| sequence_lengths(call, 4, batch, steps)?.reshape(&[1, batch, 1]))
        .transpose()?;
    let mut functions = functions(call, kind, reversals.len())?;

    let mut passes = Vec::new();
    for (direction, is_reversed) in (0..).zip(reversals.iter().copied()) {
        let bias = biases.at(0, direction);
        let cell = Cell {
            kind,
            size,
            recurrence: recurrence.at(0, direction).transpose(&[1, 0]),
            recurrent_bias: bias.narrow(0, width, width),
            peepholes: peepholes.as_ref().map(|all| all.at(0, direction).reshape(&[3, size])).transpose()?,
            functions: functions.drain(..kind.default_activations().len()).collect(),
            clip: call.real("clip")?,
            is_variant: call
                .flag(if kind == Kind::Gru { "linear_before_reset" } else { "input_forget" }, false)?,
            target: call.target(),
        };
        let projected = x.matmul(&weights.at(0, direction).transpose(&[1, 0]), call.target())?;
        let projected =
            directed(&projected, is_reversed, lengths.as_ref())?.plus(&bias.narrow(0, 0, width))?;
        let states = first_states.iter().map(|state| state.at(0, direction)).collect();
        passes.push(Pass { cell, is_reversed, projected, states, outputs: Vec::new() });
    }
    Ok(Box::new(Layer { passes, lengths, batch_axis, element: given.element() }))
}

/// From the order of time to that of a pass's steps, or back.
fn directed(sequence: &Tensor, is_reversed: bool, lengths: Option<&Tensor>) -> Result<Tensor> {
    match lengths {
        _ if !is_reversed => Ok(sequence.clone()),
        Some(lengths) => reversed_up_to(sequence, 0, lengths),
        None => Ok(sequence.flip(0)),
    }
}

impl Pass {
    /// Past its length, a sequence's states stay as they are, and its outputs are zeros.
    fn advance(&mut self, lengths: Option<&Tensor>) -> Result<()> {
        let step = self.outputs.len() as u64;
        let next = self.cell.step(&self.projected.at(0, step), &self.states)?;
        let Some(lengths) = lengths else {
            self.outputs.push(next[0].clone());
            self.states = next;
            return Ok(());
        };
        let is_running = lengths.at(0, 0).with(Binary::Greater, step);
        self.outputs.push(next[0].only_where(&is_running, 0)?);
        for (state, next) in self.states.iter_mut().zip(next) {
            *state = is_running.select(&next, state)?;
        }
        Ok(())
    }
}

impl Steps for Layer {
    fn advance(&mut self) -> Result<Vec<Tensor>> {
        let mut made = Vec::new();
        for pass in
            self.passes.iter_mut().filter(|pass| (pass.outputs.len() as u64) < pass.projected.shape()[0])
        {
            pass.advance(self.lengths.as_ref())?;
            made.extend(pass.states.iter().chain(pass.outputs.last()).cloned());
        }
        Ok(made)
    }

    fn live(&self) -> Vec<Tensor> {
        let of_passes = self
            .passes
            .iter()
            .map(|pass| [&pass.projected].into_iter().chain(&pass.outputs).chain(&pass.states));
        of_passes.flatten().cloned().collect()
    }

    fn outputs(&self) -> Result<Vec<Tensor>> {
        let sequence =
            |pass: &Pass| directed(&stack(&pass.outputs, 0)?, pass.is_reversed, self.lengths.as_ref());
        let sequences: Vec<Tensor> = self.passes.iter().map(sequence).collect::<Result<_>>()?;
        let mut outputs = vec![stack(&sequences, 1)?.move_axis(2, 2 * self.batch_axis)];
        for place in 0..self.passes[0].states.len() {
            let states: Vec<Tensor> = self.passes.iter().map(|pass| pass.states[place].clone()).collect();
            outputs.push(stack(&states, 0)?.move_axis(1, self.batch_axis));
        }
        Ok(outputs.iter().map(|output| output.cast(self.element)).collect())
    }
}

impl Cell {
    /// The part of a tensor's last axis that is for one gate.
    fn gate(&self, all: &Tensor, gate: u64) -> Tensor {
        all.narrow(all.rank() - 1, gate * self.size, self.size)
    }

    fn activate(&self, function: usize, x: &Tensor) -> Result<Tensor> {
        self.functions[function](&self.clip.map_or(x.clone(), |clip| x.clamped(-clip, clip)))
    }

    fn step(&self, input: &Tensor, states: &[Tensor]) -> Result<Vec<Tensor>> {
        let hidden = &states[0];
        let recurrent = hidden.matmul(&self.recurrence, self.target)?.plus(&self.recurrent_bias)?;
        let sum = |gate: u64| self.gate(input, gate).plus(&self.gate(&recurrent, gate));
        match self.kind {
            Kind::Plain => Ok(vec![self.activate(0, &sum(0)?)?]),
            Kind::Gru => {
                let update = self.activate(0, &sum(0)?)?;
                let reset = self.activate(0, &sum(1)?)?;
                let remembered = if self.is_variant {
                    reset.times(&self.gate(&recurrent, 2))?
                } else {
                    let product =
                        reset.times(hidden)?.matmul(&self.gate(&self.recurrence, 2), self.target)?;
                    product.plus(&self.gate(&self.recurrent_bias, 2))?
                };
                let candidate = self.activate(1, &self.gate(input, 2).plus(&remembered)?)?;
                Ok(vec![update.complement().times(&candidate)?.plus(&update.times(hidden)?)?])
            }
            Kind::Lstm => {
                // The gates are in the order: input, output, forget, cell.
                let open = |gate: u64, cell: &Tensor| match &self.peepholes {
                    Some(peepholes) => {
                        self.activate(0, &sum(gate)?.plus(&peepholes.at(0, gate).times(cell)?)?)
                    }
                    None => self.activate(0, &sum(gate)?),
                };
                let admitted = open(0, &states[1])?;
                let kept = if self.is_variant { admitted.complement() } else { open(2, &states[1])? };
                let cell = kept.times(&states[1])?.plus(&admitted.times(&self.activate(1, &sum(3)?)?)?)?;
                Ok(vec![open(1, &cell)?.times(&self.functions[2](&cell)?)?, cell])
            }
        }
    }
}
