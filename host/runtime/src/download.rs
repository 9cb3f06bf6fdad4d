//! Reads in pieces, each crossing from the device while the one before is copied to its place.

use std::collections::VecDeque;

use smallvec::smallvec;
use warpbox_device::{Code, MAX_STAGING_BYTES, Result, Staging, Work};
use warpbox_sched::Mode;

use crate::Buffer;
use crate::buffer::copy_in_parallel;
use crate::job::{Promise, Task};

/// How many pieces are on their way at once.
const WINDOW: usize = 3;

/// A read whose bytes are final. Do not write to the buffer before [`Download::copy_to`] returns.
pub struct Download {
    buffer: Buffer,
    /// How many bytes have been asked for.
    asked: u64,
    coming: VecDeque<Promise>,
    first: Option<Staging>,
}

impl Download {
    pub(crate) async fn start(buffer: Buffer) -> Result<Self> {
        // A small read goes straight behind its writers on the device, which saves a round trip.
        if buffer.size() > MAX_STAGING_BYTES as u64 {
            buffer.wait().await?;
        }
        buffer.context().room(0).await;
        let mut download = Self { buffer, asked: 0, coming: VecDeque::new(), first: None };
        download.first = download.next().await?;
        Ok(download)
    }

    pub fn size(&self) -> u64 {
        self.buffer.size()
    }

    /// `out` must have the download's size. This waits for transfers, but for no kernel.
    pub async fn copy_to(mut self, out: &mut [u8]) -> Result<()> {
        if out.len() as u64 != self.size() {
            return Err(Code::InvalidArgument.because(format!(
                "cannot read {} bytes into {}",
                self.size(),
                out.len()
            )));
        }
        for part in out.chunks_mut(MAX_STAGING_BYTES) {
            let piece = if self.first.is_some() { self.first.take() } else { self.next().await? };
            copy_in_parallel(part, (*piece.expect("each piece was asked for, and arrived")).as_ref());
        }
        Ok(())
    }

    async fn next(&mut self) -> Result<Option<Staging>> {
        let context = self.buffer.context();
        while self.coming.len() < WINDOW && self.asked < self.size() {
            let part = self.buffer.part(self.asked, (self.size() - self.asked).min(MAX_STAGING_BYTES as u64));
            let work = Work::Download {
                to: context.engine.device.stage(part.size() as usize)?,
                from: part.address(),
            };
            self.coming
                .push_back(context.promise(Task::Transfer(Some(work)), smallvec![part.access(Mode::Read)]));
            self.asked += part.size();
        }
        let Some(promise) = self.coming.pop_front() else { return Ok(None) };
        Ok(context.redeem(&promise).await?.bytes)
    }
}
