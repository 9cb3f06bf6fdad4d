//! Computes small results that keep large dropped arrays. A loop that collects the mean of each of its steps, and
//! reads them only at the end, would otherwise keep every step.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use warpbox_runtime::Result;

use super::{Link, Node, Op};
use crate::Arrays;

/// A summary keeps at least so many bytes, and so many times its own.
const LEAST_BYTES: u64 = 1 << 14;
const LEAST_RATIO: u64 = 8;
const MAX_WATCHED: usize = 4096;
/// Of those whose sources the guest still has, the latest so many stay watched.
const MAX_CARRIED: usize = 64;

/// The oldest first, with the bytes that have been kept since the last review.
#[derive(Default)]
pub(crate) struct Summaries(Mutex<(Vec<Weak<Node>>, u64)>);

impl Summaries {
    /// Notes a new array. Gives the earlier ones that are to be computed, once they may keep `spare` bytes.
    pub(super) fn watch(&self, node: &Link, spare: u64) -> Vec<Link> {
        let held = node.held_bytes.load(Relaxed);
        if held < LEAST_BYTES || held / LEAST_RATIO < node.bytes() {
            return Vec::new();
        }
        let (watched, bytes) = &mut *self.0.lock();
        let mut due = Vec::new();
        *bytes = bytes.saturating_add(held);
        if *bytes > spare || watched.len() >= MAX_WATCHED {
            let is_awaited = |node: &Link| node.handles.load(Relaxed) > 0 && node.op().is_some();
            let awaited = watched.drain(..).filter_map(|node| node.upgrade()).filter(is_awaited);
            let rest: Vec<Link>;
            (due, rest) = awaited.partition(|node| node.survey().dropped_bytes > 0);
            watched.extend(rest[rest.len().saturating_sub(MAX_CARRIED)..].iter().map(Arc::downgrade));
            *bytes = 0;
        }
        watched.push(Arc::downgrade(node));
        due
    }
}

impl Arrays {
    pub(super) async fn detach(&self, summaries: Vec<Link>) -> Result<()> {
        let is_view = |node: &&Link| matches!(node.op().as_deref(), Some(Op::View(..) | Op::Reshape(_)));
        let views: Vec<Link> = summaries.iter().filter(is_view).cloned().collect();
        self.compute(summaries).await?;
        // A view may have been stored as a part of its source's buffer.
        for view in views {
            view.store(self.copy_of(&view.stored().expect("it has just been computed")).await?);
        }
        Ok(())
    }
}
