//! Runs a plan's steps in order through the SDK.

use warpbox::sys::compute::TypedArg;
use warpbox::{Argument, Buffer, Kernel, Module, Shape, Values};
use workloads::{Arg, Array, Check, Launch, Plan, Step};

use crate::Result;

/// A plan and its kernels.
pub struct Program {
    plan: Plan,
    kernels: Vec<Kernel>,
}

impl Program {
    pub fn load(plan: Plan) -> Result<Self> {
        let module = Module::from_ptx(plan.ptx())?;
        let kernels = plan.kernels.iter().map(|name| module.kernel(name)).collect::<warpbox::Result<_>>()?;
        Ok(Self { plan, kernels })
    }
}

/// One set of a program's arrays, and what the host has read from them.
pub struct Instance<'a> {
    program: &'a Program,
    /// An input's buffer is made by its upload.
    buffers: Vec<Option<Buffer<u8>>>,
    scalars: Vec<f32>,
    downloads: Vec<Option<Values<u8>>>,
}

/// One argument of a launch. Its numbers are plain, so they take the types of their parameters.
enum Value<'a> {
    Integer(i64),
    Real(f32),
    Buffer(&'a Buffer<u8>),
}

impl Argument for Value<'_> {
    fn to_arg(&self) -> warpbox::Arg<'_> {
        match *self {
            Self::Integer(value) => warpbox::Arg::Typed(TypedArg::Integer(value)),
            Self::Real(value) => warpbox::Arg::Typed(TypedArg::Real(value.into())),
            Self::Buffer(buffer) => buffer.to_arg(),
        }
    }
}

impl<'a> Instance<'a> {
    pub fn new(program: &'a Program) -> Result<Self> {
        let plan = &program.plan;
        let mut buffers = Vec::new();
        for (index, &bytes) in plan.arrays.iter().enumerate() {
            buffers.push(if plan.is_input(Array(index)) {
                None
            } else {
                Some(Buffer::zeroed(bytes as u64)?)
            });
        }
        Ok(Self {
            program,
            buffers,
            scalars: vec![0.0; plan.scalars],
            downloads: plan.downloads.iter().map(|_| None).collect(),
        })
    }

    pub fn run_whole(&mut self) -> Result<()> {
        self.run(|_| true)
    }

    pub fn run_without_downloads(&mut self) -> Result<()> {
        self.run(|step| !matches!(step, Step::Download { .. }))
    }

    pub fn run_resident(&mut self) -> Result<()> {
        self.run(|step| !matches!(step, Step::Upload { .. } | Step::Download { .. }))
    }

    fn run(&mut self, is_wanted: impl Fn(&Step) -> bool) -> Result<()> {
        let plan = &self.program.plan;
        for (_, step) in plan.steps.iter().filter(|(_, step)| is_wanted(step)) {
            match *step {
                Step::Upload { input, to } => {
                    self.buffers[to.0] = Some(Buffer::from_slice(plan.input(input))?)
                }
                Step::Fill { array, word } => {
                    self.buffer(array).raw().fill(&word.to_le_bytes()).map_err(warpbox::Error::from)?;
                }
                Step::Launch(ref launch) => self.launch(launch)?,
                Step::Fetch { from, to } => {
                    self.scalars[to.0] = bytemuck::pod_read_unaligned(&self.buffer(from).read(..4)?);
                }
                Step::Download { from, to } => self.downloads[to] = Some(self.buffer(from).read(..)?),
                Step::Broadcast(_) | Step::Send { .. } | Step::Record(_) | Step::Wait(_) => {}
            }
        }
        Ok(())
    }

    fn launch(&self, launch: &Launch) -> Result<()> {
        let args = launch.args.iter().map(|arg| match *arg {
            Arg::Int(value) => Value::Integer(value.into()),
            Arg::Real(value) => Value::Real(value),
            Arg::Array(array) => Value::Buffer(self.buffer(array)),
            Arg::Ratio(over, under) => Value::Real(self.scalars[over.0] / self.scalars[under.0]),
        });
        let args: Vec<Value> = args.collect();
        let shape = Shape::new(launch.shape.grid, launch.shape.block);
        Ok(self.program.kernels[launch.kernel].launch(shape, &args[..])?)
    }

    fn buffer(&self, array: Array) -> &Buffer<u8> {
        self.buffers[array.0].as_ref().expect("a plan uploads an input before using it")
    }

    /// Sets every result to NaN.
    pub fn scrub(&self) -> Result<()> {
        for check in &self.program.plan.checks {
            self.buffer(check.array).fill(0xff)?;
        }
        Ok(())
    }

    fn downloaded(&self, check: &Check) -> Option<&Values<u8>> {
        self.downloads[check.download?].as_ref()
    }

    /// Checks the results, reading only the elements that it needs, and forgets the downloads.
    pub fn check_sample(&mut self) -> Result<()> {
        for check in &self.program.plan.checks {
            match self.downloaded(check) {
                Some(bytes) => check.bytes(bytes)?,
                None => check.fetching(|range| {
                    let bytes = self.buffer(check.array).read(range.start as u64..range.end as u64);
                    bytes.map(Vec::from).map_err(|error| error.to_string())
                })?,
            }
        }
        self.downloads.fill_with(|| None);
        Ok(())
    }

    /// Checks the results, and returns the FNV-1a hash of all their bytes.
    pub fn check_and_digest(&self) -> Result<u64> {
        let mut digest = 0xcbf2_9ce4_8422_2325_u64;
        for check in &self.program.plan.checks {
            let bytes = match self.downloaded(check) {
                Some(bytes) => bytes,
                None => &self.buffer(check.array).read(..)?,
            };
            check.bytes(bytes)?;
            digest = bytes
                .iter()
                .fold(digest, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        }
        Ok(digest)
    }
}
