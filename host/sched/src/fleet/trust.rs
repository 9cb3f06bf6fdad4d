//! Keeps a copy that did not arrive, or may not, from hiding a good one.
//!
//! The plan counts bytes as present once their move is queued. When a move fails or its source is lost,
//! all the copies made from it are in doubt too, and give way to holders that are not.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Chore, Fleet, HolderId, Load};
use crate::ranges::RangeSet;
use crate::{BufferId, OpId, Place, Work};

pub(super) struct Transfer {
    op: OpId,
    buffer: BufferId,
    from: (HolderId, Place),
    to: HolderId,
    range: Range<u64>,
    has_failed: bool,
}

impl Transfer {
    pub fn of<W>(op: OpId, load: &Load<W>, has_failed: bool) -> Option<Self> {
        let Load::Chore(Chore::Move { buffer, from, to, range, .. }) = load else { return None };
        Some(Self { op, buffer: *buffer, from: *from, to: to.0, range: range.clone(), has_failed })
    }
}

impl<W: Work> Fleet<W> {
    /// It changes which holders have what, so it must not run while an operation is being supplied.
    pub(super) fn reconsider(&mut self, has_lost_device: bool) {
        if self.suspects.is_empty() && !has_lost_device {
            return;
        }
        let mut transfers = std::mem::take(&mut self.suspects);
        transfers.extend(self.scheduler.live().filter_map(|(op, load)| Transfer::of(op, load, false)));
        transfers.sort_unstable_by_key(|transfer| transfer.op);
        // What has failed gives way even to what only may.
        for counts_losses in [false, true] {
            let mut doubts = FxHashMap::<HolderId, RangeSet>::default();
            let mut buffers = FxHashMap::default();
            for Transfer { buffer, from, to, range, has_failed, .. } in &transfers {
                let carried: Vec<Range<u64>> = if *has_failed
                    || (counts_losses && self.loss_of(from.1).is_some())
                {
                    vec![range.clone()]
                } else {
                    doubts.get(&from.0).into_iter().flat_map(|doubts| doubts.within(range.clone())).collect()
                };
                let doubts = doubts.entry(*to).or_default();
                doubts.remove(range.clone());
                for range in carried {
                    doubts.insert(range);
                    buffers.insert(*to, *buffer);
                }
            }
            buffers.into_iter().for_each(|(holder, buffer)| self.residency.distrust(buffer, holder, &doubts));
        }
    }
}
