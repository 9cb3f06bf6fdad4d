//! Matrix products by cuBLAS, on a whole GPU.
//!
//! cuBLAS loads code when it starts, and whenever it first picks a kernel. A load waits for running kernels
//! and blocks other threads' launches, so the worker must never meet one. Each new kind of call is therefore
//! rehearsed first, on a thread of its own, while only brief launches and transfers may run.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crossbeam_channel::Sender;
use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use tokio::sync::oneshot;
use warpbox_compile::Compiler;
use warpbox_device::{
    ALIGNMENT, Code, Gemm, Launch, Layout, Native, NumberType, Part, Product, Program, Result,
};

use crate::activity::{Activity, Reservation};
use crate::command::{Command, while_quiet};
use crate::driver::{Context, Cublas, Handle, Stream};

/// How many kinds of call are remembered, which bounds a table that guests fill to a few megabytes. One that is
/// forgotten is rehearsed again, quickly, since its kernels stay loaded.
const MAX_KINDS: NonZeroUsize = NonZeroUsize::new(1 << 14).unwrap();

/// All that cuBLAS may go by when it picks a kernel.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind {
    element: NumberType,
    result: NumberType,
    sizes: [u32; 4],
    layouts: [Layout; 3],
    /// Whether `alpha` is 1, and whether `beta` is 0 or 1.
    factors: [bool; 3],
    alignments: [u64; 3],
}

impl Kind {
    fn of(gemm: &Gemm, addresses: [u64; 3]) -> Self {
        let Product { element, alpha, beta, .. } = gemm.product;
        let factors = [alpha == 1.0, beta == 0.0, beta == 1.0];
        let alignments = addresses.map(|address| 1 << (address | ALIGNMENT).trailing_zeros());
        Self { element, result: gemm.result, sizes: gemm.sizes(), layouts: gemm.layouts, factors, alignments }
    }
}

/// What it needs of its device.
pub(crate) struct Host {
    pub context: Arc<Context>,
    pub compiler: Arc<Compiler>,
    pub worker: Sender<Command>,
    pub lengthy: Arc<Activity>,
    pub driver_version: u32,
    pub multiprocessors: u32,
    pub streams: u32,
}

pub(crate) struct Blas {
    host: Host,
    /// Set by the first product. The worker never waits for the lock, since products and rehearsals exclude
    /// each other.
    handle: OnceLock<Option<Mutex<Handle>>>,
    /// Whether cuBLAS took each kind of call.
    rehearsed: Mutex<LruCache<Kind, bool, FxBuildHasher>>,
    /// To the thread that rehearses, which the first product starts.
    rehearser: OnceLock<Sender<Rehearsal>>,
}

/// New kinds of call that a product waits for.
struct Rehearsal {
    blas: Arc<Blas>,
    calls: SmallVec<[(Kind, Gemm); 1]>,
    /// Is told whether cuBLAS takes them all.
    verdict: oneshot::Sender<bool>,
}

/// The thread ends with the last sender. If it cannot start, sending fails, and products use our own kernel.
fn start_rehearser() -> Sender<Rehearsal> {
    let (sender, rehearsals) = crossbeam_channel::unbounded();
    let rehearse_all = move || {
        for Rehearsal { blas, calls, verdict } in rehearsals {
            let are_taken = !verdict.is_closed() && blas.rehearse(&calls);
            // The device may close as soon as its caller goes on, and cuBLAS must close with it.
            drop(blas);
            let _ = verdict.send(are_taken);
        }
    };
    if let Err(error) = std::thread::Builder::new().name("warpbox-cublas".into()).spawn(rehearse_all) {
        tracing::warn!("matrix products run without cuBLAS, since no thread can be started: {error}");
    }
    sender
}

/// The program of a launch that cuBLAS runs.
pub(crate) struct Multiplication {
    blas: Arc<Blas>,
    gemm: Gemm,
}

/// A call cannot be cancelled, so a part has this many operations for each multiprocessor: a millisecond or
/// two of a data centre's GPU. Other GPUs are far slower in `f64`.
fn part_work(element: NumberType) -> u64 {
    match element {
        NumberType::F16 | NumberType::Bf16 => 1 << 33,
        NumberType::F32 => 1 << 30,
        NumberType::F64 => 1 << 28,
    }
}

/// Some of cuBLAS's kernels count a matrix's elements in 32 bits.
fn is_countable(gemm: &Gemm) -> bool {
    let one = Gemm { product: Product { batches: 1, ..gemm.product }, ..*gemm };
    let counts = one.spans().into_iter().zip(gemm.element_sizes()).map(|(span, size)| span / size);
    counts.chain(gemm.layouts.map(|layout| layout.row_stride)).all(|count| count < 1 << 31)
}

impl Blas {
    pub fn new(host: Host) -> Self {
        let mut rehearsed = LruCache::unbounded_with_hasher(FxBuildHasher);
        // Setting the bound afterwards keeps the table from being allocated before any product needs it.
        rehearsed.resize(MAX_KINDS);
        Self { host, handle: OnceLock::new(), rehearsed: Mutex::new(rehearsed), rehearser: OnceLock::new() }
    }

    pub fn is_installed(&self) -> bool {
        self.host.compiler.toolkit.cublas(self.host.driver_version).is_some()
    }

    /// See [`warpbox_device::Device::prepare_product`].
    pub async fn prepare(self: &Arc<Self>, gemm: &Gemm, offsets: [u64; 3], whole: Part) -> Option<Native> {
        if self.handle.get().is_some_and(Option::is_none) || !is_countable(gemm) {
            return None;
        }
        let processors = self.host.multiprocessors;
        let parts = gemm.parts(whole, part_work(gemm.product.element) * u64::from(processors), processors);
        let mut new = SmallVec::<[(Kind, Gemm); 1]>::new();
        for index in 0..parts.count() {
            let (part, addresses) = gemm.part(parts.get(index), offsets);
            let kind = Kind::of(&part, addresses);
            let is_taken = self.rehearsed.lock().get(&kind).copied();
            match is_taken {
                Some(false) => return None,
                None if new.iter().all(|(other, _)| *other != kind) => new.push((kind, part)),
                _ => {}
            }
        }
        let program = Program::Product(Arc::new(Multiplication { blas: self.clone(), gemm: *gemm }));
        let native = Native { program, parts, library: "cuBLAS" };
        if new.is_empty() {
            return Some(native);
        }
        let (verdict, are_taken) = oneshot::channel();
        let rehearsal = Rehearsal { blas: self.clone(), calls: new, verdict };
        self.rehearser.get_or_init(start_rehearser).send(rehearsal).ok()?;
        are_taken.await.ok()?.then_some(native)
    }

    /// Waits for a moment when no kernel runs, and from then on keeps all but brief ones from starting.
    fn reserve(&self) -> Result<Reservation> {
        let lengthy = self.host.lengthy.clone();
        let busy = || Code::Other.because("the GPU did not stay quiet");
        while_quiet(&self.host.worker, true, move |_, _| lengthy.reserve().ok_or_else(busy))
    }

    fn start(&self) -> Option<Mutex<Handle>> {
        let Host { compiler, context, driver_version, streams, .. } = &self.host;
        let began = Instant::now();
        let path = compiler.toolkit.cublas(*driver_version)?;
        let started = Cublas::load(path).and_then(|api| {
            tracing::debug!("loaded {} in {:?}", path.display(), began.elapsed());
            let _quiet = self.reserve()?;
            let began = Instant::now();
            Handle::new(api, context, *streams)
                .inspect(|_| tracing::debug!("started cuBLAS in {:?}", began.elapsed()))
        });
        match started {
            Ok(handle) => Some(Mutex::new(handle)),
            Err(error) => {
                tracing::warn!("matrix products run without cuBLAS: {}", error.message());
                None
            }
        }
    }

    /// Returns whether cuBLAS takes them all.
    fn rehearse(&self, calls: &[(Kind, Gemm)]) -> bool {
        let Some(handle) = self.handle.get_or_init(|| self.start()) else { return false };
        let mut quiet = None;
        for (kind, gemm) in calls {
            let is_taken = self.rehearsed.lock().get(kind).copied();
            match is_taken {
                Some(true) => continue,
                Some(false) => return false,
                None => {}
            }
            if quiet.get_or_insert_with(|| self.reserve()).is_err() {
                return false;
            }
            let began = Instant::now();
            let outcome = handle.lock().rehearse(gemm, kind.alignments);
            let verdict = outcome.as_ref().map_or_else(|error| error.message(), |()| "done");
            tracing::debug!("rehearsed {:?} in {:?}: {verdict}", gemm.product, began.elapsed());
            self.rehearsed.lock().put(*kind, outcome.is_ok());
            if outcome.is_err() {
                return false;
            }
        }
        true
    }
}

impl Multiplication {
    pub fn of(launch: &Launch) -> Option<&Self> {
        launch.program.product()
    }

    pub fn start(&self, stream: &Stream, lane: u32, launch: &Launch, part: Part) -> Result<()> {
        let handle = self.blas.handle.get().and_then(Option::as_ref).expect("it was rehearsed");
        let (gemm, addresses) =
            self.gemm.part(part, std::array::from_fn(|matrix| launch.bindings[matrix].address));
        handle.lock().multiply(stream, lane, &gemm, addresses)
    }
}
