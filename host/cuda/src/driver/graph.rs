//! Launches that are recorded once, and then queued with one call.

use std::sync::Arc;

use cudarc::driver::sys::{self, CUstreamCaptureMode};
use warpbox_device::Result;

use super::{Context, Queue, check, get};

pub(crate) struct Graph {
    raw: sys::CUgraphExec,
    _context: Arc<Context>,
}

impl Queue {
    /// Records what `launch` puts on this stream, and runs none of it. The kernels keep the stream's
    /// partition, and their order. Now and then this waits for every running kernel.
    pub fn record(&self, launch: impl FnOnce() -> Result<()>) -> Result<Graph> {
        const DOING: &str = "record a graph";
        // In any other mode, some calls by other threads would spoil the recording.
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the stream is live, and only this thread uses it.
        check(unsafe { sys::cuStreamBeginCapture_v2(self.raw, mode) }, DOING)?;
        let launched = launch();
        // SAFETY: as above. The recording is ours, and what is made from it does not need it.
        unsafe {
            let recording = get(DOING, |out| sys::cuStreamEndCapture(self.raw, out))?;
            let raw =
                launched.and_then(|()| get(DOING, |out| sys::cuGraphInstantiateWithFlags(out, recording, 0)));
            let _ = sys::cuGraphDestroy(recording);
            Ok(Graph { raw: raw?, _context: self.context.clone() })
        }
    }

    /// The graph's kernels must still be loaded.
    pub fn replay(&self, graph: &Graph) -> Result<()> {
        // SAFETY: both handles are live, and the guard confines each kernel as in `launch`.
        check(unsafe { sys::cuGraphLaunch(graph.raw, self.raw) }, "launch a graph")
    }

    /// Queues the zeroing of device memory.
    pub fn zero(&self, address: u64, size: usize) -> Result<()> {
        // SAFETY: the handle is live, and the driver checks the range.
        check(unsafe { sys::cuMemsetD8Async(address, 0, size, self.raw) }, "clear memory")
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the handle is ours. The driver defers this if the graph is running.
        let _ = unsafe { sys::cuGraphExecDestroy(self.raw) };
    }
}
