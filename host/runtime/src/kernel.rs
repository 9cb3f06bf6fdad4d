//! Kernels, and the checking of a launch's shape and arguments.

use std::sync::Arc;
use std::time::Duration;

use smallvec::{SmallVec, smallvec};
use warpbox_device::{Code as ErrorCode, Error, Launch, Parts, Program, Result, Shape};
use warpbox_ptx::ir::Param;
use warpbox_ptx::{Binding, Effect, ParameterKind, Target, Valid};
use warpbox_sched::{Access, Mode};

use crate::job::{Promise, Task};
use crate::tenant::{Context, MAX_THREADS_PER_BLOCK};
use crate::{Buffer, Module};

const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];

/// A part of a grid must end soon even if no thread lives long enough to poll. So it holds about
/// this many instructions between polls, which is a few milliseconds of a large GPU.
const PART_WORK: u64 = 1 << 36;
/// Yet it has enough blocks that draining the GPU between parts costs little, and no more than a
/// GPU can start in a few milliseconds.
const PART_BLOCKS: std::ops::RangeInclusive<u64> = 1 << 16..=1 << 22;

/// A launch within these has no loop, and runs in one wave of a few microseconds.
const BRIEF_WORK: u64 = 512;
const BRIEF_THREADS: u64 = 1 << 14;
const BRIEF_SHARED_BYTES: u32 = 4096;

/// What the PTX says of a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    pub kind: ParameterKind,
    pub size: u32,
}

/// An address inside a buffer, or at its end. The kernel can reach all of the buffer from it.
#[derive(Clone, Copy)]
pub struct Pointer<'a> {
    pub target: &'a Buffer,
    pub offset: u64,
}

/// One for each of a kernel's parameters, of that parameter's size.
#[derive(Clone)]
#[non_exhaustive]
pub enum Arg<'a> {
    Pointer(Pointer<'a>),
    /// A pointer that the kernel must not follow.
    Null,
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    U64(u64),
    F32(f32),
    F64(f64),
    /// A structure passed by value, and the position in it of each pointer to fill in.
    Packed(&'a [u8], Vec<(u32, Pointer<'a>)>),
}

impl<'a> From<&'a Buffer> for Arg<'a> {
    fn from(target: &'a Buffer) -> Self {
        Self::Pointer(Pointer { target, offset: 0 })
    }
}

/// A kernel as the device has it.
pub(crate) struct Code {
    valid: Arc<Valid>,
    program: Program,
    work_between_polls: u64,
    /// The ranges of the module's variables that it uses.
    variables: Vec<(u64, u64, Mode)>,
}

fn mode(effect: Effect) -> Option<Mode> {
    match (effect.reads, effect.writes) {
        (true, true) => Some(Mode::Update),
        (true, false) => Some(Mode::Read),
        (false, true) => Some(Mode::Write),
        (false, false) => None,
    }
}

impl Code {
    pub fn new(valid: Arc<Valid>, program: Program, work_between_polls: u64) -> Self {
        let variable = |(target, effect)| match target {
            Target::Data { start, size, .. } => Some((start, size, mode(effect)?)),
            Target::Argument(_) => None,
        };
        let variables = valid.effects().filter_map(variable).collect();
        Self { valid, program, work_between_polls, variables }
    }
}

/// It keeps its module loaded.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) module: Module,
    pub(crate) code: Arc<Code>,
}

/// A launch as it is being put together.
struct Draft {
    launch: Launch,
    accesses: SmallVec<[Access; 3]>,
}

impl Kernel {
    fn context(&self) -> &Context {
        &self.module.0.context
    }

    pub fn parameters(&self) -> Vec<Parameter> {
        let valid = &self.code.valid;
        valid
            .kernel()
            .params
            .iter()
            .map(|param| Parameter { kind: valid.parameter_kind(param), size: param.layout.size })
            .collect()
    }

    /// Queues a launch. This waits only while the tenant's queue is full.
    pub async fn launch(&self, shape: Shape, args: &[Arg<'_>]) -> Result<()> {
        if let Some((task, accesses)) = self.task(shape, args)? {
            self.context().room(0).await;
            self.context().submit(task, accesses, None);
        }
        Ok(())
    }

    /// The same, and measures how long the kernel runs.
    pub async fn launch_timed(&self, shape: Shape, args: &[Arg<'_>]) -> Result<Timing> {
        let (task, accesses) = self.task(shape, args)?.unwrap_or((Task::Wait, SmallVec::new()));
        let context = self.context().clone();
        context.room(0).await;
        Ok(Timing { promise: context.promise(task, accesses), context })
    }

    /// `None` for an empty grid.
    fn task(&self, shape: Shape, args: &[Arg]) -> Result<Option<(Task, SmallVec<[Access; 3]>)>> {
        let (code, kernel, data) = (&self.code, self.code.valid.kernel(), self.module.0.data.as_ref());
        self.check_shape(shape)?;
        if args.len() != kernel.params.len() {
            return Err(self.invalid(format!(
                "takes {} arguments, but was given {}",
                kernel.params.len(),
                args.len()
            )));
        }
        let (program, params) = (code.program.clone(), smallvec![0; kernel.param_bytes()]);
        let launch = Launch {
            program,
            shape,
            params,
            bindings: SmallVec::new(),
            data: data.map_or(0, Buffer::address),
            is_brief: self.is_brief(shape),
        };
        let variables = code
            .variables
            .iter()
            .filter_map(|&(start, size, mode)| Some(data?.part(start, size).access(mode)));
        let mut draft = Draft { launch, accesses: variables.collect() };
        for (index, (param, arg)) in kernel.params.iter().zip(args).enumerate() {
            self.pass(&mut draft, index, param, arg).map_err(|error| error.with("argument", index))?;
        }
        if shape.grid.contains(&0) {
            return Ok(None);
        }
        let shared_bytes = u64::from(kernel.shared_bytes + shape.shared_bytes);
        let block_work = shape.threads().next_multiple_of(32) * code.work_between_polls + shared_bytes * 8;
        let parts = Parts::new(
            shape.grid,
            (PART_WORK / block_work.max(1)).clamp(*PART_BLOCKS.start(), *PART_BLOCKS.end()),
        );
        Ok(Some((
            Task::Launch { launch: Arc::new(draft.launch), parts, kernel: code.valid.clone() },
            draft.accesses,
        )))
    }

    fn is_brief(&self, shape: Shape) -> bool {
        let threads = shape.grid.iter().fold(shape.threads(), |product, &n| product.saturating_mul(n.into()));
        self.code.work_between_polls <= BRIEF_WORK
            && threads <= BRIEF_THREADS
            && shape.shared_bytes <= BRIEF_SHARED_BYTES
    }

    fn invalid(&self, complaint: String) -> Error {
        let name = &self.code.valid.kernel().name;
        ErrorCode::InvalidArgument.because(format!("kernel `{name}` {complaint}")).with("kernel", name)
    }

    fn check_shape(&self, shape @ Shape { grid, block, .. }: Shape) -> Result<()> {
        let (kernel, threads) = (self.code.valid.kernel(), shape.threads());
        let exceeds =
            |sizes: [u32; 3], most: [u32; 3]| sizes.iter().zip(most).any(|(size, most)| *size > most);
        let most_threads = kernel.bounds.max_threads.unwrap_or(MAX_THREADS_PER_BLOCK);
        let most_shared = self.context().engine.device.info().max_shared_bytes;
        let complaint = match kernel.bounds.exact_block {
            _ if exceeds(grid, MAX_GRID) => {
                format!("cannot have the grid {grid:?}; the largest is {MAX_GRID:?}")
            }
            Some(exact) if exact != block => {
                format!("was compiled for blocks of exactly {exact:?}, not {block:?}")
            }
            _ if threads == 0 || threads > most_threads.into() || exceeds(block, MAX_BLOCK) => {
                format!(
                    "cannot have the block {block:?}; it takes 1 to {most_threads} threads, within {MAX_BLOCK:?}"
                )
            }
            _ if u64::from(kernel.shared_bytes) + u64::from(shape.shared_bytes) > most_shared.into() => {
                format!(
                    "needs {} static and {} dynamic bytes of shared memory, and a block can have {most_shared} in all",
                    kernel.shared_bytes, shape.shared_bytes
                )
            }
            _ => return Ok(()),
        };
        Err(self.invalid(complaint))
    }

    fn pass(&self, draft: &mut Draft, index: usize, param: &Param, arg: &Arg) -> Result<()> {
        let integer = |bits: u64, size: usize| (bits.to_le_bytes(), size, "an integer", Some(false));
        let (word, size, given, is_float) = match *arg {
            Arg::Pointer(_) => ([0; 8], 8, "a buffer", Some(false)),
            Arg::Null => ([0; 8], 8, "a null pointer", Some(false)),
            Arg::I8(value) => integer(value as u64, 1),
            Arg::U8(value) => integer(value.into(), 1),
            Arg::I16(value) => integer(value as u64, 2),
            Arg::U16(value) => integer(value.into(), 2),
            Arg::I32(value) => integer(value as u64, 4),
            Arg::U32(value) => integer(value.into(), 4),
            Arg::I64(value) => integer(value as u64, 8),
            Arg::U64(value) => integer(value, 8),
            Arg::F32(value) => (u64::from(value.to_bits()).to_le_bytes(), 4, "a float", Some(true)),
            Arg::F64(value) => (value.to_le_bytes(), 8, "a float", Some(true)),
            Arg::Packed(bytes, _) => ([0; 8], bytes.len(), "a structure", None),
        };
        // Bits of no stated type take anything, and a half is passed as its bits.
        let stated = param.ty.filter(|ty| !ty.is_untyped() && ty.bits() >= 32);
        let is_wrong_kind = stated.zip(is_float).is_some_and(|(ty, is_float)| ty.is_float() != is_float);
        if size != param.layout.size as usize || is_wrong_kind {
            let wanted = match self.code.valid.parameter_kind(param) {
                ParameterKind::Pointer => "a buffer".into(),
                ParameterKind::Integer => format!("an integer of {} bytes", param.layout.size),
                ParameterKind::Floating => format!("a float of {} bytes", param.layout.size),
                _ => format!("a value of {} bytes", param.layout.size),
            };
            return Err(self.invalid(format!(
                "takes {wanted} as argument {index}, but was given {given} of {size} bytes"
            )));
        }
        let place = &mut draft.launch.params[param.bytes()];
        match arg {
            Arg::Pointer(pointer) => self.bind(draft, index, param.offset, *pointer),
            Arg::Packed(bytes, pointers) => {
                place.copy_from_slice(bytes);
                let mut pointers = pointers.clone();
                pointers.sort_by_key(|(position, _)| *position);
                pointers.into_iter().try_for_each(|(position, pointer)| {
                    if position.saturating_add(8) > param.layout.size {
                        return Err(self.invalid(format!(
                            "has no room for a pointer at byte {position} of argument {index}"
                        )));
                    }
                    self.bind(draft, index, param.offset + position, pointer)
                })
            }
            _ => {
                place.copy_from_slice(&word[..size]);
                Ok(())
            }
        }
    }

    /// Puts a pointer at `position` in the parameters, and lets the launch reach its buffer.
    fn bind(
        &self,
        draft: &mut Draft,
        index: usize,
        position: u32,
        Pointer { target, offset }: Pointer,
    ) -> Result<()> {
        target.check_owner(self.context())?;
        let Draft { launch, accesses } = draft;
        if !position.is_multiple_of(8) || launch.bindings.last().is_some_and(|last| last.position == position)
        {
            return Err(self.invalid(format!(
                "needs the pointers in argument {index} at distinct multiples of 8 bytes"
            )));
        }
        if offset > target.size() {
            return Err(self.invalid(format!(
                "was given offset {offset} in a buffer of {} bytes as argument {index}",
                target.size()
            )));
        }
        launch.params[position as usize..][..8].copy_from_slice(&(target.address() + offset).to_le_bytes());
        let effect = self.code.valid.effect(Target::Argument(position));
        let writes = effect.writes && target.writable;
        launch.bindings.push(Binding {
            position,
            address: target.address(),
            size: target.size(),
            writable: writes,
        });
        accesses.extend(mode(Effect { writes, ..effect }).map(|mode| target.access(mode)));
        Ok(())
    }
}

/// From [`Kernel::launch_timed`].
#[derive(Clone)]
pub struct Timing {
    context: Context,
    promise: Promise,
}

impl Timing {
    /// Waits for the launch, and returns how long it ran on the device, or its error.
    pub async fn elapsed(&self) -> Result<Duration> {
        let look =
            || Some(self.promise.lock().as_ref()?.as_ref().map(|fruit| fruit.elapsed).map_err(Error::clone));
        self.context.until(look).await.inspect_err(|error| self.context.account.reported(error))
    }
}
