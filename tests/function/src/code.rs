//! Routes that load the code in a request's body.

use warpbox::Module;
use warpbox::http::{Body, Result};

use crate::query::Query;

/// Loads PTX and each of its kernels, and answers their number. With `keep=1` it holds them all at once.
pub fn ptx(query: &Query, text: Body) -> Result<String> {
    let module = Module::from_ptx(&text.into_string()?)?;
    let names = module.kernel_names();
    let mut kept = Vec::new();
    for name in &names {
        let kernel = module.kernel(name)?;
        if query.flag("keep") {
            kept.push(kernel);
        }
    }
    Ok(names.len().to_string())
}

/// Says `compiling`, and compiles CUDA C++.
pub fn cuda(source: Body) -> Result<String> {
    let source = source.into_string()?;
    println!("compiling");
    Module::from_cuda(&source)?;
    Ok("compiled".into())
}
