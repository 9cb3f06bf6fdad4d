//! Records a plan's calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warpbox_compile::Charge;
use warpbox_device::{Code, Error, Product, Result, Shape};
use warpbox_ptx::ElementType;
use warpbox_sched::BufferId;

use super::binding::MAX_BINDINGS;
use super::call::{Call, Extent, Launch, RecordedMatrix, RecordedNumber, RecordedPointer, View};
use super::{Input, Plan, Script, Slot};
use crate::blas::check_gemm;
use crate::context::Context;
use crate::launch::{Described, convert_number};
use crate::storage::Storage;
use crate::{Arg, Buffer, Descriptor, Kernel, Matrix, Number, Packed, TypedArg, convert_arguments};

/// The most calls in a plan. It can make as many temporaries.
pub const MAX_PLAN_STEPS: usize = 1 << 16;
pub const MAX_PLAN_INPUTS: usize = 1024;

/// About what a call takes in the host's memory, and each binding of it again, besides its arguments.
const CALL_BYTES: usize = 1024;
/// The same for each byte of a launch's parameters. A pointer takes 8 of those, and about 200 here.
const BYTES_PER_PARAM_BYTE: usize = 24;
const SLOT_BYTES: usize = 128;

static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);

/// A plan that is being recorded, from [`Tenant::record`](crate::Tenant::record).
///
/// Each call is checked as it would be outside a plan, and one that is refused is left out. A buffer that is neither
/// an input nor a temporary is *captured*: each run uses that very buffer, with the bytes that it has then.
pub struct Recording {
    context: Context,
    calls: Vec<Call>,
    slots: Vec<Slot>,
    inputs: Vec<Input>,
    temporaries: Vec<u64>,
    captured: Vec<Buffer>,
    slots_by_storage: FxHashMap<BufferId, usize>,
    /// The id of each number that is an input.
    numbers: Vec<u64>,
    charge: Charge,
}

fn past_limit(most: usize, what: &str) -> Error {
    Code::InvalidArgument
        .because(format!("a plan can have at most {most} {what}; record it as several plans"))
}

fn of_another_plan(what: &str) -> Error {
    Code::InvalidArgument
        .because(format!("this {what} stands for one of another plan; make one for this plan"))
}

impl Recording {
    pub(crate) fn new(context: &Context) -> Self {
        Self {
            context: context.clone(),
            calls: Vec::new(),
            slots: Vec::new(),
            inputs: Vec::new(),
            temporaries: Vec::new(),
            captured: Vec::new(),
            slots_by_storage: FxHashMap::default(),
            numbers: Vec::new(),
            charge: Charge::new(context.code().owner.clone()),
        }
    }

    /// A placeholder for the buffer that each run gives as its next argument. A run refuses other elements, unless
    /// those or `element` are bytes.
    pub fn buffer_input(&mut self, size: u64, element: Option<ElementType>) -> Result<Buffer> {
        self.check_inputs()?;
        let placeholder = self.placeholder(size, Slot::Input(self.inputs.len() - self.numbers.len()))?;
        self.inputs.push(Input::Buffer(element));
        Ok(placeholder)
    }

    /// An argument for kernels that stands for the number which each run gives as its next argument. That is
    /// converted as in [`Kernel::launch_typed`].
    pub fn number_input(&mut self) -> Result<Descriptor> {
        self.check_inputs()?;
        let id = NEXT_NUMBER.fetch_add(1, Relaxed);
        self.inputs.push(Input::Number);
        self.numbers.push(id);
        Ok(Descriptor(Described::Number(id)))
    }

    /// A placeholder for a temporary: a buffer that each run makes anew, as zeros.
    pub fn zeroed(&mut self, size: u64) -> Result<Buffer> {
        if self.temporaries.len() == MAX_PLAN_STEPS {
            return Err(past_limit(MAX_PLAN_STEPS, "temporaries"));
        }
        let placeholder = self.placeholder(size, Slot::Temporary(self.temporaries.len()))?;
        self.temporaries.push(size);
        Ok(placeholder)
    }

    /// Records [`Kernel::launch`].
    pub fn launch(&mut self, kernel: &Kernel, shape: Shape, args: &[Arg<'_>]) -> Result<()> {
        self.add_launch(kernel, shape, args.into(), false)
    }

    /// Records [`Kernel::launch_typed`].
    pub fn launch_typed(&mut self, kernel: &Kernel, shape: Shape, args: &[TypedArg<'_>]) -> Result<()> {
        self.add_launch(kernel, shape, convert_arguments(&kernel.prepared.valid, args)?, true)
    }

    /// Records [`Tenant::gemm`](crate::Tenant::gemm).
    pub fn gemm(&mut self, product: Product, a: Matrix<'_>, b: Matrix<'_>, c: Matrix<'_>) -> Result<()> {
        check_gemm(&self.context, product, [a, b, c])?;
        let matrices = [self.matrix(a)?, self.matrix(b)?, self.matrix(c)?];
        self.add(CALL_BYTES, 0, || Call::Product(product, Box::new(matrices)))
    }

    /// Records [`Buffer::write`]. The plan keeps a copy of `data`.
    pub fn write(&mut self, to: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        let mut view = self.view(&to.check_write(offset, data.len() as u64)?)?;
        view.part.get_or_insert(Extent { offset: 0, size: data.len() as u64 });
        self.add(CALL_BYTES, data.len(), || Call::Write { to: view, bytes: data.into() })
    }

    /// Records [`Buffer::fill`].
    pub fn fill(&mut self, to: &Buffer, pattern: &[u8]) -> Result<()> {
        to.check_fill(pattern)?;
        let to = self.view(to)?;
        self.add(CALL_BYTES, pattern.len(), || Call::Fill { to, pattern: pattern.into() })
    }

    /// Records [`Buffer::copy_from`].
    pub fn copy(&mut self, to: &Buffer, from: &Buffer) -> Result<()> {
        to.check_copy(from)?;
        let to = self.view(to)?;
        let from = self.view(from)?;
        self.add(CALL_BYTES, 0, || Call::Copy { to, from })
    }

    pub fn finish(self) -> Plan {
        let Self { context, calls, slots, inputs, temporaries, captured, charge, .. } = self;
        let script =
            Script { calls, slots, inputs, temporaries, bindings: Default::default(), _charge: charge };
        Plan { context, script: Arc::new(script), captured }
    }

    fn check_inputs(&self) -> Result<()> {
        if self.inputs.len() == MAX_PLAN_INPUTS {
            return Err(past_limit(MAX_PLAN_INPUTS, "inputs"));
        }
        Ok(())
    }

    fn placeholder(&mut self, size: u64, slot: Slot) -> Result<Buffer> {
        let storage = Storage::placeholder(&self.context, size)?;
        self.add_slot(storage.id, slot)?;
        Ok(Buffer::whole(&self.context, storage))
    }

    fn add_slot(&mut self, storage: BufferId, slot: Slot) -> Result<usize> {
        self.charge.add(SLOT_BYTES as u64)?;
        self.slots_by_storage.insert(storage, self.slots.len());
        self.slots.push(slot);
        Ok(self.slots.len() - 1)
    }

    /// Captures the buffer's storage, unless that has a slot.
    fn view(&mut self, buffer: &Buffer) -> Result<View> {
        let storage = &buffer.storage;
        let slot = match self.slots_by_storage.get(&storage.id) {
            Some(slot) => *slot,
            None if storage.is_placeholder() => return Err(of_another_plan("buffer")),
            None => {
                buffer.use_in(&self.context)?;
                let slot = self.add_slot(storage.id, Slot::Captured(self.captured.len()))?;
                self.captured.push(Buffer::whole(&self.context, storage.clone()));
                slot
            }
        };
        let part = Extent { offset: buffer.offset(), size: buffer.size() };
        Ok(View { slot, part: (part.size != storage.size).then_some(part), writable: buffer.writable })
    }

    fn matrix(
        &mut self,
        Matrix { data, transposed, row_stride, batch_stride }: Matrix,
    ) -> Result<RecordedMatrix> {
        Ok(RecordedMatrix { view: self.view(data)?, transposed, row_stride, batch_stride })
    }

    /// `bytes` is what the call and each of its bindings take, and `data_bytes` what only the call does.
    fn add(&mut self, bytes: usize, data_bytes: usize, call: impl FnOnce() -> Call) -> Result<()> {
        if self.calls.len() == MAX_PLAN_STEPS {
            return Err(past_limit(MAX_PLAN_STEPS, "steps"));
        }
        self.charge.add(((1 + MAX_BINDINGS) * bytes + data_bytes) as u64)?;
        self.calls.push(call());
        Ok(())
    }

    fn add_launch(
        &mut self,
        kernel: &Kernel,
        shape: Shape,
        mut args: SmallVec<[Arg<'_>; 8]>,
        is_typed: bool,
    ) -> Result<()> {
        if !Arc::ptr_eq(&kernel.context().invocation.tenant, &self.context.invocation.tenant) {
            return Err(Code::AccessDenied.because("this kernel belongs to another tenant"));
        }
        let valid = &kernel.prepared.valid;
        let mut numbers = Vec::new();
        for (argument, arg) in args.iter_mut().enumerate().take(valid.kernel().params.len()) {
            let Arg::Descriptor(Descriptor(Described::Number(id))) = arg else { continue };
            let number = self.numbers.binary_search(id).map_err(|_| of_another_plan("number"))?;
            numbers.push(RecordedNumber { argument, number });
            // Zero suits every parameter that any number does.
            *arg = convert_number(valid, argument, Number::Integer(0))?;
        }
        let Packed { params, bindings, buffers, tensor_maps, .. } =
            Packed::new(valid, shape, &args, self.context.engine.devices.max_shared_bytes())?;
        let mut pointers = Vec::new();
        for (binding, buffer) in bindings.iter().zip(buffers) {
            let position = binding.position;
            let address = params[position as usize..].first_chunk().expect("a pointer lies there");
            let offset = u64::from_le_bytes(*address) - binding.address;
            let view = self
                .view(buffer)
                .map_err(|error| error.with("argument", valid.kernel().param_at(position)))?;
            pointers.push(RecordedPointer { position, view, offset });
        }
        let instance = kernel.instance().cloned();
        let uses_data = instance.is_some() || !valid.kernel().variables.is_empty();
        let data =
            kernel.module.0.data.as_ref().filter(|_| uses_data).map(|data| self.view(data)).transpose()?;
        let bytes = CALL_BYTES
            + BYTES_PER_PARAM_BYTE * params.len()
            + valid.global_accesses()
            + valid.private_accesses();
        let kernel = kernel.prepared.clone();
        let launch =
            Launch { kernel, instance, shape, params, pointers, numbers, tensor_maps, data, is_typed };
        self.add(bytes, 0, || Call::Launch(Box::new(launch)))
    }
}
