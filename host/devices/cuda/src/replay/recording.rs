//! One sequence as a graph, with records of its own.
//!
//! Its tokens are the same in every replay, which saves changing its parameters. It is therefore on the GPU
//! at most once at a time, and what a fault leaves in its records is cleared before it runs again.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use warpbox_device::{Code, Launch, Part, Records, Result, Shape};
use warpbox_ptx::abi::{Report, control, mailbox};

use super::sequences::LONGEST;
use crate::driver::{Graph, Invocation, Pinned, Stream};
use crate::program::Loaded;

/// A mailbox that never cancels, then a report for each launch.
pub(super) const HOST_BYTES: usize = mailbox::BYTES + LONGEST * Report::BYTES;

/// A launch with the variant that is to run it.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub loaded: &'a Arc<Loaded>,
    pub launch: &'a Launch,
    pub part: Part,
}

/// Where a recording's records lie.
pub(super) struct Slot {
    pub control: u64,
    pub host: Arc<Pinned>,
    pub offset: usize,
}

/// All that the driver was told of one launch.
struct Node {
    loaded: Weak<Loaded>,
    shape: Shape,
    part: Part,
    params: RefCell<Vec<u8>>,
}

pub(crate) struct Recording {
    graph: Graph,
    nodes: Vec<Node>,
    slot: Slot,
    /// Whether the control record may hold one of its tokens.
    is_stale: Cell<bool>,
}

fn token(index: usize) -> u64 {
    index as u64 + 1
}

impl<'a> Call<'a> {
    fn invocation(self, params: &'a [u8]) -> Invocation<'a> {
        self.loaded.invocation(self.launch.shape, self.part, params)
    }
}

impl Slot {
    fn report(&self, index: usize) -> usize {
        self.offset + mailbox::BYTES + index * Report::BYTES
    }

    fn parameters(&self, index: usize, call: Call, out: &mut Vec<u8>) {
        let [mailbox, report] = [self.offset, self.report(index)].map(|at| self.host.address + at as u64);
        let records = Records { control: self.control, mailbox, report, printed: 0 };
        call.loaded.rewritten.parameters(token(index), call.launch, call.part, records, out);
    }
}

impl Recording {
    /// There are at most [`LONGEST`] calls, and none prints.
    pub(super) fn new(stream: &Stream, slot: Slot, calls: &[Call]) -> Result<Self> {
        let mut blocks = vec![Vec::new(); calls.len()];
        blocks
            .iter_mut()
            .enumerate()
            .for_each(|(index, params)| slot.parameters(index, calls[index], params));
        let graph =
            stream.record_graph(calls.iter().zip(&blocks).map(|(call, params)| call.invocation(params)))?;
        let node = |(call, params): (&Call, _)| Node {
            loaded: Arc::downgrade(call.loaded),
            shape: call.launch.shape,
            part: call.part,
            params: RefCell::new(params),
        };
        Ok(Self {
            graph,
            nodes: calls.iter().zip(blocks).map(node).collect(),
            slot,
            is_stale: Cell::new(true),
        })
    }

    /// Makes it do exactly what these calls would, or fails. Recordings are found by hashes, which a
    /// guest could make collide with another's, so everything is compared.
    pub(super) fn adapt(&self, calls: &[Call], params: &mut Vec<u8>) -> Result<()> {
        let is_alike = |(node, call): (&Node, &Call)| {
            (node.loaded.as_ptr(), node.shape, node.part)
                == (Arc::as_ptr(call.loaded), call.launch.shape, call.part)
        };
        if calls.len() != self.nodes.len() || !self.nodes.iter().zip(calls).all(is_alike) {
            return Err(Code::Other.because("its launches differ from those recorded"));
        }
        for (index, (node, &call)) in self.nodes.iter().zip(calls).enumerate() {
            self.slot.parameters(index, call, params);
            if *node.params.borrow() != *params {
                self.graph.update(index, &call.invocation(params))?;
                node.params.borrow_mut().clone_from(params);
            }
        }
        Ok(())
    }

    /// Whether one of its kernels is to be unloaded.
    pub(super) fn is_orphaned(&self) -> bool {
        self.nodes.iter().any(|node| node.loaded.strong_count() == 0)
    }

    pub(super) fn start(&self, stream: &Stream) -> Result<()> {
        if self.is_stale.get() {
            stream.zero(self.slot.control, control::BYTES)?;
        }
        stream.replay(&self.graph).map(|()| self.is_stale.set(false))
    }

    /// How one of its launches ended. Ask once for each, after every replay.
    pub fn take_outcome(&self, index: usize, loaded: &Loaded, launch: &Launch) -> Result<()> {
        let report = &self.slot.host.words()[self.slot.report(index) / 8..][..Report::WORDS];
        let word = |index: usize| report[index].load(Ordering::Acquire);
        loaded.rewritten.outcome(token(index), launch, word).inspect_err(|_| {
            report.iter().for_each(|word| word.store(0, Ordering::Release));
            self.is_stale.set(true);
        })
    }
}
