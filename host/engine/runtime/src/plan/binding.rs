//! A plan as it runs with one layout of inputs: which of its calls are steps, and the segments that those make.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warpbox_device::Result;
use warpbox_sched::BufferId;

use super::Script;
use super::call::Frame;
use crate::Number;
use crate::checked::Label;
use crate::devices::Devices;
use crate::segment::{PlannedSegment, SegmentBuilder};
use crate::step::Step;

/// How many layouts a plan stays bound for.
pub(super) const MAX_BINDINGS: usize = 4;

/// Queuing a segment takes about 2 µs for each storage, and a model may have hundreds. With no more than about this
/// many in each, the device starts on the first while the host queues the others.
const MAX_SEGMENT_SLOTS: usize = 32;

/// All that a binding depends on, but for the numbers.
pub(super) type Layout = SmallVec<[u64; 16]>;

pub(super) struct Binding {
    layout: Layout,
    numbers: SmallVec<[Number; 4]>,
    /// For each call that is short. Of the slots that share a storage, a step names the first.
    steps: Vec<Option<Arc<Step>>>,
    pub stages: Vec<Stage>,
}

/// Consecutive calls.
#[derive(Clone)]
pub(super) struct Stage {
    pub calls: Range<usize>,
    /// Set if they are one operation.
    pub joined: Option<Joined>,
}

#[derive(Clone)]
pub(super) struct Joined {
    pub segment: Arc<PlannedSegment>,
    pub labels: Arc<[Label]>,
}

/// The most recently used first.
#[derive(Default)]
pub(super) struct Bindings(Vec<Arc<Binding>>);

impl Bindings {
    fn find(&mut self, layout: &Layout) -> Option<Arc<Binding>> {
        let place = self.0.iter().position(|binding| binding.layout == *layout)?;
        self.0[..=place].rotate_right(1);
        Some(self.0[0].clone())
    }

    fn add(&mut self, new: Arc<Binding>) {
        self.0.retain(|binding| binding.layout != new.layout);
        self.0.truncate(MAX_BINDINGS - 1);
        self.0.insert(0, new);
    }
}

pub(super) fn label(call: usize) -> Label {
    Label { tag: 0, step: Some(call as u32) }
}

impl Script {
    /// The binding for this frame, whose layout is given. It fails if any call would be refused.
    pub(super) async fn bind(&self, frame: &Frame<'_>, layout: Layout) -> Result<Arc<Binding>> {
        let known = self.bindings.lock().find(&layout);
        let is_same =
            |known: &Binding, number: usize| known.numbers[number].is_identical(frame.numbers[number]);
        if let Some(known) = &known
            && (0..frame.numbers.len()).all(|number| is_same(known, number))
        {
            return Ok(known.clone());
        }
        let mut first_slots = FxHashMap::default();
        for (slot, buffer) in frame.buffers.iter().enumerate() {
            first_slots.entry(buffer.storage_id()).or_insert(BufferId(slot as u64));
        }
        let mut steps = Vec::with_capacity(self.calls.len());
        for (index, call) in self.calls.iter().enumerate() {
            if let Some(known) =
                known.as_ref().filter(|known| call.numbers().all(|number| is_same(known, number)))
            {
                steps.push(known.steps[index].clone());
                continue;
            }
            // It is boxed so that the future of a run that needs no binding is small.
            let bound = Box::pin(call.bind(frame, label(index))).await;
            let mut step = bound.map_err(|error| error.in_step(index as u32))?;
            if let Some(step) = &mut step {
                step.rename(|storage| first_slots[&storage]);
            }
            steps.push(step.map(Arc::new));
        }
        let earlier = known.as_ref().map_or(&[][..], |known| &known.stages);
        let stages = cut_into_stages(&steps, earlier, &frame.context.engine.devices);
        let binding = Arc::new(Binding { layout, numbers: frame.numbers.clone(), steps, stages });
        self.bindings.lock().add(binding.clone());
        Ok(binding)
    }
}

/// Joins steps greedily. A segment of the `earlier` stages is kept if its steps are the same.
fn cut_into_stages(steps: &[Option<Arc<Step>>], earlier: &[Stage], devices: &Devices) -> Vec<Stage> {
    let mut stages = Vec::new();
    let mut start = 0;
    while start < steps.len() {
        let place = earlier.binary_search_by_key(&start, |stage| stage.calls.start);
        let kept = place.ok().map(|place| &earlier[place]).filter(|stage| stage.has_steps(steps));
        let stage = kept.cloned().unwrap_or_else(|| Stage::starting_at(start, steps, devices));
        start = stage.calls.end;
        stages.push(stage);
    }
    stages
}

impl Stage {
    fn starting_at(start: usize, steps: &[Option<Arc<Step>>], devices: &Devices) -> Self {
        let mut builder = SegmentBuilder::default();
        for step in steps[start..].iter().map_while(Option::as_ref) {
            if builder.slots() >= MAX_SEGMENT_SLOTS || !builder.try_add(step, devices) {
                break;
            }
        }
        if builder.len() < 2 {
            return Self { calls: start..start + 1, joined: None };
        }
        let calls = start..start + builder.len();
        let joined =
            Joined { segment: Arc::new(builder.finish(devices)), labels: calls.clone().map(label).collect() };
        Self { calls, joined: Some(joined) }
    }

    fn has_steps(&self, steps: &[Option<Arc<Step>>]) -> bool {
        let is_same = |(old, new): (&Arc<Step>, &Option<Arc<Step>>)| {
            new.as_ref().is_some_and(|new| Arc::ptr_eq(old, new))
        };
        self.joined
            .as_ref()
            .is_some_and(|joined| joined.segment.steps.iter().zip(&steps[self.calls.clone()]).all(is_same))
    }
}
