//! Opens the devices that were chosen.

use std::num::NonZero;
use std::sync::Arc;

use warpbox_compile::Compiler;
use warpbox_cpu::Cpu;
use warpbox_cuda::{Cuda, Driver, GpuInfo, Survey};
use warpbox_device::{Code, Device, Error, Notify, Result};

use super::{Devices, remote};
use crate::config::{Config, DeviceChoice, Kind};

type Group = Vec<Box<dyn Device>>;

fn boxed(devices: Vec<impl Device>) -> Group {
    devices.into_iter().map(|device| Box::new(device) as Box<dyn Device>).collect()
}

impl Devices {
    pub fn open(config: &Config, compiler: &Arc<Compiler>, notify: &Notify) -> Result<Self> {
        let auto = [DeviceChoice::default()];
        let choices = if config.devices.is_empty() { &auto } else { &config.devices[..] };
        let cpus =
            choices.iter().filter(|choice| choice.kind == Kind::Cpu).map(|choice| choice.count.unwrap_or(1));
        let cpus = cpus.sum::<u32>().max(1);
        let mut groups = Vec::new();
        let mut taken = Vec::new();
        let mut lenders = remote::open_all(choices, config, compiler, notify)?.into_iter();
        for choice @ &DeviceChoice { ref kind, count, memory } in choices {
            if choice.is_remote() {
                let lender = lenders.next().expect("each choice of a lender was opened");
                groups.push(boxed(vec![lender]));
                continue;
            }
            let Some((driver, gpus)) = find_gpus(kind)? else {
                groups.push(open_cpus(choice, cpus, config, notify)?);
                continue;
            };
            for gpu in gpus {
                if taken.contains(&gpu.ordinal) {
                    return Err(Code::InvalidArgument.because(format!(
                        "cuda:{0} is chosen twice; to use it as two devices, say `cuda:{0}/2`",
                        gpu.ordinal
                    )));
                }
                taken.push(gpu.ordinal);
                let options = warpbox_cuda::Options {
                    memory_bytes: memory,
                    pinned_bytes: config.pinned_memory,
                    local_bytes: config.local_memory,
                    isolation: config.isolation,
                };
                let compiler = compiler.clone();
                let notify = notify.clone();
                groups.push(boxed(match count {
                    Some(count) => Cuda::open_partitions(driver, &gpu, count, options, compiler, notify)?,
                    None => vec![Cuda::open(driver, &gpu, options, compiler, notify)?],
                }));
            }
        }
        Self::new(groups)
    }
}

/// `all` CPU devices share the cores and the memory.
fn open_cpus(choice: &DeviceChoice, all: u32, config: &Config, notify: &Notify) -> Result<Group> {
    let whole = warpbox_cpu::Options::default();
    let options = warpbox_cpu::Options {
        threads: NonZero::new(whole.threads.get() / all as usize).unwrap_or(NonZero::<usize>::MIN),
        memory_bytes: choice.memory.unwrap_or(config.cpu_memory / u64::from(all)),
        ..whole
    };
    Ok(boxed(match choice.count {
        Some(count) => Cpu::open_siblings(count, options, notify)?,
        None => vec![Cpu::open(options, notify.clone())?],
    }))
}

/// `None` stands for the CPU.
fn find_gpus(kind: &Kind) -> Result<Option<(Driver, Vec<GpuInfo>)>> {
    let with_remedy = |error: Error| {
        error.code().because(format!("{}; see `warpbox doctor`, or use `--device cpu`", error.message()))
    };
    match *kind {
        Kind::Cpu | Kind::Remote(_) => Ok(None),
        Kind::Auto => match Survey::take().map_err(with_remedy)? {
            Survey::Gpus(driver, gpus) => Ok(Some((driver, gpus))),
            Survey::NoGpu(reason) => {
                tracing::info!(
                    "kernels run on the CPU, since {}; `--device cpu` silences this",
                    reason.message()
                );
                Ok(None)
            }
        },
        Kind::Cuda(ordinal) => find_gpu(ordinal).map(Some).map_err(with_remedy),
    }
}

fn find_gpu(ordinal: u32) -> Result<(Driver, Vec<GpuInfo>)> {
    let driver = Driver::load()?;
    let gpus = driver.gpus()?;
    let missing = || Code::NotFound.because(format!("there is no such GPU (the driver sees {})", gpus.len()));
    let gpu = gpus.get(ordinal as usize).ok_or_else(missing)?;
    gpu.check_supported()?;
    Ok((driver, vec![gpu.clone()]))
}
