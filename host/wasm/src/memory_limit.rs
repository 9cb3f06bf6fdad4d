//! One limit for all of a guest's memories and tables together. wasmtime's own is for each alone.

use wasmtime::{ResourceLimiter, Result};

pub(crate) struct MemoryLimit {
    left: u64,
    /// Whether the guest has ever asked for more.
    pub was_reached: bool,
}

impl MemoryLimit {
    pub fn new(bytes: u64) -> Self {
        Self { left: bytes, was_reached: false }
    }

    fn grant(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: usize) -> Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let left =
            self.left.checked_sub((desired.saturating_sub(current) as u64).saturating_mul(unit as u64));
        self.left = left.unwrap_or(self.left);
        self.was_reached |= left.is_none();
        Ok(left.is_some())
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
