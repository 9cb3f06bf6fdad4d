//! What all the invocations of one tenant have in common: its quota, its code, and what it has used.

mod code_cache;
mod code_owner;

use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

pub(crate) use self::code_cache::{CodeCache, Library};
use crate::Limits;
use crate::clock::TimeCounter;
use crate::pace::Paces;
use crate::sequence::KnownPrefixes;

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// Totals for a tenant, with all its invocations.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Usage {
    /// Its share of the devices' time. Counted only where [`Config::fair`](crate::Config::fair) is set.
    pub gpu_time: Duration,
    /// The host's processor time that has been charged to it: for its code, and under `serve` for its guests.
    pub cpu_time: Duration,
    /// The bytes that count towards its quota now.
    pub memory: u64,
    /// The bytes that count towards its [`Limits::code_memory`] now, cached code included.
    pub code_memory: u64,
    pub bytes_uploaded: u64,
    pub bytes_downloaded: u64,
    pub launches: u64,
    /// How often its blocks ran too long for others to get a turn. Counted like `gpu_time`.
    pub long_blocks: u64,
}

/// One tenant, behind all the [`Tenant`](crate::Tenant) handles of its invocations.
#[derive(Default)]
pub(crate) struct TenantState {
    pub id: u64,
    pub name: String,
    pub weight: AtomicU32,
    /// Each tenant has its own, so that none can mislead the scheduler about another's.
    pub paces: Paces,
    /// So that a sequence which each request launches once is recognised too.
    pub prefixes: Mutex<KnownPrefixes>,
    pub limits: Mutex<Limits>,
    /// Memory that its buffers hold, and the part of that which only queued work still holds.
    pub memory: AtomicU64,
    pub releasing: AtomicU64,
    /// What the host holds for its queued work, outside its quota.
    pub scratch: AtomicU64,
    /// Told whenever some of that memory comes back.
    pub memory_freed: Notify,
    /// The bytes of its [mirrors](crate::mirror).
    pub mirrored: AtomicU64,
    /// How many modules it has loaded.
    pub modules: AtomicUsize,
    /// Made when it first loads code.
    code: OnceLock<Arc<CodeCache>>,
    pub launches: AtomicU64,
    pub gpu_time: TimeCounter,
    cpu_time: TimeCounter,
    pub long_blocks: AtomicU64,
    uploaded: AtomicU64,
    downloaded: AtomicU64,
}

impl TenantState {
    pub fn new(name: &str, limits: Limits) -> Self {
        let state = Self { id: NEXT_ID.fetch_add(1, SeqCst), name: name.into(), ..Self::default() };
        state.set_limits(limits);
        state
    }

    pub fn set_limits(&self, limits: Limits) {
        self.weight.store(limits.weight, SeqCst);
        *self.limits.lock() = limits;
    }

    pub fn code_in(self: &Arc<Self>, library: &Arc<Library>) -> &Arc<CodeCache> {
        self.code.get_or_init(|| CodeCache::new(self, library))
    }

    pub fn charge_processor_time(&self, time: Duration) {
        self.cpu_time.add(time);
    }

    pub fn count_transfer(&self, up: u64, down: u64) {
        self.uploaded.fetch_add(up, SeqCst);
        self.downloaded.fetch_add(down, SeqCst);
    }

    pub fn usage(&self) -> Usage {
        Usage {
            gpu_time: self.gpu_time.total(),
            cpu_time: self.cpu_time.total(),
            memory: self.memory.load(SeqCst),
            code_memory: self.code.get().map_or(0, |cache| cache.owner.used()),
            bytes_uploaded: self.uploaded.load(SeqCst),
            bytes_downloaded: self.downloaded.load(SeqCst),
            launches: self.launches.load(SeqCst),
            long_blocks: self.long_blocks.load(SeqCst),
        }
    }
}
