//! Kernels that run as written, in dedicated isolation. Nothing is known of what one does, so it runs
//! whole, and counts as reading and writing all its buffers.

use std::sync::Arc;

use bytesize::ByteSize;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use warpbox_compile::{Charge, Job, metered};
use warpbox_device::{Code, Error, Isolation, Program, Programs, Result};
use warpbox_ptx::{Binding, Diagnostic, Proof, Source, Target, Touched, Unguarded};
use warpbox_sched::Mode;
use warpbox_sched::fleet::{Need, footprint};

use super::Prepared;
use super::checked::{CheckedLaunch, Piece};
use crate::Buffer;
use crate::context::Context;
use crate::engine::Engine;
use crate::module_code::charged;

/// A first guess at the instructions that a thread runs. Timings soon correct it.
const EFFORT: u64 = 1000;
/// Code is kept for other loads only if the variables that it carries, unused, are no larger than this.
const MAX_KEPT_BYTES: u64 = 64 << 10;

/// What a module's code falls back on for the kernels that the guard refuses.
pub(crate) struct Fallback {
    source: Arc<Source>,
    scanned: Mutex<Option<Scanned>>,
    /// Where the module has no state, its code on the devices, by the limit on local memory that it passed.
    kept: Mutex<FxHashMap<u32, Arc<Installed>>>,
}

struct Scanned {
    module: Arc<Unguarded>,
    _charge: Charge,
}

/// A module's code on the devices.
struct Installed {
    /// For each device; or for the first alone, if the module has state, since that may hold addresses.
    programs: Vec<Programs>,
    _charge: Charge,
}

/// Which of its module's kernels one is, and why the guard refused it.
pub(crate) struct Refused {
    index: usize,
    reason: String,
}

/// One loaded module's code, as written.
pub(crate) struct Instance {
    module: Arc<Unguarded>,
    installed: Arc<Installed>,
    /// A buffer that stands for the variables which only the device has. It charges them to the quota, and
    /// since each launch counts as writing it, keeps the module's launches in order.
    hidden_state: Option<Buffer>,
}

fn has_state(module: &Unguarded) -> bool {
    module.used_variables().len() > 0 || module.private_bytes() > 0
}

impl Fallback {
    /// There is none in shared isolation, and so no way to unguarded code.
    pub fn new(engine: &Engine, source: &Arc<Source>) -> Option<Self> {
        (engine.config.isolation == Isolation::Dedicated).then(|| Self {
            source: source.clone(),
            scanned: Mutex::default(),
            kept: Mutex::default(),
        })
    }

    /// Blocks the first time, as part of the current job.
    fn scan(&self) -> Result<Arc<Unguarded>> {
        if let Some(scanned) = &*self.scanned.lock() {
            return Ok(scanned.module.clone());
        }
        let (module, charge) = metered(|meter| Unguarded::scan_within(&self.source, meter))?;
        let module = Arc::new(module.map_err(|error| Error::from_diagnostic(&error, &self.source))?);
        Ok(self.scanned.lock().get_or_insert(Scanned { module, _charge: charge }).module.clone())
    }

    /// Blocks, as part of the current job.
    pub fn prepare(&self, symbol: &str, refusal: &Diagnostic) -> Result<Prepared> {
        let signature = self.scan()?.signature(symbol);
        let (index, valid) = signature.map_err(|error| Error::from_diagnostic(&error, &self.source))?;
        let reason = format!("{}:{}: {}", self.source.name(), refusal.line(&self.source), refusal.message());
        tracing::debug!("kernel `{}` runs as written ({reason})", valid.kernel().name);
        let valid = charged(valid, Charge::new(Job::current().owner().clone()))?;
        Ok(Prepared::of(valid, Vec::new(), Some(Refused { index, reason })))
    }

    pub async fn instantiate(self: &Arc<Self>, context: &Context) -> Result<Instance> {
        let scanned = self.scanned.lock().as_ref().map(|scanned| scanned.module.clone());
        let module = match scanned {
            Some(module) => module,
            None => {
                let fallback = self.clone();
                context.compile(move || fallback.scan()).await?
            }
        };
        let local_bytes = context.invocation.limits.local_memory;
        let kept = self.kept.lock().get(&local_bytes).cloned();
        if let Some(installed) = kept {
            return Ok(Instance { module, installed, hidden_state: None });
        }
        let hidden_state = match module.private_bytes() {
            0 => None,
            size => Some(Buffer::zeroed(context, size).await?),
        };
        let engine = context.engine.clone();
        let written = module.clone();
        let installed = context.compile(move || install(&engine, &written, local_bytes)).await?;
        if !has_state(&module) && module.data_bytes() <= MAX_KEPT_BYTES {
            self.kept.lock().insert(local_bytes, installed.clone());
        }
        Ok(Instance { module, installed, hidden_state })
    }
}

/// Blocks, as part of the current job. The driver keeps a copy of the machine code, so that stays charged.
fn install(engine: &Engine, module: &Arc<Unguarded>, local_bytes: u32) -> Result<Arc<Installed>> {
    let mut programs = Vec::new();
    for device in engine.devices.iter().take(if has_state(module) { 1 } else { usize::MAX }) {
        programs.push(device.load_unguarded(module.clone(), local_bytes)?);
    }
    Ok(Arc::new(Installed { programs, _charge: Job::current().take_held() }))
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
        match error.detail("limit") {
            Some(limit) => explained.with("limit", limit),
            None => explained,
        }
    }
}

impl Instance {
    pub fn program(&self, kernel: &Refused, device: usize) -> Result<Program> {
        self.installed.programs[device][kernel.index].clone()
    }

    /// The whole launch, on a device where it fits.
    pub(super) fn place(&self, checked: &CheckedLaunch, engine: &Engine) -> Result<Piece> {
        let mut piece = checked.piece_under(checked.shape.whole(), Arc::new(self.assumptions(checked)));
        if let Some(hidden_state) = &self.hidden_state {
            piece.needs.push(Need::new(hidden_state.storage_id(), 0..hidden_state.size(), Mode::Update));
            piece.storage_numbers.push(usize::MAX);
        }
        let size = footprint(&piece.needs);
        let fleet = &mut engine.state().fleet;
        let device = if has_state(&self.module) {
            (size <= fleet.capacity(0)).then_some(0)
        } else {
            fleet.place(engine.now(), &piece.needs, piece.cost)
        };
        let too_large = || {
            let name = &checked.kernel.valid.kernel().name;
            let capacity = fleet.capacity(0);
            let message = format!(
                "kernel `{name}` runs as written, so its {} of buffers must be on one device at once, and that \
                 has {}; launch it on smaller views",
                ByteSize(size),
                ByteSize(capacity)
            );
            Code::OutOfMemory.because(message).with("kernel", name).with_size(size).with("capacity", capacity)
        };
        Ok(Piece { device: device.ok_or_else(too_large)?, ..piece })
    }

    fn assumptions(&self, checked: &CheckedLaunch) -> Proof {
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
        proof.touched = checked.packed.bindings.iter().map(argument).chain(variables).collect();
        proof.effort = EFFORT;
        proof
    }
}
