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
use crate::occupancy::Occupancy;
use crate::pace::Pace;
use crate::piece::Piece;
use crate::segment::PlannedSegment;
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

/// A segment that has lately taken longer than this runs step by step, each with its own turns.
const SLOW_SEGMENT_SECONDS: f64 = 4.0 * PART_SECONDS;

/// How one piece of a launch takes its turns. A segment takes one, as a single block would.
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
    pub fn new(valid: &Valid, shape: Shape, piece: &Piece, device: &Info, pace: Arc<Pace>) -> Self {
        let Occupancy { wave, fill } = Occupancy::of(valid, shape, device);
        let blocks = piece.part.len() as f64;
        let slowness = pace.slowness();
        let guess = piece.cost.units.max(1.0) / blocks / speed(device);
        let seconds = guess * slowness.unwrap_or(1.0);
        let is_untried = slowness.is_none() && piece.proof.work.is_none();
        let waves = ((PART_SECONDS / seconds) as u64 / wave)
            .clamp(1, if is_untried { UNTRIED_WAVES } else { u64::MAX });
        Self {
            pace,
            wave,
            most_blocks: waves * wave,
            is_bulk: fill * blocks >= 1.0 && (is_untried || seconds * blocks > BULK_SECONDS),
            guess,
            seconds,
            fill,
            long_block: if device.accelerated { LONG_BLOCK } else { LONG_BLOCK_ON_CPU },
        }
    }

    /// `None` if it is too slow for one turn.
    pub fn of_segment(segment: &PlannedSegment, pace: Arc<Pace>) -> Option<Self> {
        let guess = segment.seconds;
        let seconds = guess * pace.slowness().unwrap_or(1.0);
        if seconds > SLOW_SEGMENT_SECONDS.max(2.0 * guess) {
            // It may only have been held up, so it is tried again after a few runs.
            pace.learn(1.0);
            return None;
        }
        let fill = segment.fill;
        Some(Self {
            pace,
            wave: 1,
            most_blocks: 1,
            is_bulk: false,
            guess,
            seconds,
            fill,
            long_block: Duration::MAX,
        })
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
