//! Kernels that run as written, in dedicated isolation. Nothing is known of what one does, so it runs
//! whole, and counts as reading and writing all its buffers.

use std::sync::Arc;

use bytesize::ByteSize;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use warpbox_device::{Code, Error, Isolation, Program, Programs, Result};
use warpbox_ptx::{Binding, Diagnostic, Proof, Source, Target, Touched, Unguarded};
use warpbox_sched::Mode;
use warpbox_sched::fleet::{Need, footprint};

use super::Prepared;
use super::call::{Call, Piece};
use crate::Buffer;
use crate::context::{Context, called_back, in_background};
use crate::engine::Engine;

/// A first guess at the instructions that a thread runs. Timings soon correct it.
const EFFORT: u64 = 1000;
/// Code is kept for other loads only if the variables that it carries, unused, are no larger than this.
const MAX_KEPT_BYTES: u64 = 64 << 10;

/// What a module's code falls back on for the kernels that the guard refuses.
pub(crate) struct Fallback {
    source: Arc<Source>,
    scanned: tokio::sync::OnceCell<Arc<Unguarded>>,
    /// Where the module has no state, its code on the devices, by the limit on local memory that it passed.
    kept: Mutex<FxHashMap<u32, Arc<[Programs]>>>,
}

/// Which of its module's kernels one is, and why the guard refused it.
pub(crate) struct Refused {
    index: usize,
    reason: String,
}

/// One loaded module's code, as written.
pub(crate) struct Instance {
    module: Arc<Unguarded>,
    /// For each device; or for the first alone, if the module has state, since that may hold addresses.
    programs: Arc<[Programs]>,
    /// Stands for the variables that only the device has, in the quota and in the order of launches.
    ballast: Option<Buffer>,
}

fn has_state(module: &Unguarded) -> bool {
    module.used_variables().len() > 0 || module.private_bytes() > 0
}

impl Fallback {
    /// There is none in shared isolation, and so no way to unguarded code.
    pub fn new(engine: &Engine, source: &Arc<Source>) -> Option<Self> {
        let (scanned, kept) = Default::default();
        (engine.config.isolation == Isolation::Dedicated).then(|| Self {
            source: source.clone(),
            scanned,
            kept,
        })
    }

    async fn scan(&self) -> Result<&Arc<Unguarded>> {
        let source = self.source.clone();
        let scan = move || Unguarded::scan(&source).map_err(|error| Error::from_diagnostic(&error, &source));
        self.scanned.get_or_try_init(async || in_background(scan).await.map(Arc::new)).await
    }

    pub async fn prepare(&self, symbol: &str, refusal: &Diagnostic) -> Result<Prepared> {
        let signature = self.scan().await?.signature(symbol);
        let (index, valid) = signature.map_err(|error| Error::from_diagnostic(&error, &self.source))?;
        let reason = format!("{}:{}: {}", self.source.name(), refusal.line(&self.source), refusal.message());
        tracing::debug!("kernel `{}` runs as written ({reason})", valid.kernel().name);
        Ok(Prepared::of(Arc::new(valid), Vec::new(), Some(Refused { index, reason })))
    }

    pub async fn instantiate(&self, context @ Context { engine, account }: &Context) -> Result<Instance> {
        let (module, local_bytes) = (self.scan().await?.clone(), account.limits.local_memory);
        let kept = self.kept.lock().get(&local_bytes).cloned();
        if let Some(programs) = kept {
            return Ok(Instance { module, programs, ballast: None });
        }
        let ballast = match module.private_bytes() {
            0 => None,
            size => Some(Buffer::zeroed(context, size).await?),
        };
        let mut programs = Vec::new();
        for device in engine.devices.iter().take(if has_state(&module) { 1 } else { usize::MAX }) {
            programs
                .push(called_back(|done| device.load_unguarded(module.clone(), local_bytes, done)).await?);
        }
        let programs: Arc<[Programs]> = programs.into();
        if !has_state(&module) && module.data_bytes() <= MAX_KEPT_BYTES {
            self.kept.lock().insert(local_bytes, programs.clone());
        }
        Ok(Instance { module, programs, ballast })
    }
}

impl Refused {
    /// Says of a failure to load the kernel how it came to that.
    pub fn explain(&self, name: &str, error: &Error) -> Error {
        let message = format!(
            "kernel `{name}` must run as written, but {}\n = note: the guard refuses it at {}",
            error.message(),
            self.reason
        );
        let explained = error.code().because(message).with("kernel", name);
        error.detail("limit").into_iter().fold(explained, |explained, limit| explained.with("limit", limit))
    }
}

impl Instance {
    pub fn program(&self, kernel: &Refused, device: usize) -> Result<Program> {
        self.programs[device][kernel.index].clone()
    }

    /// The whole launch, on a device where it fits.
    pub(super) fn place(&self, call: &Call, engine: &Engine) -> Result<Piece> {
        let mut piece = call.piece_under(call.shape.whole(), Arc::new(self.assumptions(call)));
        if let Some(ballast) = &self.ballast {
            piece.needs.push(Need::new(ballast.storage_id(), 0..ballast.size(), Mode::Update));
            piece.slots.push(usize::MAX);
        }
        let (size, fleet) = (footprint(&piece.needs), &mut engine.state().fleet);
        let device = if has_state(&self.module) {
            (size <= fleet.capacity(0)).then_some(0)
        } else {
            fleet.place(engine.now(), &piece.needs, piece.cost)
        };
        let too_large = || {
            let (name, capacity) = (&call.kernel.valid.kernel().name, fleet.capacity(0));
            let message = format!(
                "kernel `{name}` runs as written, so its {} of buffers must be on one device at once, and that \
                 has {}; launch it on smaller views",
                ByteSize(size),
                ByteSize(capacity)
            );
            Code::OutOfMemory
                .because(message)
                .with("kernel", name)
                .with("size", size)
                .with("capacity", capacity)
        };
        Ok(Piece { device: device.ok_or_else(too_large)?, ..piece })
    }

    fn assumptions(&self, call: &Call) -> Proof {
        let argument = |&Binding { position, size, .. }: &Binding| Touched {
            target: Target::Argument(position),
            reads: 0..size,
            writes: 0..size,
        };
        let variables = self.module.used_variables().map(|variable| Touched {
            target: variable.into(),
            reads: 0..variable.size,
            writes: 0..if variable.constant { 0 } else { variable.size },
        });
        let mut proof = Proof::default();
        proof.touched = call.packed.bindings.iter().map(argument).chain(variables).collect();
        proof.effort = EFFORT;
        proof
    }
}
