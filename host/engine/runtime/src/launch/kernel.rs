//! Kernels, and their launches by a guest.

use std::sync::Arc;
use std::time::Duration;

use warpbox_device::{Error, Result, Shape};
use warpbox_ptx::ParameterKind;

use super::{Arg, Packed, Runner, Submission};
use crate::context::Context;
use crate::enqueue::{Promises, TimedPiece};
use crate::fallback::Instance;
use crate::module::Module;
use crate::prepared::Prepared;

/// What the PTX says of a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    pub kind: ParameterKind,
    pub size: u32,
}

/// It keeps its module loaded.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) module: Module,
    pub(crate) prepared: Arc<Prepared>,
}

impl Module {
    /// Finds a kernel by its symbol, or by its C++ name where that is unambiguous, and makes it
    /// ready to launch. One that the guard refuses fails here, and the module's others still work; but in
    /// dedicated isolation it runs as written.
    pub async fn kernel(&self, name: &str) -> Result<Kernel> {
        Ok(Kernel { module: self.clone(), prepared: self.prepare(name).await? })
    }
}

impl Kernel {
    pub(crate) fn context(&self) -> &Context {
        &self.module.0.context
    }

    /// Set if it runs as written.
    pub(crate) fn instance(&self) -> Option<&Arc<Instance>> {
        self.module.0.instance.get().filter(|_| self.prepared.refused.is_some())
    }

    pub fn parameters(&self) -> Vec<Parameter> {
        let valid = &self.prepared.valid;
        valid
            .kernel()
            .params
            .iter()
            .map(|param| Parameter { kind: valid.parameter_kind(param), size: param.layout.size })
            .collect()
    }

    /// Queues a launch. This waits only while the tenant's queue is full.
    pub async fn launch(&self, shape: Shape, args: &[Arg<'_>]) -> Result<()> {
        self.check(shape, args, false)?.submit().await.map(drop)
    }

    /// The same, and measures how long the kernel runs.
    pub async fn launch_timed(&self, shape: Shape, args: &[Arg<'_>]) -> Result<Timing> {
        let promises = self.check(shape, args, true)?.submit().await?;
        Ok(Timing { promises, context: self.context().clone() })
    }

    fn check<'a>(&'a self, shape: Shape, args: &[Arg<'a>], is_timed: bool) -> Result<Box<Submission<'a>>> {
        let context = self.context();
        let packed =
            Packed::new(&self.prepared.valid, shape, args, context.engine.devices.max_shared_bytes())?;
        let mut submission =
            Submission::new(context, &self.prepared, shape, packed, self.module.0.data.as_ref())?;
        submission.checked.is_timed = is_timed;
        if let Some(instance) = self.instance() {
            submission.runner = Runner::AsWritten(instance);
        }
        Ok(submission)
    }
}

/// From [`Kernel::launch_timed`].
#[derive(Clone)]
pub struct Timing {
    context: Context,
    promises: Promises,
}

impl Timing {
    /// Waits for the launch, and returns its error, or how long it ran on the device that took longest.
    pub async fn elapsed(&self) -> Result<Duration> {
        let mut totals = vec![Duration::ZERO; self.context.engine.devices.len()];
        for TimedPiece { device, promise } in &self.promises {
            let look =
                || Some(promise.lock().as_ref()?.as_ref().map(|result| result.elapsed).map_err(Error::clone));
            let elapsed = self.context.until(look).await;
            totals[*device] += elapsed.inspect_err(|error| self.context.invocation.reported(error))?;
        }
        Ok(totals.into_iter().max().unwrap_or_default())
    }
}
