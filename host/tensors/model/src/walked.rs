//! Runs a model that has no one plan, since its shapes, branches or loops depend on its inputs' elements.
//!
//! It is walked at each call. Wherever the walk needs some elements, all that leads to them is computed as one program. The
//! tenant's cache has those programs, so a later call compiles only what differs.

use std::sync::Arc;

use warpbox_onnx::{Lowered, Machine, Model};
use warpbox_runner::{Pace, Runner};
use warpbox_runtime::Result;
use warpbox_tensor::{MAX_HOST_ELEMENTS, Tensor};

struct Walker<'a> {
    runner: &'a Runner,
    pace: Pace,
}

impl Machine for Walker<'_> {
    const HAS_INPUTS: bool = true;

    async fn read(&mut self, tensor: &Tensor) -> Result<Vec<u8>> {
        self.runner.read(tensor).await
    }

    async fn relieve(&mut self, tensors: Vec<Tensor>) -> Result<()> {
        let is_worth_storing =
            |tensor: &&Tensor| tensor.as_constant().is_none() && !tensor.viewed().is_expansion();
        self.runner
            .compute(tensors.iter().filter(is_worth_storing).map(|tensor| tensor.viewed().clone()).collect())
            .await
    }

    async fn pause(&mut self) {
        self.pace.step().await;
    }
}

/// `given` has the inputs and then a seed. Gives the outputs, whose computing is queued, once the checks have passed.
pub(crate) async fn walk(
    model: &Model,
    runner: &Runner,
    weights: Arc<[Tensor]>,
    mut given: Vec<Tensor>,
) -> Result<Vec<Tensor>> {
    // Each program would upload a literal again. A small one stays on the host, where it can decide shapes.
    for input in given.iter_mut().filter(|input| input.size() > MAX_HOST_ELEMENTS) {
        if let Some(literal) = input.viewed().literal() {
            *input = runner.upload(input.element(), input.shape(), &literal.0).await?;
        }
    }
    let (inputs, seed) = given.split_at(given.len() - 1);
    let mut walker = Walker { runner, pace: Pace::default() };
    let Lowered { outputs, checks } =
        model.lower(&mut walker, runner.devices(), weights, seed[0].clone(), inputs).await?;

    // An output is never an input or a weight itself.
    let own = |output: &Tensor| if output.viewed().is_pending() { output.dense() } else { output.copied() };
    let outputs: Vec<Tensor> = outputs.iter().map(own).collect();
    runner.compute(outputs.iter().chain(&checks.failure).map(Tensor::to_node).collect()).await?;
    if let Some(failure) = &checks.failure {
        checks.errors.outcome(runner.read_number(failure).await?)?;
    }
    Ok(outputs)
}
