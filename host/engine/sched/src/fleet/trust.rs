//! Keeps a copy that did not arrive, or may not, from hiding a good one.
//!
//! The plan counts bytes as present once their move is queued. When a move fails or its source is lost,
//! all the copies made from it are in doubt too, and give way to allocations that are not.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{AllocationId, Fleet, Location, Migration, Payload};
use crate::ranges::RangeSet;
use crate::{BufferId, OpId, Work};

/// A move between two allocations, queued or retired.
pub(super) struct Transfer {
    op: OpId,
    buffer: BufferId,
    from: Location,
    to: AllocationId,
    range: Range<u64>,
    has_failed: bool,
}

impl Transfer {
    pub fn of<W>(op: OpId, payload: &Payload<W>, has_failed: bool) -> Option<Self> {
        let Payload::Migration(Migration::Move { buffer, from, to, range, .. }) = payload else {
            return None;
        };
        Some(Self { op, buffer: *buffer, from: *from, to: to.allocation, range: range.clone(), has_failed })
    }
}

impl<W: Work> Fleet<W> {
    /// Corrects the plan after a move has failed or a device was lost. It changes which allocations have
    /// what, so it must not run while an operation is being supplied.
    pub(super) fn reconsider(&mut self, has_lost_device: bool) {
        if self.suspects.is_empty() && !has_lost_device {
            return;
        }
        let mut transfers = std::mem::take(&mut self.suspects);
        transfers.extend(self.scheduler.live().filter_map(|(op, payload)| Transfer::of(op, payload, false)));
        transfers.sort_unstable_by_key(|transfer| transfer.op);
        // Two passes. The first doubts only moves that have failed, so that those give way even to a copy
        // from a lost device, which may have arrived in time. The second doubts such copies too.
        for counts_losses in [false, true] {
            let mut doubts = FxHashMap::<AllocationId, RangeSet>::default();
            let mut buffers = FxHashMap::default();
            for Transfer { buffer, from, to, range, has_failed, .. } in &transfers {
                let carried: Vec<Range<u64>> =
                    if *has_failed || (counts_losses && self.loss_of(from.place).is_some()) {
                        vec![range.clone()]
                    } else if let Some(doubtful) = doubts.get(&from.allocation) {
                        doubtful.within(range.clone()).collect()
                    } else {
                        Vec::new()
                    };
                let doubts = doubts.entry(*to).or_default();
                doubts.remove(range.clone());
                for range in carried {
                    doubts.insert(range);
                    buffers.insert(*to, *buffer);
                }
            }
            for (allocation, buffer) in buffers {
                self.residency.distrust(buffer, allocation, &doubts);
            }
        }
    }
}
