//! Guests carry PTX, so that they run without NVRTC. This makes it from their `.cu` files.

use anyhow::Result;
use walkdir::WalkDir;
use warpbox_compile::{Architecture, Cache, Compiler, CudaOptions, Limits, Toolkit};

use crate::tools;

/// The oldest that CUDA 13 compiles for. Warpbox prints each kernel anew for the GPU that it has.
const CAPABILITY: u32 = 75;
/// The kernels of this file run only unguarded, and so only on the GPU that they were compiled for.
const HOPPER_SOURCE: &str = "tests/data/kernels/hopper.cu";
const HOPPER: Architecture = Architecture { capability: 90, is_specific: true };
/// Where `.cu` files are looked for.
const SOURCES: [&str; 7] = [
    "examples",
    "host/engine/runtime",
    "host/project/templates",
    "tests/function",
    "tests/guest",
    "benches",
    HOPPER_SOURCE,
];

pub fn compile_all() -> Result<()> {
    let toolkit = Toolkit::at(tools::nvidia_compilers()?);
    let compiler = Compiler {
        toolkit,
        cache: Cache::default(),
        limits: Limits::default(),
        helper: std::env::current_exe()?,
    };
    for entry in SOURCES.into_iter().flat_map(WalkDir::new) {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "cu") {
            let name = entry.file_name().to_string_lossy();
            let source = std::fs::read_to_string(entry.path())?;
            let target = if entry.path().ends_with(HOPPER_SOURCE) { HOPPER } else { CAPABILITY.into() };
            let compiled = compiler.compile(&name, &source, &CudaOptions::default(), target)?;
            std::fs::write(entry.path().with_extension("ptx"), compiled.ptx)?;
            println!("compiled {}", entry.path().display());
        }
    }
    Ok(())
}
