//! The CUDA device on a real GPU. Every test is ignored unless it is asked for, and then fails without one.
//!
//! `run.sh device` runs them. By hand, build `warpbox` in the same profile, since it is their compile helper, set
//! the variables of [`ENVIRONMENT`], and pass `--ignored`.

mod memory;
mod partitions;
mod rig;
mod segments;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rig::Rig;
use warpbox_compile::{Cache, Compiler, Limits, Toolkit};
use warpbox_cuda::{Cuda, Driver, ENVIRONMENT, GpuInfo, Options};
use warpbox_device::{Isolation, Result};

const OPTIONS: Options = Options {
    memory_bytes: None,
    pinned_bytes: 64 << 20,
    local_bytes: warpbox_ptx::DEFAULT_LOCAL_BYTES,
    isolation: Isolation::Shared,
};

struct Machine {
    driver: Driver,
    gpu: GpuInfo,
    compiler: Arc<Compiler>,
    /// Tests fill the GPU and time it, so they take turns.
    _turn: MutexGuard<'static, ()>,
}

/// The `warpbox` of the bundle, or else the one that cargo has built beside the tests' `deps` folder.
fn compile_helper() -> PathBuf {
    let folder = match std::env::var_os("WARPBOX_TEST_BUNDLE") {
        Some(bundle) => PathBuf::from(bundle),
        None => std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned(),
    };
    folder.join("warpbox")
}

impl Machine {
    fn take() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock();
        for (name, value) in ENVIRONMENT {
            assert!(std::env::var_os(name).is_some(), "set {name}={value} for these tests");
        }
        let driver = Driver::load().expect("these tests need an NVIDIA driver");
        let gpu = driver.gpus().unwrap().into_iter().next().expect("these tests need an NVIDIA GPU");
        let compiler = Compiler {
            toolkit: Toolkit::from_environment(),
            cache: Cache::open(None),
            limits: Limits { time: Duration::from_secs(60), memory_bytes: 4 << 30 },
            helper: compile_helper(),
        };
        Self { driver, gpu, compiler: Arc::new(compiler), _turn: turn }
    }

    fn whole(&self) -> Rig {
        let compiler = self.compiler.clone();
        Rig::new(Cuda::open(self.driver, &self.gpu, OPTIONS, compiler, Arc::new(|| ())).unwrap())
    }

    fn partitions(&self, count: u32, cap: Option<u64>) -> Result<Vec<Rig>> {
        let compiler = self.compiler.clone();
        let notify = Arc::new(|| ());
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
