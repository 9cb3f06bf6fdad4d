//! Plans: work that is recorded once, and then queued with one call.

use bytemuck::Pod;

use crate::buffer::bytes;
use crate::element::element_code;
use crate::sys::compute::{Descriptor, TypedArg};
use crate::sys::plans;
use crate::{Arg, Args, Argument, Buffer, Result};

/// Recorded launches, products, writes, fills and copies. A run costs about as much as one launch.
///
/// ```no_run
/// # use warpbox::{Buffer, Module, Plan, Shape};
/// # let scale = Module::from_ptx("")?.kernel("scale")?;
/// let plan = Plan::record(|inputs| {
///     let x = inputs.buffer::<f32>(1024)?;
///     let factor = inputs.number()?;
///     scale.launch(Shape::covering(1024), (1024, &factor, &x))
/// })?;
/// let x = Buffer::from_slice(&[1.0f32; 1024])?;
/// plan.run((&x, 2.0f32))?;
/// # Ok::<(), warpbox::Error>(())
/// ```
#[derive(Debug)]
pub struct Plan(pub(crate) plans::Plan);

/// Declares the arguments of the plan that is being recorded, in order. Dropping it ends the recording.
#[derive(Debug)]
pub struct Inputs(());

/// Stands for a number that each run gives. Pass it to kernels.
#[derive(Debug)]
pub struct NumberInput(Descriptor);

impl Plan {
    /// Records the work that `calls` would queue, and queues none of it. There, [`Buffer::zeroed`] gives a temporary
    /// that each run makes anew, and any other buffer is captured: each run uses it as it is then.
    pub fn record(calls: impl FnOnce(&Inputs) -> Result<()>) -> Result<Self> {
        plans::start()?;
        let inputs = Inputs(());
        calls(&inputs)?;
        Ok(Self(plans::finish()?))
    }

    /// Queues the work, with a buffer or a number for each input. If any of it would be refused with these, nothing
    /// is queued.
    pub fn run(&self, args: impl Args) -> Result<()> {
        args.with(None, |args| Ok(self.0.run(args)?))
    }
}

impl Inputs {
    /// Stands for a buffer that each run gives. That may have another length.
    pub fn buffer<T: Pod>(&self, len: u64) -> Result<Buffer<T>> {
        Buffer::from_raw(plans::buffer_input(bytes::<T>(len), element_code::<T>())?)
    }

    pub fn number(&self) -> Result<NumberInput> {
        Ok(NumberInput(plans::number_input()?))
    }
}

impl Drop for Inputs {
    fn drop(&mut self) {
        plans::abandon();
    }
}

impl Argument for NumberInput {
    fn to_arg(&self) -> Arg<'_> {
        Arg::Typed(TypedArg::Descriptor(&self.0))
    }
}
