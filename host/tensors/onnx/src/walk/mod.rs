//! Walks a model's nodes with tensors of known shapes, and so builds one lazy expression.
//!
//! Functions are entered, branches are chosen and loops are unrolled on the way. Small values that the host can work out
//! are folded at once, so a model's arithmetic on shapes leaves nothing behind.

mod control;
mod scope;

use std::pin::Pin;
use std::sync::Arc;

use warpbox_tensor::{Checks, Number, Target, Tensor};

use self::scope::Scope;
use crate::call::{Call, Operator, Setting, Steps, resolve};
use crate::error::{Code, Error, Result, excerpt, invalid};
use crate::patterns::Patterns;
use crate::syntax::{Action, Attribute, Function, Graph, Node, is_small};
use crate::value::Value;

/// That is about 100 MiB of the host's memory.
const MAX_OPERATIONS: usize = 1 << 18;
/// The machine may compute what there is each time the walk holds so many more.
pub const RELIEF_OPERATIONS: usize = 1 << 12;

/// What a walk needs of the place where the model runs.
pub trait Machine: Send {
    /// Whether the inputs have elements. If they only stand for those of later runs, no check can be settled yet.
    const HAS_INPUTS: bool;

    /// Computes a tensor, and waits for its elements.
    fn read(&mut self, tensor: &Tensor) -> impl Future<Output = Result<Vec<u8>>> + Send;

    /// The expression has grown large. It may compute these tensors, which lets go of what leads to them.
    fn relieve(&mut self, tensors: Vec<Tensor>) -> impl Future<Output = Result<()>> + Send;

    /// Called for each node, so that a long walk can take turns with other work, and be stopped.
    fn pause(&mut self) -> impl Future<Output = ()> + Send;
}

pub struct Lowered {
    pub outputs: Vec<Tensor>,
    /// Those that have not been settled on the way. The outputs mean nothing if one fails.
    pub checks: Checks,
}

pub(crate) struct Walk<'a, M> {
    machine: &'a mut M,
    functions: &'a [Function],
    setting: Setting,
    checks: Checks,
    patterns: Patterns,
    nodes_run: u64,
    next_relief: usize,
}

/// What an operator gives.
enum Made {
    Values(Vec<Value>),
    Steps(Box<dyn Steps>),
}

type Outputs<'a> = Pin<Box<dyn Future<Output = Result<Vec<Value>>> + Send + 'a>>;

/// The same error, which says where in the model it arose.
fn in_node(error: Error, node: &Node) -> Error {
    let place =
        if node.name.is_empty() { "a node".into() } else { format!("the node `{}`", excerpt(&node.name)) };
    let mut placed = error.code().because(format!("in {place} of `{}`, {}", node.callee, error.message()));
    for name in ["kind", "limit"] {
        if let Some(value) = error.detail(name) {
            placed = placed.with(name, value);
        }
    }
    placed
}

impl<'a, M: Machine> Walk<'a, M> {
    pub fn new(
        machine: &'a mut M,
        functions: &'a [Function],
        target: Target,
        weights: Arc<[Tensor]>,
        seed: Tensor,
    ) -> Self {
        Self {
            machine,
            functions,
            setting: Setting { target, weights, seed, census: Arc::default() },
            checks: Checks::default(),
            patterns: Patterns::default(),
            nodes_run: 0,
            next_relief: RELIEF_OPERATIONS,
        }
    }

    pub async fn model(mut self, graph: &Graph, inputs: &[Tensor]) -> Result<Lowered> {
        // The caller has paid for these.
        let elsewhere = Arc::default();
        for input in inputs.iter().chain(self.setting.weights.iter()) {
            input.viewed().enrol(&elsewhere);
        }
        let inputs = inputs.iter().cloned().map(Value::Tensor).collect();
        let outputs = self.graph(graph, inputs, Scope::outermost(&[])).await?;
        Ok(Lowered {
            outputs: outputs.into_iter().map(Value::into_tensor).collect::<Result<_>>()?,
            checks: self.checks,
        })
    }

    /// `scope` is a new one for it. It is boxed, since graphs nest.
    fn graph<'b>(&'b mut self, graph: &'b Graph, inputs: Vec<Value>, mut scope: Scope<'b>) -> Outputs<'b> {
        Box::pin(async move {
            for (name, constant) in &graph.initializers {
                self.machine.pause().await;
                scope.define(name, Value::Tensor(self.setting.tensor(constant)?));
            }
            let given = inputs.into_iter().chain(std::iter::repeat(Value::Absent));
            for (port, value) in graph.inputs.iter().zip(given) {
                scope.define(&port.name, value);
            }
            for node in &graph.nodes {
                self.machine.pause().await;
                let inputs = node.inputs.iter().map(|name| scope.get(name)).collect();
                let outputs = self.node(node, inputs, &scope).await?;
                if node.outputs.iter().skip(outputs.len()).any(|name| !name.is_empty()) {
                    return Err(in_node(invalid(format!("there are only {} outputs", outputs.len())), node));
                }
                for (name, value) in node.outputs.iter().zip(outputs).filter(|(name, _)| !name.is_empty()) {
                    self.count(value.tensors());
                    scope.define(name, value);
                }
                for name in &node.last_uses {
                    scope.forget(name);
                }
                self.keep_small(|| scope.tensors()).await?;
            }
            Ok(graph.outputs.iter().map(|port| scope.get(&port.name)).collect())
        })
    }

    async fn node(&mut self, node: &Node, inputs: Vec<Value>, scope: &Scope<'_>) -> Result<Vec<Value>> {
        self.nodes_run += 1;
        match node.action {
            Action::Operator(operator) => self.operate(operator, node, &inputs, scope).await,
            Action::Function(place) => {
                let function = &self.functions[place];
                let given = node.attributes.iter().filter_map(|(name, attribute)| {
                    Some((name.as_str(), resolve(attribute, scope.attributes)?))
                });
                let defaults = function.defaults.iter().map(|(name, attribute)| (name.as_str(), attribute));
                let attributes: Vec<(&str, &Attribute)> = given.chain(defaults).collect();
                self.graph(&function.body, inputs, Scope::outermost(&attributes)).await
            }
            Action::If => self.branch(node, inputs, scope).await,
            Action::Loop => self.repeat(node, inputs, scope).await,
            Action::Scan => self.scan(node, inputs, scope).await,
            Action::Missing => Err(Code::Unsupported.because(format!("Warpbox lacks `{}`", node.callee))),
        }
    }

    /// Calls the operator until it has all the elements that it asks for.
    async fn operate(
        &mut self,
        operator: Operator,
        node: &Node,
        inputs: &[Value],
        scope: &Scope<'_>,
    ) -> Result<Vec<Value>> {
        let mut answers = Vec::new();
        loop {
            let call = Call::new(&self.setting, node, inputs, scope.attributes, self.nodes_run, &answers);
            let tensors =
                |tensors: Vec<Tensor>| Made::Values(tensors.into_iter().map(Value::Tensor).collect());
            let made = match operator {
                Operator::One(operator) => {
                    operator(&call).map(|tensor| tensors(vec![self.patterns.improve(&call, tensor)]))
                }
                Operator::Several(operator) => operator(&call).map(tensors),
                Operator::Value(operator) => operator(&call).map(|value| Made::Values(vec![value])),
                Operator::Stepwise(operator) => operator(&call).map(Made::Steps),
            };
            let checks = call.checks.take();
            if let Some(wanted) = call.wanted.into_inner() {
                answers.push(self.read(&wanted).await?);
                continue;
            }
            let made = made.map_err(|error| in_node(error, node))?;
            for (flags, error) in checks {
                self.forbid(&flags, in_node(error, node))?;
            }
            return match made {
                Made::Values(outputs) => outputs.into_iter().map(folded).collect(),
                Made::Steps(steps) => self.take_steps(steps, node).await,
            };
        }
    }

    async fn take_steps(&mut self, mut steps: Box<dyn Steps>, node: &Node) -> Result<Vec<Value>> {
        let here = |error| in_node(error, node);
        loop {
            let made = steps.advance().map_err(here)?;
            if made.is_empty() {
                return Ok(steps.outputs().map_err(here)?.into_iter().map(Value::Tensor).collect());
            }
            self.count(&made);
            drop(made);
            self.machine.pause().await;
            self.keep_small(|| steps.live()).await?;
        }
    }

    fn forbid(&mut self, flags: &Tensor, error: Error) -> Result<()> {
        match flags.on_host() {
            Some(flags) if flags.iter().any(|flag| flag.as_integer() != 0) => return Err(error),
            Some(_) => {}
            None => self.checks.forbid(flags, error)?.viewed().enrol(&self.setting.census),
        }
        Ok(())
    }

    async fn read(&mut self, tensor: &Tensor) -> Result<Vec<Number>> {
        if let Some(numbers) = tensor.on_host() {
            return Ok(numbers);
        }
        // The elements may come from an index that was out of range.
        self.settle_checks().await?;
        Ok(tensor.element().decode_all(&self.machine.read(tensor).await?).collect())
    }

    async fn settle_checks(&mut self) -> Result<()> {
        if !M::HAS_INPUTS {
            return Ok(());
        }
        let Checks { failure: Some(failure), errors } = std::mem::take(&mut self.checks) else {
            return Ok(());
        };
        let bytes = self.machine.read(&failure).await?;
        failure.element().decode_all(&bytes).try_for_each(|number| errors.outcome(number))
    }

    /// Counts their new operations.
    fn count(&self, tensors: &[Tensor]) {
        for tensor in tensors {
            tensor.viewed().enrol(&self.setting.census);
        }
    }

    /// Bounds the host's memory that the expression takes. `live` gives the tensors that later nodes may use.
    async fn keep_small(&mut self, live: impl FnOnce() -> Vec<Tensor>) -> Result<()> {
        let held = |walk: &Self| Arc::strong_count(&walk.setting.census);
        if held(self) >= self.next_relief {
            self.machine.relieve(live()).await?;
            self.settle_checks().await?;
            self.next_relief = held(self) + RELIEF_OPERATIONS;
        }
        if held(self) <= MAX_OPERATIONS {
            return Ok(());
        }
        let message = format!(
            "this model holds {MAX_OPERATIONS} operations at once, which is the limit; give it shorter inputs"
        );
        Err(Code::QuotaExceeded.because(message).with("limit", "model"))
    }
}

/// The same value as a literal or a constant, if it is small and the host can work it out.
fn folded(value: Value) -> Result<Value> {
    if let Value::Tensor(tensor) = &value
        && tensor.viewed().is_pending()
        && tensor.as_constant().is_none()
        && is_small(tensor.element(), tensor.size())
        && let Some(numbers) = tensor.on_host()
    {
        return Ok(Value::Tensor(Tensor::of_numbers(tensor.element(), tensor.shape(), &numbers)?));
    }
    Ok(value)
}
