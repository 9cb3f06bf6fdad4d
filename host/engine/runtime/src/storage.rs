//! A buffer as the scheduler knows it.

use std::sync::{Arc, OnceLock};

use bytesize::ByteSize;
use warpbox_device::{Code, Error, Result};
use warpbox_sched::BufferId;

use crate::context::Context;
use crate::engine::Engine;
use crate::mirror::Mirror;
use crate::quota::Charge;
use crate::stand_in::MAX_SIZE;

/// Shared by a buffer and its views. When they are gone, queued work keeps the memory until it is done.
pub(crate) struct Storage {
    pub id: BufferId,
    /// Set once nothing can write to it any more.
    pub mirror: OnceLock<Mirror>,
    engine: Arc<Engine>,
    /// Taken only when it is dropped.
    charge: Option<Charge>,
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Some(mut charge) = self.charge.take() {
            charge.start_release();
            self.engine.release(self.id, charge);
        }
    }
}

impl Storage {
    /// It is all zeros, and takes no memory until it is used.
    pub async fn new(context: &Context, size: u64) -> Result<Arc<Self>> {
        let has_quota = context.invocation.tenant.limits.lock().gpu_memory.is_some();
        if size > MAX_SIZE && !has_quota {
            return Err(no_room(&context.engine, size));
        }
        Self::create(context, size, Charge::take(&context.invocation.tenant, size).await?)
    }

    /// For the host's own use in a tenant's work. It is outside the quota, so that no call fails for memory
    /// that its program never asked for, and has a small allowance of its own. Hold only one at a time.
    pub async fn scratch(context: &Context, size: u64) -> Result<Arc<Self>> {
        Self::create(context, size, Charge::take_scratch(&context.invocation.tenant, size).await)
    }

    fn create(Context { engine, invocation }: &Context, size: u64, charge: Charge) -> Result<Arc<Self>> {
        if size > MAX_SIZE {
            return Err(no_room(engine, size));
        }
        let id = engine.create(&invocation.tenant, size).ok_or_else(|| no_room(engine, size))?;
        Ok(Arc::new(Self { id, mirror: OnceLock::new(), engine: engine.clone(), charge: Some(charge) }))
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
