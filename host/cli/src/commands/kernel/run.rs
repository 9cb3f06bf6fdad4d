//! `warpbox kernel run`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use warpbox_runtime::{Code, Error, Module, Pointer, Result, Tenant, TypedPointer};

use super::case::Case;
use super::source::{KernelSource, SourceFlags};
use crate::files;
use crate::npy::Array;
use crate::options::RuntimeFlags;

#[derive(clap::Args)]
pub struct Arguments {
    /// The launch. Its kernel is the kernel.ptx, or else the kernel.cu, beside it
    #[arg(value_name = "CASE.json")]
    case: PathBuf,
    /// Where to save every buffer, under its input's name
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    runtime: RuntimeFlags,
}

pub async fn main(arguments: Arguments) -> Result<ExitCode> {
    let settings = arguments.runtime.settings();
    let case = Case::read(&arguments.case)?;
    let file = Case::kernel_beside(&arguments.case)?;
    let source = arguments.source.read(&file, Some(&case.entry), &settings.tenant)?;
    let outputs = output_paths(&case.files, &arguments.out)?;
    let arrays = case.files.iter().map(|path| Array::open(path)).collect::<Result<Vec<_>>>()?;
    for (path, _) in case.files.iter().zip(&arrays).filter(|(_, array)| array.is_column_major) {
        tracing::warn!(
            "{path:?} is in column-major order, and the kernel sees it so; `numpy.ascontiguousarray` makes it row-major"
        );
    }

    arguments
        .runtime
        .with_runtime(&settings, async |runtime| {
            let tenant = runtime.tenant(settings.tenant.clone());
            let kernel = load(&tenant, &source).await?.kernel(&case.entry).await?;
            let mut buffers = Vec::new();
            for array in &arrays {
                buffers.push(array.upload(&tenant).await?);
            }
            let args = case.args(|file, cast| {
                let pointer = Pointer { target: &buffers[file], offset: 0 };
                Some(TypedPointer { pointer, element: cast.or(arrays[file].element) })
            });
            kernel.launch_typed(case.shape, &args).await.map_err(with_remedy)?;
            tenant.synchronize().await?;

            std::fs::create_dir_all(&arguments.out)
                .map_err(|error| files::io_error("make", &arguments.out, &error))?;
            for ((array, buffer), path) in arrays.iter().zip(&buffers).zip(&outputs) {
                files::write(path, &[&array.header, &buffer.read(0, buffer.size()).await?])?;
            }
            Ok(ExitCode::SUCCESS)
        })
        .await
}

/// Says how a case spells what the host's remedy asks for.
fn with_remedy(error: Error) -> Error {
    let help = match error.detail("kind") {
        Some("element-type") => {
            r#"NumPy's `astype` converts a file; to cast it, add "as": "bytes" to its argument"#
        }
        Some("untyped") => r#"give the number a type of the parameter's size, or write {"bytes": "..."}"#,
        _ => return error,
    };
    error.code().because(format!("{}\n   = help: {help}", error.message()))
}

async fn load(tenant: &Tenant, source: &KernelSource) -> Result<Module> {
    match &source.cuda {
        Some(options) => tenant.module_from_cuda(&source.name, &source.text, options.clone()).await,
        None => tenant.module_from_ptx(&source.name, &source.text).await,
    }
}

/// Where each input is saved. No output may replace an input, or another output.
fn output_paths(inputs: &[PathBuf], out: &Path) -> Result<Vec<PathBuf>> {
    if out.exists() && !out.is_dir() {
        return Err(Code::InvalidArgument.because(format!("{out:?} is a file; give `--out` a directory")));
    }
    let real: Vec<PathBuf> = inputs.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let mut outputs = Vec::new();
    for input in inputs {
        let output = out.join(input.file_name().unwrap_or_default());
        if outputs.contains(&output) {
            return Err(Code::InvalidArgument
                .because(format!("two buffers would both be saved as {output:?}; rename one")));
        }
        if output.canonicalize().is_ok_and(|output| real.contains(&output)) {
            return Err(Code::InvalidArgument.because(format!(
                "saving {output:?} would overwrite an input; give `--out` another directory"
            )));
        }
        outputs.push(output);
    }
    Ok(outputs)
}
