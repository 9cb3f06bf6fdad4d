//! Where tenants share devices fairly: how long a launch's blocks should take, and so how many go in one
//! part.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use warpbox_device::{Info, Shape};
use warpbox_ptx::Valid;
use warpbox_sched::Claim;

use crate::devices::speed;
use crate::invocation::Invocation;
use crate::pace::Pace;
use crate::piece::Piece;
use crate::tenant_state::TenantState;

/// How long a part of a grid should run, in seconds. A running part cannot be paused, so this is about the
/// longest that another tenant waits for its turn. Shorter parts would leave the device idle between them
/// more often.
const PART_SECONDS: f64 = 2e-3;
/// A launch that is expected to take longer makes way for those that are not.
const BULK_SECONDS: f64 = 500e-6;
/// No launch is expected to take less.
const LEAST_SECONDS: f64 = 5e-6;
/// The most waves of blocks in a part, until a kernel with loops of unknown length has been timed.
const UNTRIED_WAVES: u64 = 4;
/// A block that runs longer holds up others too much. The CPU device can pause its blocks.
const LONG_BLOCK: Duration = Duration::from_millis(20);
const LONG_BLOCK_ON_CPU: Duration = Duration::from_secs(1);

/// What a multiprocessor holds at most, and the threads that keep it busy.
const RESIDENT_THREADS: u64 = 2048;
const RESIDENT_BLOCKS: u64 = 32;
const BUSY_THREADS: f64 = 128.0;

/// How one piece of a launch takes its turns.
pub(crate) struct Turns {
    pace: Arc<Pace>,
    /// The blocks that the device runs at once, at most.
    wave: u64,
    /// In one part.
    pub most_blocks: u64,
    pub is_bulk: bool,
    /// For each block: the first guess at its seconds, the present one, and the share of the device that it
    /// uses.
    guess: f64,
    seconds: f64,
    fill: f64,
    long_block: Duration,
}

impl Turns {
    pub fn new(valid: &Valid, shape: Shape, piece: &Piece, device: &Info, pace: &Arc<Pace>) -> Self {
        let threads = shape.threads().next_multiple_of(32);
        let blocks = piece.part.len() as f64;
        let shared_bytes = valid.kernel().shared_bytes + shape.shared_bytes;
        let by_memory = u64::from(device.max_shared_bytes / shared_bytes.max(1));
        let resident = if device.accelerated { (RESIDENT_THREADS / threads).min(by_memory) } else { 1 };
        let wave = u64::from(device.multiprocessors) * resident.clamp(1, RESIDENT_BLOCKS);
        let busy = if device.accelerated { (threads as f64 / BUSY_THREADS).min(1.0) } else { 1.0 };
        let fill = busy / f64::from(device.multiprocessors);

        let slowness = pace.slowness();
        let guess = piece.cost.units.max(1.0) / blocks / speed(device);
        let seconds = guess * slowness.unwrap_or(1.0);
        let is_untried = slowness.is_none() && piece.proof.work.is_none();
        let waves = ((PART_SECONDS / seconds) as u64 / wave)
            .clamp(1, if is_untried { UNTRIED_WAVES } else { u64::MAX });
        Self {
            pace: pace.clone(),
            wave,
            most_blocks: waves * wave,
            is_bulk: fill * blocks >= 1.0 && (is_untried || seconds * blocks > BULK_SECONDS),
            guess,
            seconds,
            fill,
            long_block: if device.accelerated { LONG_BLOCK } else { LONG_BLOCK_ON_CPU },
        }
    }

    pub fn claim(&self, tenant: &TenantState, blocks: u64) -> Claim {
        let fill = self.fill * blocks as f64;
        let seconds = self.seconds * blocks as f64;
        Claim {
            tenant: tenant.id,
            weight: tenant.weight.load(Relaxed),
            fill: fill.min(1.0),
            seconds: seconds.max(LEAST_SECONDS),
        }
    }

    /// A part of so many blocks has taken this long. Charges that to its invocation, and learns from it.
    pub fn charge(&self, invocation: &Invocation, blocks: u64, seconds: f64) {
        let fill = self.claim(&invocation.tenant, blocks).fill;
        invocation.charge_gpu_time(Duration::from_nanos((fill * seconds * 1e9) as u64));
        let seen = seconds.max(LEAST_SECONDS) / (self.guess * blocks as f64);
        self.pace.learn(seen);
    }

    /// Whether a part that looped for this long had blocks that run too long.
    pub fn has_long_blocks(&self, blocks: u64, looped: Duration) -> bool {
        looped.div_f64(blocks.div_ceil(self.wave).max(1) as f64) > self.long_block
    }
}
