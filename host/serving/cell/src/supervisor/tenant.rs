//! The supervisor's record of one tenant: its cells, its quota in each, and its usage.
//!
//! A tenant has one *home* at a time, the cell that gets its new requests, so one runtime counts its memory.
//! When it moves, the requests that it leaves behind keep a part of the quota, and the new home has the rest
//! until they are over. The invariant is that a new home gets only what no former one keeps.

use std::collections::BTreeMap;
use std::time::Instant;

use super::backoff::Backoff;
use super::cell::Cell;
use crate::wire::ToCell;
use crate::{CellKind, Usage};

#[derive(Default)]
pub(super) struct TenantState {
    /// An index into the devices.
    pub device: usize,
    pub home: Option<u64>,
    /// Former homes, with the part of the quota that each keeps. `None` until that cell has said.
    pub former: BTreeMap<u64, Option<u64>>,
    /// Its `gpu-memory`, as of its latest request.
    pub quota: u64,
    pub suspect_until: Option<Instant>,
    /// For cells of its own.
    pub backoff: Backoff,
    pub usage: Usage,
}

impl TenantState {
    /// Whether its next request would go to this cell of its own.
    pub fn wants(&self, cell: u64, kind: CellKind, now: Instant) -> bool {
        self.home == Some(cell)
            && (kind != CellKind::Suspect || self.suspect_until.is_some_and(|until| now < until))
    }

    /// What its home may use, once every former one has answered.
    pub fn quota_at_home(&self) -> Option<u64> {
        debug_assert!(self.home.is_none_or(|home| !self.former.contains_key(&home)));
        let mut left = self.quota;
        for kept in self.former.values() {
            left = left.saturating_sub((*kept)?);
        }
        Some(left)
    }

    /// A former home has said how much of the quota it keeps. The home is told of the rest.
    pub fn note_kept(&mut self, tenant: &str, cell: u64, bytes: u64, cells: &BTreeMap<u64, Cell>) {
        let Some(kept) = self.former.get_mut(&cell) else { return };
        *kept = Some(bytes);
        self.former.retain(|_, kept| *kept != Some(0));
        if let Some(home) = self.home.and_then(|home| cells.get(&home))
            && let Some(bytes) = self.quota_at_home()
        {
            home.send(ToCell::Quota { tenant: tenant.into(), bytes });
        }
    }

    /// A cell has ended, so it keeps nothing.
    pub fn note_gone(&mut self, tenant: &str, cell: u64, cells: &BTreeMap<u64, Cell>) {
        if self.home == Some(cell) {
            self.home = None;
        }
        self.note_kept(tenant, cell, 0, cells);
    }
}
