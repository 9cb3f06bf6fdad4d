//! A piece of a launch in the queue, and how it is cut into parts and given real addresses.

use std::sync::Arc;

use smallvec::SmallVec;
use warpbox_device::{ALIGNMENT, Code, Launch, Native, Parts, Program, Result, Variant};
use warpbox_ptx::Valid;
use warpbox_sched::fleet::AllocationId;

use super::Packed;
use super::checked::{CheckedLaunch, Piece};
use super::turns::Turns;
use crate::context::Context;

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

/// A piece of a launch, as its job holds it.
pub(crate) struct Queued {
    pub launch: Arc<Launch>,
    pub parts: Parts,
    pub kernel: Arc<Valid>,
    pub is_timed: bool,
    /// What a borrower calls it.
    pub tag: u64,
    /// The library that runs it in place of its kernel.
    pub library: Option<&'static str>,
    /// Only where tenants share the devices fairly.
    pub turns: Option<Turns>,
    /// The allocation of each storage that it touches, by that storage's number among the launch's.
    pub(super) allocations: SmallVec<[(usize, AllocationId); 4]>,
}

impl Queued {
    pub(super) fn new(
        checked: &CheckedLaunch,
        piece: &Piece,
        program: Program,
        Context { engine, invocation }: &Context,
    ) -> Self {
        let is_remote = engine.devices[piece.device].wire().is_some();
        let turns = (engine.config.fair && !is_remote).then(|| {
            Turns::new(
                checked,
                piece,
                engine.devices[piece.device].info(),
                &invocation.tenant.paces.get(checked.kernel.kind),
            )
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
            data: checked.data.map_or(0, |(_, address)| address),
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
            allocations: SmallVec::new(),
        }
    }

    pub(super) fn native(checked: &CheckedLaunch, piece: &Piece, native: Native, context: &Context) -> Self {
        let mut queued = Self::new(checked, piece, native.program, context);
        Arc::get_mut(&mut queued.launch).expect("it is new").is_brief = false;
        Self { parts: native.parts, library: Some(native.library), ..queued }
    }

    /// Replaces the addresses that stood in for real ones. `origin` gives where an allocation's buffer would
    /// start. A buffer that it does not touch keeps its stand-in, at which the guard admits nothing.
    pub fn relocate(&mut self, origin: impl Fn(AllocationId) -> Result<u64>) -> Result<()> {
        let launch =
            Arc::get_mut(&mut self.launch).ok_or_else(|| Code::Other.because("a launch started twice"))?;
        let real = |address: u64| -> Result<u64> {
            let (storage_number, offset) = Packed::locate(address);
            match self.allocations.iter().find(|(number, _)| *number == storage_number) {
                Some((_, allocation)) => Ok(origin(*allocation)?.wrapping_add(offset)),
                None => Ok(address),
            }
        };
        for binding in &mut launch.bindings {
            let word =
                launch.params[binding.position as usize..].first_chunk_mut().expect("a pointer lies there");
            *word = real(u64::from_le_bytes(*word))?.to_le_bytes();
            binding.address = real(binding.address)?;
        }
        launch.data = real(launch.data)?;
        // A view that starts far before its window can wrap round, which no proof allows for.
        let wraps = |address: u64, size| address < ALIGNMENT || address.checked_add(size).is_none();
        if launch.bindings.iter().any(|binding| wraps(binding.address, binding.size)) {
            launch.variant = Variant::Checked;
        }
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

fn is_brief(CheckedLaunch { kernel, shape, .. }: &CheckedLaunch, piece: &Piece) -> bool {
    piece.proof.work.is_some_and(|work| work <= BRIEF_WORK)
        && piece.part.len().saturating_mul(shape.threads()) <= BRIEF_THREADS
        && shape.shared_bytes <= BRIEF_SHARED_BYTES
        && kernel.valid.kernel().formats.is_empty()
}
