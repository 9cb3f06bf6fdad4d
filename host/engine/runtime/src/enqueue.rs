//! Hands launches and segments that are ready to the engine. Nothing here waits, or can fail.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;
use warpbox_sched::BufferId;
use warpbox_sched::fleet::{Need, Request};

use crate::checked::{CheckedLaunch, DeviceCode, Label};
use crate::context::Context;
use crate::job::{Job, LaunchGroup, Promise, Task};
use crate::piece::Piece;
use crate::queued::{Home, Queued, QueuedSegment};
use crate::segment::PlannedSegment;
use crate::step::{Action, Step};
use crate::turns::Turns;

/// The outcome to come of one piece of a timed launch.
#[derive(Clone)]
pub(crate) struct TimedPiece {
    pub device: usize,
    pub promise: Promise,
}

pub(crate) type Promises = SmallVec<[TimedPiece; 1]>;

/// What a launch is part of.
#[derive(Clone, Default)]
pub(crate) struct Belonging {
    /// Set if it is one of several launches for the same call.
    pub group: Option<Arc<LaunchGroup>>,
    pub starts_product: bool,
}

impl Context {
    /// Submits each piece as an operation, with its code. There are promises only if the launch is timed.
    pub fn queue_pieces(
        &self,
        checked: &CheckedLaunch,
        pieces: &[Piece],
        codes: &[DeviceCode],
        Belonging { mut group, starts_product }: Belonging,
    ) -> Promises {
        let Self { engine, invocation } = self;
        if group.is_none() && pieces.len() > 1 {
            group = Some(Arc::default());
        }
        let sharer = engine.config.fair.then_some(&*invocation.tenant);
        let all: SmallVec<[Queued; 1]> = pieces
            .iter()
            .zip(codes)
            .map(|(piece, code)| Queued::new(checked, piece, code, &engine.devices, sharer))
            .collect();
        let library = all[0].library;
        let has_promises = checked.is_timed && invocation.feed.get().is_none();
        let mut promises = Promises::new();
        invocation.tenant.launches.fetch_add(1, Relaxed);

        let mut state = engine.state();
        state.stats.count_launch(&checked.kernel.valid, library.is_some());
        state.stats.count_product(starts_product, library.is_some());
        let needs = pieces.iter().flat_map(|piece| &piece.needs);
        let accesses = needs.flat_map(|need| need.accesses(need.buffer));
        let name = checked.kernel.name();
        let entry = state.recorder.as_mut().and_then(|recorder| match library {
            Some(library) => recorder.submitted(&format!("{name} ({library})"), accesses),
            None => recorder.submitted(name, accesses),
        });
        for (index, (piece, mut queued)) in pieces.iter().zip(all).enumerate() {
            queued.is_timed |=
                !queued.launch.is_brief && state.fleet.should_measure(piece.cost.kind, piece.device);
            let promise = has_promises.then(Promise::default);
            if let Some(promise) = &promise {
                promises.push(TimedPiece { device: piece.device, promise: promise.clone() });
            }
            let request = Request {
                parts: queued.parts.count(),
                time_limit: Some(checked.time_limit),
                cost: Some(piece.cost),
                is_piece: group.is_some(),
            };
            engine.submit(&mut state, piece.device, &piece.needs, request, |allocations| {
                for (&storage_number, &allocation) in piece.storage_numbers.iter().zip(allocations) {
                    queued.homes.push(Home { storage_number, allocation });
                }
                let mut job = Job::new(invocation, Task::Launch(queued), entry);
                job.promise = promise;
                job.group.clone_from(&group);
                job.is_counted = index == 0;
                job
            });
        }
        promises
    }

    /// Queues a step as an operation of its own. A launch goes to its piece's device.
    pub fn queue_alone(&self, step: Step) {
        match step.action {
            Action::Launch(launch) => {
                let code = launch.code(launch.piece.device);
                let belonging = Belonging { group: None, starts_product: launch.is_product };
                self.queue_pieces(&launch.checked, std::slice::from_ref(&launch.piece), &[code], belonging);
            }
            Action::Fill { to, pattern, width } => {
                let size = to.range.end - to.range.start;
                let filled = self.engine.fill(&self.invocation, to, pattern, width);
                debug_assert_eq!(filled, size, "a short fill is one operation");
            }
            Action::Copy { to, from } => self.engine.copy(&self.invocation, to, from),
        }
    }

    /// Queues a run of a segment, with a storage for each slot and a label for each step. Without a `device`, it is
    /// placed. Returns false, and queues nothing, if it has been too slow to be one turn on a shared device.
    pub fn queue_segment(
        &self,
        planned: &Arc<PlannedSegment>,
        storages: &[BufferId],
        labels: Arc<[Label]>,
        device: Option<usize>,
    ) -> bool {
        let Self { engine, invocation } = self;
        let mut turns = None;
        if engine.config.fair {
            let Some(fair) = Turns::of_segment(planned, invocation.tenant.paces.get(planned.cost.kind))
            else {
                return false;
            };
            turns = Some(fair);
        }
        let in_storage =
            |need: &Need| Need { buffer: storages[need.buffer.0 as usize], uses: need.uses.clone() };
        let needs: SmallVec<[Need; 4]> = planned.needs.iter().map(in_storage).collect();
        let device =
            device.or_else(|| engine.place(&needs, planned.cost)).expect("a segment fits any device");
        let on_device = planned.on_device(device);
        invocation.tenant.launches.fetch_add(on_device.stats.launches, Relaxed);
        // A lender shares out its own time.
        turns.take_if(|_| engine.devices[device].wire().is_some());

        let mut state = engine.state();
        state.stats.count_segment(&on_device.stats);
        let is_timed = !on_device.segment.is_brief && state.fleet.should_measure(planned.cost.kind, device);
        let request = Request { parts: 1, time_limit: None, cost: Some(planned.cost), is_piece: false };
        engine.submit(&mut state, device, &needs, request, |allocations| {
            let queued = QueuedSegment {
                planned: planned.clone(),
                segment: on_device.segment.clone(),
                allocations: allocations.into(),
                labels,
                is_timed,
                turns,
                failures: Vec::new(),
                errors: Vec::new(),
            };
            let mut job = Job::new(invocation, Task::Segment(Box::new(queued)), None);
            job.is_counted = true;
            job
        });
        true
    }
}
