//! Guests carry PTX, so that they run without NVRTC. This makes it from their `.cu` files.

use anyhow::Result;
use walkdir::WalkDir;
use warpbox_compile::{Architecture, Cache, Compiler, CudaOptions, Limits, Toolkit};

use crate::tools;

/// The oldest that CUDA 13 compiles for. Warpbox prints each kernel anew for the GPU that it has.
const CAPABILITY: u32 = 75;
/// These kernels run only as written, and so only on this GPU.
const HOPPER: (&str, Architecture) =
    ("tests/data/kernels/hopper.cu", Architecture { capability: 90, is_specific: true });

pub fn compile_all() -> Result<()> {
    let toolkit = Toolkit::at(tools::nvidia_compilers()?);
    let compiler = Compiler {
        toolkit,
        cache: Cache::default(),
        limits: Limits::default(),
        helper: std::env::current_exe()?,
    };
    for entry in [
        "examples",
        "host/runtime",
        "host/project/templates",
        "tests/function",
        "tests/guest",
        "benches",
        HOPPER.0,
    ]
    .into_iter()
    .flat_map(WalkDir::new)
    {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "cu") {
            let (name, source) =
                (entry.file_name().to_string_lossy(), std::fs::read_to_string(entry.path())?);
            let target = if entry.path().ends_with(HOPPER.0) { HOPPER.1 } else { CAPABILITY.into() };
            let compiled = compiler.compile(&name, &source, &CudaOptions::default(), target)?;
            std::fs::write(entry.path().with_extension("ptx"), compiled.ptx)?;
            println!("compiled {}", entry.path().display());
        }
    }
    Ok(())
}
