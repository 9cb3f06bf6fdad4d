//! Loaded kernels. Loading and unloading each wait for every running kernel.

use std::ffi::{CString, c_void};
use std::sync::Arc;

use cudarc::driver::sys::{self, CUfunction_attribute as Attribute, CUlimit};
use warpbox_device::Result;
use warpbox_ptx::Guarded;

use super::{Context, check, get};

pub(crate) struct Function {
    context: Arc<Context>,
    module: sys::CUmodule,
    pub(super) raw: sys::CUfunction,
    /// The largest block that its registers allow.
    pub max_threads: u32,
    pub registers: u32,
}

// SAFETY: these are handles, which any thread with the context bound may use.
unsafe impl Send for Function {}
// SAFETY: as above; nothing changes them after loading.
unsafe impl Sync for Function {}

/// A kernel with all that the driver needs to launch it.
pub(crate) struct Invocation<'a> {
    pub function: &'a Function,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    /// The whole block of a guarded kernel's parameters.
    pub params: &'a [u8],
}

impl Invocation<'_> {
    /// Gives `call` the parameters as the driver's `extra` argument, which lives until it returns.
    pub(super) fn with_extra<T>(&self, call: impl FnOnce(*mut *mut c_void) -> T) -> T {
        const END: usize = 0;
        const BUFFER: usize = 1;
        const SIZE: usize = 2;
        let (params, mut size) = (self.params.as_ptr().cast_mut().cast(), self.params.len());
        let mut extra: [*mut c_void; 5] = [BUFFER as _, params, SIZE as _, (&raw mut size).cast(), END as _];
        call(extra.as_mut_ptr())
    }
}

impl Function {
    /// `cubin` must be what an assembler made of a guarded kernel.
    pub fn load(context: &Arc<Context>, cubin: &[u8], max_shared_bytes: u32) -> Result<Self> {
        const DOING: &str = "load a kernel";
        let entry = CString::new(Guarded::ENTRY).expect("the name has no NUL");
        context.bind()?;
        // SAFETY: the context is bound, the image is whole since the cache checks its hash, and each
        // handle is used only after the driver has returned it.
        unsafe {
            let module = get(DOING, |out| sys::cuModuleLoadData(out, cubin.as_ptr().cast()))?;
            let mut function = Self {
                context: context.clone(),
                module,
                raw: std::ptr::null_mut(),
                max_threads: 0,
                registers: 0,
            };
            function.raw = get(DOING, |out| sys::cuModuleGetFunction(out, module, entry.as_ptr()))?;
            let attribute = |which| get(DOING, |out| sys::cuFuncGetAttribute(out, which, function.raw));
            let dynamic =
                max_shared_bytes as i32 - attribute(Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
            check(
                sys::cuFuncSetAttribute(
                    function.raw,
                    Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                    dynamic,
                ),
                DOING,
            )?;

            // Otherwise the first launch would grow the stacks, and wait for running kernels to do so.
            let stack = attribute(Attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)? as usize;
            if stack > get(DOING, |out| sys::cuCtxGetLimit(out, CUlimit::CU_LIMIT_STACK_SIZE))? {
                check(
                    sys::cuCtxSetLimit(CUlimit::CU_LIMIT_STACK_SIZE, stack),
                    "reserve a kernel's local memory",
                )?;
            }
            function.max_threads = attribute(Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)? as u32;
            function.registers = attribute(Attribute::CU_FUNC_ATTRIBUTE_NUM_REGS)? as u32;
            Ok(function)
        }
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        let _ = self.context.bind();
        // SAFETY: the module is ours, and the driver waits for its launches.
        let _ = unsafe { sys::cuModuleUnload(self.module) };
    }
}
