//! One request's handle to a model, and the life of a call.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use bytesize::ByteSize;
use futures_util::future::try_join;
use warpbox_onnx::{Dimension, Port};
use warpbox_runner::{Pace, Runner};
use warpbox_runtime::{Code, Result};
use warpbox_tensor::{Element, Tensor};

use crate::batch::{Call, Destination, HostTensor, Outputs, Queued};
use crate::files::Files;
use crate::line::Outcome;
use crate::loaded::{Loaded, Shaped};
use crate::residency::Residency;
use crate::traced::{Form, Traced, Tracer};
use crate::walked::walk;
use crate::weights::Bank;

/// A batch works in no more memory than this, nor than that share of its tenant's. A larger call fills a GPU by itself.
const MAX_BATCH_BYTES: u64 = 1 << 30;
const BATCH_SHARE: u64 = 4;
/// What a free length is taken to be when a model is prepared. Kernels differ by whether a row is short, and by whether it
/// is of whole vectors, so these cover the usual lengths of text.
const USUAL_LENGTHS: [u64; 5] = [32, 7, 12, 27, 128];

/// A clone is the same handle.
#[derive(Clone)]
pub struct Model {
    loaded: Arc<Loaded>,
    /// The opener's own way to the weights, for when they have been evicted.
    files: Arc<dyn Files>,
    residency: Arc<Residency>,
    _counted: Arc<Arc<()>>,
}

fn new_seed() -> Result<Tensor> {
    let data = RandomState::new().hash_one(0).to_le_bytes().into();
    HostTensor { element: Element::Uint64, shape: Default::default(), data }.into_tensor()
}

impl Model {
    pub(crate) fn new(loaded: Arc<Loaded>, files: Arc<dyn Files>, residency: Arc<Residency>) -> Self {
        Self { _counted: Arc::new(loaded.handles.clone()), loaded, files, residency }
    }

    pub fn inputs(&self) -> &[Port] {
        self.loaded.description.inputs()
    }

    pub fn outputs(&self) -> &[Port] {
        self.loaded.description.outputs()
    }

    /// Gives the outputs in order, on the device. Their computing may only be queued.
    pub async fn run(&self, runner: &Runner, inputs: Vec<(String, Tensor)>) -> Result<Vec<Tensor>> {
        match self.call(runner, inputs, Destination::Device).await? {
            Outputs::Host(outputs) => outputs.into_iter().map(HostTensor::into_tensor).collect(),
            Outputs::Device(outputs) => {
                let tensor = |(form, buffer): (Form, _)| {
                    Tensor::of_source(form.element, &form.shape, runner.source(runner.tenant.adopt(&buffer)?))
                };
                outputs.into_iter().map(tensor).collect()
            }
        }
    }

    /// Waits for the outputs, and gives them in order.
    pub async fn infer(&self, runner: &Runner, inputs: Vec<(String, Tensor)>) -> Result<Vec<HostTensor>> {
        match self.call(runner, inputs, Destination::Host).await? {
            Outputs::Host(outputs) => Ok(outputs),
            Outputs::Device(_) => unreachable!("outputs go where their call wants them"),
        }
    }

    /// Loads the weights, and compiles the model for usual shapes.
    pub async fn prepare(&self, runner: &Runner) -> Result<()> {
        let _bank = self.bank(runner).await?;
        let is_free = |dimension: &Dimension| matches!(dimension, Dimension::Free(_));
        let has_free_lengths = self.inputs().iter().flat_map(|port| &port.shape).flatten().any(is_free);
        for forms in USUAL_LENGTHS.into_iter().filter_map(|length| self.usual_forms(length)) {
            let shaped = self.loaded.shaped(&forms)?;
            match self.plan(runner, &shaped, &forms, 1).await {
                Ok(Some(plan)) if !has_free_lengths => self.check_fits(runner, plan)?,
                // A free length may not be free to be this one.
                Err(error) if has_free_lengths && error.code() == Code::InvalidArgument => {}
                Err(error) => return Err(error),
                Ok(_) => {}
            }
        }
        Ok(())
    }

    fn check_fits(&self, runner: &Runner, plan: &Traced) -> Result<()> {
        let bytes = self.loaded.resident_bytes().saturating_add(plan.working_bytes);
        let Some(quota) = runner.tenant.limits().gpu_memory.filter(|quota| bytes > *quota) else {
            return Ok(());
        };
        let message = format!(
            "a call of this model takes {} with its weights, and the limit is {} (`gpu-memory`); raise that, or export a smaller model",
            ByteSize(bytes),
            ByteSize(quota)
        );
        Err(Code::QuotaExceeded.because(message).with("limit", "gpu-memory"))
    }

    /// Those of the inputs and the seed, for one item whose free lengths are all this. `None` if the model says too little.
    fn usual_forms(&self, length: u64) -> Option<Vec<Form>> {
        let usual = |(axis, dimension): (usize, &Dimension)| match dimension {
            Dimension::Fixed(fixed) => *fixed,
            Dimension::Free(_) if axis == 0 => 1,
            Dimension::Free(_) => length,
        };
        let form = |port: &Port| {
            Some(Form {
                element: port.element?,
                shape: port.shape.as_ref()?.iter().enumerate().map(usual).collect(),
            })
        };
        self.inputs().iter().map(form).chain([new_seed().ok().as_ref().map(Form::of)]).collect()
    }

    async fn bank(&self, runner: &Runner) -> Result<Arc<Bank>> {
        *self.loaded.last_use.lock() = Instant::now();
        self.loaded.bank_cell().get_or_try_init(|| Box::pin(self.load_bank(runner))).await.cloned()
    }

    async fn load_bank(&self, runner: &Runner) -> Result<Arc<Bank>> {
        let Loaded { description, weights, keeper, keys, .. } = &*self.loaded;
        let _turn = self.residency.turn_to_load(weights.bank_bytes).await;
        // One that is too large for its quota must push nothing out.
        if weights.bank_bytes <= runner.tenant.device_limits().memory_quota_bytes {
            self.residency.make_room_for(&self.loaded);
        }
        let bank =
            weights.clone().load(description.clone(), self.files.clone(), &runner.tenant, keeper).await;
        let names =
            [None].into_iter().chain(description.external_files().iter().map(|name| Some(name.as_str())));
        for (name, key) in names.zip(keys).collect::<Vec<_>>() {
            if self.files.identify(name).await? != *key {
                return Err(Code::InvalidArgument
                    .because("this model's files have changed since it was opened; open it again"));
            }
        }
        bank.map(Arc::new)
    }

    /// The plan for so many calls, which is a power of two, or `None` if no plan can serve them.
    async fn plan<'a>(
        &self,
        runner: &Runner,
        shaped: &'a Shaped,
        forms: &[Form],
        calls: u64,
    ) -> Result<Option<&'a Traced>> {
        let trace = || {
            let tracer = Tracer {
                model: &self.loaded.description,
                weights: &self.loaded.weights,
                derived: &self.loaded.derived,
                bank: || self.bank(runner),
                runner,
                keeper: &self.loaded.keeper,
                pace: Pace::default(),
                reliefs: 0,
            };
            Box::pin(tracer.trace(forms, calls))
        };
        shaped.plans[calls.ilog2() as usize].get_or_try_init(trace).await.map(Option::as_ref)
    }

    async fn call(
        &self,
        runner: &Runner,
        inputs: Vec<(String, Tensor)>,
        destination: Destination,
    ) -> Result<Outputs> {
        let mut given = self.loaded.description.arrange_inputs(inputs)?;
        given.push(new_seed()?);
        let forms: Vec<Form> = given.iter().map(Form::of).collect();
        let call = Call { given, destination };
        let shaped = self.loaded.shaped(&forms)?;
        // A cold model's files are read while it is compiled.
        let (bank, plan) = try_join(self.bank(runner), self.plan(runner, &shaped, &forms, 1)).await?;
        let Some(alone) = plan else {
            let weights = self.loaded.weights.tensors(runner, &bank)?;
            let outputs = Box::pin(walk(&self.loaded.description, runner, weights, call.given)).await?;
            let queued = Queued::of_outputs(runner, &outputs, 1).await?;
            return Ok(queued.share_out(runner, &[destination]).await?.remove(0));
        };

        Turns { model: self, runner, shaped: &shaped, forms: &forms, bank: &bank, alone }
            .take_turn(call)
            .await
    }
}

/// How a call takes its turn among those with the same shapes.
struct Turns<'a> {
    model: &'a Model,
    runner: &'a Runner,
    shaped: &'a Shaped,
    forms: &'a [Form],
    bank: &'a Bank,
    /// The plan for one call.
    alone: &'a Traced,
}

impl Turns<'_> {
    /// A power of two.
    fn most_calls(&self) -> u64 {
        let room = MAX_BATCH_BYTES.min(self.runner.tenant.device_limits().memory_quota_bytes / BATCH_SHARE);
        let fitting = room / self.alone.working_bytes.max(1);
        1 << fitting.clamp(1, self.shaped.most_calls.load(Relaxed)).ilog2()
    }

    async fn take_turn(&self, mut call: Call) -> Result<Outputs> {
        let line = &self.shaped.line;
        if let Some(_turn) = line.free_turn() {
            return self.run_alone(&call).await;
        }
        let most_calls = self.most_calls();
        if most_calls == 1 {
            return self.run_alone(&call).await;
        }
        self.settle_inputs(&mut call).await?;
        let turn = match line.join(&call).await {
            Outcome::Answered(outputs) => return outputs,
            Outcome::Leads(turn) => turn,
        };
        let followers = turn.followers(most_calls as usize - 1);
        if !followers.is_empty() {
            let calls: Vec<&Call> =
                [&call].into_iter().chain(followers.iter().map(|follower| &follower.call)).collect();
            let layers = (calls.len() as u64).next_power_of_two();
            if let Ok(Some(mut answers)) = Box::pin(self.run_together(&calls, layers)).await {
                for (follower, answer) in followers.into_iter().zip(answers.split_off(1)) {
                    follower.answer(answer);
                }
                return answers.remove(0);
            }
            // The followers join the line again, for smaller batches.
            self.shaped.most_calls.fetch_min(layers / 2, Relaxed);
            drop(followers);
        }
        self.run_alone(&call).await
    }

    /// Waits for the work that writes a call's inputs, so that a failure of it is this call's own, and no batch's.
    async fn settle_inputs(&self, call: &mut Call) -> Result<()> {
        for input in call.given.iter_mut().filter(|input| input.viewed().literal().is_none()) {
            let buffer = self.runner.buffer(input).await?;
            buffer.wait().await?;
            *input =
                Tensor::of_source(input.element(), input.shape(), self.runner.source(buffer.read_only()))?;
        }
        Ok(())
    }

    async fn run_alone(&self, call: &Call) -> Result<Outputs> {
        // While other requests have the model open, a turn lasts as long as its run, so that their calls can gather.
        let has_company = Arc::strong_count(&self.model.loaded.handles) > 2;
        self.run(self.alone, &[call], 1, has_company).await?.remove(0)
    }

    async fn run_together(&self, calls: &[&Call], layers: u64) -> Result<Option<Vec<Result<Outputs>>>> {
        match self.model.plan(self.runner, self.shaped, self.forms, layers).await? {
            // The leader's end cancels its work, so no follower may be answered before that is done.
            Some(traced) => self.run(traced, calls, layers, true).await.map(Some),
            None => Ok(None),
        }
    }

    /// Gives what each call is to be answered with. Outputs that go to the host have been waited for in any case.
    async fn run(
        &self,
        traced: &Traced,
        calls: &[&Call],
        layers: u64,
        must_finish: bool,
    ) -> Result<Vec<Result<Outputs>>> {
        let queued = Queued::start(self.runner, traced, self.bank, calls, layers).await?;
        let destinations: Vec<Destination> = calls.iter().map(|call| call.destination).collect();
        if must_finish && !destinations.contains(&Destination::Host) {
            queued.wait().await?;
        }
        let (verdicts, shared) =
            try_join(queued.verdicts(self.runner, traced), queued.share_out(self.runner, &destinations))
                .await?;
        Ok(verdicts.into_iter().zip(shared).map(|(verdict, outputs)| verdict.map(|()| outputs)).collect())
    }
}
