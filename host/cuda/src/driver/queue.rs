//! Streams and events. They belong to the worker thread, which has the context bound.

use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::{self, CUevent_flags, CUresult, CUstream_flags};
use warpbox_device::{Result, Work};

use super::{Context, Invocation, Partition, check, get};

/// A CUDA stream.
pub(crate) struct Queue {
    pub(super) raw: sys::CUstream,
    pub(super) partition: Option<Arc<Partition>>,
    pub(super) context: Arc<Context>,
}

/// A CUDA event.
pub(crate) struct Marker {
    raw: sys::CUevent,
    _context: Arc<Context>,
}

impl Queue {
    /// Its kernels run only in the partition, if there is one. Waiting blocks of a bulk queue start last.
    pub fn new(context: &Arc<Context>, partition: Option<&Arc<Partition>>, is_bulk: bool) -> Result<Self> {
        let priority = if is_bulk { 0 } else { -1 };
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the driver checks that a context is bound, and one that made a partition has its functions.
        let raw = get("make a stream", |out| unsafe {
            match partition {
                Some(partition) => sys::cuGreenCtxStreamCreate(out, partition.raw, flags, priority),
                None => sys::cuStreamCreateWithPriority(out, flags, priority),
            }
        })?;
        Ok(Self { raw, partition: partition.cloned(), context: context.clone() })
    }

    pub fn mark(&self, marker: &Marker) -> Result<()> {
        // SAFETY: both handles are live.
        check(unsafe { sys::cuEventRecord(marker.raw, self.raw) }, "record an event")
    }

    /// What is queued next waits for all that the marker's last mark covers.
    pub fn follow(&self, marker: &Marker) -> Result<()> {
        // SAFETY: both handles are live.
        check(unsafe { sys::cuStreamWaitEvent(self.raw, marker.raw, 0) }, "join two streams")
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        check(unsafe { sys::cuStreamSynchronize(self.raw) }, "finish its work")
    }

    pub fn launch(&self, kernel: &Invocation) -> Result<()> {
        let Invocation { function, grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes, .. } = *kernel;
        let none = std::ptr::null_mut();
        // SAFETY: the driver copies the parameters before it returns, and the guard confines the
        // kernel to the buffers and records that they name.
        let status = kernel.with_extra(|extra| unsafe {
            sys::cuLaunchKernel(function.raw, gx, gy, gz, bx, by, bz, shared_bytes, self.raw, none, extra)
        });
        check(status, "launch a kernel")
    }

    /// Queues any work but a launch.
    ///
    /// # Safety
    /// The work's host memory must stay alive and unused until the stream has passed this point.
    pub unsafe fn transfer(&self, work: &mut Work) -> Result<()> {
        // SAFETY: host ranges are whole slices, which the caller keeps. The driver checks device ones.
        let status = unsafe {
            match work {
                Work::Upload { to, from } => {
                    let bytes = from.bytes();
                    sys::cuMemcpyHtoDAsync_v2(*to, bytes.as_ptr().cast(), bytes.len(), self.raw)
                }
                Work::Download { to, from } => {
                    let bytes = (**to).as_mut();
                    sys::cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), *from, bytes.len(), self.raw)
                }
                Work::Copy { to, from, size } => {
                    sys::cuMemcpyDtoDAsync_v2(*to, *from, *size as usize, self.raw)
                }
                Work::Fill { to, size, pattern, width: 1 } => {
                    sys::cuMemsetD8Async(*to, *pattern as u8, *size as usize, self.raw)
                }
                Work::Fill { to, size, pattern, .. } => {
                    sys::cuMemsetD32Async(*to, *pattern, *size as usize / 4, self.raw)
                }
                Work::Nothing => CUresult::CUDA_SUCCESS,
                Work::Launch(..) => CUresult::CUDA_ERROR_INVALID_VALUE,
            }
        };
        check(status, "queue a copy")
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the handle is ours. The driver lets queued work finish.
        let _ = unsafe { sys::cuStreamDestroy_v2(self.raw) };
    }
}

impl Marker {
    pub fn new(context: &Arc<Context>, timed: bool) -> Result<Self> {
        let flags =
            if timed { CUevent_flags::CU_EVENT_DEFAULT } else { CUevent_flags::CU_EVENT_DISABLE_TIMING };
        // SAFETY: the driver checks that a context is bound.
        let raw = get("make an event", |out| unsafe { sys::cuEventCreate(out, flags as u32) })?;
        Ok(Self { raw, _context: context.clone() })
    }

    /// Whether its stream has passed it.
    pub fn is_passed(&self) -> Result<bool> {
        // SAFETY: the handle is live.
        match unsafe { sys::cuEventQuery(self.raw) } {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => check(status, "run its work").map(|()| true),
        }
    }

    /// The time from `earlier`. Both must be timed, and passed.
    pub fn since(&self, earlier: &Self) -> Result<Duration> {
        // SAFETY: both handles are live.
        let milliseconds =
            get("time its work", |out| unsafe { sys::cuEventElapsedTime(out, earlier.raw, self.raw) })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: the handle is ours. The driver defers this if the event is pending.
        let _ = unsafe { sys::cuEventDestroy_v2(self.raw) };
    }
}
