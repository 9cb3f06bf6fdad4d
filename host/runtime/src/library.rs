//! Keeps the code of modules that were loaded lately, so that loading one again costs a hash.
//!
//! Code holds nothing of a tenant's, so all share it. A module's variables are not here.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use warpbox_compile::Key;
use warpbox_device::Result;

use crate::launch::{Fallback, Prepared};
use crate::only_kernel;

/// About the most host memory that code which nobody has loaded may take.
const MAX_BYTES: u64 = 256 << 20;
const BYTES_PER_SOURCE_BYTE: u64 = 16;
const BYTES_PER_INSTRUCTION: u64 = 1024;
const BYTES_PER_ITEM: u64 = 64 << 10;
const MAX_NAMES: usize = 64;
const MAX_NAME_BYTES: usize = 1024;

pub(crate) struct ModuleCode {
    pub ptx: warpbox_ptx::Module,
    pub ptx_bytes: u64,
    /// Each instantiation as the guest spelled it, with its symbol.
    pub instantiations: Vec<(String, String)>,
    /// What some names were found to mean, since finding one demangles every symbol.
    pub symbols: Mutex<HashMap<String, String>>,
    /// By symbol, and the limit on local memory that it passed.
    pub kernels: Mutex<HashMap<(String, u32), Arc<Prepared>>>,
    pub fallback: Option<Fallback>,
}

impl ModuleCode {
    /// The symbol of the one kernel that a name means.
    pub fn symbol(&self, name: &str) -> Result<String> {
        if let Some(symbol) = self.symbols.lock().get(name) {
            return Ok(symbol.clone());
        }
        let spelled = self.instantiations.iter().find(|(spelling, _)| spelling == name);
        let symbol = only_kernel(&self.ptx, name, spelled.map_or(name, |(_, symbol)| symbol))?;
        let mut symbols = self.symbols.lock();
        if symbols.len() < MAX_NAMES && name.len() + symbol.len() <= MAX_NAME_BYTES {
            symbols.insert(name.into(), symbol.into());
        }
        Ok(symbol.into())
    }

    fn bytes(&self) -> u64 {
        let kernel =
            |kernel: &Arc<Prepared>| BYTES_PER_ITEM + BYTES_PER_INSTRUCTION * kernel.instructions() as u64;
        BYTES_PER_ITEM
            + BYTES_PER_SOURCE_BYTE * self.ptx_bytes
            + self.kernels.lock().values().map(kernel).sum::<u64>()
    }
}

#[derive(Default)]
pub(crate) struct Library {
    /// Each with the tick of its last use.
    modules: Mutex<HashMap<Key, (u64, Arc<ModuleCode>)>>,
    clock: AtomicU64,
    pub products: crate::blas::Kernels,
}

impl Library {
    pub fn find(&self, key: &Key) -> Option<Arc<ModuleCode>> {
        let mut modules = self.modules.lock();
        let (last_use, code) = modules.get_mut(key)?;
        *last_use = self.clock.fetch_add(1, Relaxed);
        Some(code.clone())
    }

    /// Returns the code that is kept, which is another's if that came first.
    pub fn keep(&self, key: Key, code: ModuleCode) -> Arc<ModuleCode> {
        let fresh = (self.clock.fetch_add(1, Relaxed), Arc::new(code));
        let kept = self.modules.lock().entry(key).or_insert(fresh).1.clone();
        self.trim();
        kept
    }

    /// Forgets the oldest until the rest fit.
    pub fn trim(&self) {
        let mut modules = self.modules.lock();
        let mut by_age: Vec<(u64, u64)> =
            modules.values().map(|(last_use, code)| (*last_use, code.bytes())).collect();
        by_age.sort_unstable_by(|a, b| b.cmp(a));
        let mut total = 0;
        let overflow = by_age.into_iter().find(|(_, bytes)| {
            total += bytes;
            total > MAX_BYTES
        });
        if let Some((newest_to_go, _)) = overflow {
            modules.retain(|_, (last_use, _)| *last_use > newest_to_go);
        }
    }
}
