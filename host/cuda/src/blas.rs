//! Matrix products by cuBLAS, on a whole GPU.
//!
//! cuBLAS loads code when it starts, and whenever it first picks a kernel. A load waits for running kernels
//! and blocks other threads' launches, so the worker must never meet one. Each new kind of call is therefore
//! rehearsed first, on a thread of its own, while only brief launches and transfers may run.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crossbeam_channel::Sender;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warpbox_compile::Compiler;
use warpbox_device::{ALIGNMENT, Code, Gemm, Launch, Layout, Native, NumberType, Part, Product, Result};

use crate::activity::{Activity, Reservation};
use crate::driver::{Context, Cublas, Handle, Queue};
use crate::loader::while_quiet;
use crate::worker::Command;

/// All rehearsals are forgotten when there are more. Their kernels stay loaded.
const MAX_KINDS: usize = 1 << 14;

/// All that cuBLAS may go by when it picks a kernel.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind {
    element: NumberType,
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
        Self { element, sizes: gemm.sizes(), layouts: gemm.layouts, factors, alignments }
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
    rehearsed: RwLock<FxHashMap<Kind, bool>>,
    /// Held by whoever is rehearsing.
    turn: Mutex<()>,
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
    let counts = one.spans().map(|span| span / gemm.product.element.size());
    counts.into_iter().chain(gemm.layouts.map(|layout| layout.row_stride)).all(|count| count < 1 << 31)
}

impl Blas {
    pub fn new(host: Host) -> Self {
        Self { host, handle: OnceLock::new(), rehearsed: RwLock::default(), turn: Mutex::default() }
    }

    /// See [`warpbox_device::Device::prepare_product`].
    pub fn prepare(
        self: &Arc<Self>,
        gemm: &Gemm,
        offsets: [u64; 3],
        whole: Part,
        done: impl FnOnce(Option<Native>) + Send + 'static,
    ) {
        if self.handle.get().is_some_and(Option::is_none) || !is_countable(gemm) {
            return done(None);
        }
        let processors = self.host.multiprocessors;
        let parts = gemm.parts(whole, part_work(gemm.product.element) * u64::from(processors), processors);
        let mut new = SmallVec::<[(Kind, Gemm); 1]>::new();
        for index in 0..parts.count() {
            let (part, addresses) = gemm.part(parts.get(index), offsets);
            let kind = Kind::of(&part, addresses);
            let is_taken = self.rehearsed.read().get(&kind).copied();
            match is_taken {
                Some(false) => return done(None),
                None if new.iter().all(|(other, _)| *other != kind) => new.push((kind, part)),
                _ => {}
            }
        }
        let program = Arc::new(Multiplication { blas: self.clone(), gemm: *gemm });
        let native = Native { program, parts, library: "cuBLAS" };
        if new.is_empty() {
            return done(Some(native));
        }
        let blas = self.clone();
        warpbox_device::in_background(move || {
            let native = blas.rehearse(&new).then_some(native);
            drop(blas);
            done(native);
        });
    }

    /// Waits for a moment when no kernel runs, and from then on keeps all but brief ones from starting.
    fn reserve(&self) -> Result<Reservation> {
        let lengthy = self.host.lengthy.clone();
        let busy = || Code::Other.because("the GPU did not stay quiet");
        while_quiet(&self.host.worker, true, move |_, _| lengthy.reserve().ok_or_else(busy))
    }

    fn start(&self) -> Option<Mutex<Handle>> {
        let (Host { compiler, context, driver_version, streams, .. }, began) = (&self.host, Instant::now());
        let path = compiler.toolkit.cublas(*driver_version)?;
        let started = Cublas::load(path).and_then(|api| {
            tracing::debug!("loaded {} in {:?}", path.display(), began.elapsed());
            let (_quiet, began) = (self.reserve()?, Instant::now());
            Handle::new(api, context, *streams)
                .inspect(|_| tracing::debug!("started cuBLAS in {:?}", began.elapsed()))
        });
        let warn = |error: &warpbox_device::Error| {
            tracing::warn!("matrix products run without cuBLAS: {}", error.message());
        };
        started.inspect_err(warn).ok().map(Mutex::new)
    }

    /// Returns whether cuBLAS takes them all.
    fn rehearse(&self, calls: &[(Kind, Gemm)]) -> bool {
        let _turn = self.turn.lock();
        let Some(handle) = self.handle.get_or_init(|| self.start()) else { return false };
        let mut quiet = None;
        calls.iter().all(|(kind, gemm)| {
            if let Some(is_taken) = self.rehearsed.read().get(kind) {
                return *is_taken;
            }
            if quiet.get_or_insert_with(|| self.reserve()).is_err() {
                return false;
            }
            let (began, outcome) = (Instant::now(), handle.lock().rehearse(gemm, kind.alignments));
            let verdict = outcome.as_ref().map_or_else(|error| error.message(), |()| "done");
            tracing::debug!("rehearsed {:?} in {:?}: {verdict}", gemm.product, began.elapsed());
            let mut rehearsed = self.rehearsed.write();
            if rehearsed.len() >= MAX_KINDS {
                rehearsed.clear();
            }
            rehearsed.insert(*kind, outcome.is_ok());
            outcome.is_ok()
        })
    }
}

impl Multiplication {
    pub fn of(launch: &Launch) -> Option<&Self> {
        launch.program.downcast_ref()
    }

    pub fn start(&self, queue: &Queue, lane: u32, launch: &Launch, part: Part) -> Result<()> {
        let handle = self.blas.handle.get().and_then(Option::as_ref).expect("it was rehearsed");
        let (gemm, addresses) = self.gemm.part(part, std::array::from_fn(|own| launch.bindings[own].address));
        handle.lock().multiply(queue, lane, &gemm, addresses)
    }
}
