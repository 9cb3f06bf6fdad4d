//! One segment's guarded launches as graphs, with records of their own.
//!
//! Their token is the same in every run, which saves changing their parameters. A recording is therefore on the GPU
//! at most once at a time, and what a fault or a cancellation leaves in its records is cleared before it runs again.
//!
//! Fills, copies and calls of cuBLAS go to the driver between the graphs. So only launches are ever patched, and no
//! graph holds the workspace of one stream.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use smallvec::SmallVec;
use warpbox_device::{Code, Launch, MAX_STEPS, Part, Records, Result, Segment, SegmentRun, Shape, Work};
use warpbox_ptx::abi::{Report, control, mailbox};

use crate::driver::{Graph, Invocation, Pinned, Stream};
use crate::program::{Loaded, variants};

/// All its launches have this token and one mailbox, so that one store cancels them all.
pub(crate) const TOKEN: u64 = 1;
/// The mailbox, then a report for each step.
pub(super) const HOST_BYTES: usize = mailbox::BYTES + MAX_STEPS * Report::BYTES;
/// Each step has its own control record, so that its fault stops no other.
pub(super) const CONTROL_BYTES: usize = MAX_STEPS * control::BYTES;

/// The most launches in one graph. The next graph is patched while this one runs. With 128, a patched run
/// of 100 tiny launches takes a quarter longer on an H200.
const GRAPH_LAUNCHES: usize = 32;
/// How often a recording that runs unchanged looks whether its kernels have leaner variants.
const VARIANT_CHECK: Duration = Duration::from_millis(10);

/// A guarded launch at its real addresses, with the variant that is to run it.
pub(crate) struct Call {
    pub loaded: Arc<Loaded>,
    pub launch: Arc<Launch>,
    pub part: Part,
}

impl Call {
    /// One for each step that is a guarded launch.
    pub fn of_steps(run: &SegmentRun) -> Vec<Option<Self>> {
        let call = |step| {
            let Work::Launch(launch, part) = run.step(step) else { return None };
            let variants = variants(&launch.program).ok()?;
            variants.improve_for(&launch);
            Some(Self { loaded: variants.choose(&launch), launch, part })
        };
        (0..run.segment.steps.len()).map(call).collect()
    }

    pub fn invocation<'a>(&'a self, params: &'a [u8]) -> Invocation<'a> {
        self.loaded.invocation(self.launch.shape, self.part, params)
    }
}

/// Where a recording's records lie.
pub(super) struct Slot {
    pub controls: u64,
    pub host: Arc<Pinned>,
    pub offset: usize,
}

impl Slot {
    fn report(&self, step: usize) -> usize {
        self.offset + mailbox::BYTES + step * Report::BYTES
    }

    fn parameters(&self, step: usize, call: &Call, out: &mut Vec<u8>) {
        let records = Records {
            control: self.controls + (step * control::BYTES) as u64,
            mailbox: self.host.address + self.offset as u64,
            report: self.host.address + self.report(step) as u64,
            printed: 0,
        };
        call.loaded.rewritten.parameters(TOKEN, &call.launch, call.part, records, out);
    }
}

/// All that the driver was told of one launch.
struct Node {
    loaded: Weak<Loaded>,
    shape: Shape,
    part: Part,
    params: RefCell<Vec<u8>>,
}

/// Consecutive launches.
struct Span {
    steps: Range<usize>,
    graph: Graph,
}

/// The run that a recording was last wholly patched for.
struct Setting {
    segment: Weak<Segment>,
    origins: SmallVec<[u64; 8]>,
    since: Instant,
}

pub(crate) struct Recording {
    /// By step.
    nodes: Vec<Option<Node>>,
    spans: Vec<Span>,
    slot: Slot,
    setting: RefCell<Option<Setting>>,
    /// Whether its records may hold its token.
    is_dirty: Cell<bool>,
}

impl Recording {
    pub(super) fn new(stream: &Stream, slot: Slot, calls: &[Option<Call>]) -> Result<Self> {
        let mut blocks = vec![Vec::new(); calls.len()];
        let mut ranges: Vec<Range<usize>> = Vec::new();
        for (step, call) in calls.iter().enumerate() {
            let Some(call) = call else { continue };
            slot.parameters(step, call, &mut blocks[step]);
            match ranges.last_mut() {
                Some(last) if last.end == step && last.len() < GRAPH_LAUNCHES => last.end += 1,
                _ => ranges.push(step..step + 1),
            }
        }
        let mut spans = Vec::new();
        for steps in ranges {
            let launches = calls[steps.clone()].iter().flatten().zip(&blocks[steps.clone()]);
            let graph = stream.record_graph(launches.map(|(call, params)| call.invocation(params)))?;
            spans.push(Span { steps, graph });
        }
        let mut nodes = Vec::new();
        for (call, params) in calls.iter().zip(blocks) {
            nodes.push(call.as_ref().map(|call| Node {
                loaded: Arc::downgrade(&call.loaded),
                shape: call.launch.shape,
                part: call.part,
                params: RefCell::new(params),
            }));
        }
        Ok(Self { nodes, spans, slot, setting: RefCell::new(None), is_dirty: Cell::new(true) })
    }

    /// Whether it needs no patch for this run, and chose its variants lately.
    pub(super) fn is_set_for(&self, run: &SegmentRun, now: Instant) -> bool {
        self.setting.borrow().as_ref().is_some_and(|setting| {
            setting.segment.as_ptr() == Arc::as_ptr(&run.segment)
                && setting.origins == run.origins
                && now.saturating_duration_since(setting.since) < VARIANT_CHECK
        })
    }

    /// Whether it has these very kernels and shapes, so that patching parameters is enough.
    pub(super) fn can_run(&self, calls: &[Option<Call>]) -> bool {
        let is_alike = |pair: (&Option<Node>, &Option<Call>)| match pair {
            (Some(node), Some(call)) => {
                node.loaded.as_ptr() == Arc::as_ptr(&call.loaded)
                    && node.shape == call.launch.shape
                    && node.part == call.part
            }
            (node, call) => node.is_none() && call.is_none(),
        };
        calls.len() == self.nodes.len() && self.nodes.iter().zip(calls).all(is_alike)
    }

    /// Whether one of its kernels is to be unloaded.
    pub(super) fn is_orphaned(&self) -> bool {
        self.nodes.iter().flatten().any(|node| node.loaded.strong_count() == 0)
    }

    /// The variant that runs each of these launches. It fails if one is to be unloaded.
    fn variants(&self, steps: Range<usize>) -> Result<Vec<Arc<Loaded>>> {
        let variants = self.nodes[steps].iter().flatten().map(|node| node.loaded.upgrade());
        variants.collect::<Option<_>>().ok_or_else(|| Code::Other.because("a kernel of it was replaced"))
    }

    /// Sends the graph that starts at a step, if one does, and returns the variant that runs each of its launches. With `calls`, it is first patched
    /// to do what they would. `params` is scratch space.
    pub fn send(
        &self,
        stream: &Stream,
        step: usize,
        calls: Option<&[Option<Call>]>,
        params: &mut Vec<u8>,
    ) -> Result<Option<Vec<Arc<Loaded>>>> {
        let Ok(index) = self.spans.binary_search_by_key(&step, |span| span.steps.start) else {
            return Ok(None);
        };
        let span = &self.spans[index];
        let variants = self.variants(span.steps.clone())?;
        if self.is_dirty.get() {
            for word in &self.slot.host.words()[self.slot.offset / 8..][..HOST_BYTES / 8] {
                word.store(0, Ordering::Release);
            }
            stream.zero(self.slot.controls, CONTROL_BYTES)?;
            self.is_dirty.set(false);
        }
        if let Some(calls) = calls {
            self.patch(span, calls, params)?;
        }
        stream.launch_graph(&span.graph)?;
        Ok(Some(variants))
    }

    fn patch(&self, span: &Span, calls: &[Option<Call>], params: &mut Vec<u8>) -> Result<()> {
        self.setting.take();
        for (place, step) in span.steps.clone().enumerate() {
            let Some(node) = &self.nodes[step] else { continue };
            let Some(call) = &calls[step] else { continue };
            self.slot.parameters(step, call, params);
            if *node.params.borrow() != *params {
                span.graph.update(place, &call.invocation(params))?;
                node.params.borrow_mut().clone_from(params);
            }
        }
        Ok(())
    }

    /// Every graph has been patched for this run.
    pub fn note_patched(&self, run: &SegmentRun) {
        let segment = Arc::downgrade(&run.segment);
        self.setting.replace(Some(Setting { segment, origins: run.origins.clone(), since: Instant::now() }));
    }

    pub fn cancel(&self) {
        let word = (self.slot.offset + mailbox::CANCEL as usize) / 8;
        self.slot.host.words()[word].store(TOKEN, Ordering::Release);
        self.is_dirty.set(true);
    }

    /// The record in which a step reports its fault.
    pub fn report(&self, step: usize) -> &[AtomicU64] {
        &self.slot.host.words()[self.slot.report(step) / 8..][..Report::WORDS]
    }

    pub fn note_fault(&self) {
        self.is_dirty.set(true);
    }
}
