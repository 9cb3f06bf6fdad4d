//! How a call takes its turn among those with the same shapes: alone, at the head of a batch, or in another's.

use futures_util::future::{BoxFuture, try_join};
use warpbox_runner::Runner;
use warpbox_runtime::Result;
use warpbox_tensor::Tensor;

use crate::batch::{Call, Destination, Outputs, Queued};
use crate::line::Outcome;
use crate::loaded::Shaped;
use crate::traced::Traced;
use crate::weights::Bank;

/// A batch works in no more memory than this, nor than that share of its tenant's. A larger call fills a GPU by itself.
const MAX_BATCH_BYTES: u64 = 1 << 30;
const BATCH_SHARE: u64 = 4;

/// Gives the plan for so many calls, or `None` if no plan can serve them.
type Planner<'a> = &'a (dyn Fn(u64) -> BoxFuture<'a, Result<Option<&'a Traced>>> + Sync);

/// All that one call needs for that.
pub(crate) struct Turns<'a> {
    pub runner: &'a Runner,
    pub shaped: &'a Shaped,
    pub bank: &'a Bank,
    /// The plan for one call.
    pub alone: &'a Traced,
    pub planner: Planner<'a>,
    /// Whether other requests have the model open.
    pub has_company: bool,
}

impl Turns<'_> {
    /// A power of two.
    fn most_calls(&self) -> u64 {
        let room = MAX_BATCH_BYTES.min(self.runner.tenant.device_limits().memory_quota_bytes / BATCH_SHARE);
        let fitting = room / self.alone.working_bytes.max(1);
        1 << fitting.clamp(1, self.shaped.most_calls()).ilog2()
    }

    pub async fn take_turn(&self, mut call: Call) -> Result<Outputs> {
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
            self.shaped.note_failed_batch(layers);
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
        // In company, a turn lasts as long as its run, so that the others' calls can gather.
        self.run(self.alone, &[call], 1, self.has_company).await?.remove(0)
    }

    async fn run_together(&self, calls: &[&Call], layers: u64) -> Result<Option<Vec<Result<Outputs>>>> {
        match (self.planner)(layers).await? {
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
