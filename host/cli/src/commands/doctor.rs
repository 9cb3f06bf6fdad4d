//! `warpbox doctor`

use std::path::PathBuf;
use std::process::ExitCode;

use bytesize::ByteSize;
use warpbox_compile::{Compiler, CudaOptions};
use warpbox_cuda::{ComputeMode, Cublas, Driver, GpuInfo, Survey};
use warpbox_project::LANGUAGES;
use warpbox_runtime::{DeviceChoice, Result, Runtime};

use crate::files;
use crate::limit::default_settings;

#[derive(clap::Args)]
pub struct Arguments {
    /// Try this lender too. Repeat it for more
    #[arg(long = "device", value_name = "remote:HOST:PORT", value_parser = remote, requires = "key_file")]
    lenders: Vec<DeviceChoice>,
    /// A copy of the lender's key file
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

fn remote(text: &str) -> std::result::Result<DeviceChoice, &'static str> {
    text.parse().ok().filter(DeviceChoice::is_remote).ok_or("expected remote:HOST:PORT")
}

/// What is missing is no failure: all of it is optional. But a lender that was asked for must answer.
pub fn main(arguments: &Arguments) -> Result<ExitCode> {
    let compiler = default_settings().config.compiler();
    let driver = Driver::load();
    let version = driver.as_ref().ok().map(|driver| driver.version);
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    // The CPU device gets half of what the process may use.
    let memory = default_settings().config.cpu_memory;
    let mut rows = vec![
        ("warpbox".to_owned(), env!("CARGO_PKG_VERSION").to_owned()),
        ("cpu".into(), format!("{threads} threads, {} of memory", ByteSize(memory))),
    ];
    rows.extend(gpus(driver));
    rows.extend(
        [
            ("NVRTC", nvrtc(&compiler)),
            ("ptxas", ptxas(&compiler, version)),
            ("cuBLAS", cublas(&compiler, version)),
            ("cache", cache(&compiler)),
        ]
        .map(|(name, text)| (name.into(), text)),
    );
    let here = std::path::absolute(".").unwrap_or_default();
    rows.extend(LANGUAGES.iter().map(|language| (language.title.into(), language.describe_tools(&here))));
    let lines =
        rows.iter().map(|(name, text)| format!("{name:<11}{}\n", text.replace('\n', "\n           ")));
    files::print(&lines.collect::<String>())?;
    for choice in &arguments.lenders {
        let mut config = default_settings().config;
        config.devices = vec![choice.clone()];
        config.key_file = arguments.key_file.clone();
        let runtime = Runtime::new(&config)?;
        for device in runtime.devices() {
            let info = device.info();
            let round_trip = device.wire().map(|wire| wire.round_trip());
            let memory = ByteSize(info.memory_bytes);
            let round_trip = round_trip.unwrap_or_default();
            let facts = format!("{}, {memory} for each borrower, {round_trip:.1?} a round trip", info.name);
            files::print(&format!("{:<11}{}: {facts}\n", "lender", info.id))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn gpus(driver: Result<Driver>) -> Vec<(String, String)> {
    let (driver, gpus) = match driver.and_then(|driver| Ok((driver, driver.gpus()?))) {
        Ok(found) => found,
        Err(error) => {
            let advice = match Survey::take() {
                Ok(_) => {
                    "Kernels run on the CPU. A GPU needs Linux, and NVIDIA's driver for CUDA 12 or later."
                }
                Err(_) => {
                    "Until the driver is repaired, kernels run only with `--device cpu` or on a lender."
                }
            };
            return vec![("driver".into(), format!("{}\n{advice}", error.message()))];
        }
    };
    let mut rows =
        vec![("driver".into(), format!("CUDA {}.{}", driver.version / 1000, driver.version % 1000 / 10))];
    rows.extend(gpus.iter().map(|gpu| (format!("cuda:{}", gpu.ordinal), describe(gpu))));
    rows
}

fn describe(gpu: &GpuInfo) -> String {
    if let Err(error) = gpu.check_supported() {
        return error.message().into();
    }
    let GpuInfo { name, capability, multiprocessors, .. } = gpu;
    let memory = ByteSize(gpu.memory_bytes);
    let mut text = format!("{name}, sm_{capability}, {multiprocessors} multiprocessors, {memory}");
    if gpu.has_watchdog {
        text += "\nIt has a display's watchdog, so a kernel whose blocks run for 1.5 s is stopped.";
    }
    if gpu.compute_mode == ComputeMode::Exclusive {
        text += "\nIts compute mode admits one process, so a server has no spare or dedicated cells on it.";
    }
    text
}

/// Finding it is not enough: this compiles something, in the helper, with the headers.
fn nvrtc(compiler: &Compiler) -> String {
    let advice = compiler.toolkit.how_to_get_nvrtc();
    let Some(nvrtc) = compiler.toolkit.nvrtc() else {
        return format!("not found. To compile CUDA C++, {advice}");
    };
    let compiles = |source| compiler.compile("doctor.cu", source, &CudaOptions::default(), 80);
    let verdict = match (compiles("__global__ void k() {}"), compiles("#include <cuda_fp16.h>")) {
        (Err(error), _) => format!("It does not work: {error}"),
        (_, Err(_)) => format!("The CUDA headers are missing; {advice}"),
        _ => "It works, with the CUDA headers. Its PTX is printed anew, so it may be newer than the driver."
            .into(),
    };
    format!("{}\n{verdict}", nvrtc.library.display())
}

fn cublas(compiler: &Compiler, driver: Option<u32>) -> String {
    let Some(path) = compiler.toolkit.cublas(driver.unwrap_or(u32::MAX)) else {
        let wheel = if driver.is_some_and(|driver| driver < 13000) { "-cu12" } else { "" };
        return format!(
            "not found. Matrix products on a GPU then run more slowly.\nTo get it: pip install nvidia-cublas{wheel}"
        );
    };
    Cublas::load(path).map_or_else(|error| error.message().into(), |_| path.display().to_string())
}

fn ptxas(compiler: &Compiler, driver: Option<u32>) -> String {
    let Some(ptxas) = compiler.toolkit.ptxas() else {
        return "not found. A GPU's driver then assembles each new kernel, which starts more slowly.\n\
                To get it: pip install nvidia-cuda-nvcc==13.0.88"
            .into();
    };
    let found = format!("{} ({}.{})", ptxas.path.display(), ptxas.major, ptxas.minor);
    if driver.is_some_and(|driver| !ptxas.suits(driver)) {
        return format!("{found}\nIt is newer than the driver, whose own compiler is used instead.");
    }
    found
}

fn cache(compiler: &Compiler) -> String {
    let missing = || {
        "none, so everything is compiled on each run. Set WARPBOX_CACHE_DIR to a directory of your own."
            .into()
    };
    compiler.cache.directory().map_or_else(missing, |directory| directory.display().to_string())
}
