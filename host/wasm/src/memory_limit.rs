//! The bounds on a guest's memory: one limit for its memories, tables and temporary files together
//! (wasmtime's own is for each memory alone), and the size of its stack.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use wasmtime::{Config, ResourceLimiter, Result};

/// CPython watches only the stack that it keeps in linear memory. This one must outlast that, for deep
/// recursion to be a `RecursionError` and not a trap. The worst case measured, `json.loads` of nested lists,
/// takes 28 MiB on x86-64. Only the pages that a guest reaches take memory.
const STACK_BYTES: usize = 40 << 20;
/// What wasmtime leaves by default for the host's own frames, below the guest's.
const HOST_STACK_BYTES: usize = 3 << 19;

pub(crate) fn set_stack_size(config: &mut Config) {
    config.max_wasm_stack(STACK_BYTES).async_stack_size(STACK_BYTES + HOST_STACK_BYTES);
}

/// The bytes that a guest may still take. Clones share them.
#[derive(Clone)]
pub(crate) struct Budget {
    left: Arc<AtomicU64>,
}

impl Budget {
    pub fn new(bytes: u64) -> Self {
        Self { left: Arc::new(AtomicU64::new(bytes)) }
    }

    /// Takes all of `bytes` or none, and says which.
    pub fn take(&self, bytes: u64) -> bool {
        self.left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes)).is_ok()
    }

    pub fn give_back(&self, bytes: u64) {
        self.left.fetch_add(bytes, Ordering::Relaxed);
    }
}

pub(crate) struct MemoryLimit {
    pub budget: Budget,
    /// Whether a memory or a table has ever been refused growth.
    pub was_reached: bool,
}

impl MemoryLimit {
    pub fn new(bytes: u64) -> Self {
        Self { budget: Budget::new(bytes), was_reached: false }
    }

    fn grant(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: usize) -> Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let growth = (desired.saturating_sub(current) as u64).saturating_mul(unit as u64);
        let is_granted = self.budget.take(growth);
        self.was_reached |= !is_granted;
        Ok(is_granted)
    }
}

impl ResourceLimiter for MemoryLimit {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.grant(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.grant(current, desired, maximum, size_of::<usize>())
    }

    /// Each takes 4 GiB of addresses, however small it is.
    fn memories(&self) -> usize {
        16
    }
}
