//! When the lanes are sealed, which is how the worker comes to hear that their operations have finished.
//!
//! A seal costs a third as much as a launch, so it is put off while another operation may share it.

use warpbox_device::{Result, Work};

use super::Worker;
use crate::lane::{is_quick, is_small_read};

/// While operations keep coming, the lanes are sealed after so many.
const SENT_PER_SEAL: usize = 8;

#[derive(Default)]
pub(super) struct Seals {
    /// How many operations have been sent since all the lanes were last sealed.
    sent: usize,
    /// The lane of the last of those, if that operation is not quick.
    slow_lane: Option<usize>,
}

impl Worker {
    /// Call it before sending `work` to a lane. Slow work shares its seal only with a small read that comes next:
    /// a kernel behind it might wait long for room on the GPU, and that time would be counted as its own.
    pub(super) fn seal_before(&mut self, lane: usize, work: &Work) -> Result<()> {
        if let Some(slow_lane) = self.seals.slow_lane
            && !(slow_lane == lane && is_small_read(work))
        {
            self.lanes[slow_lane].seal()?;
        }
        self.seals.slow_lane = (!is_quick(work)).then_some(lane);
        Ok(())
    }

    /// Call it after each try to send an operation.
    pub(super) fn tend_seals(&mut self, has_sent: bool) -> Result<()> {
        self.seals.sent += usize::from(has_sent);
        let is_due = if has_sent { self.seals.sent >= SENT_PER_SEAL } else { self.seals.sent > 0 };
        if is_due {
            for lane in &mut self.lanes {
                lane.seal()?;
            }
            self.seals = Seals::default();
        }
        Ok(())
    }
}
