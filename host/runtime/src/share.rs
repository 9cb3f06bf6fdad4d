//! What all the invocations of one tenant have in common: its quota, and what it has used.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::Notify;

use crate::Limits;
use crate::launch::Pace;

/// All of a tenant's paces are forgotten when there are more.
const MAX_PACES: usize = 1024;

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// Totals for a tenant, with all its invocations.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Usage {
    /// Its share of the devices' time. Counted only where [`Config::fair`](crate::Config::fair) is set.
    pub gpu_time: Duration,
    /// The bytes that count towards its quota now.
    pub memory: u64,
    pub bytes_uploaded: u64,
    pub bytes_downloaded: u64,
    pub launches: u64,
    /// How often its blocks ran too long for others to get a turn. Counted like `gpu_time`.
    pub long_blocks: u64,
}

#[derive(Default)]
pub(crate) struct Share {
    pub id: u64,
    pub name: String,
    pub weight: AtomicU32,
    /// By kind of kernel. Each tenant has its own, so that none can mislead the scheduler about another's.
    paces: Mutex<FxHashMap<u64, Arc<Pace>>>,
    pub limits: Mutex<Limits>,
    /// Memory that its buffers hold, and the part of that which only queued work still holds.
    pub memory: AtomicU64,
    pub leaving: AtomicU64,
    /// Told whenever some of that memory comes back.
    pub relief: Notify,
    /// The bytes of its [mirrors](crate::mirror).
    pub mirrored: AtomicU64,
    pub modules: AtomicUsize,
    pub launches: AtomicU64,
    pub gpu_nanoseconds: AtomicU64,
    pub long_blocks: AtomicU64,
    uploaded: AtomicU64,
    downloaded: AtomicU64,
}

impl Share {
    pub fn new(name: &str, limits: Limits) -> Self {
        let share = Self { id: NEXT_ID.fetch_add(1, SeqCst), name: name.into(), ..Self::default() };
        share.set_limits(limits);
        share
    }

    pub fn set_limits(&self, limits: Limits) {
        self.weight.store(limits.weight, SeqCst);
        *self.limits.lock() = limits;
    }

    pub fn pace(&self, kind: u64) -> Arc<Pace> {
        let mut paces = self.paces.lock();
        if paces.len() > MAX_PACES {
            paces.clear();
        }
        paces.entry(kind).or_default().clone()
    }

    pub fn count_transfer(&self, up: u64, down: u64) {
        self.uploaded.fetch_add(up, SeqCst);
        self.downloaded.fetch_add(down, SeqCst);
    }

    pub fn usage(&self) -> Usage {
        Usage {
            gpu_time: Duration::from_nanos(self.gpu_nanoseconds.load(SeqCst)),
            memory: self.memory.load(SeqCst),
            bytes_uploaded: self.uploaded.load(SeqCst),
            bytes_downloaded: self.downloaded.load(SeqCst),
            launches: self.launches.load(SeqCst),
            long_blocks: self.long_blocks.load(SeqCst),
        }
    }
}
