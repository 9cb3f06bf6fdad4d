//! Guests carry PTX, so that they run without NVRTC. This makes it from their `.cu` files.

use anyhow::Result;
use walkdir::WalkDir;
use warpbox_compile::{Cache, Compiler, CudaOptions, Limits, Toolkit};

use crate::tools;

/// The oldest that CUDA 13 compiles for. Warpbox prints each kernel anew for the GPU that it has.
const CAPABILITY: u32 = 75;

pub fn compile_all() -> Result<()> {
    let toolkit = Toolkit::at(tools::nvidia_compilers()?);
    let compiler = Compiler {
        toolkit,
        cache: Cache::default(),
        limits: Limits::default(),
        helper: std::env::current_exe()?,
    };
    for entry in ["examples", "tests/guest", "benches"].into_iter().flat_map(WalkDir::new) {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "cu") {
            let (name, source) =
                (entry.file_name().to_string_lossy(), std::fs::read_to_string(entry.path())?);
            let compiled = compiler.compile(&name, &source, &CudaOptions::default(), CAPABILITY)?;
            std::fs::write(entry.path().with_extension("ptx"), compiled.ptx)?;
            println!("compiled {}", entry.path().display());
        }
    }
    Ok(())
}
