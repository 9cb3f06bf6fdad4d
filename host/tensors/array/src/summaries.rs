//! Watches small results that keep large arrays. A loop that collects the mean of each of its steps, and reads them only
//! at the end, would otherwise keep every step. And an array could not be changed in place while such a result waits.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use warpbox_tensor::Node;

/// A summary keeps at least so many bytes, and so many times its own.
pub(crate) const LEAST_KEPT_BYTES: u64 = 1 << 14;
const LEAST_RATIO: u64 = 8;
const MAX_WATCHED: usize = 4096;
/// Of those whose sources the guest still has, the latest so many stay watched.
const MAX_CARRIED: usize = 64;

#[derive(Default)]
pub(crate) struct Summaries(Mutex<Watched>);

#[derive(Default)]
struct Watched {
    /// The oldest first.
    nodes: Vec<Weak<Node>>,
    /// What they have kept since the last review.
    bytes: u64,
}

impl Watched {
    /// Those that the guest still has, and that have not been computed.
    fn take(&mut self) -> Vec<Arc<Node>> {
        self.bytes = 0;
        let nodes = self.nodes.drain(..).filter_map(|node| node.upgrade());
        nodes.filter(|node| node.has_handles() && node.is_pending()).collect()
    }
}

impl Summaries {
    /// Notes a new node. Gives the earlier ones that are to be computed, once they may keep `spare_bytes`.
    pub fn watch(&self, node: &Arc<Node>, spare_bytes: u64) -> Vec<Arc<Node>> {
        let kept = node.estimated_kept_bytes();
        if kept < LEAST_KEPT_BYTES || kept / LEAST_RATIO < node.bytes() {
            return Vec::new();
        }
        let watched = &mut *self.0.lock();
        let mut due = Vec::new();
        watched.bytes = watched.bytes.saturating_add(kept);
        if watched.bytes > spare_bytes || watched.nodes.len() >= MAX_WATCHED {
            let carried: Vec<Arc<Node>>;
            (due, carried) = watched.take().into_iter().partition(|node| node.survey().dropped_bytes > 0);
            watched
                .nodes
                .extend(carried[carried.len().saturating_sub(MAX_CARRIED)..].iter().map(Arc::downgrade));
        }
        watched.nodes.push(Arc::downgrade(node));
        due
    }

    /// Stops watching them all, so that they can be computed.
    pub fn take(&self) -> Vec<Arc<Node>> {
        self.0.lock().take()
    }
}
