//! Recurrent layers, unrolled. The inputs of all steps are multiplied at once, and then each step has one small product.

use warpbox_tensor::{Binary, ShapeText, Target, Tensor};

use super::activations::activation;
use super::arithmetic::Arithmetic;
use super::indexing::{reversed_up_to, sequence_lengths};
use super::shapes::stack;
use crate::call::Operator::{self, Several};
use crate::call::{Call, shape_of};
use crate::error::{Result, excerpt, invalid, too_large};

/// Each step is a few launches, and all of a layer's are compiled together.
const MAX_STEPS: u64 = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Gru,
    Lstm,
}

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(Several(match name {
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

type Function = Box<dyn Fn(&Tensor) -> Result<Tensor>>;

/// One direction of a layer.
struct Cell<'a> {
    kind: Kind,
    size: u64,
    /// As (size, gates × size).
    recurrence: Tensor,
    recurrent_bias: Tensor,
    /// An LSTM's, as (3, size).
    peepholes: Option<Tensor>,
    functions: &'a [Function],
    clip: Option<f64>,
    /// A GRU's `linear_before_reset`, or an LSTM's `input_forget`.
    is_variant: bool,
    target: Target,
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

fn layer(call: &Call, kind: Kind) -> Result<Vec<Tensor>> {
    let given = call.reals(0)?;
    shape_of::<3>(given)?;
    // All is worked out with the steps, or the directions, first.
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
    let functions = functions(call, kind, reversals.len())?;

    // For each output, what each direction gives.
    let mut outputs = vec![Vec::new(); 1 + first_states.len()];
    for (direction, (is_reversed, functions)) in
        (0..).zip(reversals.iter().zip(functions.chunks(kind.default_activations().len())))
    {
        let bias = biases.at(0, direction);
        let cell = Cell {
            kind,
            size,
            recurrence: recurrence.at(0, direction).transpose(&[1, 0]),
            recurrent_bias: bias.narrow(0, width, width),
            peepholes: peepholes.as_ref().map(|all| all.at(0, direction).reshape(&[3, size])).transpose()?,
            functions,
            clip: call.real("clip")?,
            is_variant: call
                .flag(if kind == Kind::Gru { "linear_before_reset" } else { "input_forget" }, false)?,
            target: call.target(),
        };
        let in_order = |sequence: &Tensor| match &lengths {
            _ if !is_reversed => Ok(sequence.clone()),
            Some(lengths) => reversed_up_to(sequence, 0, lengths),
            None => Ok(sequence.flip(0)),
        };
        let projected = x.matmul(&weights.at(0, direction).transpose(&[1, 0]), call.target())?;
        let projected = in_order(&projected)?.plus(&bias.narrow(0, 0, width))?;
        let mut states: Vec<Tensor> = first_states.iter().map(|state| state.at(0, direction)).collect();
        outputs[0].push(in_order(&cell.run(&projected, &mut states, lengths.as_ref())?)?);
        for (output, state) in outputs[1..].iter_mut().zip(states) {
            output.push(state);
        }
    }
    let mut results = vec![stack(&outputs[0], 1)?.move_axis(2, 2 * batch_axis)];
    for states in &outputs[1..] {
        results.push(stack(states, 0)?.move_axis(1, batch_axis));
    }
    Ok(results.iter().map(|result| result.cast(given.element())).collect())
}

impl Cell<'_> {
    /// Gives the hidden state after each step, and leaves the last states. Past its length, a sequence's states stay as they
    /// are, and its outputs are zeros.
    fn run(&self, projected: &Tensor, states: &mut [Tensor], lengths: Option<&Tensor>) -> Result<Tensor> {
        let mut outputs = Vec::new();
        for step in 0..projected.shape()[0] {
            let next = self.step(&projected.at(0, step), states)?;
            let Some(lengths) = lengths else {
                outputs.push(next[0].clone());
                states.clone_from_slice(&next);
                continue;
            };
            let is_running = lengths.at(0, 0).with(Binary::Greater, step);
            outputs.push(next[0].only_where(&is_running, 0)?);
            for (state, next) in states.iter_mut().zip(next) {
                *state = is_running.select(&next, state)?;
            }
        }
        stack(&outputs, 0)
    }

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
