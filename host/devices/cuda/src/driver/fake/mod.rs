//! A CUDA driver for tests, which needs no GPU.
//!
//! It promises what the real one does and no more. Work runs in the order of its stream and after the events that
//! it waits for; within that, a seeded generator chooses which stream moves, whenever the host marks or asks about progress.
//! Copies really move bytes. It runs one kernel, whatever is loaded: that of `tests/step.ptx`.
//!
//! Any call can be made to [fail](Fake::fail). The fake also notes each misuse that a real driver might let pass,
//! each call that would have waited for a kernel, and each handle that is never released.

mod calls;
mod memory;
mod streams;

use std::cell::Cell;
use std::collections::BTreeMap;

pub(crate) use cudarc::driver::sys::{CUcomputemode, CUresult};
use memory::Memory;
use parking_lot::Mutex;
use streams::{Kernel, Streams};
use warpbox_device::Result;

use super::{Driver, Process};

/// What a broken context answers.
const BROKEN: CUresult = CUresult::CUDA_ERROR_ILLEGAL_ADDRESS;
const INVALID: CUresult = CUresult::CUDA_ERROR_INVALID_VALUE;

/// These end what they are given even when they fail, so that a leak always means a call that was not made.
const ENDING_CALLS: &[&str] = &[
    "cuDevicePrimaryCtxRelease_v2",
    "cuEventDestroy_v2",
    "cuGraphDestroy",
    "cuGraphExecDestroy",
    "cuGreenCtxDestroy",
    "cuMemAddressFree",
    "cuMemFreeHost",
    "cuMemFree_v2",
    "cuMemRelease",
    "cuMemUnmap",
    "cuModuleUnload",
    "cuStreamDestroy_v2",
    "cuStreamEndCapture",
];

thread_local! {
    /// The GPU whose context this thread has bound.
    static BOUND: Cell<Option<usize>> = const { Cell::new(None) };
}

type Outcome<T = ()> = std::result::Result<T, CUresult>;

/// The machine that is faked. All its GPUs are alike.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spec {
    pub seed: u64,
    pub gpus: usize,
    pub memory_bytes: u64,
    /// Whether memory can be mapped into reserved addresses.
    pub maps_memory: bool,
    pub has_peer_access: bool,
    pub has_watchdog: bool,
    pub compute_mode: CUcomputemode,
    /// Whether another process has a context on each GPU.
    pub is_in_use: bool,
    /// The free memory that a launch needs for its threads' local memory.
    pub launch_bytes: u64,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            seed: 0,
            gpus: 1,
            memory_bytes: 1 << 30,
            maps_memory: true,
            has_peer_access: true,
            has_watchdog: false,
            compute_mode: CUcomputemode::CU_COMPUTEMODE_DEFAULT,
            is_in_use: false,
            launch_bytes: 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// The call returns this, and the context goes on working.
    Status(CUresult),
    /// As after a kernel's fault: all queued work is dropped, and this call and every later one fail.
    BrokenContext,
}

struct PlannedFailure {
    function: &'static str,
    /// Which of the function's calls fails, counted from one.
    call: usize,
    failure: Failure,
}

/// What a handle stands for, if not for a stream, an event or addresses.
#[derive(Debug)]
enum Object {
    Context {
        gpu: usize,
    },
    Partition {
        gpu: usize,
    },
    Module,
    /// From `cuMemCreate`.
    Physical {
        gpu: usize,
    },
    Reservation,
    Graph(Vec<Kernel>),
}

struct State {
    spec: Spec,
    last_handle: usize,
    objects: BTreeMap<usize, Object>,
    memory: Memory,
    streams: Streams,
    calls: BTreeMap<&'static str, usize>,
    planned: Option<PlannedFailure>,
    /// Whether the call that is being made will fail.
    is_failing: bool,
    is_broken: bool,
    misuses: Vec<String>,
    stalls: Vec<&'static str>,
}

pub(crate) struct Fake {
    state: Mutex<State>,
    process: Process,
}

impl Fake {
    /// Like a real driver, it is never unloaded.
    pub fn new(spec: Spec) -> &'static Self {
        let state = State {
            spec,
            last_handle: 0,
            objects: BTreeMap::new(),
            memory: Memory::new(spec.memory_bytes),
            streams: Streams::new(spec.seed),
            calls: BTreeMap::new(),
            planned: None,
            is_failing: false,
            is_broken: false,
            misuses: Vec::new(),
            stalls: Vec::new(),
        };
        Box::leak(Box::new(Self { state: Mutex::new(state), process: Process::new() }))
    }

    pub fn start(&'static self) -> Result<Driver> {
        Driver::initialize(self, &self.process)?.into_driver()
    }

    /// Has a later call of a function fail, after `skipped` more have succeeded.
    pub fn fail(&self, function: &'static str, skipped: usize, failure: Failure) {
        let mut state = self.state.lock();
        let call = state.calls.get(function).unwrap_or(&0) + skipped + 1;
        state.planned = Some(PlannedFailure { function, call, failure });
    }

    /// How often each function has been called.
    pub fn calls(&self) -> BTreeMap<&'static str, usize> {
        self.state.lock().calls.clone()
    }

    /// The calls that were made while a kernel ran, and would have waited for it.
    pub fn stalls(&self) -> Vec<&'static str> {
        self.state.lock().stalls.clone()
    }

    /// Has other processes hold so much of each GPU's memory.
    pub fn set_foreign_bytes(&self, bytes: u64) {
        self.state.lock().memory.foreign_bytes = bytes;
    }

    pub fn free_bytes(&self, gpu: usize) -> u64 {
        self.state.lock().memory.free_bytes(gpu)
    }

    pub fn pinned_bytes(&self) -> usize {
        self.state.lock().memory.pinned_bytes()
    }

    /// Each misuse so far, and each thing that has not been released. Ask when all devices are closed.
    pub fn complaints(&self) -> Vec<String> {
        let state = self.state.lock();
        let mut complaints = state.misuses.clone();
        complaints.extend(state.objects.values().map(|object| format!("leaked {object:?}")));
        complaints.extend(state.memory.leaks());
        complaints.extend(state.streams.leaks());
        complaints
    }

    fn call(&self, function: &'static str, body: impl FnOnce(&mut State) -> Outcome) -> CUresult {
        let mut state = self.state.lock();
        let failure = state.count_call(function);
        state.is_failing = failure.is_some();
        let mut status = CUresult::CUDA_SUCCESS;
        if (failure.is_none() || ENDING_CALLS.contains(&function))
            && let Err(refusal) = body(&mut state)
        {
            status = refusal;
        }
        failure.unwrap_or(status)
    }
}

impl State {
    /// Returns the status with which this call must fail, if it must.
    fn count_call(&mut self, function: &'static str) -> Option<CUresult> {
        let count = self.calls.entry(function).or_default();
        *count += 1;
        let due = self.planned.take_if(|planned| planned.function == function && planned.call == *count);
        match due.map(|planned| planned.failure) {
            Some(Failure::Status(status)) => return Some(status),
            Some(Failure::BrokenContext) => {
                self.is_broken = true;
                self.streams.drop_all_work();
            }
            None => {}
        }
        self.is_broken.then_some(BROKEN)
    }

    fn new_handle(&mut self) -> usize {
        self.last_handle += 1;
        self.last_handle
    }

    fn add(&mut self, object: Object) -> usize {
        let handle = self.new_handle();
        self.objects.insert(handle, object);
        handle
    }

    fn release(&mut self, handle: usize) -> Outcome {
        let was_live = self.objects.remove(&handle).is_some();
        self.require(was_live, "a handle was released twice")
    }

    /// Notes a misuse unless `holds`.
    fn require(&mut self, holds: bool, misuse: &str) -> Outcome {
        if holds {
            return Ok(());
        }
        self.misuses.push(misuse.into());
        Err(INVALID)
    }

    fn bound_gpu(&mut self) -> Outcome<usize> {
        self.require(BOUND.get().is_some(), "a thread called the driver with no context bound")?;
        BOUND.get().ok_or(INVALID)
    }

    /// For a call that waits for every kernel on a GPU, or on all of them.
    fn wait_for_kernels(&mut self, function: &'static str, gpu: Option<usize>) {
        if self.streams.has_kernels(gpu) {
            self.stalls.push(function);
        }
        self.run_all();
    }
}
