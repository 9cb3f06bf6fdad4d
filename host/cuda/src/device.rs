//! A GPU as a [`Device`].

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use warpbox_compile::{Compiler, Gpu};
use warpbox_device::{Code, Device, Event, Info, Notify, Operation, Program, Result, Staging, Variants};
use warpbox_ptx::{Claims, Valid};

use crate::driver::{Context, Driver, GpuInfo};
use crate::memory::{Activity, DeviceMemory, PinnedMemory};
use crate::program::{Loaded, variants};
use crate::worker::{Command, Outbox, Setup, Worker, stopped};

/// How long closing waits for kernels to stop. After that they end with the process.
const CLOSE_PATIENCE: Duration = Duration::from_secs(2);

pub struct Cuda {
    info: Info,
    gpu: Gpu,
    compiler: Arc<Compiler>,
    memory: DeviceMemory,
    pinned: Arc<PinnedMemory>,
    worker: Sender<Command>,
    /// Has the worker's verdict on starting, and is closed when it ends.
    worker_status: Receiver<Result<()>>,
    outbox: Arc<Outbox>,
}

impl Cuda {
    /// `memory_bytes` caps the buffers, and `pinned_bytes` the host memory that copies go through.
    pub fn open(
        driver: Driver,
        gpu: &GpuInfo,
        memory_bytes: Option<u64>,
        pinned_bytes: u64,
        compiler: Arc<Compiler>,
        notify: Notify,
    ) -> Result<Self> {
        gpu.check_supported()?;
        let opening = Instant::now();
        let context = Context::open(gpu)?;
        tracing::debug!("made a context in {:?}", opening.elapsed());
        let (activity, outbox): (Activity, Arc<Outbox>) = Default::default();
        let ((worker, commands), (status, worker_status)) = (unbounded(), bounded(1));
        // Guarded kernels round their shared memory up to 16 bytes.
        let max_shared_bytes = gpu.max_shared_bytes / 16 * 16;
        let setup = Setup {
            context: context.clone(),
            commands,
            outbox: outbox.clone(),
            notify,
            activity: activity.clone(),
            max_shared_bytes,
        };
        let work = move || match Worker::new(setup) {
            Ok(worker) => {
                let _ = status.send(Ok(()));
                worker.run();
            }
            Err(error) => drop(status.send(Err(error))),
        };
        let spawned = std::thread::Builder::new().name("warpbox-cuda".into()).spawn(work);
        spawned.map_err(|error| Code::Other.because(format!("cannot start the GPU's thread: {error}")))?;
        worker_status.recv().map_err(|_| stopped())??;
        tracing::debug!("opened cuda:{} in {:?}", gpu.ordinal, opening.elapsed());

        let memory_bytes = memory_bytes.map_or(gpu.memory_bytes, |cap| cap.min(gpu.memory_bytes));
        let GpuInfo { ordinal, capability, multiprocessors, .. } = *gpu;
        let (id, name) = (format!("cuda:{ordinal}"), gpu.name.clone());
        Ok(Self {
            info: Info {
                id,
                name,
                capability,
                multiprocessors,
                max_shared_bytes,
                memory_bytes,
                accelerated: true,
            },
            gpu: Gpu { ordinal, capability, driver_version: driver.version },
            compiler,
            memory: DeviceMemory::new(context.clone(), memory_bytes, activity),
            pinned: PinnedMemory::new(context, pinned_bytes),
            worker,
            worker_status,
            outbox,
        })
    }

    /// The worker outlives every sender but a closed device's.
    fn send(&self, command: Command) {
        let _ = self.worker.send(command);
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        self.send(Command::Close);
        let _ = self.worker_status.recv_timeout(CLOSE_PATIENCE);
    }
}

impl Device for Cuda {
    fn info(&self) -> &Info {
        &self.info
    }

    fn alloc(&self, size: u64) -> Result<Option<u64>> {
        self.memory.alloc(size)
    }

    fn free(&self, address: u64, size: u64) {
        self.memory.free(address, size);
    }

    fn stage(&self, size: usize) -> Result<Staging> {
        self.pinned.stage(size)
    }

    fn prepare(&self, kernel: Arc<Valid>, done: Box<dyn FnOnce(Result<Program>) + Send>) {
        let (compiler, gpu, worker) = (self.compiler.clone(), self.gpu, self.worker.clone());
        let build =
            move |rewritten, is_awaited| Loaded::new(rewritten, is_awaited, &compiler, gpu, worker.clone());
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
        batch.drain(..).for_each(|operation| self.send(Command::Run(operation)));
    }

    fn cancel(&self, id: u64) {
        self.send(Command::Cancel(id));
    }

    fn poll(&self, events: &mut Vec<Event>) {
        self.outbox.take(events);
    }
}
