//! Reads in pieces, each crossing from its device while the one before is copied to its place.

use std::collections::VecDeque;

use warpbox_device::{Code, HostBytes, MAX_STAGING_BYTES, Result};
use warpbox_sched::Mode;

use crate::Buffer;
use crate::buffer::copy_in_parallel;
use crate::job::Promise;

/// How many bytes are asked for at once, and how many such requests are on their way.
const STEP: u64 = MAX_STAGING_BYTES as u64;
const WINDOW: u64 = 3;

/// A read whose bytes are final. Do not write to the buffer before [`Download::copy_to`] returns.
pub struct Download {
    buffer: Buffer,
    /// How many bytes have been asked for, and how many of them have come.
    asked: u64,
    received: u64,
    /// Each piece has its size. One with nothing else is zeros.
    coming: VecDeque<(u64, Option<Promise>)>,
    come: VecDeque<(u64, Option<HostBytes>)>,
}

impl Download {
    pub(crate) async fn start(buffer: Buffer) -> Result<Self> {
        let (size, range) = (buffer.size(), buffer.access(Mode::Read).range);
        if let Some(bytes) = buffer.mirror().and_then(|mirror| mirror.get(range.clone())) {
            let (coming, come) = (VecDeque::new(), [(size, Some(bytes))].into());
            return Ok(Self { buffer, asked: size, received: size, coming, come });
        }
        buffer.context.room(0).await;
        let (coming, come) = Default::default();
        let mut download = Self { buffer, asked: 0, received: 0, coming, come };
        // The first piece goes straight behind its writers on the device, which saves a round trip.
        download.ask(STEP);
        if size > STEP {
            download.buffer.wait().await?;
        }
        while download.received < download.size().min(STEP) {
            download.receive().await?;
        }
        if let Some(mirror) = download.buffer.mirror().filter(|_| download.received == size) {
            mirror.offer(range, || download.gathered());
        }
        Ok(download)
    }

    /// The pieces that have come, in one.
    fn gathered(&self) -> Vec<u8> {
        let mut all = Vec::with_capacity(self.received as usize);
        for (size, bytes) in &self.come {
            match bytes {
                Some(bytes) => all.extend_from_slice(bytes.bytes()),
                None => all.resize(all.len() + *size as usize, 0),
            }
        }
        all
    }

    pub fn size(&self) -> u64 {
        self.buffer.size()
    }

    /// `out` must have the download's size. This waits for transfers, but for no kernel.
    pub async fn copy_to(mut self, mut out: &mut [u8]) -> Result<()> {
        if out.len() as u64 != self.size() {
            let message = format!("cannot read {} bytes into {}", self.size(), out.len());
            return Err(Code::InvalidArgument.because(message));
        }
        while !out.is_empty() {
            let Some((size, bytes)) = self.come.pop_front() else {
                self.receive().await?;
                continue;
            };
            let (part, rest) = out.split_at_mut(size as usize);
            match bytes {
                Some(bytes) => copy_in_parallel(part, bytes.bytes()),
                None => part.fill(0),
            }
            out = rest;
        }
        Ok(())
    }

    /// Sees that so many bytes are on their way, or all that are left.
    fn ask(&mut self, ahead: u64) {
        let context = &self.buffer.context;
        while self.asked < self.size().min(self.received + ahead) {
            let part = self.buffer.part(self.asked, (self.size() - self.asked).min(STEP));
            self.coming.extend(context.engine.read(&context.account, part.access(Mode::Read)));
            self.asked += part.size();
        }
    }

    /// Waits for the next piece.
    async fn receive(&mut self) -> Result<()> {
        self.ask(WINDOW * STEP);
        let context = &self.buffer.context;
        let (size, promise) = self.coming.pop_front().expect("the pieces cover what was asked for");
        let lost = || Code::Other.because("a read ended without its bytes");
        let bytes = match promise {
            Some(promise) => Some(context.redeem(&promise).await?.bytes.ok_or_else(lost)?),
            None => None,
        };
        self.received += size;
        self.come.push_back((size, bytes));
        Ok(())
    }
}
