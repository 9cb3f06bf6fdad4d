//! Launches that are recorded once, and then queued with one call.

use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUstreamCaptureMode};
use warpbox_device::{Code, Result};

use super::{Context, Invocation, Partition, Queue, check, get};

const DOING: &str = "record a graph";

pub(crate) struct Graph {
    raw: sys::CUgraphExec,
    /// What it was made from, by whose nodes its launches are named.
    _source: Source,
    nodes: Vec<sys::CUgraphNode>,
    partition: Option<Arc<Partition>>,
    _context: Arc<Context>,
}

struct Source(sys::CUgraph);

impl Graph {
    /// Changes a launch's parameters for later replays. The kernel must be the one recorded.
    pub fn update(&self, index: usize, kernel: &Invocation) -> Result<()> {
        let Invocation { function, grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes, .. } = *kernel;
        let set = |extra| {
            let params = sys::CUDA_KERNEL_NODE_PARAMS {
                func: function.raw,
                gridDimX: gx,
                gridDimY: gy,
                gridDimZ: gz,
                blockDimX: bx,
                blockDimY: by,
                blockDimZ: bz,
                sharedMemBytes: shared_bytes,
                kernelParams: null_mut(),
                extra,
                kern: null_mut(),
                ctx: null_mut(),
            };
            // SAFETY: the node's source is live, and the driver copies the parameters before it returns.
            unsafe { sys::cuGraphExecKernelNodeSetParams_v2(self.raw, self.nodes[index], &params) }
        };
        let update = || check(kernel.with_extra(set), "update a graph");
        // The driver refuses to move a launch to another context.
        self.partition.as_ref().map_or_else(update, |partition| partition.within(update))
    }
}

impl Queue {
    /// Records launches, and runs none. They keep this stream's partition, and their order. Now and
    /// then this waits for every running kernel.
    pub fn record<'a>(&self, kernels: impl Iterator<Item = Invocation<'a>>) -> Result<Graph> {
        self.capture(|| kernels.map(|kernel| self.launch(&kernel).and_then(|()| self.last_node())).collect())
    }

    /// Makes the driver load all that `queue` would run on this stream, and runs none of it.
    pub(super) fn rehearse(&self, queue: impl FnOnce() -> Result<()>) -> Result<()> {
        self.capture(|| queue().map(|()| Vec::new())).map(drop)
    }

    fn capture(&self, queue: impl FnOnce() -> Result<Vec<sys::CUgraphNode>>) -> Result<Graph> {
        // In any other mode, some calls by other threads would spoil the recording.
        let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the stream is live, and only this thread uses it.
        check(unsafe { sys::cuStreamBeginCapture_v2(self.raw, mode) }, DOING)?;
        let nodes = queue();
        // SAFETY: as above.
        let source = Source(get(DOING, |out| unsafe { sys::cuStreamEndCapture(self.raw, out) })?);
        let nodes = nodes?;
        // SAFETY: the source is live.
        let raw = get(DOING, |out| unsafe { sys::cuGraphInstantiateWithFlags(out, source.0, 0) })?;
        Ok(Graph {
            raw,
            _source: source,
            nodes,
            partition: self.partition.clone(),
            _context: self.context.clone(),
        })
    }

    fn last_node(&self) -> Result<sys::CUgraphNode> {
        let (mut last, mut count) = (std::ptr::null(), 0);
        // SAFETY: the stream is live, and the driver's list is good until the next call on it.
        unsafe {
            get(DOING, |status| {
                sys::cuStreamGetCaptureInfo_v2(
                    self.raw,
                    status,
                    null_mut(),
                    null_mut(),
                    &mut last,
                    &mut count,
                )
            })?;
            (count == 1).then(|| *last).ok_or_else(|| Code::Other.because("a launch was not recorded"))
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

impl Drop for Source {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and what was made from it needs it only to be updated.
        let _ = unsafe { sys::cuGraphDestroy(self.0) };
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the handle is ours. The driver defers this if the graph is running.
        let _ = unsafe { sys::cuGraphExecDestroy(self.raw) };
    }
}
