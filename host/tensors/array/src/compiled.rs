//! Functions that are traced once, and then run as one plan.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use warpbox_runtime::{Buffer, Charge, Code, Error, MAX_PLAN_INPUTS, MAX_PLAN_STEPS, Plan, Pointer, Result};
use warpbox_runtime::{TypedArg, TypedPointer};
use warpbox_tensor::{
    Element, ErrorKind, Graph, Node, NodeId, Shape, ShapeText, Slot, Snapshot, Tensor, invalid,
};

use crate::pace::Pace;
use crate::run::{CachedProgram, LEAST_SPARE_BYTES, Placeholder, Run, Sink, Stored};
use crate::trace::{Trace, placeholder_like};
use crate::{Array, Arrays};

/// The most operations in one function.
const MAX_NODES: usize = 1 << 16;

#[derive(Clone)]
pub struct Compiled(Arc<Function>);

struct Function {
    parameters: Vec<Form>,
    /// The older arrays that it reads. All of each one's memory is an input, after the arguments.
    captured: Vec<Array>,
    result_count: usize,
    /// What each of its checks fails with. If there are any, an output after the results says which has.
    errors: Vec<Error>,
    plain: Recipe,
    /// The same with a last output that says whether an int64 may have wrapped, if any can.
    exact: Option<Recipe>,
    _charge: Charge,
}

#[derive(PartialEq)]
struct Form {
    element: Element,
    shape: Shape,
}

struct Recipe {
    graph: Graph,
    constants: Vec<u64>,
    inputs: FxHashMap<NodeId, Input>,
    outputs: Vec<(NodeId, Form)>,
    /// Made by the first call.
    prepared: Mutex<Option<Arc<Prepared>>>,
}

enum Input {
    /// Its place among the arguments and the captured arrays.
    Given(usize),
    /// An array that the function made from its own data.
    Fixed(Buffer),
}

struct Prepared {
    program: Arc<CachedProgram>,
    /// For each of the recipe's outputs.
    output_slots: Vec<usize>,
    /// `None` if the program is too large for one, and so is queued step by step.
    plan: Option<Plan>,
}

impl Form {
    fn of(tensor: &Tensor) -> Self {
        Self { element: tensor.element(), shape: tensor.shape().into() }
    }
}

/// Whether each run of a plan gives this slot. The others are small temporaries, which the plan makes and clears itself.
fn is_given(slot: &Slot) -> bool {
    slot.input.is_some() || slot.needed_until.is_none() || slot.bytes >= LEAST_SPARE_BYTES
}

impl Recipe {
    fn new(placeholders: &[Arc<Node>], outputs: &[Tensor]) -> Result<Self> {
        let results: Vec<Arc<Node>> = outputs.iter().map(Tensor::to_node).collect();
        let Snapshot { graph, nodes, constants } = Snapshot::for_many_runs(&results);
        if graph.size() > MAX_NODES {
            let message = format!(
                "this function has {} operations, and the limit is {MAX_NODES}; compile it in parts",
                graph.size()
            );
            return Err(Code::QuotaExceeded.because(message).with("limit", "compiled-operations"));
        }
        let places = |nodes: &[Arc<Node>]| -> FxHashMap<*const Node, usize> {
            nodes.iter().map(Arc::as_ptr).zip(0..).collect()
        };
        let given = places(placeholders);
        let mut inputs = FxHashMap::default();
        for (id, node) in nodes.iter().enumerate().filter(|(_, node)| !node.is_pending()) {
            let input = match given.get(&Arc::as_ptr(node)) {
                Some(place) => Input::Given(*place),
                None => Input::Fixed(Stored::of(node)?.lend()),
            };
            inputs.insert(id, input);
        }
        let ids = places(&nodes);
        let outputs = results
            .iter()
            .zip(outputs)
            .map(|(node, tensor)| (ids[&Arc::as_ptr(node)], Form::of(tensor)))
            .collect();
        Ok(Self { graph, constants, inputs, outputs, prepared: Mutex::default() })
    }
}

impl Arrays {
    /// Gives a placeholder for each argument.
    pub fn begin_trace(&self, arguments: &[Array]) -> Result<Vec<Array>> {
        if self.is_tracing() {
            return Err(ErrorKind::Traced
                .because("a function is being compiled already; call the inner one as it is"));
        }
        let mut placeholders = Vec::new();
        for argument in arguments {
            let placeholder = placeholder_like(&self.value(argument)?)?;
            self.enrol(placeholder.viewed())?;
            placeholders.push(placeholder);
        }
        let trace = Trace::new(placeholders, self.next_memory.load(Relaxed));
        let arrays = trace
            .arguments
            .iter()
            .map(|placeholder| Array { is_writable: false, ..self.new_array(placeholder) })
            .collect();
        *self.trace.lock() = Some(trace);
        Ok(arrays)
    }

    pub fn abandon_trace(&self) {
        self.trace.lock().take();
    }

    pub fn finish_trace(&self, results: &[Array]) -> Result<Compiled> {
        let values: Result<Vec<Tensor>> = results.iter().map(|result| self.value(result)).collect();
        let trace = self.trace.lock().take().ok_or_else(|| invalid("no function is being compiled"))?;
        // Each output needs a kernel to store it.
        let computed =
            |tensor: &Tensor| if tensor.viewed().is_pending() { tensor.dense() } else { tensor.copied() };
        let mut outputs: Vec<Tensor> = values?.iter().chain(&trace.failure).map(computed).collect();
        let mut placeholders: Vec<Arc<Node>> = trace.arguments.iter().map(Tensor::to_node).collect();
        let mut captured = Vec::new();
        for older in trace.captured.into_values() {
            placeholders.push(older.placeholder);
            captured.push(older.array);
        }
        let plain = Recipe::new(&placeholders, &outputs)?;
        outputs.extend(trace.overflow.as_ref().map(computed));
        let exact = trace.overflow.map(|_| Recipe::new(&placeholders, &outputs)).transpose()?;

        let graph_bytes: usize = exact.iter().chain([&plain]).map(|recipe| recipe.graph.host_bytes()).sum();
        let other_bytes = size_of::<Array>() * (placeholders.len() + 2 * outputs.len());
        Ok(Compiled(Arc::new(Function {
            parameters: trace.arguments.iter().map(Form::of).collect(),
            captured,
            result_count: results.len(),
            errors: trace.errors,
            plain,
            exact,
            _charge: self.runner.tenant.charge_host_memory((2 * graph_bytes + other_bytes) as u64)?,
        })))
    }

    pub async fn call(&self, Compiled(function): &Compiled, arguments: &[Array]) -> Result<Vec<Array>> {
        if self.is_tracing() {
            return Err(ErrorKind::Traced
                .because("a compiled function cannot run in a trace; call the function itself"));
        }
        let mut given: Vec<Tensor> =
            arguments.iter().map(|argument| self.value(argument)).collect::<Result<_>>()?;
        check_forms(&function.parameters, &given)?;
        given.extend(function.captured.iter().map(Array::whole));
        let exact = function.exact.as_ref().filter(|_| self.is_exact());
        let mut outputs = self.run_recipe(exact.unwrap_or(&function.plain), &given).await?;

        let checks = outputs.split_off(function.result_count);
        if !function.errors.is_empty() {
            let failure = self.read_count(&checks[0]).await?;
            if let Some(error) = failure.checked_sub(1).and_then(|place| function.errors.get(place as usize))
            {
                return Err(error.clone());
            }
        }
        if let Some(flag) = checks.last().filter(|_| exact.is_some()) {
            self.note_overflow(flag).await?;
        }
        self.hand_out_all(outputs).await
    }

    async fn run_recipe(&self, recipe: &Recipe, given: &[Tensor]) -> Result<Vec<Tensor>> {
        let known = recipe.prepared.lock().clone();
        let prepared = match known {
            Some(prepared) => prepared,
            None => Box::pin(self.prepare(recipe)).await?,
        };
        let program = &*prepared.program;
        let mut buffers = Vec::new();
        for slot in &program.slots {
            buffers.push(match slot.input.map(|id| &recipe.inputs[&id]) {
                Some(Input::Given(place)) => Some(self.aligned_buffer(&given[*place]).await?),
                Some(Input::Fixed(buffer)) => Some(buffer.clone()),
                None if prepared.plan.is_some() && is_given(slot) => {
                    Some(self.runner.target(slot.bytes).await?)
                }
                None => None,
            });
        }
        let mut run = Run { program, constants: &recipe.constants, buffers, steps_done: 0 };
        match &prepared.plan {
            Some(plan) => {
                let argument = |target| {
                    TypedArg::Pointer(TypedPointer { pointer: Pointer { target, offset: 0 }, element: None })
                };
                plan.run(&run.buffers.iter().flatten().map(argument).collect::<Vec<_>>()).await?;
            }
            None => self.runner.queue(&mut run).await?,
        }

        // Outputs that are one node share it.
        let mut nodes: FxHashMap<usize, Tensor> = FxHashMap::default();
        let mut outputs = Vec::new();
        for (slot, (_, Form { element, shape })) in prepared.output_slots.iter().zip(&recipe.outputs) {
            if let Some(buffer) = run.buffers[*slot].take() {
                nodes.insert(*slot, Tensor::of_source(*element, shape, self.runner.source(buffer))?);
            }
            outputs.push(nodes[slot].reshape(shape)?);
        }
        for buffer in run.buffers.into_iter().flatten() {
            self.runner.recycle(buffer);
        }
        Ok(outputs)
    }

    async fn aligned_buffer(&self, tensor: &Tensor) -> Result<Buffer> {
        let buffer = self.runner.buffer(tensor).await?;
        if buffer.alignment() >= Placeholder::ALIGNMENT {
            Ok(buffer)
        } else {
            self.runner.copy_of(&buffer).await
        }
    }

    async fn prepare(&self, recipe: &Recipe) -> Result<Arc<Prepared>> {
        let program = self.runner.programs.get(&self.runner.tenant, &recipe.graph).await?;
        let slots: FxHashMap<NodeId, usize> =
            program.values.iter().map(|value| (value.node, value.slot)).collect();
        let output_slots = recipe.outputs.iter().map(|(node, _)| slots[node]).collect();
        let given = program.slots.iter().filter(|slot| is_given(slot)).count();
        let mut plan = None;
        if given <= MAX_PLAN_INPUTS && program.steps.len() <= MAX_PLAN_STEPS {
            plan = Some(self.record(&program, &recipe.constants).await?);
        }
        let prepared = Arc::new(Prepared { program, output_slots, plan });
        *recipe.prepared.lock() = Some(prepared.clone());
        Ok(prepared)
    }

    async fn record(&self, program: &CachedProgram, constants: &[u64]) -> Result<Plan> {
        let mut recording = self.runner.tenant.record();
        let mut buffers = Vec::new();
        for slot in &program.slots {
            let buffer = if is_given(slot) {
                recording.buffer_input(slot.bytes, None)
            } else {
                recording.zeroed(slot.bytes)
            };
            buffers.push(Some(buffer?));
        }
        let run = Run { program, constants, buffers, steps_done: 0 };
        let mut pace = Pace::default();
        for step in &program.steps {
            pace.step().await;
            self.runner.make_step(step, &run, &mut Sink::Plan(&mut recording)).await?;
        }
        Ok(recording.finish())
    }
}

fn check_forms(parameters: &[Form], arguments: &[Tensor]) -> Result<()> {
    if parameters.len() != arguments.len() {
        let message = format!(
            "this function was compiled for {} arrays, but was given {}",
            parameters.len(),
            arguments.len()
        );
        return Err(ErrorKind::Type.because(message));
    }
    for (place, (parameter, argument)) in parameters.iter().zip(arguments).enumerate() {
        if *parameter != Form::of(argument) {
            return Err(ErrorKind::Type.because(format!(
                "this function was compiled for {} of shape {} as array {place}, but was given {} of shape {}; compile it again",
                parameter.element,
                ShapeText(&parameter.shape),
                argument.element(),
                ShapeText(argument.shape())
            )));
        }
    }
    Ok(())
}
