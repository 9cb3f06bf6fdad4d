//! One model, as all of a tenant's requests share it: its description, its bank while that is on the device, and its plans.

use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use warpbox_runtime::{Charge, Key, Result, Tenant};

use crate::batch::{Call, Outputs};
use crate::line::Line;
use crate::traced::{Derived, Form, Traced};
use crate::weights::{Bank, Weights};

/// Text comes in many lengths. Each set of shapes takes about 8 KiB of `code-memory` for each launch.
const MAX_SHAPES: NonZero<usize> = NonZero::new(256).unwrap();
/// A batch has as many layers as a power of two, so that a few plans serve any number of calls.
const BATCH_SIZES: usize = 7;
/// After a batch has failed, later ones are smaller for so long.
const CAUTION_TIME: Duration = Duration::from_secs(60);
/// Plans that keep no more than this of the device's memory stay when their bank goes.
const SMALL_DERIVED_BYTES: u64 = 1 << 20;

pub(crate) struct Loaded {
    /// Those of its own file, and then of each file of external data.
    pub keys: Vec<Key>,
    pub description: Arc<warpbox_onnx::Model>,
    pub weights: Arc<Weights>,
    /// The invocation that holds its buffers and plans.
    pub keeper: Arc<Tenant>,
    /// It is empty while the bank is not on the device. Others that want it wait for the one that loads it, and take over if
    /// that is stopped.
    bank: Mutex<Arc<OnceCell<Arc<Bank>>>>,
    pub derived: Derived,
    by_forms: Mutex<LruCache<Vec<Form>, Arc<Shaped>>>,
    pub last_use: Mutex<Instant>,
    /// Each open handle has a clone.
    handles: Arc<()>,
    _charge: Charge,
}

/// What a model has for one set of shapes.
pub(crate) struct Shaped {
    /// For batches of 1, 2, 4 and so on. One is `None` if no plan can serve.
    pub plans: [OnceCell<Option<Traced>>; BATCH_SIZES],
    pub line: Line<Call, Result<Outputs>>,
    /// The size of the last batch that failed as a whole, as for lack of memory, and when that was.
    failed_batch: Mutex<Option<(u64, Instant)>>,
    last_use: Mutex<Instant>,
    _charge: Charge,
}

impl Shaped {
    pub fn most_calls(&self) -> u64 {
        match *self.failed_batch.lock() {
            Some((layers, time)) if time.elapsed() < CAUTION_TIME => layers / 2,
            _ => 1 << (BATCH_SIZES - 1),
        }
    }

    pub fn note_failed_batch(&self, layers: u64) {
        *self.failed_batch.lock() = Some((layers, Instant::now()));
    }

    fn derived_bytes(&self) -> u64 {
        self.plans.iter().filter_map(OnceCell::get).flatten().map(Traced::derived_bytes).max().unwrap_or(0)
    }
}

/// Counts as one handle of a model, until it is dropped.
pub(crate) struct Opening {
    _counted: Arc<()>,
}

impl Loaded {
    pub fn new(
        keys: Vec<Key>,
        description: warpbox_onnx::Model,
        weights: Weights,
        keeper: Arc<Tenant>,
        charge: Charge,
    ) -> Self {
        Self {
            keys,
            description: Arc::new(description),
            weights: Arc::new(weights),
            keeper,
            bank: Mutex::default(),
            derived: Derived::default(),
            by_forms: Mutex::new(LruCache::sparse(MAX_SHAPES)),
            last_use: Mutex::new(Instant::now()),
            handles: Arc::default(),
            _charge: charge,
        }
    }

    pub fn shaped(&self, forms: &[Form]) -> Result<Arc<Shaped>> {
        let mut by_forms = self.by_forms.lock();
        if let Some(known) = by_forms.get(forms) {
            *known.last_use.lock() = Instant::now();
            return Ok(known.clone());
        }
        // A form with many axes has those elsewhere.
        let bytes = size_of::<Shaped>() + 4 * size_of_val(forms);
        let shaped = Arc::new(Shaped {
            plans: Default::default(),
            line: Line::default(),
            failed_batch: Mutex::default(),
            last_use: Mutex::new(Instant::now()),
            _charge: self.keeper.charge_host_memory(bytes as u64)?,
        });
        by_forms.put(forms.to_vec(), shaped.clone());
        Ok(shaped)
    }

    pub fn open(&self) -> Opening {
        Opening { _counted: self.handles.clone() }
    }

    pub fn handle_count(&self) -> usize {
        Arc::strong_count(&self.handles) - 1
    }

    pub fn bank_cell(&self) -> Arc<OnceCell<Arc<Bank>>> {
        self.bank.lock().clone()
    }

    /// The device's memory that it keeps, or is about to.
    pub fn resident_bytes(&self) -> u64 {
        let cell = self.bank.lock();
        let has_bank = cell.initialized() || Arc::strong_count(&cell) > 1;
        self.derived.bytes() + if has_bank { self.weights.bank_bytes } else { 0 }
    }

    /// Drops its bank, and the plans that keep much, unless a call is using those. Returns whether it dropped any.
    pub fn unload(&self) -> bool {
        let mut cell = self.bank.lock();
        let is_in_use =
            Arc::strong_count(&cell) > 1 || cell.get().is_some_and(|bank| Arc::strong_count(bank) > 1);
        if is_in_use {
            return false;
        }
        let had_bank = std::mem::take(&mut *cell).initialized();
        let mut by_forms = self.by_forms.lock();
        let count = by_forms.len();
        if self.derived.bytes() > SMALL_DERIVED_BYTES {
            by_forms.retain(|_, shaped| shaped.derived_bytes() == 0);
        }
        had_bank || by_forms.len() < count
    }

    /// Drops the plans for the shapes that were least recently used, unless a call has used them since then. Returns whether
    /// it did.
    pub fn drop_oldest_plans(&self, since: Instant) -> bool {
        let mut by_forms = self.by_forms.lock();
        let is_idle =
            |shaped: &Arc<Shaped>| Arc::strong_count(shaped) == 1 && *shaped.last_use.lock() < since;
        by_forms.peek_lru().is_some_and(|(_, shaped)| is_idle(shaped)) && by_forms.pop_lru().is_some()
    }
}
