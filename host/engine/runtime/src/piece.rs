//! The unit in which a launch is placed.

use std::sync::Arc;

use smallvec::SmallVec;
use warpbox_device::Part;
use warpbox_ptx::Proof;
use warpbox_sched::Mode;
use warpbox_sched::fleet::{Cost, Need};

/// Some or all of a launch's blocks, as one operation for the scheduler.
#[derive(Clone)]
pub(crate) struct Piece {
    /// Its blocks.
    pub part: Part,
    pub proof: Arc<Proof>,
    /// One for each storage that it touches, with that storage's number among the launch's.
    pub needs: SmallVec<[Need; 4]>,
    pub storage_numbers: SmallVec<[usize; 4]>,
    pub cost: Cost,
    pub device: usize,
}

impl Piece {
    /// Whether either may write what the other reads or writes.
    pub fn clashes_with(&self, other: &Self) -> bool {
        let overlap = |ours: &Need, theirs: &Need| {
            ours.uses.iter().any(|(a, a_mode)| {
                let meets = |(b, b_mode): &(std::ops::Range<u64>, Mode)| {
                    (a_mode.writes() || b_mode.writes()) && a.start < b.end && b.start < a.end
                };
                theirs.uses.iter().any(meets)
            })
        };
        self.needs.iter().any(|ours| {
            other.needs.iter().any(|theirs| ours.buffer == theirs.buffer && overlap(ours, theirs))
        })
    }
}
