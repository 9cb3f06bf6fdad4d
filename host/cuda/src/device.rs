//! A GPU, or a partition of one, as a [`Device`].

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use warpbox_compile::{Compiler, Gpu};
use warpbox_device::{
    Code, Device, Event, Gemm, Info, Isolation, Native, Notify, Operation, Part, Program, Programs, Result,
    Staging, Variants,
};
use warpbox_ptx::{Claims, Unguarded, Valid};

use crate::activity::Activity;
use crate::blas::{Blas, Host};
use crate::driver::{Context, Driver, GpuInfo, Licence, Partition};
use crate::memory::{DeviceMemory, PinnedMemory, usable};
use crate::outbox::Outbox;
use crate::program::{Loaded, variants};
use crate::unguarded::Installer;
use crate::worker::{Command, Setup, Worker, stopped};

/// How long closing waits for kernels to stop. After that they end with the process.
const CLOSE_PATIENCE: Duration = Duration::from_secs(2);
/// One for each hardware queue that [`ENVIRONMENT`](crate::ENVIRONMENT) asks for. Partitions share them out.
const STREAMS: u32 = 24;
/// Each needs two streams for launches and one for transfers.
const MAX_PARTITIONS: u32 = STREAMS / 3;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// A cap on the buffers of each device.
    pub memory_bytes: Option<u64>,
    /// A cap on the host memory that all their copies go through.
    pub pinned_bytes: u64,
    /// It is the same for all the GPUs that a process has open.
    pub isolation: Isolation,
}

pub struct Cuda {
    info: Info,
    gpu: Gpu,
    context: Arc<Context>,
    licence: Result<Licence>,
    compiler: Arc<Compiler>,
    /// A partition has none: cuBLAS's kernels may need clusters, or count on the whole GPU.
    blas: Option<Arc<Blas>>,
    memory: DeviceMemory,
    pinned: Arc<PinnedMemory>,
    worker: Sender<Command>,
    /// Has the worker's verdict on starting, and is closed when it ends.
    worker_status: Receiver<Result<()>>,
    outbox: Arc<Outbox>,
    replayed: Arc<AtomicU64>,
}

/// What the devices of one GPU have in common.
struct Card<'a> {
    driver: Driver,
    gpu: &'a GpuInfo,
    context: Arc<Context>,
    activity: Arc<Activity>,
    lengthy: Arc<Activity>,
    pinned: Arc<PinnedMemory>,
    compiler: Arc<Compiler>,
    notify: Notify,
    devices: u32,
    /// The memory that each device could have, and the cap on that.
    share: u64,
    cap: Option<u64>,
}

impl<'a> Card<'a> {
    fn open(
        driver: Driver,
        gpu: &'a GpuInfo,
        devices: u32,
        Options { memory_bytes: cap, pinned_bytes, isolation }: Options,
        compiler: Arc<Compiler>,
        notify: Notify,
    ) -> Result<Self> {
        gpu.check_supported()?;
        let opening = Instant::now();
        let context = Context::open(gpu, isolation)?;
        tracing::debug!("made a context in {:?}", opening.elapsed());
        let share = usable(context.free_bytes()?) / u64::from(devices);
        let pinned = PinnedMemory::new(context.clone(), pinned_bytes);
        let (activity, lengthy) = Default::default();
        Ok(Self { driver, gpu, context, activity, lengthy, pinned, compiler, notify, devices, share, cap })
    }

    fn start(&self, id: String, partition: Option<Partition>) -> Result<Cuda> {
        let (Self { gpu, context, activity, .. }, opening) = (self, Instant::now());
        let multiprocessors = partition.as_ref().map_or(gpu.multiprocessors, |own| own.multiprocessors);
        let (outbox, replayed): (Arc<Outbox>, Arc<AtomicU64>) = Default::default();
        let ((worker, commands), (status, worker_status)) = (unbounded(), bounded(1));
        // Guarded kernels round their shared memory up to 16 bytes.
        let max_shared_bytes = gpu.max_shared_bytes / 16 * 16;
        let blas = partition.is_none().then(|| {
            Arc::new(Blas::new(Host {
                context: context.clone(),
                compiler: self.compiler.clone(),
                worker: worker.clone(),
                lengthy: self.lengthy.clone(),
                driver_version: self.driver.version,
                multiprocessors,
                streams: STREAMS,
            }))
        });
        let setup = Setup {
            context: context.clone(),
            commands,
            outbox: outbox.clone(),
            notify: self.notify.clone(),
            activity: activity.clone(),
            lengthy: self.lengthy.clone(),
            partition: partition.map(Arc::new),
            streams: STREAMS / self.devices,
            replayed: replayed.clone(),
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
        tracing::debug!("started {id} in {:?}", opening.elapsed());

        let memory = DeviceMemory::new(context.clone(), self.share, self.cap, activity.clone());
        let GpuInfo { ordinal, capability, .. } = **gpu;
        Ok(Cuda {
            info: Info {
                id,
                name: gpu.name.clone(),
                capability,
                multiprocessors,
                max_shared_bytes,
                memory_bytes: memory.limit,
                accelerated: true,
            },
            gpu: Gpu { ordinal, capability, driver_version: self.driver.version },
            context: context.clone(),
            licence: Licence::of(context, self.driver),
            compiler: self.compiler.clone(),
            blas,
            memory,
            pinned: self.pinned.clone(),
            worker,
            worker_status,
            outbox,
            replayed,
        })
    }
}

impl Cuda {
    pub fn open(
        driver: Driver,
        gpu: &GpuInfo,
        options: Options,
        compiler: Arc<Compiler>,
        notify: Notify,
    ) -> Result<Self> {
        let card = Card::open(driver, gpu, 1, options, compiler, notify)?;
        card.start(format!("cuda:{}", gpu.ordinal), None)
    }

    /// Opens a GPU as `count` devices with equal shares of its multiprocessors and memory.
    pub fn open_partitions(
        driver: Driver,
        gpu: &GpuInfo,
        count: u32,
        options: Options,
        compiler: Arc<Compiler>,
        notify: Notify,
    ) -> Result<Vec<Self>> {
        if !(1..=MAX_PARTITIONS).contains(&count) {
            return Err(Code::InvalidArgument.because(format!(
                "a GPU cannot have {count} partitions, since each needs three of its {STREAMS} hardware \
                 queues; ask for 1 to {MAX_PARTITIONS}"
            )));
        }
        driver.check_partitions()?;
        let card = Card::open(driver, gpu, count, options, compiler, notify)?;
        let start = |(index, own)| card.start(format!("cuda:{}/{count}#{index}", gpu.ordinal), Some(own));
        Partition::split(driver, &card.context, gpu, count)?.into_iter().enumerate().map(start).collect()
    }

    /// How many launches have gone to the driver as parts of graphs.
    pub fn replayed_launches(&self) -> u64 {
        self.replayed.load(Ordering::Relaxed)
    }

    fn reach_peer(&self, peer: &Self) -> Result<bool> {
        Ok(self.context.enable_peer(&peer.context)? && peer.memory.admit(&self.context).map(|()| true)?)
    }

    /// The worker outlives every sender but a closed device's.
    fn send(&self, command: Command) {
        let _ = self.worker.send(command);
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        self.send(Command::Close);
        if self.worker_status.recv_timeout(CLOSE_PATIENCE).is_err_and(|error| error.is_timeout()) {
            // Closing cuBLAS would wait for them.
            std::mem::forget(self.blas.take());
        }
    }
}

impl Device for Cuda {
    fn info(&self) -> &Info {
        &self.info
    }

    fn reach(&self, other: &dyn Device) -> bool {
        let Some(other) = (other as &dyn Any).downcast_ref::<Self>() else { return false };
        other.gpu.ordinal == self.gpu.ordinal
            || self.reach_peer(other).unwrap_or_else(|error| {
                tracing::debug!("{} cannot reach {}: {}", self.info.id, other.info.id, error.message());
                false
            })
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

    fn load_unguarded(
        &self,
        module: Arc<Unguarded>,
        local_bytes: u32,
        done: Box<dyn FnOnce(Result<Programs>) + Send>,
    ) {
        let installer = self.licence.clone().map(|licence| Installer {
            licence,
            compiler: self.compiler.clone(),
            gpu: self.gpu,
            worker: self.worker.clone(),
            max_shared_bytes: self.info.max_shared_bytes,
        });
        warpbox_device::in_background(move || {
            done(installer.and_then(|own| own.install(module, local_bytes)))
        });
    }

    fn prepare_product(
        &self,
        gemm: &Gemm,
        offsets: [u64; 3],
        blocks: Part,
        done: Box<dyn FnOnce(Result<Option<Native>>) + Send>,
    ) {
        match &self.blas {
            Some(blas) => blas.prepare(gemm, offsets, blocks, |native| done(Ok(native))),
            None => done(Ok(None)),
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
