//! Functions that are traced once, and then run as one plan.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use warpbox_runner::{Placeholder, Recipe};
use warpbox_runtime::{Charge, Code, Result};
use warpbox_tensor::{Element, ErrorKind, Failures, Node, Shape, ShapeText, Tensor, invalid};

use crate::trace::Trace;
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
    errors: Failures,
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

impl Form {
    fn of(tensor: &Tensor) -> Self {
        Self { element: tensor.element(), shape: tensor.shape().into() }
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
            let placeholder = Placeholder::tensor(argument.element(), argument.shape())?;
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
        let mut outputs = values?;
        outputs.extend(trace.checks.failure);
        let mut placeholders: Vec<Arc<Node>> = trace.arguments.iter().map(Tensor::to_node).collect();
        let mut captured = Vec::new();
        for older in trace.captured.into_values() {
            placeholders.push(older.placeholder);
            captured.push(older.array);
        }
        let plain = self.recipe(&placeholders, &outputs)?;
        outputs.extend(trace.overflow.clone());
        let exact = trace.overflow.map(|_| self.recipe(&placeholders, &outputs)).transpose()?;

        let graph_bytes: usize = exact.iter().chain([&plain]).map(|recipe| recipe.graph().host_bytes()).sum();
        let other_bytes = size_of::<Array>() * (placeholders.len() + 2 * outputs.len());
        Ok(Compiled(Arc::new(Function {
            parameters: trace.arguments.iter().map(Form::of).collect(),
            captured,
            result_count: results.len(),
            errors: trace.checks.errors,
            plain,
            exact,
            _charge: self.runner.tenant.charge_host_memory((2 * graph_bytes + other_bytes) as u64)?,
        })))
    }

    fn recipe(&self, placeholders: &[Arc<Node>], outputs: &[Tensor]) -> Result<Recipe> {
        let recipe = Recipe::new(self.runner.tenant.clone(), placeholders, outputs)?;
        let size = recipe.graph().size();
        if size > MAX_NODES {
            let message = format!(
                "this function has {size} operations, and the limit is {MAX_NODES}; compile it in parts"
            );
            return Err(Code::QuotaExceeded.because(message).with("limit", "compiled-operations"));
        }
        Ok(recipe)
    }

    pub async fn call(&self, Compiled(function): &Compiled, arguments: &[Array]) -> Result<Vec<Array>> {
        if self.is_tracing() {
            return Err(ErrorKind::Traced
                .because("a compiled function cannot run in a trace; call the function itself"));
        }
        self.runner.tenant.expect_work();
        let mut given: Vec<Tensor> =
            arguments.iter().map(|argument| self.value(argument)).collect::<Result<_>>()?;
        check_forms(&function.parameters, &given)?;
        given.extend(function.captured.iter().map(Array::whole));
        let exact = function.exact.as_ref().filter(|_| self.is_exact());
        let mut outputs = exact.unwrap_or(&function.plain).run(&self.runner, &given, None).await?;

        let checks = outputs.split_off(function.result_count);
        if !function.errors.is_empty() {
            function.errors.outcome(self.runner.read_number(&checks[0]).await?)?;
        }
        if let Some(flag) = checks.last().filter(|_| exact.is_some()) {
            self.note_overflow(flag).await?;
        }
        self.hand_out_all(outputs).await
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
