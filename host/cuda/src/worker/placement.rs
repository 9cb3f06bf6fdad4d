//! Which stream each operation goes on.
//!
//! An operation is queued behind another only if it depends on it. One that follows the last operations
//! of some streams joins one of them, and waits there for the rest; any other waits here until it can
//! have an idle stream. So nothing is held up by work that it does not need.
//! The exception is brief launches, which take less time to run than to keep apart. Bulk launches keep
//! to the last few streams, whose priority is lower.

use std::collections::VecDeque;

use smallvec::SmallVec;
use warpbox_device::{Operation, Result, Work};

use super::{BURST, Worker};
use crate::blas::Multiplication;
use crate::program::variants;
use crate::stream::{DEPTH, Stream, is_brief};
use crate::unguarded::AsWritten;

/// An operation with more unfinished dependencies than this does not look for a chain to join.
const MAX_JOINED: usize = 32;

impl Worker {
    pub(super) fn reconsider(&mut self, id: u64) {
        let node = &self.nodes[&id];
        match &node.operation {
            Some(operation) if node.unfinished == 0 => {
                self.ready[usize::from(is_launch(operation)) + usize::from(is_bulk(operation))].push_back(id)
            }
            Some(_) if node.unfinished <= MAX_JOINED => self.hopeful.push_back(id),
            _ => {}
        }
    }

    /// Queues some operations. Returns whether it did.
    pub(super) fn dispatch(&mut self) -> Result<bool> {
        if self.is_closing || (self.hopeful.is_empty() && self.ready.iter().all(VecDeque::is_empty)) {
            return Ok(false);
        }
        let (is_held, mut sent) = (!self.presence.enter(), 0);
        while let Some((id, stream)) = (sent < BURST).then(|| self.next_placement(is_held)).flatten() {
            let node = self.nodes.get_mut(&id).expect("it was just placed");
            let operation = node.operation.take().expect("it is placed once");
            node.stream = Some(stream);
            self.hopeful.extend(node.dependents.iter().copied());
            let is_cancelled = node.is_cancelled;
            self.join(stream, &operation)?;
            self.replayer.push(&mut self.streams, stream, operation, is_cancelled)?;
            sent += 1;
        }
        self.streams.iter_mut().try_for_each(Stream::seal)?;
        Ok(sent > 0)
    }

    fn next_placement(&mut self, holds_launches: bool) -> Option<(u64, usize)> {
        if !self.ready[0].is_empty()
            && let Some(idle) = self.idle_stream()
        {
            return Some((self.ready[0].pop_front()?, idle));
        }
        if let Some(first) = self.ready[1].front().filter(|_| !holds_launches) {
            let is_brief =
                self.nodes[first].operation.as_ref().is_some_and(|operation| is_brief(&operation.work));
            let is_quick =
                |stream: &Stream| is_brief && stream.lengthy == 0 && (1..DEPTH).contains(&stream.len());
            let idle = || self.idle_stream().filter(|index| self.takes_launches(*index));
            if let Some(index) = self.streams.iter().position(is_quick).or_else(idle)
                && (is_brief || self.lengthy.enter())
            {
                return Some((self.ready[1].pop_front()?, index));
            }
        }
        let is_free = |index: &usize| self.streams[*index].len() == 0;
        if !self.ready[2].is_empty()
            && !holds_launches
            && let Some(index) = (first_bulk(self.streams.len())..self.streams.len()).find(is_free)
            && self.lengthy.enter()
        {
            return Some((self.ready[2].pop_front()?, index));
        }
        while let Some(id) = self.hopeful.pop_front() {
            let Some((operation, index)) = self.chain_of(id) else { continue };
            let (is_launch, is_brief) = (is_launch(operation), is_brief(&operation.work));
            if self.streams[index].len() >= depth(&operation.work) {
                self.crowded.push(id);
            } else if !is_launch
                || (!holds_launches && self.takes_launches(index) && (is_brief || self.lengthy.enter()))
            {
                return Some((id, index));
            }
        }
        None
    }

    fn idle_stream(&self) -> Option<usize> {
        self.streams.iter().position(|stream| stream.len() == 0)
    }

    /// A quarter of the streams are kept for transfers, which so get through however many kernels run.
    fn takes_launches(&self, index: usize) -> bool {
        let most = self.streams.len() - (self.streams.len() / 4).max(1);
        let has_some = |stream: &&Stream| stream.launches > 0;
        has_some(&&self.streams[index]) || self.streams.iter().filter(has_some).count() < most
    }

    /// A stream to join, if all that an operation still waits for is on streams, with nothing slow after it.
    fn chain_of(&self, id: u64) -> Option<(&Operation, usize)> {
        let node = self.nodes.get(&id).filter(|node| node.unfinished <= MAX_JOINED)?;
        let operation = node.operation.as_ref().filter(|operation| !needs_idle_stream(&operation.work))?;
        let is_next = |index: usize| {
            let stream = &self.streams[index];
            stream.last().is_some_and(|last| operation.after.contains(&last))
                || (stream.lengthy == 0 && is_brief(&operation.work))
        };
        // A transfer's stream is not given to a launch if another will do.
        let mut best = None;
        for stream in self.streams_before(operation) {
            let index = stream.filter(|index| is_next(*index))?;
            best = if self.streams[index].launches > 0 { Some(index) } else { best.or(Some(index)) };
        }
        let index = best.filter(|index| !is_bulk(operation) || *index >= first_bulk(self.streams.len()))?;
        Some((operation, index))
    }

    /// The stream of each unfinished operation that this one follows, if it has one yet.
    fn streams_before(&self, operation: &Operation) -> impl Iterator<Item = Option<usize>> {
        operation.after.iter().filter_map(|other| self.nodes.get(other)).map(|node| node.stream)
    }

    /// Makes a stream wait for the others that hold what an operation follows.
    fn join(&mut self, index: usize, operation: &Operation) -> Result<()> {
        let mut others: SmallVec<[usize; MAX_JOINED]> =
            self.streams_before(operation).flatten().filter(|other| *other != index).collect();
        if others.is_empty() {
            return Ok(());
        }
        others.sort_unstable();
        others.dedup();
        self.replayer.pause(&mut self.streams);
        others.into_iter().try_for_each(|other| {
            self.streams[other].seal()?;
            self.streams[other].end().map_or(Ok(()), |end| self.streams[index].queue().follow(end))
        })
    }
}

/// The lowest stream for bulk launches, of so many.
pub(super) fn first_bulk(streams: usize) -> usize {
    streams - (streams / 6).max(1)
}

/// How many operations a stream may have ahead of this one. A call of cuBLAS may be several to the driver.
fn depth(work: &Work) -> usize {
    match work {
        Work::Launch(launch, _) if Multiplication::of(launch).is_some() => DEPTH / 4,
        _ => DEPTH,
    }
}

fn is_bulk(operation: &Operation) -> bool {
    matches!(&operation.work, Work::Launch(launch, _) if launch.is_bulk)
}

fn is_launch(operation: &Operation) -> bool {
    matches!(operation.work, Work::Launch(..))
}

/// The driver copies pageable memory before it returns, after all that is ahead on the stream. A
/// stream has room for what one launch prints. And a launch that is queued late gets the lean variant
/// that is on its way, while the gap before it lets that be loaded. The copies of an unguarded kernel's
/// variables would soon fill a stream.
fn needs_idle_stream(work: &Work) -> bool {
    match work {
        Work::Upload { from, .. } => !from.memory.is_pinned(),
        Work::Download { to, .. } => !to.is_pinned(),
        Work::Launch(launch, _) if !launch.is_brief => {
            variants(&launch.program).is_ok_and(|all| all.is_improving() || all.checked().prints())
                || AsWritten::of(launch).is_some_and(AsWritten::has_variables)
        }
        _ => false,
    }
}
