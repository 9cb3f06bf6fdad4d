//! Fills a buffer from files. Several threads each read a piece straight into the memory that the device copies from.

use std::sync::Arc;

use futures_util::stream::{self, TryStreamExt};
use warpbox_device::Result;
use warpbox_sched::Mode;

use crate::Buffer;
use crate::context::Context;
use crate::devices::lasting;

/// One thread reads the page cache at about a sixth of the speed of a GPU's link.
const READERS: usize = 8;
const PIECE_BYTES: u64 = 2 << 20;

impl Buffer {
    /// Queues a write of the whole buffer, with bytes that a lender may have kept from an earlier time. `read` is given an
    /// offset, and must set every byte of the piece that starts there. It may block.
    #[doc(hidden)]
    pub async fn write_stored(
        &self,
        read: impl Fn(u64, &mut [u8]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        self.check_real()?;
        self.check_write(0, self.size())?;
        let Context { engine, invocation } = &self.context;
        let read = &Arc::new(read);
        let step = engine.devices.step().min(PIECE_BYTES);
        let write_piece = |offset: u64| async move {
            let part = self.part(offset, step.min(self.size() - offset));
            self.context.room(part.size()).await;
            let mut staging = engine.devices.stage(part.size() as usize)?;
            let read = read.clone();
            let mut from =
                ::blocking::unblock(move || read(offset, (*staging).as_mut()).map(|()| staging)).await?;
            if engine.devices.wires().next().is_some() {
                from = lasting(from, &invocation.tenant.name);
            }
            engine.write(invocation, part.access(Mode::Replace), from);
            Ok(())
        };
        let offsets = (0..self.size()).step_by(step as usize).map(Ok);
        stream::iter(offsets).try_for_each_concurrent(READERS, write_piece).await
    }
}
