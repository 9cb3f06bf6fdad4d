//! A tenant's compiled programs, by their graphs. They outlast its requests.

use std::ops::Deref;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use warpbox_runtime::{Charge, Code, Key, Result, Tenant};
use warpbox_tensor::{Graph, Program, compile};

/// The cache takes no more than this, nor more than that share of the tenant's `code-memory`.
const MAX_CACHE_BYTES: u64 = 8 << 20;
const CODE_MEMORY_SHARE: u64 = 16;
/// A small graph is compiled at once, unless its kernels turn out long. Any other waits for its turn with the compilers.
const MAX_SMALL_NODES: usize = 512;
const MAX_SMALL_TEXT_BYTES: usize = 512 << 10;
const MAX_TEXT_BYTES: usize = 64 << 20;

pub(crate) struct CachedProgram {
    program: Program,
    /// The hash of each kernel's text.
    pub kernel_keys: Vec<Key>,
    /// For this and its graph.
    charge: Charge,
}

impl Deref for CachedProgram {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.program
    }
}

struct Cache {
    by_graph: LruCache<Graph, Arc<CachedProgram>, FxBuildHasher>,
    bytes: u64,
}

pub struct Programs(Mutex<Cache>);

impl Default for Programs {
    fn default() -> Self {
        Self(Mutex::new(Cache { by_graph: LruCache::unbounded_with_hasher(FxBuildHasher), bytes: 0 }))
    }
}

impl Programs {
    pub(crate) async fn get(&self, tenant: &Tenant, graph: &Graph) -> Result<Arc<CachedProgram>> {
        if let Some(program) = self.0.lock().by_graph.get(graph) {
            return Ok(program.clone());
        }
        let program = compile_for(tenant, graph).await?;
        let bytes = (program.host_bytes() + graph.host_bytes()) as u64;
        let max_bytes = MAX_CACHE_BYTES.min(tenant.limits().code_memory / CODE_MEMORY_SHARE);
        let kernel_keys = program.kernels.iter().map(|text| Key::new(&[text.as_bytes()])).collect();
        let program =
            Arc::new(CachedProgram { program, kernel_keys, charge: tenant.charge_host_memory(bytes)? });

        let cache = &mut *self.0.lock();
        if bytes <= max_bytes && !cache.by_graph.contains(graph) {
            cache.by_graph.put(graph.clone(), program.clone());
            cache.bytes += bytes;
        }
        while cache.bytes > max_bytes
            && let Some((_, oldest)) = cache.by_graph.pop_lru()
        {
            cache.bytes -= oldest.charge.bytes();
        }
        Ok(program)
    }

    /// The PTX of the kernels that it has.
    pub fn kernel_texts(&self) -> Vec<String> {
        let mut texts: Vec<String> =
            self.0.lock().by_graph.iter().flat_map(|(_, program)| program.kernels.clone()).collect();
        texts.sort_unstable();
        texts.dedup();
        texts
    }
}

async fn compile_for(tenant: &Tenant, graph: &Graph) -> Result<Program> {
    if graph.size() <= MAX_SMALL_NODES
        && let Some(program) = compile(graph, MAX_SMALL_TEXT_BYTES)
    {
        return Ok(program);
    }
    let graph = graph.clone();
    tenant.work_on_host(move || compile(&graph, MAX_TEXT_BYTES)).await?.ok_or_else(|| {
        let message =
            "these operations need more than 64 MiB of kernels, which is the limit; compute them in parts";
        Code::QuotaExceeded.because(message).with("limit", "array-kernels")
    })
}
