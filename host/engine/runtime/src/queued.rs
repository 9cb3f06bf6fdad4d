//! Launches and segments as their jobs hold them, and how they get real addresses as they start.

use std::sync::Arc;

use smallvec::SmallVec;
use warpbox_device::{Code, Error, Launch, Parts, Result, Segment, SegmentRun, StepFailure};
use warpbox_ptx::Valid;
use warpbox_sched::fleet::AllocationId;
use warpbox_sched::{Access, Outcome, Steps};

use crate::checked::{CheckedLaunch, DeviceCode, Label};
use crate::devices::Devices;
use crate::piece::Piece;
use crate::segment::PlannedSegment;
use crate::tenant_state::TenantState;
use crate::turns::Turns;

/// A part of a grid must end soon even if no thread lives long enough to poll. So it holds about
/// this many instructions between polls, which is a millisecond of a large GPU.
const PART_WORK: u64 = 3 << 33;
/// Yet it has enough threads that draining the GPU between parts costs little, and no more blocks
/// than a GPU can start in a millisecond.
const LEAST_PART_THREADS: u64 = 1 << 24;
const MAX_PART_BLOCKS: u64 = 1 << 21;

/// A piece of a launch.
pub(crate) struct Queued {
    pub launch: Arc<Launch>,
    pub parts: Parts,
    pub kernel: Arc<Valid>,
    pub is_timed: bool,
    pub label: Label,
    /// The library that runs it in place of its kernel.
    pub library: Option<&'static str>,
    /// Only where tenants share the devices fairly.
    pub turns: Option<Turns>,
    /// One for each storage that it touches.
    pub homes: SmallVec<[Home; 4]>,
}

/// Where one of a launch's storages lies on its device.
pub(crate) struct Home {
    /// As in its [`StandIn`](warpbox_device::StandIn).
    pub storage_number: usize,
    pub allocation: AllocationId,
}

impl Queued {
    /// Cuts the piece into parts. It takes turns if it has a tenant to take them for.
    pub fn new(
        checked: &CheckedLaunch,
        piece: &Piece,
        code: &DeviceCode,
        devices: &Devices,
        sharer: Option<&TenantState>,
    ) -> Self {
        let kernel = &checked.kernel;
        let device = &devices[piece.device];
        let is_remote = device.wire().is_some();
        let turns = sharer.filter(|_| !is_remote).map(|tenant| {
            Turns::new(&kernel.valid, checked.shape, piece, device.info(), tenant.paces.get(kernel.kind))
        });
        let mut library = None;
        let parts = match code {
            DeviceCode::Library(native) => {
                library = Some(native.library);
                native.parts
            }
            // An unguarded kernel cannot be told its place in a larger grid, and a lender makes its own parts.
            DeviceCode::Kernel(_) if kernel.refused.is_some() || is_remote => {
                Parts::new(piece.part, u64::MAX)
            }
            DeviceCode::Kernel(_) => {
                let in_turn = turns.as_ref().map_or(u64::MAX, |turns| turns.most_blocks);
                Parts::new(piece.part, most_blocks(checked, piece).min(in_turn))
            }
        };
        let mut launch = checked.for_device(piece, code.clone());
        launch.is_bulk = turns.as_ref().is_some_and(|turns| turns.is_bulk);
        Self {
            launch: Arc::new(launch),
            parts,
            kernel: kernel.valid.clone(),
            is_timed: checked.is_timed,
            label: checked.label,
            library,
            turns,
            homes: SmallVec::new(),
        }
    }

    /// Replaces the addresses that stood in for real ones. `origin` gives where an allocation's buffer would start.
    pub fn relocate(&mut self, origin: impl Fn(AllocationId) -> Result<u64>) -> Result<()> {
        let launch =
            Arc::get_mut(&mut self.launch).ok_or_else(|| Code::Other.because("a launch started twice"))?;
        let origins: SmallVec<[u64; 4]> =
            self.homes.iter().map(|home| origin(home.allocation)).collect::<Result<_>>()?;
        launch.relocate(|storage| {
            Some(origins[self.homes.iter().position(|home| home.storage_number == storage)?])
        });
        Ok(())
    }
}

fn most_blocks(CheckedLaunch { kernel, shape, .. }: &CheckedLaunch, piece: &Piece) -> u64 {
    let valid = &kernel.valid;
    let threads = shape.threads().next_multiple_of(32);
    let thread_work = valid.work_between_polls().min(piece.proof.work.unwrap_or(u64::MAX));
    let block_work = threads * thread_work + 8 * u64::from(valid.kernel().shared_bytes + shape.shared_bytes);
    (PART_WORK / block_work.max(1)).clamp(LEAST_PART_THREADS / threads, MAX_PART_BLOCKS)
}

/// One run of a segment.
pub(crate) struct QueuedSegment {
    pub planned: Arc<PlannedSegment>,
    pub segment: Arc<Segment>,
    /// One for each of its needs.
    pub allocations: SmallVec<[AllocationId; 8]>,
    /// One for each step.
    pub labels: Arc<[Label]>,
    pub is_timed: bool,
    pub turns: Option<Turns>,
    /// What the device has reported, in order.
    pub failures: Vec<StepFailure>,
    /// What the steps have retired with, in order.
    pub errors: Vec<StepError>,
}

pub(crate) struct StepError {
    pub step: usize,
    pub outcome: Outcome<Error>,
}

impl QueuedSegment {
    /// `origin` is as for a launch.
    pub fn run(&self, origin: impl Fn(AllocationId) -> Result<u64>) -> Result<SegmentRun> {
        let origins = self.allocations.iter().copied().map(origin).collect::<Result<_>>()?;
        Ok(SegmentRun { segment: self.segment.clone(), origins })
    }

    pub fn has_failed_transfer(&self) -> bool {
        self.failures.iter().any(|failure| self.planned.steps[failure.step].as_launch().is_none())
    }
}

impl Steps<Error> for QueuedSegment {
    fn count(&self) -> usize {
        self.planned.steps.len()
    }

    fn accesses(&self, step: usize) -> SmallVec<[Access; 3]> {
        let mut accesses = self.planned.steps[step].accesses();
        for access in &mut accesses {
            let need = self.planned.needs.iter().position(|need| need.buffer == access.buffer);
            access.buffer = self.allocations[need.expect("a segment needs what its steps do")].as_buffer();
        }
        accesses
    }

    fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }

    fn failure(&self, step: usize) -> Option<Error> {
        self.failures.iter().find(|failure| failure.step == step).map(|failure| failure.error.clone())
    }

    fn note_error(&mut self, step: usize, outcome: Outcome<Error>) {
        self.errors.push(StepError { step, outcome });
    }
}
