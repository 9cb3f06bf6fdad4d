//! Sends a segment once, and after that only its origins and the steps that have changed.

use std::sync::Arc;

use bytes::Bytes;
use lru::LruCache;
use rustc_hash::FxBuildHasher;
use warpbox_device::{ALIGNMENT, Owner, Result, SegmentRun, StandIn, Step as DeviceStep};
use warpbox_ptx::Removed;

use super::code::{Defined, Kernel};
use super::requests::{Addresses, Sending, describe_launch};
use super::{Expects, Ledger, Shared};
use crate::link::{Mark, Route};
use crate::message::{self, Change, MAX_SEGMENTS, Request, Spot, Step};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    owner: u64,
    outline: u64,
    steps: usize,
}

/// What the lender has under one number.
struct Kept {
    number: u64,
    steps: Vec<Step>,
    /// Of its last run.
    mark: Mark,
}

pub(super) struct KeptSegments {
    by_key: LruCache<Key, Kept, FxBuildHasher>,
    last_number: u64,
}

impl Default for KeptSegments {
    fn default() -> Self {
        Self { by_key: LruCache::unbounded_with_hasher(FxBuildHasher), last_number: 0 }
    }
}

/// A segment as the lender takes it.
#[derive(Default)]
struct Description {
    steps: Vec<Step>,
    checks: Removed,
    /// Its launches are all of one module. This is the last of them.
    last_kernel: Option<Arc<Kernel>>,
    /// For each launch.
    definitions: Vec<Defined>,
}

impl Shared {
    pub(super) fn run_segment(
        &self,
        ledger: &mut Ledger,
        Sending { op, route, timed }: Sending,
        run: &SegmentRun,
    ) -> Result<(Mark, Expects)> {
        let owner = route.owner;
        // Making room for one kernel can unload the module, which then comes back under another number.
        let Description { steps, checks, last_kernel, definitions } = loop {
            let description = self.describe_segment(ledger, owner, run)?;
            if description.definitions.is_sorted_by(|earlier, later| earlier.module == later.module) {
                break description;
            }
        };
        let key = Key { owner: owner.id, outline: run.segment.outline, steps: steps.len() };
        let kept = ledger.segments.by_key.pop(&key);
        let number =
            kept.as_ref().map(|kept| kept.number).or_else(|| self.number_segment(&mut ledger.segments));
        let mut changes = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            if kept.as_ref().is_none_or(|kept| kept.steps[index] != *step) {
                changes.push(Change { index: index as u32, step: step.clone() });
            }
        }
        let origins = run.origins.iter().copied().map(Addresses::spot).collect();
        let request = message::SegmentRun { op, segment: number, changes, origins, timed };
        let earlier = definitions.iter().map(|defined| defined.mark).chain(kept.map(|kept| kept.mark));
        let route = self.link.route_after(route, earlier);
        let mark = self.link.send(route, &Request::Segment(Box::new(request)), Bytes::new());
        if let Some(kernel) = last_kernel {
            ledger.catalogue.note_use(owner, &kernel, mark);
        }
        let failures = vec![None; steps.len()];
        if let Some(number) = number {
            ledger.segments.by_key.put(key, Kept { number, steps, mark });
        }
        Ok((mark, Expects::Segment { checks, failures }))
    }

    /// A number for a new segment, unless the lender is full of segments whose runs are still to be sent.
    fn number_segment(&self, segments: &mut KeptSegments) -> Option<u64> {
        if segments.by_key.len() == MAX_SEGMENTS {
            let (&victim, _) = segments.by_key.iter().rev().find(|(_, kept)| !self.link.holds(kept.mark))?;
            let number = segments.by_key.pop(&victim)?.number;
            self.link.send(Route::HOST, &Request::Forget(number), Bytes::new());
        }
        segments.last_number += 1;
        Some(segments.last_number)
    }

    /// Defines its kernels too.
    fn describe_segment(&self, ledger: &mut Ledger, owner: Owner, run: &SegmentRun) -> Result<Description> {
        let spot = |address: u64| match StandIn::at(address).filter(|byte| byte.storage < run.origins.len()) {
            Some(StandIn { storage, offset }) => {
                Spot { allocation: 1 + storage as u32, offset: offset as i64 }
            }
            None => Spot { allocation: 0, offset: (address % ALIGNMENT) as i64 },
        };
        let mut description = Description::default();
        for step in &run.segment.steps {
            let step = match step {
                DeviceStep::Launch(launch, part) => {
                    let kernel = launch.program.guarded::<Kernel>()?;
                    let defined = self.define(ledger, owner, &kernel)?;
                    description.definitions.push(defined);
                    description.checks += kernel.checks();
                    description.last_kernel = Some(kernel);
                    let (launch, params) = describe_launch(launch, *part, defined, spot);
                    Step::Launch { launch: Box::new(launch), params }
                }
                &DeviceStep::Copy { to, from, size } => Step::Copy { to: spot(to), from: spot(from), size },
                &DeviceStep::Fill { to, size, pattern, width } => {
                    Step::Fill { to: spot(to), size, pattern, width }
                }
            };
            description.steps.push(step);
        }
        Ok(description)
    }
}
