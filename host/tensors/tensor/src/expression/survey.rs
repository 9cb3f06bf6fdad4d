//! Measures expressions, so that a front end can keep them small.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::{Node, State};

/// That of a load.
const STORED_WEIGHT: u64 = 4;
/// A node with more operands than this counts as several.
const OPERANDS_PER_COUNT: usize = 4;
/// So does a literal with more bytes than this, which is about what a node takes.
const BYTES_PER_COUNT: usize = 400;

/// Storing this much is never worth avoiding.
const SMALL_BYTES: u64 = 1 << 20;
/// A result that has so many times the bytes of its sources is cheaper to compute again than to store.
const EXPANSION: u64 = 8;

/// Whether a result is far larger than what it is computed from, as an outer product is.
pub(crate) fn is_expansion(bytes: u64, source_bytes: u64) -> bool {
    bytes > source_bytes.saturating_mul(EXPANSION).max(SMALL_BYTES)
}

pub struct Survey {
    /// About how many additions its operations are worth.
    pub weight: u64,
    /// Those of stored nodes that only expressions keep.
    pub dropped_bytes: u64,
}

impl State {
    fn weight(&self) -> u64 {
        match self {
            Self::Pending(pending) => pending.op.weight(),
            Self::Stored(_) => STORED_WEIGHT,
        }
    }
}

impl Node {
    /// Counts an operand once for each way that leads to it.
    pub(super) fn estimate(&self) {
        let state = self.state();
        let mut weight = state.weight();
        let mut bytes = 0u64;
        let mut is_volatile = false;
        match &state {
            State::Stored(source) => {
                bytes = source.bytes();
                is_volatile = source.may_change();
            }
            State::Pending(pending) => {
                for operand in &pending.operands {
                    weight = weight.saturating_add(operand.estimated_weight());
                    bytes = bytes.saturating_add(operand.estimated_kept_bytes());
                    is_volatile |= operand.is_volatile();
                }
            }
        }
        self.weight.store(weight, Relaxed);
        self.kept_bytes.store(bytes, Relaxed);
        self.is_volatile.store(is_volatile, Relaxed);
    }

    /// Whether its value may be another if it is computed later.
    pub fn is_volatile(&self) -> bool {
        self.is_volatile.load(Relaxed)
    }

    /// No less than [`Survey::weight`].
    pub fn estimated_weight(&self) -> u64 {
        self.weight.load(Relaxed)
    }

    /// No less than the memory of the stored nodes that it is made from.
    pub fn estimated_kept_bytes(&self) -> u64 {
        self.kept_bytes.load(Relaxed)
    }

    /// Whether it is far larger than what it is computed from, as an outer product is.
    pub fn is_expansion(&self) -> bool {
        is_expansion(self.bytes(), self.estimated_kept_bytes())
    }

    /// Calls `visit` once for each node of its expression, but goes no further below one for which that gives false.
    pub fn walk(self: &Arc<Self>, mut visit: impl FnMut(&Arc<Self>) -> bool) {
        let mut seen = FxHashSet::default();
        let mut coming = vec![self.clone()];
        while let Some(node) = coming.pop() {
            if visit(&node) {
                coming.extend(node.operands().into_iter().filter(|operand| seen.insert(operand.serial)));
            }
        }
    }

    /// Also makes its estimates exact.
    pub fn survey(self: &Arc<Self>) -> Survey {
        let mut survey = Survey { weight: 0, dropped_bytes: 0 };
        let mut kept_bytes = 0u64;
        self.walk(|node| {
            let state = node.state();
            survey.weight += state.weight();
            if let State::Stored(source) = state {
                kept_bytes = kept_bytes.saturating_add(source.bytes());
                if !node.has_handles() {
                    survey.dropped_bytes = survey.dropped_bytes.saturating_add(source.bytes());
                }
            }
            true
        });
        self.weight.store(survey.weight, Relaxed);
        self.kept_bytes.store(kept_bytes, Relaxed);
        survey
    }

    /// Gives a clone of `census` to each node of its expression that has none, to keep for as long as it lives.
    pub fn enrol(self: &Arc<Self>, census: &Arc<()>) {
        let mut coming: SmallVec<[Arc<Self>; 8]> = smallvec![self.clone()];
        while let Some(node) = coming.pop() {
            if node.census.get().is_some() {
                continue;
            }
            let operands = node.operands();
            let literal_bytes = node.literal().map_or(0, |literal| literal.0.len());
            let count = operands.len().div_ceil(OPERANDS_PER_COUNT).max(1) + literal_bytes / BYTES_PER_COUNT;
            node.census.get_or_init(|| smallvec![census.clone(); count]);
            coming.extend(operands);
        }
    }
}
