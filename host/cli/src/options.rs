//! The flags that `run` and `kernel run` share.

use std::path::PathBuf;
use std::time::Duration;

use warpbox_runtime::{Code, Compression, DeviceChoice, Isolation, Policy, Result, Runtime, Split, Variant};

use crate::files;
use crate::limit::{self, Settings};

#[derive(clap::Args)]
pub struct LimitFlags {
    #[arg(long = "limit", value_name = "NAME=VALUE", value_parser = limit::assignment, help = format!("Change a limit: {}", limit::names()))]
    assignments: Vec<String>,
}

impl LimitFlags {
    pub fn settings(&self) -> Settings {
        limit::settings(warpbox_cell::Command::Run, &self.assignments)
    }
}

#[derive(clap::Args)]
pub struct RemoteFlags {
    /// For remote devices: a copy of the lender's key file
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
    /// How the bytes to and from remote devices are compressed [default: auto]
    #[arg(long, value_name = "auto|off|lz4|zstd")]
    pub compression: Option<Compression>,
}

#[derive(clap::Args)]
pub struct RuntimeFlags {
    /// Where kernels run: auto (every GPU, else the CPU), cpu, cuda:N or remote:HOST:PORT, with `/4` for four partitions and
    /// `,memory=64MiB` to cap the memory of each. Repeat it for more devices
    #[arg(long = "device", value_name = "DEVICE", default_value = "auto")]
    devices: Vec<DeviceChoice>,
    /// What becomes of kernels that the guard refuses: shared (they are rejected) or dedicated (a GPU runs them
    /// as written, without checks)
    #[arg(long, default_value = "shared", value_name = "shared|dedicated")]
    isolation: Isolation,
    /// When one launch runs on several devices, if that is safe: auto (where it pays), always or never
    #[arg(long, default_value = "auto", value_name = "auto|always|never")]
    split: Split,
    /// How a launch's device is chosen: earliest-finish, round-robin, min-transfer-size or minmax-transfer-time
    #[arg(long, default_value = "earliest-finish", value_name = "NAME")]
    policy: Policy,
    /// Which checks kernels keep: auto (fewer, once that code is ready), checked (all) or lean (wait for that code)
    #[arg(long, default_value = "auto", value_name = "auto|checked|lean")]
    variant: Variant,
    /// The time limit for one launch [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = limit::time)]
    kernel_timeout: Option<Duration>,
    /// The quota for all buffers together, such as 1GiB [default: none]
    #[arg(long, value_name = "SIZE", value_parser = limit::size)]
    gpu_memory: Option<u64>,
    #[command(flatten)]
    remote: RemoteFlags,
    #[command(flatten)]
    limits: LimitFlags,
    /// Write a timeline for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Write the dependency graph as DOT
    #[arg(long, value_name = "FILE")]
    graph: Option<PathBuf>,
    /// Write totals as JSON
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
}

impl RuntimeFlags {
    pub fn settings(&self) -> Settings {
        let mut settings = self.limits.settings();
        settings.config.devices = self.devices.clone();
        settings.config.isolation = self.isolation;
        settings.config.split = self.split;
        settings.config.policy = self.policy;
        settings.config.variant = self.variant;
        settings.config.key_file = self.remote.key_file.clone();
        settings.config.compression = self.remote.compression.unwrap_or_default();
        settings.config.progress = true;
        settings.config.record = self.trace.is_some() || self.graph.is_some();
        settings.tenant.kernel_timeout = self.kernel_timeout.unwrap_or(settings.tenant.kernel_timeout);
        settings.tenant.gpu_memory = self.gpu_memory;
        settings
    }

    /// Runs `job` on a new runtime, and writes the reports however it ends.
    pub async fn with_runtime<T>(
        &self,
        settings: &Settings,
        job: impl AsyncFnOnce(&Runtime) -> Result<T>,
    ) -> Result<T> {
        // A report that cannot be written should not be found out after a long run.
        for path in [&self.trace, &self.graph, &self.stats].into_iter().flatten() {
            std::fs::File::options()
                .create(true)
                .append(true)
                .open(path)
                .map_err(|error| files::io_error("write", path, &error))?;
        }
        let runtime = Runtime::new(&settings.config)?;
        let result = job(&runtime).await;
        let reported = self.report(&runtime);
        result.and_then(|value| reported.map(|()| value))
    }

    fn report(&self, runtime: &Runtime) -> Result<()> {
        if let Some(path) = &self.stats {
            let json = serde_json::to_string_pretty(&runtime.stats())
                .map_err(|error| Code::Other.because(error.to_string()))?;
            files::write(path, &[json.as_bytes(), b"\n"])?;
        }
        if let Some(path) = &self.trace {
            files::write(path, &[runtime.trace().unwrap_or_default().as_bytes()])?;
        }
        if let Some(path) = &self.graph {
            files::write(path, &[runtime.graph().unwrap_or_default().as_bytes()])?;
        }
        Ok(())
    }
}
