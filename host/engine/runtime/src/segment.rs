//! Joins consecutive [steps](crate::step) into a segment, which is one operation for the scheduler and the device.
//!
//! A planned segment names no buffer. Where its steps would have the id of a storage they have the number of a
//! *slot*, and each run says which storage is in each. All else is worked out once: the proofs, the bytes that the
//! steps need together, and what each device is sent.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHasher};
use warpbox_device::{MAX_SEGMENT_PARAM_BYTES, MAX_STEPS, Segment, StandIn, Step as DeviceStep};
use warpbox_sched::fleet::{Cost, Need, footprint};
use warpbox_sched::{Access, BufferId, Mode};

use crate::checked::DeviceCode;
use crate::devices::{Devices, speed};
use crate::stats::Stats;
use crate::step::{Action, Step};

/// How long a segment is expected to run, at most. It is one turn where tenants share a device.
const MAX_SECONDS: f64 = 2e-3;
/// Sets the kinds of segments apart from those of kernels, which count up from 1.
const SEGMENT_KINDS: u64 = 1 << 63;

pub(crate) struct PlannedSegment {
    pub steps: Vec<Arc<Step>>,
    /// One for each slot that a step touches. A device knows each by its place here.
    pub needs: Vec<Need>,
    /// Its kind is the same for all segments with these kernels and shapes.
    pub cost: Cost,
    /// As for a step.
    pub seconds: f64,
    pub fill: f64,
    on_devices: Vec<OnceLock<OnDevice>>,
}

/// A segment as one device runs it.
pub(crate) struct OnDevice {
    pub segment: Arc<Segment>,
    /// What a run adds to the totals.
    pub stats: Stats,
}

/// A segment that is still growing.
#[derive(Default)]
pub(crate) struct SegmentBuilder {
    steps: Vec<Arc<Step>>,
    /// For each slot, from the first byte that is touched to the last.
    spans: FxHashMap<BufferId, Range<u64>>,
    footprint: u64,
    seconds: f64,
    param_bytes: usize,
}

fn footprint_of(slot: BufferId, span: Range<u64>) -> u64 {
    footprint(&[Need::new(slot, span, Mode::Read)])
}

impl SegmentBuilder {
    /// Adds a step, unless the segment would then be too long, or need too much memory at once. Returns whether it did.
    pub fn try_add(&mut self, step: &Arc<Step>, devices: &Devices) -> bool {
        let param_bytes = self.param_bytes + step.as_launch().map_or(0, |launch| launch.checked.params.len());
        if self.steps.len() == MAX_STEPS
            || self.seconds >= MAX_SECONDS
            || param_bytes > MAX_SEGMENT_PARAM_BYTES
        {
            return false;
        }
        // A lender may have room for only one module at a time.
        if devices.wires().next().is_some() && self.mixes_modules(step) {
            return false;
        }
        // If it does not fit, these stay too large. But then the segment takes no more steps.
        for Access { buffer, range, .. } in step.accesses() {
            let known = self.spans.get(&buffer).cloned();
            let span = known
                .clone()
                .map_or(range.clone(), |span| span.start.min(range.start)..span.end.max(range.end));
            self.footprint +=
                footprint_of(buffer, span.clone()) - known.map_or(0, |known| footprint_of(buffer, known));
            self.spans.insert(buffer, span);
        }
        if self.footprint > devices.step() {
            return false;
        }
        self.steps.push(step.clone());
        self.seconds += step.seconds;
        self.param_bytes = param_bytes;
        true
    }

    fn mixes_modules(&self, step: &Step) -> bool {
        let source = |step: &Step| Some(Arc::as_ptr(&step.as_launch()?.checked.kernel.valid.kernel().source));
        let present = self.steps.iter().find_map(|step| source(step));
        present.zip(source(step)).is_some_and(|(present, new)| present != new)
    }

    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// How many slots its steps touch.
    pub fn slots(&self) -> usize {
        self.spans.len()
    }

    pub fn finish(self, devices: &Devices) -> PlannedSegment {
        let Self { steps, seconds, .. } = self;
        let mut outline = FxHasher::default();
        for step in &steps {
            std::mem::discriminant(&step.action).hash(&mut outline);
            if let Some(launch) = step.as_launch() {
                (launch.checked.kernel.kind, launch.checked.shape, launch.piece.part).hash(&mut outline);
            }
        }
        PlannedSegment {
            needs: merge_needs(&steps),
            cost: Cost { kind: outline.finish() | SEGMENT_KINDS, units: seconds * speed(devices[0].info()) },
            seconds,
            fill: steps.iter().map(|step| step.fill * step.seconds).sum::<f64>() / seconds,
            steps,
            on_devices: devices.iter().map(|_| OnceLock::new()).collect(),
        }
    }
}

/// The ranges of one slot that steps read, and those that they write.
struct Touches {
    slot: BufferId,
    reads: Vec<Range<u64>>,
    writes: Vec<Range<u64>>,
}

/// In the order in which the slots are first touched. No write counts as a replacement, so the bytes that a step
/// reads are fetched whatever other steps do to them.
fn merge_needs(steps: &[Arc<Step>]) -> Vec<Need> {
    let mut all: Vec<Touches> = Vec::new();
    let mut places = FxHashMap::default();
    for Access { buffer: slot, range, mode } in steps.iter().flat_map(|step| step.accesses()) {
        let place = *places.entry(slot).or_insert(all.len());
        if place == all.len() {
            all.push(Touches { slot, reads: Vec::new(), writes: Vec::new() });
        }
        let ranges = if mode.writes() { &mut all[place].writes } else { &mut all[place].reads };
        if ranges.last() != Some(&range) {
            ranges.push(range);
        }
    }
    let need = |Touches { slot, reads, writes }| {
        let reads = coalesce(reads).into_iter().map(|range| (range, Mode::Read));
        let writes = coalesce(writes).into_iter().map(|range| (range, Mode::Update));
        Need { buffer: slot, uses: reads.chain(writes).collect() }
    };
    all.into_iter().map(need).collect()
}

/// Joins the ranges that overlap or touch.
fn coalesce(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let meets = next.start <= last.end;
        if meets {
            last.end = last.end.max(next.end);
        }
        meets
    });
    ranges
}

impl PlannedSegment {
    pub fn on_device(&self, device: usize) -> &OnDevice {
        self.on_devices[device].get_or_init(|| self.translate(device))
    }

    /// Renumbers each step's storages to suit the segment.
    fn translate(&self, device: usize) -> OnDevice {
        let mut numbers: FxHashMap<BufferId, usize> =
            self.needs.iter().enumerate().map(|(number, need)| (need.buffer, number)).collect();
        let mut address = |slot: BufferId, offset: u64| {
            let untouched = numbers.len();
            StandIn { storage: *numbers.entry(slot).or_insert(untouched), offset }.address()
        };
        let mut stats = Stats::default();
        let mut steps = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            steps.push(match &step.action {
                Action::Launch(short) => {
                    let code = short.code(device);
                    let is_library = matches!(code, DeviceCode::Library(_));
                    stats.count_launch(&short.checked.kernel.valid, is_library);
                    stats.count_product(short.is_product, is_library);
                    let mut launch = short.checked.for_device(&short.piece, code);
                    let origins: Vec<u64> =
                        short.checked.storages.iter().map(|slot| address(*slot, 0)).collect();
                    launch.relocate(|storage| origins.get(storage).copied());
                    DeviceStep::Launch(Box::new(launch), short.piece.part)
                }
                &Action::Fill { ref to, pattern, width } => {
                    let size = to.range.end - to.range.start;
                    DeviceStep::Fill { to: address(to.buffer, to.range.start), size, pattern, width }
                }
                Action::Copy { to, from } => DeviceStep::Copy {
                    to: address(to.buffer, to.range.start),
                    from: address(from.buffer, from.range.start),
                    size: to.range.end - to.range.start,
                },
            });
        }
        let is_brief =
            steps.iter().all(|step| matches!(step, DeviceStep::Launch(launch, _) if launch.is_brief));
        OnDevice { segment: Arc::new(Segment { outline: self.cost.kind, steps, is_brief }), stats }
    }
}
