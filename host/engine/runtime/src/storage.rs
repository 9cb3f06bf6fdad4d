//! A buffer as the scheduler knows it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};

use bytesize::ByteSize;
use warpbox_device::{Code, Error, MAX_BUFFER_BYTES, Result};
use warpbox_sched::BufferId;

use crate::context::Context;
use crate::engine::Engine;
use crate::invocation::Invocation;
use crate::mirror::Mirror;
use crate::quota::Charge;

/// The fleet counts its ids up from zero, and never gets this far.
static NEXT_PLACEHOLDER: AtomicU64 = AtomicU64::new(1 << 63);

/// Shared by a buffer and its views. When they are gone, queued work keeps the memory until it is done.
pub(crate) struct Storage {
    pub id: BufferId,
    pub size: u64,
    /// Set once nothing can write to it any more.
    pub mirror: OnceLock<Mirror>,
    engine: Arc<Engine>,
    maker: Weak<Invocation>,
    is_shared: AtomicBool,
    /// A placeholder has none. Otherwise it is taken only when the storage is dropped.
    charge: Option<Charge>,
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Some(mut charge) = self.charge.take() {
            self.queue_held_launches();
            charge.start_release();
            self.engine.release(self.id, charge);
        }
    }
}

impl Storage {
    /// It is all zeros, and takes no memory until it is used.
    pub async fn new(context: &Context, size: u64) -> Result<Arc<Self>> {
        let has_quota = context.invocation.tenant.limits.lock().gpu_memory.is_some();
        if size > MAX_BUFFER_BYTES && !has_quota {
            return Err(no_room(&context.engine, size));
        }
        if !context.invocation.sequence.lock().kept_alive.is_empty() {
            // Its held launches may be all that keeps some dropped buffers in the quota.
            context.end_window();
        }
        Self::create(context, size, Charge::take(&context.invocation.tenant, size).await?)
    }

    /// For the host's own use in a tenant's work. It is outside the quota, so that no call fails for memory
    /// that its program never asked for, and has a small allowance of its own. Hold only one at a time.
    pub async fn scratch(context: &Context, size: u64) -> Result<Arc<Self>> {
        Self::create(context, size, Charge::take_scratch(&context.invocation.tenant, size).await)
    }

    /// It stands for a buffer while a plan is recorded. The fleet does not know it, so no work may use it.
    pub fn placeholder(context: &Context, size: u64) -> Result<Arc<Self>> {
        if size > MAX_BUFFER_BYTES {
            return Err(no_room(&context.engine, size));
        }
        Ok(Self::with_id(context, BufferId(NEXT_PLACEHOLDER.fetch_add(1, SeqCst)), size, None))
    }

    fn create(context: &Context, size: u64, charge: Charge) -> Result<Arc<Self>> {
        let Context { engine, invocation } = context;
        if size > MAX_BUFFER_BYTES {
            return Err(no_room(engine, size));
        }
        let id = engine.create(&invocation.tenant, size).ok_or_else(|| no_room(engine, size))?;
        Ok(Self::with_id(context, id, size, Some(charge)))
    }

    fn with_id(context: &Context, id: BufferId, size: u64, charge: Option<Charge>) -> Arc<Self> {
        Arc::new(Self {
            id,
            size,
            mirror: OnceLock::new(),
            engine: context.engine.clone(),
            maker: Arc::downgrade(&context.invocation),
            is_shared: AtomicBool::new(false),
            charge,
        })
    }

    /// Only its maker can be [holding](crate::recognition) a launch that does not keep it alive.
    fn queue_held_launches(&self) {
        if let Some(invocation) = self.maker.upgrade() {
            Context { engine: self.engine.clone(), invocation }.end_window_on(self.id);
        }
    }

    pub fn is_placeholder(&self) -> bool {
        self.charge.is_none()
    }

    pub fn is_final(&self) -> bool {
        self.mirror.get().is_some()
    }

    /// Whether an invocation other than its maker has used it.
    pub fn is_shared(&self) -> bool {
        self.is_shared.load(SeqCst)
    }

    /// Call it before an invocation uses it, unless that has a view of its own.
    pub fn note_user(&self, user: &Context) {
        if self.maker.as_ptr() != Arc::as_ptr(&user.invocation) && !self.is_shared.swap(true, SeqCst) {
            self.queue_held_launches();
        }
    }
}

fn no_room(engine: &Engine, size: u64) -> Error {
    let message = format!(
        "there is no room for {size} more bytes in {} of device memory and {} on the host (`evicted-memory`); \
         drop some buffers, or work on smaller pieces",
        ByteSize(engine.devices.memory_bytes()),
        ByteSize(engine.config.evicted_memory)
    );
    Code::OutOfMemory.because(message).with_size(size)
}
