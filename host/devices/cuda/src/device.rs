//! A GPU, or a partition of one, as a [`Device`].

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use warpbox_compile::{Compiler, Gpu};
use warpbox_device::{
    Code, Device, Event, Eventually, Gemm, Info, Isolation, Native, Notify, Operation, Part, Program,
    Programs, Result, Staging, Variants,
};
use warpbox_ptx::{Claims, Unguarded, Valid};

use crate::activity::Activity;
use crate::blas::{Blas, Host};
use crate::command::{Command, stopped};
use crate::driver::{Context, Driver, GpuInfo, Partition, UnguardedToken};
use crate::memory::{DeviceMemory, PinnedMemory, Trimmer, usable};
use crate::outbox::Outbox;
use crate::program::{Loaded, variants};
use crate::unguarded::Installer;
use crate::worker::{Setup, Worker};

/// How long closing waits for kernels to stop. After that they end with the process.
const CLOSE_PATIENCE: Duration = Duration::from_secs(2);
/// One for each hardware queue that [`ENVIRONMENT`](crate::ENVIRONMENT) asks for. Partitions share them out.
/// Each adds about 15 ms to starting the driver.
const STREAMS: u32 = 24;
/// Each needs two streams for launches and one for transfers.
const MAX_PARTITIONS: u32 = STREAMS / 3;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// A cap on the buffers of each device.
    pub memory_bytes: Option<u64>,
    /// A cap on the host memory that all their copies go through.
    pub pinned_bytes: u64,
    /// The most local memory that a thread may have. Room for that is kept from buffers.
    pub local_bytes: u32,
    /// It is the same for all the GPUs that a process has open.
    pub isolation: Isolation,
}

pub struct Cuda {
    info: Info,
    gpu: Gpu,
    context: Arc<Context>,
    token: Result<UnguardedToken>,
    compiler: Arc<Compiler>,
    /// A partition has none: cuBLAS's kernels may need clusters, or count on the whole GPU.
    blas: Option<Arc<Blas>>,
    _trimmer: Trimmer,
    memory: Arc<DeviceMemory>,
    pinned: Arc<PinnedMemory>,
    worker: Sender<Command>,
    /// Has the worker's verdict on starting, and is closed when it ends.
    worker_status: Receiver<Result<()>>,
    outbox: Arc<Outbox>,
    graph_launches: Arc<AtomicU64>,
}

/// What the devices of one GPU have in common.
struct Card<'a> {
    driver: Driver,
    gpu: &'a GpuInfo,
    context: Arc<Context>,
    activity: Arc<Activity>,
    /// Of only the launches that are not brief.
    lengthy: Arc<Activity>,
    pinned: Arc<PinnedMemory>,
    compiler: Arc<Compiler>,
    notify: Notify,
    devices: u32,
    /// The memory that each device could have.
    share: u64,
    /// See [`Options::memory_bytes`].
    cap: Option<u64>,
}

impl<'a> Card<'a> {
    fn open(
        driver: Driver,
        gpu: &'a GpuInfo,
        devices: u32,
        Options { memory_bytes: cap, pinned_bytes, local_bytes, isolation }: Options,
        compiler: Arc<Compiler>,
        notify: Notify,
    ) -> Result<Self> {
        gpu.check_supported()?;
        let opening = Instant::now();
        let context = Context::open(driver, gpu, isolation)?;
        tracing::debug!("made a context in {:?}", opening.elapsed());
        let share = usable(context.free_bytes()?, gpu.resident_threads, local_bytes) / u64::from(devices);
        let pinned = PinnedMemory::new(context.clone(), pinned_bytes);
        let activity = driver.open_gpus().add();
        let lengthy = Arc::default();
        Ok(Self { driver, gpu, context, activity, lengthy, pinned, compiler, notify, devices, share, cap })
    }

    fn start(&self, id: String, partition: Option<Partition>) -> Result<Cuda> {
        let Self { gpu, context, activity, .. } = self;
        let opening = Instant::now();
        let multiprocessors =
            partition.as_ref().map_or(gpu.multiprocessors, |partition| partition.multiprocessors);
        let outbox = Arc::new(Outbox::default());
        let graph_launches = Arc::new(AtomicU64::new(0));
        let (worker, commands) = unbounded();
        let (status, worker_status) = bounded(1);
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
        let memory = Arc::new(DeviceMemory::new(context.clone(), self.share, self.cap, activity.clone()));
        let setup = Setup {
            memory: Arc::downgrade(&memory),
            context: context.clone(),
            commands,
            outbox: outbox.clone(),
            notify: self.notify.clone(),
            activity: activity.clone(),
            lengthy: self.lengthy.clone(),
            partition: partition.map(Arc::new),
            lanes: STREAMS / self.devices,
            graph_launches: graph_launches.clone(),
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
            token: UnguardedToken::of(context),
            compiler: self.compiler.clone(),
            blas,
            _trimmer: Trimmer::start(memory.clone(), self.pinned.clone(), self.driver.open_gpus())?,
            memory,
            pinned: self.pinned.clone(),
            worker,
            worker_status,
            outbox,
            graph_launches,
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
        let mut devices = Vec::new();
        for (index, partition) in Partition::split(&card.context, gpu, count)?.into_iter().enumerate() {
            devices.push(card.start(format!("cuda:{}/{count}#{index}", gpu.ordinal), Some(partition))?);
        }
        Ok(devices)
    }

    /// How many launches have gone to the driver as parts of graphs.
    pub fn graph_launches(&self) -> u64 {
        self.graph_launches.load(Ordering::Relaxed)
    }

    fn reach_peer(&self, peer: &Self) -> Result<bool> {
        if !self.context.enable_peer(&peer.context)? {
            return Ok(false);
        }
        peer.memory.admit(&self.context)?;
        Ok(true)
    }

    /// Sending cannot fail: the worker, even of a lost device, runs until we close it.
    fn send(&self, command: Command) {
        let _ = self.worker.send(command);
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        self.send(Command::Close);
        if self.worker_status.recv_timeout(CLOSE_PATIENCE).is_err_and(|error| error.is_timeout()) {
            // Some kernel will not stop, and closing cuBLAS would wait for it.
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

    fn has_watchdog(&self) -> bool {
        self.context.has_watchdog
    }

    fn obtain(&self, bytes: u64) -> u64 {
        self.memory.obtain(bytes)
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

    fn stage_at_once(&self, size: usize) -> Result<Staging> {
        Ok(self.pinned.stage_at_once(size))
    }

    fn prepare(&self, kernel: Arc<Valid>) -> Result<Program> {
        let compiler = self.compiler.clone();
        let gpu = self.gpu;
        let worker = self.worker.clone();
        let build =
            move |rewritten, is_awaited| Loaded::new(rewritten, is_awaited, &compiler, gpu, worker.clone());
        Ok(Program::Guarded(Arc::new(Variants::new(kernel, build)?)))
    }

    fn specialize<'a>(&'a self, program: &'a Program, claims: &'a Claims) -> Eventually<'a, Program> {
        Box::pin(async move { Ok(Program::Guarded(Arc::new(variants(program)?.pin(claims).await?))) })
    }

    fn load_unguarded(&self, module: Arc<Unguarded>, local_bytes: u32) -> Result<Programs> {
        let installer = Installer {
            token: self.token.clone()?,
            compiler: self.compiler.clone(),
            gpu: self.gpu,
            worker: self.worker.clone(),
            max_shared_bytes: self.info.max_shared_bytes,
        };
        installer.install(module, local_bytes)
    }

    fn prepare_product<'a>(
        &'a self,
        gemm: &'a Gemm,
        offsets: [u64; 3],
        blocks: Part,
    ) -> Eventually<'a, Option<Native>> {
        Box::pin(async move {
            match &self.blas {
                Some(blas) => Ok(blas.prepare(gemm, offsets, blocks).await),
                None => Ok(None),
            }
        })
    }

    fn has_product_library(&self) -> bool {
        self.blas.as_ref().is_some_and(|blas| blas.is_installed())
    }

    fn expect_work(&self) {
        self.send(Command::Wake);
    }

    fn submit(&self, batch: &mut Vec<Operation>) {
        for operation in batch.drain(..) {
            self.send(Command::Run(operation));
        }
    }

    fn cancel(&self, id: u64) {
        self.send(Command::Cancel(id));
    }

    fn poll(&self, events: &mut Vec<Event>) {
        self.outbox.take(events);
    }
}
