//! Turns a launch's arguments into the host's. Each array becomes a buffer, which lasts only for that launch.

use crate::Result;
use crate::sys::compute::{self, TypedArg, TypedPointer};
use crate::sys::tensors::{self, KernelArgument};

/// What an [`Argument`](crate::Argument) is to the host.
pub enum Arg<'a> {
    Typed(TypedArg<'a>),
    #[doc(hidden)]
    Array(ArrayArg<'a>),
}

#[doc(hidden)]
pub struct ArrayArg<'a> {
    /// The handle, or the error that the array holds.
    pub(crate) array: Result<&'a tensors::Array>,
    pub(crate) element: u32,
    pub(crate) is_mutable: bool,
}

/// The buffers of one launch's arrays, each with the index of its parameter.
pub(crate) struct ArrayBuffers(Vec<(usize, compute::Buffer)>);

impl ArrayBuffers {
    /// An array that is not mutable gives a read-only buffer, which the host refuses where the kernel may write. So
    /// does every array if there is no `kernel`, as in a plan's run.
    pub(crate) fn new(kernel: Option<&compute::Kernel>, args: &[Arg<'_>]) -> Result<Self> {
        let mut buffers = Vec::new();
        let mut mutable = Vec::new();
        for (index, arg) in args.iter().enumerate() {
            let Arg::Array(arg) = arg else { continue };
            let array = arg.array.clone()?;
            if arg.is_mutable && kernel.is_some() {
                mutable.push(KernelArgument { parameter: index as u32, array });
            } else {
                buffers.push((index, array.to_buffer()?));
            }
        }
        if let Some(kernel) = kernel
            && !mutable.is_empty()
        {
            let indices = mutable.iter().map(|argument| argument.parameter as usize);
            buffers.extend(indices.zip(tensors::kernel_buffers(kernel, &mutable)?));
        }
        Ok(Self(buffers))
    }

    /// `arg` is the one at `index` of those that this was made from.
    pub(crate) fn lower<'a>(&'a self, index: usize, arg: Arg<'a>) -> TypedArg<'a> {
        match arg {
            Arg::Typed(typed) => typed,
            Arg::Array(ArrayArg { element, .. }) => {
                let (_, target) =
                    self.0.iter().find(|(at, _)| *at == index).expect("each array has a buffer");
                TypedArg::Pointer(TypedPointer { target, element, offset: 0 })
            }
        }
    }
}
