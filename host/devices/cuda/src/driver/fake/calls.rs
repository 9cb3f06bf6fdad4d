//! What each of the driver's functions does in the fake.

use std::ffi::{c_char, c_int, c_uchar, c_uint, c_ulonglong, c_void};
use std::ops::Range;

use cudarc::driver::sys::*;

use super::memory::PeerAccess;
use super::streams::{Event, Kernel, Task};
use super::{BOUND, Fake, INVALID, Object, Outcome, Spec, State};
use crate::driver::Api;

const MULTIPROCESSORS: u32 = 16;
/// Where the parameters of `tests/step.ptx` lie.
const PARAMS: [Range<usize>; 3] = [0..8, 8..12, 12..16];

fn context_of(gpu: usize) -> CUcontext {
    (gpu + 1) as _
}

fn gpu_of(context: CUcontext) -> usize {
    context as usize - 1
}

fn attribute(spec: &Spec, which: CUdevice_attribute) -> c_int {
    use CUdevice_attribute_enum::*;
    match which {
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => 9,
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => MULTIPROCESSORS as c_int,
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR => 2048,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => 48 << 10,
        CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT => spec.has_watchdog.into(),
        CU_DEVICE_ATTRIBUTE_COMPUTE_MODE => spec.compute_mode as c_int,
        CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED => spec.maps_memory.into(),
        _ => 0,
    }
}

impl State {
    /// The GPU of a partition, or of physical memory.
    fn owner(&mut self, handle: usize) -> Outcome<usize> {
        self.require(self.objects.contains_key(&handle), "a handle was used after its release")?;
        match self.objects[&handle] {
            Object::Partition { gpu } | Object::Physical { gpu } => Ok(gpu),
            _ => Err(INVALID),
        }
    }

    fn graph(&mut self, handle: usize) -> Outcome<&mut Vec<Kernel>> {
        self.require(self.objects.contains_key(&handle), "a graph was used after it was destroyed")?;
        match self.objects.get_mut(&handle) {
            Some(Object::Graph(kernels)) => Ok(kernels),
            _ => Err(INVALID),
        }
    }

    /// # Safety
    /// `params` and `extra` are as `cuLaunchKernel` takes them, for `tests/step.ptx`.
    unsafe fn read_launch(
        &self,
        function: CUfunction,
        params: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> Kernel {
        // SAFETY: either `params` points to each parameter, or `extra` to a block of them and to its size.
        let block: Vec<u8> = unsafe {
            let bytes = |pointer: *mut c_void, size| std::slice::from_raw_parts(pointer.cast::<u8>(), size);
            if extra.is_null() {
                PARAMS
                    .iter()
                    .enumerate()
                    .flat_map(|(index, param)| bytes(*params.add(index), param.len()))
                    .copied()
                    .collect()
            } else {
                bytes(*extra.add(1), *(*extra.add(3)).cast::<usize>()).to_vec()
            }
        };
        let words: Vec<u64> = block.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
        // Two of the guard's hidden parameters point to pinned memory: the mailbox, and a report after it.
        let hidden = words[2..].iter().map(|word| *word as usize);
        Kernel {
            module: function as usize,
            data: words[0],
            addend: words[1] as u32,
            endless: (words[1] >> 32) as u32,
            mailbox: hidden.filter(|address| self.memory.is_pinned(*address)).min(),
        }
    }
}

/// Implements [`Api`]. Each body has the locked state, and succeeds unless it returns a status as an error.
macro_rules! fake_functions {
    ($state:ident; $(fn $name:ident($($argument:tt: $type:ty),*) $body:block)*) => {
        #[allow(unused_unsafe, unused_variables, unreachable_code)]
        impl Api for Fake {
            $(unsafe fn $name(&self, $($argument: $type),*) -> CUresult {
                self.call(stringify!($name), |$state| {
                    // SAFETY: the caller keeps the contract of the driver's function, so its pointers are valid.
                    unsafe { $body }
                    Ok(())
                })
            })*
        }
    };
}

fake_functions! {
    state;

    // The driver, its GPUs and their contexts.
    fn cuInit(_: c_uint) {}
    fn cuDriverGetVersion(out: *mut c_int) {
        out.write(13000);
    }
    fn cuGetErrorName(_: CUresult, _: *mut *const c_char) {
        return Err(INVALID);
    }
    fn cuDeviceGetCount(out: *mut c_int) {
        out.write(state.spec.gpus as c_int);
    }
    fn cuDeviceGet(out: *mut CUdevice, ordinal: c_int) {
        out.write(ordinal);
    }
    fn cuDeviceGetName(out: *mut c_char, _: c_int, _: CUdevice) {
        out.copy_from(c"Fake".as_ptr(), 5);
    }
    fn cuDeviceTotalMem_v2(out: *mut usize, _: CUdevice) {
        out.write(state.spec.memory_bytes as usize);
    }
    fn cuDeviceGetAttribute(out: *mut c_int, which: CUdevice_attribute, _: CUdevice) {
        out.write(attribute(&state.spec, which));
    }
    fn cuDevicePrimaryCtxRetain(out: *mut CUcontext, gpu: CUdevice) {
        if state.spec.is_in_use && state.spec.compute_mode != CUcomputemode::CU_COMPUTEMODE_DEFAULT {
            return Err(CUresult::CUDA_ERROR_DEVICE_UNAVAILABLE);
        }
        state.add(Object::Context { gpu: gpu as usize });
        out.write(context_of(gpu as usize));
    }
    fn cuDevicePrimaryCtxRelease_v2(device: CUdevice) {
        let is_ours = |object: &Object| matches!(object, Object::Context { gpu } if *gpu == device as usize);
        let handle = state.objects.iter().find(|(_, object)| is_ours(object)).map_or(0, |(handle, _)| *handle);
        state.release(handle)?;
        if !state.objects.values().any(is_ours) {
            state.memory.end_context(device as usize);
        }
    }
    fn cuCtxSetCurrent(context: CUcontext) {
        BOUND.set(Some(gpu_of(context)));
    }
    fn cuCtxGetLimit(out: *mut usize, _: CUlimit) {
        out.write(1024);
    }
    fn cuCtxSetLimit(_: CUlimit, _: usize) {
        state.wait_for_kernels("cuCtxSetLimit", BOUND.get());
    }
    fn cuDeviceCanAccessPeer(out: *mut c_int, _: CUdevice, _: CUdevice) {
        out.write(state.spec.has_peer_access.into());
    }
    fn cuCtxEnablePeerAccess(peer: CUcontext, _: c_uint) {
        let user = state.bound_gpu()?;
        if !state.memory.peers.insert(PeerAccess { user, owner: gpu_of(peer) }) {
            return Err(CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
        }
    }

    // Partitions.
    fn cuDeviceGetDevResource(_: CUdevice, out: *mut CUdevResource, _: CUdevResourceType) {
        (*out).__bindgen_anon_1.sm.smCount = MULTIPROCESSORS;
    }
    fn cuDevSmResourceSplitByCount(out: *mut CUdevResource, count: *mut c_uint, _: *const CUdevResource,
        _: *mut CUdevResource, _: c_uint, size: c_uint) {
        *count = (*count).min(MULTIPROCESSORS / size);
        for index in 0..*count as usize {
            (*out.add(index)).__bindgen_anon_1.sm.smCount = size;
        }
    }
    fn cuDevResourceGenerateDesc(out: *mut CUdevResourceDesc, _: *mut CUdevResource, _: c_uint) {
        out.write(state.new_handle() as _);
    }
    fn cuGreenCtxCreate(out: *mut CUgreenCtx, _: CUdevResourceDesc, gpu: CUdevice, _: c_uint) {
        out.write(state.add(Object::Partition { gpu: gpu as usize }) as _);
    }
    fn cuGreenCtxDestroy(partition: CUgreenCtx) {
        state.release(partition as usize)?;
    }
    fn cuCtxFromGreenCtx(out: *mut CUcontext, partition: CUgreenCtx) {
        out.write(context_of(state.owner(partition as usize)?));
    }

    // Memory.
    fn cuMemGetInfo_v2(free: *mut usize, total: *mut usize) {
        let gpu = state.bound_gpu()?;
        free.write(state.memory.free_bytes(gpu) as usize);
        total.write(state.spec.memory_bytes as usize);
    }
    fn cuMemAlloc_v2(out: *mut CUdeviceptr, size: usize) {
        let gpu = state.bound_gpu()?;
        state.memory.check_room(gpu, size as u64)?;
        let address = state.memory.reserve(size, 256);
        state.memory.insert(gpu, address, size, false);
        out.write(address);
    }
    fn cuMemFree_v2(address: CUdeviceptr) {
        state.wait_for_kernels("cuMemFree_v2", BOUND.get());
        let was_live = state.memory.remove(address);
        state.require(was_live, "memory was freed twice")?;
    }
    fn cuMemGetAllocationGranularity(out: *mut usize, _: *const CUmemAllocationProp,
        _: CUmemAllocationGranularity_flags) {
        out.write(2 << 20);
    }
    fn cuMemAddressReserve(out: *mut CUdeviceptr, size: usize, alignment: usize, _: CUdeviceptr,
        _: c_ulonglong) {
        let address = state.memory.reserve(size, alignment);
        state.objects.insert(address as usize, Object::Reservation);
        out.write(address);
    }
    fn cuMemAddressFree(address: CUdeviceptr, size: usize) {
        state.require(!state.memory.has_regions_in(address, size), "mapped addresses were freed")?;
        state.release(address as usize)?;
    }
    fn cuMemCreate(out: *mut CUmemGenericAllocationHandle, size: usize,
        properties: *const CUmemAllocationProp, _: c_ulonglong) {
        let gpu = (*properties).location.id as usize;
        state.memory.check_room(gpu, size as u64)?;
        out.write(state.add(Object::Physical { gpu }) as u64);
    }
    fn cuMemRelease(physical: CUmemGenericAllocationHandle) {
        state.release(physical as usize)?;
    }
    fn cuMemMap(address: CUdeviceptr, size: usize, _: usize, physical: CUmemGenericAllocationHandle,
        _: c_ulonglong) {
        let gpu = state.owner(physical as usize)?;
        state.require(!state.memory.has_regions_in(address, size), "addresses were mapped twice")?;
        state.memory.insert(gpu, address, size, true);
    }
    fn cuMemUnmap(address: CUdeviceptr, _: usize) {
        let was_mapped = state.memory.remove(address);
        state.require(was_mapped, "addresses were unmapped twice")?;
    }
    fn cuMemSetAccess(address: CUdeviceptr, _: usize, access: *const CUmemAccessDesc, _: usize) {
        let is_mapped = state.memory.grant(address, (*access).location.id as usize);
        state.require(is_mapped, "access was given to unmapped addresses")?;
    }
    fn cuMemHostAlloc(out: *mut *mut c_void, size: usize, _: c_uint) {
        state.bound_gpu()?;
        out.write(state.memory.pin(size) as _);
    }
    fn cuMemHostGetDevicePointer_v2(out: *mut CUdeviceptr, host: *mut c_void, _: c_uint) {
        out.write(host as u64);
    }
    fn cuMemFreeHost(host: *mut c_void) {
        state.wait_for_kernels("cuMemFreeHost", None);
        let was_pinned = state.memory.unpin(host as usize);
        state.require(was_pinned, "pinned memory was freed twice")?;
    }

    // Streams and events.
    fn cuStreamCreateWithPriority(out: *mut CUstream, _: c_uint, _: c_int) {
        let gpu = state.bound_gpu()?;
        out.write(state.add_stream(gpu) as _);
    }
    fn cuGreenCtxStreamCreate(out: *mut CUstream, partition: CUgreenCtx, _: c_uint, _: c_int) {
        let gpu = state.owner(partition as usize)?;
        out.write(state.add_stream(gpu) as _);
    }
    fn cuStreamDestroy_v2(stream: CUstream) {
        state.run_all();
        let is_empty = state.stream(stream as usize)?.tasks.is_empty();
        state.streams.all.remove(&(stream as usize));
        state.require(is_empty, "a kernel was left to run for ever")?;
    }
    fn cuStreamQuery(stream: CUstream) {
        state.run_many();
        if !state.stream(stream as usize)?.tasks.is_empty() {
            return Err(CUresult::CUDA_ERROR_NOT_READY);
        }
    }
    fn cuStreamSynchronize(stream: CUstream) {
        state.run_all();
        let is_empty = state.stream(stream as usize)?.tasks.is_empty();
        state.require(is_empty, "a thread would have waited for ever")?;
    }
    fn cuStreamWaitEvent(stream: CUstream, event: CUevent, _: c_uint) {
        if let Some(recording) = state.event(event as usize)?.recording {
            state.queue(stream as usize, Task::Wait(recording))?;
        }
    }
    fn cuStreamWriteValue32_v2(stream: CUstream, address: CUdeviceptr, value: cuuint32_t, _: c_uint) {
        state.queue(stream as usize, Task::Signal { address: address as usize, value })?;
        state.run_some();
    }
    fn cuEventCreate(out: *mut CUevent, flags: c_uint) {
        state.bound_gpu()?;
        let is_timed = flags & CUevent_flags::CU_EVENT_DISABLE_TIMING as u32 == 0;
        let handle = state.new_handle();
        state.streams.events.insert(handle, Event { is_timed, recording: None });
        out.write(handle as _);
    }
    fn cuEventDestroy_v2(event: CUevent) {
        state.event(event as usize)?;
        state.streams.events.remove(&(event as usize));
    }
    fn cuEventRecord(event: CUevent, stream: CUstream) {
        let recording = state.streams.passed_at.len();
        state.streams.passed_at.push(None);
        state.event(event as usize)?.recording = Some(recording);
        state.queue(stream as usize, Task::Record(recording))?;
    }
    fn cuEventElapsedTime(out: *mut f32, start: CUevent, end: CUevent) {
        let are_timed = state.event(start as usize)?.is_timed && state.event(end as usize)?.is_timed;
        state.require(are_timed, "an event without timing was timed")?;
        let start = state.passed_at(start as usize)?.ok_or(CUresult::CUDA_ERROR_NOT_READY)?;
        let end = state.passed_at(end as usize)?.ok_or(CUresult::CUDA_ERROR_NOT_READY)?;
        out.write(end as f32 - start as f32);
    }

    // Transfers.
    fn cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, size: usize, stream: CUstream) {
        let from = from as usize;
        state.queue_host_copy(stream as usize, from, Task::Upload { to, from, size })?;
    }
    fn cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, size: usize, stream: CUstream) {
        let to = to as usize;
        state.queue_host_copy(stream as usize, to, Task::Download { to, from, size })?;
    }
    fn cuMemcpyDtoDAsync_v2(to: CUdeviceptr, from: CUdeviceptr, size: usize, stream: CUstream) {
        let gpu = state.stream(stream as usize)?.gpu;
        state.memory.read(gpu, from, size).ok_or(INVALID)?;
        state.queue(stream as usize, Task::Copy { to, from, size })?;
    }
    fn cuMemsetD8Async(to: CUdeviceptr, byte: c_uchar, size: usize, stream: CUstream) {
        state.queue(stream as usize, Task::Fill { to, pattern: [byte; 4], size })?;
    }
    fn cuMemsetD32Async(to: CUdeviceptr, word: c_uint, count: usize, stream: CUstream) {
        state.queue(stream as usize, Task::Fill { to, pattern: word.to_le_bytes(), size: 4 * count })?;
    }

    // Code. A function has the handle of its module.
    fn cuModuleLoadData(out: *mut CUmodule, _: *const c_void) {
        let gpu = state.bound_gpu()?;
        state.wait_for_kernels("cuModuleLoadData", Some(gpu));
        out.write(state.add(Object::Module) as _);
    }
    fn cuModuleUnload(module: CUmodule) {
        state.wait_for_kernels("cuModuleUnload", BOUND.get());
        state.release(module as usize)?;
    }
    fn cuModuleGetFunction(out: *mut CUfunction, module: CUmodule, _: *const c_char) {
        out.write(module.cast());
    }
    fn cuModuleGetGlobal_v2(_: *mut CUdeviceptr, _: *mut usize, _: CUmodule, _: *const c_char) {
        return Err(CUresult::CUDA_ERROR_NOT_FOUND);
    }
    fn cuFuncGetAttribute(out: *mut c_int, which: CUfunction_attribute, _: CUfunction) {
        out.write(match which {
            CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => 1024,
            CUfunction_attribute::CU_FUNC_ATTRIBUTE_NUM_REGS => 16,
            _ => 0,
        });
    }
    fn cuFuncSetAttribute(_: CUfunction, _: CUfunction_attribute, _: c_int) {}
    fn cuFuncGetParamInfo(_: CUfunction, index: usize, offset: *mut usize, size: *mut usize) {
        let param = PARAMS.get(index).ok_or(INVALID)?;
        offset.write(param.start);
        size.write(param.len());
    }
    fn cuTensorMapEncodeTiled(_: *mut CUtensorMap, _: CUtensorMapDataType, _: cuuint32_t, _: *mut c_void,
        _: *const cuuint64_t, _: *const cuuint64_t, _: *const cuuint32_t, _: *const cuuint32_t,
        _: CUtensorMapInterleave, _: CUtensorMapSwizzle, _: CUtensorMapL2promotion,
        _: CUtensorMapFloatOOBfill) {
        return Err(CUresult::CUDA_ERROR_NOT_SUPPORTED);
    }
    fn cuLaunchCooperativeKernel(_: CUfunction, _: c_uint, _: c_uint, _: c_uint, _: c_uint, _: c_uint, _: c_uint,
        _: c_uint, _: CUstream, _: *mut *mut c_void) {
        return Err(CUresult::CUDA_ERROR_NOT_SUPPORTED);
    }
    fn cuLaunchKernel(function: CUfunction, _: c_uint, _: c_uint, _: c_uint, _: c_uint, _: c_uint, _: c_uint,
        _: c_uint, stream: CUstream, params: *mut *mut c_void, extra: *mut *mut c_void) {
        let gpu = state.stream(stream as usize)?.gpu;
        state.memory.check_room(gpu, state.spec.launch_bytes)?;
        let kernel = state.read_launch(function, params, extra);
        state.queue(stream as usize, Task::Launch(kernel))?;
    }

    // Graphs.
    fn cuStreamBeginCapture_v2(stream: CUstream, _: CUstreamCaptureMode) {
        state.stream(stream as usize)?.captured = Some(Vec::new());
    }
    fn cuStreamGetCaptureInfo_v2(stream: CUstream, status: *mut CUstreamCaptureStatus, _: *mut cuuint64_t,
        _: *mut CUgraph, nodes: *mut *const CUgraphNode, count: *mut usize) {
        status.write(CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE);
        nodes.write((&raw const *state.stream(stream as usize)?.last_node).cast());
        count.write(1);
    }
    fn cuStreamEndCapture(stream: CUstream, out: *mut CUgraph) {
        let kernels = state.stream(stream as usize)?.captured.take().ok_or(INVALID)?;
        if !state.is_failing {
            out.write(state.add(Object::Graph(kernels)) as _);
        }
    }
    fn cuGraphInstantiateWithFlags(out: *mut CUgraphExec, graph: CUgraph, _: c_ulonglong) {
        let kernels = state.graph(graph as usize)?.clone();
        out.write(state.add(Object::Graph(kernels)) as _);
    }
    fn cuGraphExecKernelNodeSetParams_v2(graph: CUgraphExec, node: CUgraphNode,
        params: *const CUDA_KERNEL_NODE_PARAMS) {
        let kernel = state.read_launch((*params).func, (*params).kernelParams, (*params).extra);
        state.graph(graph as usize)?[node as usize - 1] = kernel;
    }
    fn cuGraphLaunch(graph: CUgraphExec, stream: CUstream) {
        for kernel in state.graph(graph as usize)?.clone() {
            state.queue(stream as usize, Task::Launch(kernel))?;
        }
    }
    fn cuGraphDestroy(graph: CUgraph) {
        state.release(graph as usize)?;
    }
    fn cuGraphExecDestroy(graph: CUgraphExec) {
        state.release(graph as usize)?;
    }
}
