//! The CUDA device on a real GPU. Without one, it says so and passes. An argument picks tests by name.

mod memory;
mod partitions;
mod replay;
mod rig;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use rig::Rig;
use warpbox_compile::{Cache, Compiler, HELPER_ARGUMENT, Limits, Toolkit, run_helper};
use warpbox_cuda::{Cuda, Driver, ENVIRONMENT, GpuInfo, Options};
use warpbox_device::{Isolation, Result};

const OPTIONS: Options = Options { memory_bytes: None, pinned_bytes: 64 << 20, isolation: Isolation::Shared };

struct Machine {
    driver: Driver,
    gpu: GpuInfo,
    compiler: Arc<Compiler>,
}

impl Machine {
    fn whole(&self) -> Rig {
        let compiler = self.compiler.clone();
        Rig::new(Cuda::open(self.driver, &self.gpu, OPTIONS, compiler, Arc::new(|| ())).unwrap())
    }

    fn partitions(&self, count: u32, cap: Option<u64>) -> Result<Vec<Rig>> {
        let (compiler, notify) = (self.compiler.clone(), Arc::new(|| ()));
        let all = Cuda::open_partitions(
            self.driver,
            &self.gpu,
            count,
            Options { memory_bytes: cap, ..OPTIONS },
            compiler,
            notify,
        )?;
        Ok(all.into_iter().map(Rig::new).collect())
    }
}

macro_rules! named {
    ($($test:path),* $(,)?) => { [$((stringify!($test), $test as fn(&Machine))),*] };
}

fn main() -> ExitCode {
    let (arguments, program) =
        (std::env::args().skip(1).collect::<Vec<_>>(), std::env::current_exe().unwrap());
    if arguments.first().is_some_and(|first| first == HELPER_ARGUMENT) {
        return run_helper();
    }
    if ENVIRONMENT.iter().any(|(name, _)| std::env::var_os(name).is_none()) {
        let status = std::process::Command::new(program)
            .args(arguments)
            .envs(ENVIRONMENT.iter().copied())
            .status()
            .unwrap();
        return ExitCode::from(u8::from(!status.success()));
    }
    let found =
        Driver::load().ok().and_then(|driver| Some((driver, driver.gpus().ok()?.into_iter().next()?)));
    let Some((driver, gpu)) = found else {
        eprintln!("skipped: the CUDA device's tests need an NVIDIA GPU");
        return ExitCode::SUCCESS;
    };
    let limits = Limits { time: Duration::from_secs(60), memory_bytes: 4 << 30 };
    let compiler =
        Compiler { toolkit: Toolkit::from_environment(), cache: Cache::open(None), limits, helper: program };
    let machine = Machine { driver, gpu, compiler: Arc::new(compiler) };
    let tests = named![
        partitions::are_equal_or_refused,
        partitions::run_side_by_side,
        partitions::share_memory_and_staging,
        partitions::load_code_while_another_is_busy,
        memory::can_be_filled_again_in_other_sizes_while_a_kernel_runs,
        replay::gives_the_sequential_result,
        replay::reports_each_fault_every_time,
        replay::leaves_out_timed_and_cancelled_launches,
        replay::outlives_unloaded_kernels,
        replay::does_not_wait_for_other_kernels,
        replay::is_faster,
    ];
    let filter = arguments.iter().find(|argument| !argument.starts_with('-')).map_or("", String::as_str);
    let mut has_failed = false;
    for (name, test) in tests.into_iter().filter(|(name, _)| name.contains(filter)) {
        let has_passed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(&machine))).is_ok();
        println!("test {name} ... {}", if has_passed { "ok" } else { "FAILED" });
        has_failed |= !has_passed;
    }
    ExitCode::from(u8::from(has_failed))
}
