//! Makes a piece of a launch ready for the queue, and cuts it into parts.

use std::sync::Arc;

use smallvec::SmallVec;
use warpbox_device::{Launch, Native, Parts, Program};

use super::checked::CheckedLaunch;
use crate::context::Context;
use crate::piece::Piece;
use crate::queued::Queued;
use crate::turns::Turns;

/// A part of a grid must end soon even if no thread lives long enough to poll. So it holds about
/// this many instructions between polls, which is a millisecond of a large GPU.
const PART_WORK: u64 = 3 << 33;
/// Yet it has enough threads that draining the GPU between parts costs little, and no more blocks
/// than a GPU can start in a millisecond.
const LEAST_PART_THREADS: u64 = 1 << 24;
const MAX_PART_BLOCKS: u64 = 1 << 21;

/// A launch within these runs in one wave of a few microseconds.
const BRIEF_WORK: u64 = 512;
const BRIEF_THREADS: u64 = 1 << 14;
const BRIEF_SHARED_BYTES: u32 = 4096;

impl Queued {
    pub(super) fn new(
        checked: &CheckedLaunch,
        piece: &Piece,
        program: Program,
        Context { engine, invocation }: &Context,
    ) -> Self {
        let is_remote = engine.devices[piece.device].wire().is_some();
        let turns = (engine.config.fair && !is_remote).then(|| {
            let pace = invocation.tenant.paces.get(checked.kernel.kind);
            let device = engine.devices[piece.device].info();
            Turns::new(&checked.kernel.valid, checked.shape, piece, device, &pace)
        });
        // An unguarded kernel cannot be told its place in a larger grid, and a lender makes its own parts.
        let most_blocks = if checked.kernel.refused.is_some() || is_remote {
            u64::MAX
        } else {
            most_blocks(checked, piece).min(turns.as_ref().map_or(u64::MAX, |turns| turns.most_blocks))
        };
        let launch = Launch {
            program,
            shape: checked.shape,
            params: checked.packed.params.clone(),
            bindings: checked.packed.bindings.clone(),
            tensor_maps: checked.packed.tensor_maps.clone(),
            data: checked.data.map_or(0, |data| checked.packed.stand_in(data)),
            is_brief: is_brief(checked, piece),
            is_bulk: turns.as_ref().is_some_and(|turns| turns.is_bulk),
            proof: piece.proof.clone(),
            variant: engine.config.variant,
            time_limit: invocation.limits.kernel_timeout,
        };
        let kernel = checked.kernel.valid.clone();
        let parts = Parts::new(piece.part, most_blocks);
        Self {
            launch: Arc::new(launch),
            parts,
            kernel,
            is_timed: false,
            tag: 0,
            library: None,
            turns,
            homes: SmallVec::new(),
        }
    }

    pub(super) fn native(checked: &CheckedLaunch, piece: &Piece, native: Native, context: &Context) -> Self {
        let mut queued = Self::new(checked, piece, native.program, context);
        Arc::get_mut(&mut queued.launch).expect("it is new").is_brief = false;
        Self { parts: native.parts, library: Some(native.library), ..queued }
    }
}

fn most_blocks(CheckedLaunch { kernel, shape, .. }: &CheckedLaunch, piece: &Piece) -> u64 {
    let valid = &kernel.valid;
    let threads = shape.threads().next_multiple_of(32);
    let thread_work = valid.work_between_polls().min(piece.proof.work.unwrap_or(u64::MAX));
    let block_work = threads * thread_work + 8 * u64::from(valid.kernel().shared_bytes + shape.shared_bytes);
    (PART_WORK / block_work.max(1)).clamp(LEAST_PART_THREADS / threads, MAX_PART_BLOCKS)
}

fn is_brief(CheckedLaunch { kernel, shape, .. }: &CheckedLaunch, piece: &Piece) -> bool {
    piece.proof.work.is_some_and(|work| work <= BRIEF_WORK)
        && piece.part.len().saturating_mul(shape.threads()) <= BRIEF_THREADS
        && shape.shared_bytes <= BRIEF_SHARED_BYTES
        && kernel.valid.kernel().formats.is_empty()
}
