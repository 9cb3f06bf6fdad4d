//! The CPU as a [`Device`].

use std::num::NonZero;
use std::sync::Arc;

use parking_lot::Mutex;
use warpbox_device::{
    ALIGNMENT, Code, Device, Event, Info, Notify, Operation, Program, Result, Staging, Variants,
};
use warpbox_ptx::{Claims, Valid};

use crate::launch::{Decoded, variants};
use crate::machine::memory::{self, Memory};
use crate::pool::Pool;

/// Addresses start here, and are never reused. The gap keeps an overrun out of the next allocation.
const FIRST_ADDRESS: u64 = 1 << 46;
const GAP: u64 = 1 << 20;

/// That of an A100, which is the GPU that guests are told to compile for.
const MAX_SHARED_BYTES: u32 = 163 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub threads: NonZero<usize>,
    pub memory_bytes: u64,
    /// Off, kernels run as written. That is for testing the device itself.
    pub guard: bool,
}

impl Default for Options {
    /// Every core, and half of the host's memory.
    fn default() -> Self {
        let threads = std::thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN);
        Self { threads, memory_bytes: memory::host_bytes() / 2, guard: true }
    }
}

pub struct Cpu {
    info: Info,
    guard: bool,
    pool: Arc<Pool>,
    /// The next address, and the bytes in use.
    heap: Mutex<(u64, u64)>,
}

impl Cpu {
    pub fn open(options: Options, notify: Notify) -> Result<Self> {
        let pool = Pool::start(options.threads.get(), notify).map_err(|error| {
            Code::Other.because(format!("cannot start the CPU device's threads: {error}"))
        })?;
        let info = Info {
            id: "cpu".into(),
            name: format!("CPU, {} threads", options.threads),
            capability: 80,
            multiprocessors: options.threads.get() as u32,
            max_shared_bytes: MAX_SHARED_BYTES,
            memory_bytes: options.memory_bytes,
            accelerated: false,
        };
        Ok(Self { info, guard: options.guard, pool, heap: Mutex::new((FIRST_ADDRESS, 0)) })
    }
}

impl Drop for Cpu {
    fn drop(&mut self) {
        self.pool.close();
    }
}

impl Device for Cpu {
    fn info(&self) -> &Info {
        &self.info
    }

    fn alloc(&self, size: u64) -> Result<Option<u64>> {
        let address = {
            let (next, used) = &mut *self.heap.lock();
            if size > self.info.memory_bytes - *used {
                return Ok(None);
            }
            *used += size;
            std::mem::replace(next, (*next + size + GAP).next_multiple_of(ALIGNMENT))
        };
        let Some(memory) = usize::try_from(size).ok().and_then(Memory::new) else {
            self.free(address, size);
            return Ok(None);
        };
        self.pool.allocations.write().insert(address, (size, Arc::new(memory)));
        Ok(Some(address))
    }

    fn free(&self, address: u64, size: u64) {
        self.pool.allocations.write().remove(&address);
        self.heap.lock().1 -= size;
    }

    fn stage(&self, size: usize) -> Result<Staging> {
        Ok(Box::new(vec![0; size]))
    }

    fn prepare(&self, kernel: Arc<Valid>, done: Box<dyn FnOnce(Result<Program>) + Send>) {
        let guard = self.guard;
        let build = move |rewritten, _| Decoded::new(rewritten, guard);
        warpbox_device::in_background(move || {
            done(Variants::new(kernel, build).map(|all| Arc::new(all) as Program))
        });
    }

    fn specialize(&self, program: &Program, claims: &Claims, done: Box<dyn FnOnce(Result<Program>) + Send>) {
        match variants(program) {
            Ok(all) => all.pin(claims, |pinned| done(pinned.map(|pinned| Arc::new(pinned) as Program))),
            Err(error) => done(Err(error)),
        }
    }

    fn submit(&self, batch: &mut Vec<Operation>) {
        self.pool.submit(batch);
    }

    fn cancel(&self, id: u64) {
        self.pool.cancel(id);
    }

    fn poll(&self, events: &mut Vec<Event>) {
        self.pool.poll(events);
    }
}
