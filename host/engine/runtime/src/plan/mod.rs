//! Plans: lists of launches, products, writes, fills and copies that are recorded once and run many times.
//!
//! A plan's [calls](call) name no buffer, only views of numbered *slots*. A slot is an input, which each run gives; a
//! temporary, which each run makes anew; or a buffer that the plan has captured.
//!
//! # Invariant
//!
//! A run has the results and the errors that making its calls one by one would have. It reuses a proof only if all
//! that the proof depends on is the same.
//!
//! # Life cycle
//!
//! 1. **Recorded** (`recording`). Each call is checked, with placeholders in the slots, and none is queued.
//! 2. **Bound** (`binding`), by the first run with each *layout* of inputs: their sizes, their offsets, and which share
//!    a storage. The calls are checked and proved for those, and the short ones are joined into
//!    [segments](crate::segment). A call that takes a number is bound again when that changes.
//! 3. **Run** (`run`). Each segment is queued as one operation, and each other call as it would be outside a plan.

mod binding;
mod call;
mod recording;
mod run;

use std::sync::Arc;

use parking_lot::Mutex;
use warpbox_compile::Charge;
use warpbox_device::{Code, Result};
use warpbox_ptx::ElementType;

use self::binding::Bindings;
use self::call::Call;
pub use self::recording::{MAX_PLAN_INPUTS, MAX_PLAN_STEPS, Recording};
use crate::Buffer;
use crate::context::Context;

/// From [`Recording::finish`]. It keeps its kernels, and the buffers that it has captured, alive.
#[derive(Clone)]
pub struct Plan {
    context: Context,
    script: Arc<Script>,
    /// Each is a whole storage, of which the calls use only the views that they were given.
    captured: Vec<Buffer>,
}

/// All of a plan that does not depend on who runs it.
struct Script {
    calls: Vec<Call>,
    slots: Vec<Slot>,
    inputs: Vec<Input>,
    /// The size of each.
    temporaries: Vec<u64>,
    bindings: Mutex<Bindings>,
    /// For all of the above.
    _charge: Charge,
}

/// Each has an index among those of its kind. That of an input counts only the buffers.
#[derive(Clone, Copy)]
enum Slot {
    Input(usize),
    Temporary(usize),
    Captured(usize),
}

/// What a run must give.
#[derive(Clone, Copy)]
enum Input {
    /// With `None` for bytes.
    Buffer(Option<ElementType>),
    Number,
}

impl Plan {
    pub(crate) fn lend_to(&self, context: &Context) -> Result<Self> {
        if !Arc::ptr_eq(&self.context.invocation.tenant, &context.invocation.tenant) {
            return Err(Code::AccessDenied.because("this plan belongs to another tenant"));
        }
        let captured = self.captured.iter().map(|buffer| buffer.lend_to(context)).collect::<Result<_>>()?;
        Ok(Self { context: context.clone(), script: self.script.clone(), captured })
    }

    /// The same plan with its captured buffers as queued work leaves them, for good. Later invocations can share it,
    /// since no run changes it. So it fails if a step may write to one of those buffers.
    pub async fn snapshot(&self) -> Result<Self> {
        let is_captured = |slot: &usize| matches!(self.script.slots[*slot], Slot::Captured(_));
        for (step, call) in (0..).zip(&self.script.calls) {
            if call.has_hidden_state() || call.outputs().iter().any(is_captured) {
                let error = Code::InvalidArgument.because(
                    "a plan that is kept cannot write to a buffer or a module's variable that it has captured; \
                     make that an input of the plan, or make it while the plan is recorded",
                );
                return Err(error.in_step(step));
            }
        }
        let mut captured = Vec::new();
        for buffer in &self.captured {
            if buffer.storage.is_final() {
                captured.push(buffer.clone());
                continue;
            }
            let copy = Buffer::zeroed(&self.context, buffer.size()).await?;
            copy.copy_from(buffer).await?;
            copy.wait().await?;
            captured.push(copy.into_final());
        }
        Ok(Self { captured, ..self.clone() })
    }
}
