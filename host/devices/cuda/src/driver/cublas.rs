//! Every call into cuBLAS, which is loaded by its full path and never unloaded.

use std::ffi::{c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

use cudarc::driver::sys::CUstream;
use libloading::Library;
use warpbox_device::{Code, Gemm, NumberType, Product, Result};

use super::{Context, Stream};

/// For each stream. More would let cuBLAS split a long `k` further, and take room from buffers.
const WORKSPACE_BYTES: u64 = 4 << 20;
/// `CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION`, and otherwise the default, which has no TF32.
const MATH_MODE: c_int = 16;
const DEFAULT_ALGORITHM: c_int = -1;

type Raw = *mut c_void;
type Status = c_int;
/// The address of `alpha` or `beta` on the host.
type Factor = *const c_void;

/// As `cublas_api.h` declares them, with enumerations as `c_int` and device addresses as `u64`.
#[rustfmt::skip]
pub struct Cublas {
    create: unsafe extern "C" fn(*mut Raw) -> Status,
    destroy: unsafe extern "C" fn(Raw) -> Status,
    set_math_mode: unsafe extern "C" fn(Raw, c_int) -> Status,
    set_stream: unsafe extern "C" fn(Raw, CUstream) -> Status,
    set_workspace: unsafe extern "C" fn(Raw, u64, usize) -> Status,
    gemm: unsafe extern "C" fn(
        Raw, c_int, c_int, c_int, c_int, c_int, Factor,
        u64, c_int, c_int, u64, c_int, c_int, Factor, u64, c_int, c_int, c_int, c_int,
    ) -> Status,
    gemm_batched: unsafe extern "C" fn(
        Raw, c_int, c_int, c_int, c_int, c_int, Factor,
        u64, c_int, c_int, i64, u64, c_int, c_int, i64, Factor, u64, c_int, c_int, i64, c_int, c_int, c_int,
    ) -> Status,
    /// `cublasLt`, which cuBLAS needs.
    _lt: Option<Library>,
    _library: Library,
}

fn check(status: Status, doing: &str) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    Err(Code::Other.because(format!("cuBLAS failed to {doing} (status {status})")))
}

/// Its `cudaDataType`.
fn data_type(number: NumberType) -> c_int {
    match number {
        NumberType::F16 => 2,
        NumberType::Bf16 => 14,
        NumberType::F32 => 0,
        NumberType::F64 => 1,
    }
}

impl Cublas {
    /// A process loads one, the first that is asked for. This leaves the GPU alone.
    pub fn load(path: &Path) -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Cublas>> = OnceLock::new();
        let failed = |error| Code::Unsupported.because(format!("cannot load {}: {error:?}", path.display()));
        LOADED.get_or_init(|| Self::open(path).map_err(failed)).as_ref().map_err(Clone::clone)
    }

    fn open(path: &Path) -> std::result::Result<Self, libloading::Error> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // SAFETY: these are NVIDIA's libraries, from where the operator installed them. Each function has its
        // field's type, and is kept with its library.
        unsafe {
            // It needs this one, which the system's loader may not know where to find.
            let lt = Library::new(path.with_file_name(name.replace("cublas", "cublasLt"))).ok();
            let library = Library::new(path)?;
            Ok(Self {
                create: *library.get("cublasCreate_v2")?,
                destroy: *library.get("cublasDestroy_v2")?,
                set_math_mode: *library.get("cublasSetMathMode")?,
                set_stream: *library.get("cublasSetStream_v2")?,
                set_workspace: *library.get("cublasSetWorkspace_v2")?,
                gemm: *library.get("cublasGemmEx")?,
                gemm_batched: *library.get("cublasGemmStridedBatchedEx")?,
                _lt: lt,
                _library: library,
            })
        }
    }
}

/// cuBLAS on one GPU, with a workspace for each of its streams. Dropping it waits for running kernels.
pub(crate) struct Handle {
    api: &'static Cublas,
    raw: Raw,
    workspaces: u64,
    lanes: u32,
    /// Rehearsals are recorded on it, and nothing ever runs there.
    stage: Stream,
}

// SAFETY: any thread with the context bound may use the handle and the stream, and each use takes `&mut self`.
unsafe impl Send for Handle {}

impl Handle {
    /// This loads code, and so waits for running kernels.
    pub fn new(api: &'static Cublas, context: &Arc<Context>, lanes: u32) -> Result<Self> {
        context.bind()?;
        let stage = Stream::new(context, None, false)?;
        let mut raw = null_mut();
        // SAFETY: the context is bound, and the pointer is to a local.
        check(unsafe { (api.create)(&mut raw) }, "start")?;
        let mut handle = Self { api, raw, workspaces: 0, lanes, stage };
        // SAFETY: the handle is live.
        check(unsafe { (api.set_math_mode)(raw, MATH_MODE) }, "set its precision")?;
        handle.workspaces = context.allocate(u64::from(lanes) * WORKSPACE_BYTES)?;
        Ok(handle)
    }

    /// Has cuBLAS choose and load its kernels for matrices that are aligned like these, and runs nothing.
    /// A load waits for running kernels.
    pub fn rehearse(&mut self, gemm: &Gemm, alignments: [u64; 3]) -> Result<()> {
        self.stage.context.bind()?;
        let addresses = alignments.map(|alignment| self.workspaces + alignment);
        self.stage.rehearse(|| self.call(&self.stage, 0, gemm, addresses))
    }

    /// Queues a product that has been rehearsed, on the stream of that lane.
    pub fn multiply(&mut self, stream: &Stream, lane: u32, gemm: &Gemm, addresses: [u64; 3]) -> Result<()> {
        self.call(stream, lane, gemm, addresses)
    }

    /// cuBLAS stores column by column, so it is asked for the transpose of `c`, as `b` times `a`.
    fn call(&self, stream: &Stream, lane: u32, gemm: &Gemm, [a, b, c]: [u64; 3]) -> Result<()> {
        assert!(lane < self.lanes, "each stream has a workspace");
        let Self { api, raw, .. } = self;
        let Product { element, alpha, beta, .. } = gemm.product;
        let int =
            |value: u64| c_int::try_from(value).map_err(|_| Code::Other.because("too large for cuBLAS"));
        let [n, m, batches, k] = gemm.sizes().map(|size| int(size.into()));
        let [a_row, b_row, c_row] = gemm.layouts.map(|layout| int(layout.row_stride));
        let [a_batch, b_batch, c_batch] = gemm.layouts.map(|layout| layout.batch_stride as i64);
        let [a_op, b_op, _] = gemm.layouts.map(|layout| c_int::from(layout.transposed));
        let ty = data_type(element);
        let c_ty = data_type(gemm.result);
        // `CUBLAS_COMPUTE_64F` or `CUBLAS_COMPUTE_32F`.
        let sums = if element == NumberType::F64 { 70 } else { 68 };
        let wide = [alpha, beta];
        let narrow = [alpha as f32, beta as f32];
        let [alpha, beta]: [Factor; 2] = [0, 1].map(|index| match element {
            NumberType::F64 => (&raw const wide[index]).cast(),
            _ => (&raw const narrow[index]).cast(),
        });
        let workspace = self.workspaces + u64::from(lane) * WORKSPACE_BYTES;
        // SAFETY: the handles are live, and the factors are read before the call returns. The runtime has
        // checked each matrix against its buffer, and only this stream uses this workspace.
        #[rustfmt::skip]
        let status = unsafe {
            check((api.set_stream)(*raw, stream.raw), "take a stream")?;
            check((api.set_workspace)(*raw, workspace, WORKSPACE_BYTES as usize), "take a workspace")?;
            match batches? {
                1 => (api.gemm)(
                    *raw, b_op, a_op, n?, m?, k?, alpha, b, ty, b_row?, a, ty, a_row?,
                    beta, c, c_ty, c_row?, sums, DEFAULT_ALGORITHM,
                ),
                batches => (api.gemm_batched)(
                    *raw, b_op, a_op, n?, m?, k?, alpha, b, ty, b_row?, b_batch, a, ty, a_row?, a_batch,
                    beta, c, c_ty, c_row?, c_batch, batches, sums, DEFAULT_ALGORITHM,
                ),
            }
        };
        check(status, "multiply")
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let _ = self.stage.context.bind();
        // SAFETY: both are ours, and both calls wait for the kernels that use them.
        unsafe {
            (self.api.destroy)(self.raw);
            let _ = self.stage.context.api.cuMemFree_v2(self.workspaces);
        }
    }
}
