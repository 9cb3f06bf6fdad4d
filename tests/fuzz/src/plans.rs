//! Records a random kernel in a plan, and runs that with shorter buffers and other scalars each time.
//!
//! Each run must end as the same launches do outside a plan. They have only the checks that their proofs leave, so
//! a proof that was wrongly reused lets an access stray, which the CPU device reports.

use pollster::block_on;
use rand::Rng;
use rand::rngs::SmallRng;
use warpbox_runtime::{
    Arg, Buffer, Code, Config, Kernel, Limits, Number, Plan, Pointer, Result, Runtime, Shape, Tenant,
    TypedArg, TypedPointer, Variant,
};

use crate::generate::{Generated, TALLY_BYTES};
use crate::kernels::scalar;
use crate::{Counts, count};

const RUNS: usize = 4;
/// A segment has at least two steps.
const LAUNCHES: usize = 2;
/// Each pointer starts this far into its buffer, since some accesses lie before it.
const LEAD: u64 = 1024;
const ROOMY: u64 = 8192;

pub(crate) struct Planner {
    runtime: Runtime,
}

impl Default for Planner {
    fn default() -> Self {
        let mut config = Config::default();
        config.devices = vec!["cpu".parse().expect("it is a device")];
        config.cache_directory = None;
        config.variant = Variant::Lean;
        Self { runtime: Runtime::new(&config).expect("the CPU device opens") }
    }
}

/// One run's arguments: the bytes of the tally, the fuel and each other buffer, and three scalars.
#[derive(Debug)]
struct Arguments {
    contents: Vec<Vec<u8>>,
    scalars: [u32; 3],
}

impl Arguments {
    fn roomy(generated: &Generated, random: &mut SmallRng) -> Self {
        let mut contents =
            vec![vec![0; TALLY_BYTES as usize], random.random_range(20..300u32).to_le_bytes().into()];
        for _ in 0..generated.pointers {
            contents.push((0..ROOMY / 4).flat_map(|_| (scalar(random) as u32).to_le_bytes()).collect());
        }
        Self { contents, scalars: [(); 3].map(|()| random.random_range(0..64)) }
    }

    /// Changes one thing, so that all else invites the reuse of a proof.
    fn change(&mut self, random: &mut SmallRng) {
        if random.random() {
            self.scalars[random.random_range(0..3)] = scalar(random) as u32;
        } else if let Some(bytes) = self.contents.get_mut(random.random_range(2..6)) {
            bytes.truncate(
                (LEAD + (random.random_range(0..ROOMY - LEAD) >> random.random_range(0..8))) as usize,
            );
        }
    }
}

/// The kernel's arguments, with these three for its scalars.
fn kernel_args<'a>(buffers: &'a [Buffer], scalars: [Arg<'a>; 3]) -> Vec<Arg<'a>> {
    let leading = buffers[..2].iter().map(Arg::from);
    let trailing = buffers[2..].iter().map(|target| Arg::Pointer(Pointer { target, offset: LEAD }));
    leading.chain(scalars).chain(trailing).collect()
}

struct Subject {
    tenant: Tenant,
    kernel: Kernel,
    shape: Shape,
}

impl Subject {
    fn record(&self, arguments: &Arguments) -> Result<Plan> {
        let mut recording = self.tenant.record();
        let inputs = arguments.contents.iter().map(|bytes| recording.buffer_input(bytes.len() as u64, None));
        let buffers = inputs.collect::<Result<Vec<_>>>()?;
        let numbers = [recording.number_input()?, recording.number_input()?, recording.number_input()?];
        for _ in 0..LAUNCHES {
            recording.launch(
                &self.kernel,
                self.shape,
                &kernel_args(&buffers, numbers.each_ref().map(Arg::Descriptor)),
            )?;
        }
        Ok(recording.finish())
    }

    /// The bytes of each buffer after the launches, made by the plan or else one by one.
    async fn run(
        &self,
        plan: Option<&Plan>,
        Arguments { contents, scalars }: &Arguments,
    ) -> Result<Vec<Vec<u8>>> {
        let mut buffers = Vec::new();
        for bytes in contents {
            buffers.push(self.tenant.buffer_from_bytes(bytes).await?);
        }
        if let Some(plan) = plan {
            let whole = |target| {
                TypedArg::Pointer(TypedPointer { pointer: Pointer { target, offset: 0 }, element: None })
            };
            let numbers = scalars.map(|value| TypedArg::Number(Number::Integer(value.into())));
            plan.run(&buffers.iter().map(whole).chain(numbers).collect::<Vec<_>>()).await?;
        } else {
            for _ in 0..LAUNCHES {
                let scalars = [Arg::U32(scalars[0]), Arg::U32(scalars[1]), Arg::U64(scalars[2].into())];
                self.kernel.launch(self.shape, &kernel_args(&buffers, scalars)).await?;
            }
        }
        let mut outcome = Ok(());
        while let Err(error) = self.tenant.synchronize().await {
            // A stray access is not a fault, and must not hide behind one.
            if outcome.is_ok() || error.code() != Code::KernelFault {
                outcome = Err(error);
            }
        }
        outcome?;
        let mut after = Vec::new();
        for buffer in buffers {
            after.push(buffer.read(0, buffer.size()).await?.to_vec());
        }
        Ok(after)
    }
}

impl Planner {
    pub fn compare(
        &self,
        generated: &Generated,
        random: &mut SmallRng,
        counts: &mut Counts,
    ) -> std::result::Result<(), String> {
        let tenant = self.runtime.tenant(Limits::default());
        let loading =
            async { tenant.module_from_ptx("random.ptx", &generated.text).await?.kernel("k").await };
        let kernel = block_on(loading).map_err(|error| error.to_string())?;
        let subject = Subject {
            tenant,
            kernel,
            shape: Shape { grid: [1; 3], block: generated.block, shared_bytes: 0 },
        };
        let is_repeatable = !generated.is_racy || subject.shape.threads() == 1;
        let mut arguments = Arguments::roomy(generated, random);
        let plan = subject.record(&arguments).map_err(|error| error.to_string())?;
        let before = self.runtime.stats().batched_launches;
        for _ in 0..RUNS {
            let outcome = |plan| match block_on(subject.run(plan, &arguments)) {
                Ok(bytes) => Ok(Some(bytes)),
                Err(error) if error.code() == Code::KernelFault => Ok(None),
                Err(error) => Err(format!("scalars {:?} ended in {error}", arguments.scalars)),
            };
            let planned = outcome(Some(&plan))?;
            if is_repeatable && planned != outcome(None)? {
                return Err(format!(
                    "with scalars {:?}, a plan differs from its launches",
                    arguments.scalars
                ));
            }
            count(
                counts,
                if planned.is_some() { "runs of plans that succeed" } else { "runs of plans that fault" },
                1,
            );
            arguments.change(random);
        }
        count(counts, "launches in segments", (self.runtime.stats().batched_launches - before) as usize);
        Ok(())
    }
}
