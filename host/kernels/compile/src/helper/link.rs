//! Assembles PTX with the driver's own compiler, for hosts that have no `ptxas`.
#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};

use cudarc::driver::sys::{self, CUjit_option, CUjitInputType};

use super::failure;
use crate::process::MAX_LOG_BYTES;
use crate::{Error, Gpu, Result};

/// The context and the linker last until the helper exits.
pub(super) fn assemble(ptx: &str, gpu: Gpu) -> Result<Vec<u8>> {
    let ptx = CString::new(ptx).map_err(|_| Error::Invalid("the PTX holds a NUL byte".into()))?;
    let mut log = vec![0u8; MAX_LOG_BYTES];
    let mut options =
        [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast::<c_void>(), log.len() as *mut c_void];
    let mut device = 0;
    let mut context = null_mut();
    let mut state = null_mut();
    let mut image = null_mut();
    let mut size = 0;
    let started = |status: sys::CUresult| {
        status.result().map_err(|_| {
            Error::Unavailable(format!("cannot start the driver's compiler ({status:?}); `pip install nvidia-cuda-nvcc` gives `ptxas`, which needs no GPU"))
        })
    };
    // SAFETY: the library is present, every pointer is to a local that outlives the linker, and
    // `image` is read only after the driver has set it and its size.
    unsafe {
        if !sys::is_culib_present() {
            return Err(Error::Unavailable("the CUDA driver is not installed".into()));
        }
        started(sys::cuInit(0))?;
        started(sys::cuDeviceGet(&mut device, gpu.ordinal))?;
        started(sys::cuDevicePrimaryCtxRetain(&mut context, device))?;
        started(sys::cuCtxSetCurrent(context))?;
        started(sys::cuLinkCreate_v2(2, options.as_mut_ptr(), values.as_mut_ptr(), &mut state))?;
        let text = ptx.as_ptr().cast_mut().cast();
        let length = ptx.as_bytes_with_nul().len();
        sys::cuLinkAddData_v2(
            state,
            CUjitInputType::CU_JIT_INPUT_PTX,
            text,
            length,
            null(),
            0,
            null_mut(),
            null_mut(),
        )
        .result()
        .and_then(|()| sys::cuLinkComplete(state, &mut image, &mut size).result())
        .map_err(|error| {
            failure(&[format!("the driver's compiler failed ({:?}): ", error.0).as_bytes(), &log].concat())
        })?;
        Ok(std::slice::from_raw_parts(image.cast::<u8>(), size).to_vec())
    }
}
