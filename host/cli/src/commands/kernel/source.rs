//! A kernel's source file.

use std::path::Path;

use warpbox_runtime::{Limits, Result};

use crate::files;

pub struct KernelSource {
    pub name: String,
    pub text: String,
    /// CUDA C++ if its name says so, and else PTX.
    pub is_cuda: bool,
}

impl KernelSource {
    pub fn read(path: &Path, limits: &Limits) -> Result<Self> {
        let is_cuda = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cu"));
        let check = if is_cuda { Limits::check_cuda_size } else { Limits::check_ptx_size };
        let text = files::read_text(path, |size| check(limits, size))?;
        Ok(Self { name: path.display().to_string(), text, is_cuda })
    }
}
