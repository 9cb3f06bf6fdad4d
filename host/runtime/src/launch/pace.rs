//! Where tenants share devices fairly: how long a kernel's blocks take, and so how thinly to slice its grids.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use warpbox_device::Info;
use warpbox_sched::Claim;

use super::call::{Call, Piece};
use crate::devices::speed;
use crate::share::Share;

/// How long a slice of a grid should run, in seconds.
const SLICE: f64 = 2e-3;
/// A launch that is expected to take longer makes way for those that are not.
const BULK: f64 = 500e-6;
/// No launch is expected to take less.
const LEAST: f64 = 5e-6;
/// The most waves of blocks in a slice, until a kernel with loops of unknown length has been timed.
const UNTRIED_WAVES: u64 = 4;
/// A block that runs longer holds up others too much. The CPU device can pause its blocks.
const LONG_BLOCK: Duration = Duration::from_millis(20);
const LONG_BLOCK_ON_CPU: Duration = Duration::from_secs(1);

/// What a multiprocessor holds at most, and the threads that keep it busy.
const RESIDENT_THREADS: u64 = 2048;
const RESIDENT_BLOCKS: u64 = 32;
const BUSY_THREADS: f64 = 128.0;

/// How many times slower than the first guess a kernel has been, as the bits of a float. Zero until it has run.
#[derive(Default)]
pub(crate) struct Pace(AtomicU64);

/// How one piece of a launch takes its turns.
pub(crate) struct Turns {
    pace: Arc<Pace>,
    /// The blocks that the device runs at once, at most.
    wave: u64,
    pub most_blocks: u64,
    pub is_bulk: bool,
    /// For each block: the first guess at its seconds, the present one, and the share of the device that it uses.
    guess: f64,
    seconds: f64,
    fill: f64,
    long_block: Duration,
}

impl Turns {
    pub(super) fn new(
        Call { kernel, shape, .. }: &Call,
        piece: &Piece,
        device: &Info,
        pace: &Arc<Pace>,
    ) -> Self {
        let (threads, blocks) = (shape.threads().next_multiple_of(32), piece.part.len() as f64);
        let shared_bytes = kernel.valid.kernel().shared_bytes + shape.shared_bytes;
        let by_memory = u64::from(device.max_shared_bytes / shared_bytes.max(1));
        let resident = if device.accelerated { (RESIDENT_THREADS / threads).min(by_memory) } else { 1 };
        let wave = u64::from(device.multiprocessors) * resident.clamp(1, RESIDENT_BLOCKS);
        let busy = if device.accelerated { (threads as f64 / BUSY_THREADS).min(1.0) } else { 1.0 };
        let fill = busy / f64::from(device.multiprocessors);

        let slowness = Some(f64::from_bits(pace.0.load(Relaxed))).filter(|slowness| *slowness > 0.0);
        let guess = piece.cost.units.max(1.0) / blocks / speed(device);
        let seconds = guess * slowness.unwrap_or(1.0);
        let is_untried = slowness.is_none() && piece.proof.work.is_none();
        let waves =
            ((SLICE / seconds) as u64 / wave).clamp(1, if is_untried { UNTRIED_WAVES } else { u64::MAX });
        Self {
            pace: pace.clone(),
            wave,
            most_blocks: waves * wave,
            is_bulk: fill * blocks >= 1.0 && (is_untried || seconds * blocks > BULK),
            guess,
            seconds,
            fill,
            long_block: if device.accelerated { LONG_BLOCK } else { LONG_BLOCK_ON_CPU },
        }
    }

    pub fn claim(&self, share: &Share, blocks: u64) -> Claim {
        let (fill, seconds) = (self.fill * blocks as f64, self.seconds * blocks as f64);
        Claim {
            tenant: share.id,
            weight: share.weight.load(Relaxed),
            fill: fill.min(1.0),
            seconds: seconds.max(LEAST),
        }
    }

    /// A part of so many blocks has taken this long. Waiting makes a kernel seem slower than it is, so a
    /// fall is believed more than a rise.
    pub fn charge(&self, share: &Share, blocks: u64, seconds: f64) {
        share.gpu_nanoseconds.fetch_add((self.claim(share, blocks).fill * seconds * 1e9) as u64, Relaxed);
        let seen = seconds.max(LEAST) / (self.guess * blocks as f64);
        let known = f64::from_bits(self.pace.0.load(Relaxed));
        let trust = if known == 0.0 {
            1.0
        } else if seen < known {
            0.5
        } else {
            0.25
        };
        self.pace.0.store((known + trust * (seen - known)).to_bits(), Relaxed);
    }

    /// Whether a part that looped for this long had blocks that run too long.
    pub fn has_long_blocks(&self, blocks: u64, looped: Duration) -> bool {
        looped.div_f64(blocks.div_ceil(self.wave).max(1) as f64) > self.long_block
    }
}
