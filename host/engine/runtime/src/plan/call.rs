//! One recorded call, and how it is made with given buffers and numbers.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use warpbox_device::{Product, Result, Shape, TensorMap};
use warpbox_ptx::Target;
use warpbox_sched::Mode;

use crate::blas::{gemm, gemm_step};
use crate::buffer::FillWord;
use crate::checked::Label;
use crate::context::Context;
use crate::fallback::Instance;
use crate::launch::{Runner, Submission, check_output, convert_number};
use crate::prepared::Prepared;
use crate::step::{Action, Step};
use crate::{Buffer, Matrix, Number, Packed, Pointer};

pub(super) enum Call {
    Launch(Box<Launch>),
    Product(Product, Box<[RecordedMatrix; 3]>),
    Write { to: View, bytes: Box<[u8]> },
    Fill { to: View, pattern: Box<[u8]> },
    Copy { to: View, from: View },
}

/// A view of the buffer in a slot.
#[derive(Clone, Copy)]
pub(super) struct View {
    pub slot: usize,
    /// `None` for all of it, whatever its size.
    pub part: Option<Extent>,
    pub writable: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub offset: u64,
    pub size: u64,
}

pub(super) struct Launch {
    pub kernel: Arc<Prepared>,
    /// Set if it runs as written.
    pub instance: Option<Arc<Instance>>,
    pub shape: Shape,
    /// Without the pointers and the plan's numbers.
    pub params: SmallVec<[u8; 64]>,
    /// In order of position.
    pub pointers: Vec<RecordedPointer>,
    pub numbers: Vec<RecordedNumber>,
    pub tensor_maps: Vec<(u32, Arc<TensorMap>)>,
    /// The module's variables, if the kernel uses any.
    pub data: Option<View>,
    pub is_typed: bool,
}

pub(super) struct RecordedPointer {
    pub position: u32,
    pub view: View,
    pub offset: u64,
}

pub(super) struct RecordedNumber {
    /// The index of its parameter, and its index among the plan's numbers.
    pub argument: usize,
    pub number: usize,
}

pub(super) struct RecordedMatrix {
    pub view: View,
    pub transposed: bool,
    pub row_stride: u64,
    pub batch_stride: u64,
}

/// What one run puts in a plan's blanks.
pub(super) struct Frame<'a> {
    pub context: &'a Context,
    /// By slot.
    pub buffers: SmallVec<[&'a Buffer; 8]>,
    pub numbers: SmallVec<[Number; 4]>,
}

impl Frame<'_> {
    fn resolve(&self, View { slot, part, writable }: View) -> Result<Buffer> {
        let whole = self.buffers[slot];
        let mut view = match part {
            Some(Extent { offset, size }) => whole.slice(offset, size)?,
            None => whole.clone(),
        };
        view.context = self.context.clone();
        view.writable &= writable;
        Ok(view)
    }
}

fn matrices<'a>(recorded: &[RecordedMatrix; 3], buffers: &'a [Buffer]) -> [Matrix<'a>; 3] {
    std::array::from_fn(|index| {
        let RecordedMatrix { transposed, row_stride, batch_stride, .. } = recorded[index];
        Matrix { data: &buffers[index], transposed, row_stride, batch_stride }
    })
}

impl Call {
    /// In the order in which [`Self::bind`] and [`Self::make`] take their buffers.
    fn views(&self) -> SmallVec<[View; 4]> {
        match self {
            Self::Launch(launch) => {
                launch.pointers.iter().map(|pointer| pointer.view).chain(launch.data).collect()
            }
            Self::Product(_, matrices) => matrices.iter().map(|matrix| matrix.view).collect(),
            Self::Write { to, .. } | Self::Fill { to, .. } => smallvec![*to],
            Self::Copy { to, from } => smallvec![*to, *from],
        }
    }

    fn buffers(&self, frame: &Frame) -> Result<SmallVec<[Buffer; 4]>> {
        self.views().into_iter().map(|view| frame.resolve(view)).collect()
    }

    /// The slots that it may write to.
    pub fn outputs(&self) -> SmallVec<[usize; 4]> {
        match self {
            Self::Launch(launch) => {
                launch.outputs().filter(|view| view.writable).map(|view| view.slot).collect()
            }
            Self::Product(_, matrices) => smallvec![matrices[2].view.slot],
            Self::Write { to, .. } | Self::Fill { to, .. } | Self::Copy { to, .. } => smallvec![to.slot],
        }
    }

    /// Whether it may write to variables that only the device has.
    pub fn has_hidden_state(&self) -> bool {
        matches!(self, Self::Launch(launch) if launch.instance.as_ref().is_some_and(|instance| instance.has_state()))
    }

    pub fn numbers(&self) -> impl Iterator<Item = usize> {
        let numbers = if let Self::Launch(launch) = self { &launch.numbers[..] } else { &[] };
        numbers.iter().map(|recorded| recorded.number)
    }

    /// Checks it for this frame. If it is short there, it is proved too, and given as a step.
    pub async fn bind(&self, frame: &Frame<'_>, label: Label) -> Result<Option<Step>> {
        let context = frame.context;
        let buffers = self.buffers(frame)?;
        let action = match self {
            Self::Launch(launch) => return launch.submission(frame, &buffers, label)?.into_step().await,
            Self::Product(product, recorded) => {
                return gemm_step(context, *product, matrices(recorded, &buffers), label).await;
            }
            Self::Write { bytes, .. } => buffers[0].check_write(0, bytes.len() as u64).map(|_| None)?,
            Self::Fill { pattern, .. } => {
                let to = buffers[0].access(Mode::Replace);
                buffers[0].check_fill(pattern)?.map(|FillWord { pattern, width }| Action::Fill {
                    to,
                    pattern,
                    width,
                })
            }
            Self::Copy { .. } => {
                let to = &buffers[0];
                let from = &buffers[1];
                to.check_copy(from)?;
                let copy = Action::Copy { to: to.access(Mode::Replace), from: from.access(Mode::Source) };
                (!to.overlaps(from)).then_some(copy)
            }
        };
        let action = action.filter(|_| context.joins_steps());
        Ok(action.and_then(|action| Step::transfer(action, buffers[0].size(), &context.engine.devices)))
    }

    /// Makes it as it would be made outside a plan.
    pub async fn make(&self, frame: &Frame<'_>, label: Label) -> Result<()> {
        let buffers = self.buffers(frame)?;
        match self {
            Self::Launch(launch) => launch.submission(frame, &buffers, label)?.submit().await.map(drop),
            Self::Product(product, recorded) => {
                gemm(frame.context, *product, matrices(recorded, &buffers), label).await
            }
            Self::Write { bytes, .. } => buffers[0].write(0, bytes).await,
            Self::Fill { pattern, .. } => buffers[0].fill(pattern).await,
            Self::Copy { .. } => buffers[0].copy_from(&buffers[1]).await,
        }
    }
}

impl Launch {
    /// The views through which its kernel has code to write.
    fn outputs(&self) -> impl Iterator<Item = View> {
        let valid = &self.kernel.valid;
        let is_written = |pointer: &&RecordedPointer| valid.effect(Target::Argument(pointer.position)).writes;
        let writes_data =
            valid.effects().any(|(target, effect)| matches!(target, Target::Data { .. }) && effect.writes);
        let data = self.data.filter(|_| writes_data);
        self.pointers.iter().filter(is_written).map(|pointer| pointer.view).chain(data)
    }

    fn submission<'a>(
        &'a self,
        frame: &'a Frame<'_>,
        buffers: &'a [Buffer],
        label: Label,
    ) -> Result<Box<Submission<'a>>> {
        let valid = &self.kernel.valid;
        let mut packed = Packed::of_bytes(valid, self.params.clone());
        packed.tensor_maps.clone_from(&self.tensor_maps);
        for (&RecordedPointer { position, offset, .. }, target) in self.pointers.iter().zip(buffers) {
            let pointer = Pointer { target, offset };
            if self.is_typed {
                check_output(valid, position, pointer)?;
            }
            let index = valid.kernel().param_at(position);
            packed.bind(index, position, pointer).map_err(|error| error.with("argument", index))?;
        }
        for &RecordedNumber { argument, number } in &self.numbers {
            let value = convert_number(valid, argument, frame.numbers[number])?;
            packed.pass(argument, &valid.kernel().params[argument], &value)?;
        }
        let data = buffers.get(self.pointers.len());
        let mut submission = Submission::new(frame.context, &self.kernel, self.shape, packed, data)?;
        submission.checked.label = label;
        if let Some(instance) = &self.instance {
            submission.runner = Runner::AsWritten(instance);
        }
        Ok(submission)
    }
}
