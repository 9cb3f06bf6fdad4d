//! A piece of a launch in the queue, and how it is cut into parts and given real addresses.

use std::sync::Arc;

use smallvec::SmallVec;
use warpbox_device::{ALIGNMENT, Code, Launch, Native, Parts, Program, Result, Variant};
use warpbox_ptx::Valid;
use warpbox_sched::fleet::HolderId;

use super::Packed;
use super::call::{Call, Piece};
use super::pace::Turns;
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
    /// The holder of each storage that it touches, by that storage's number among the launch's.
    pub(super) holders: SmallVec<[(usize, HolderId); 4]>,
}

impl Queued {
    pub(super) fn new(
        call: &Call,
        piece: &Piece,
        program: Program,
        Context { engine, account }: &Context,
    ) -> Self {
        let is_remote = engine.devices[piece.device].wire().is_some();
        let turns = (engine.config.fair && !is_remote).then(|| {
            Turns::new(
                call,
                piece,
                engine.devices[piece.device].info(),
                &account.share.pace(call.kernel.kind),
            )
        });
        let most_blocks = match call.kernel.refused {
            Some(_) => u64::MAX,
            None if is_remote => u64::MAX,
            None => most_blocks(call, piece).min(turns.as_ref().map_or(u64::MAX, |turns| turns.most_blocks)),
        };
        let launch = Launch {
            program,
            shape: call.shape,
            params: call.packed.params.clone(),
            bindings: call.packed.bindings.clone(),
            tensor_maps: call.packed.tensor_maps.clone(),
            data: call.data.map_or(0, |(_, address)| address),
            is_brief: is_brief(call, piece),
            is_bulk: turns.as_ref().is_some_and(|turns| turns.is_bulk),
            proof: piece.proof.clone(),
            variant: engine.config.variant,
            time_limit: account.limits.kernel_timeout,
        };
        let (kernel, parts) = (call.kernel.valid.clone(), Parts::new(piece.part, most_blocks));
        Self {
            launch: Arc::new(launch),
            parts,
            kernel,
            is_timed: false,
            tag: 0,
            library: None,
            turns,
            holders: SmallVec::new(),
        }
    }

    pub(super) fn native(call: &Call, piece: &Piece, native: Native, context: &Context) -> Self {
        let mut queued = Self::new(call, piece, native.program, context);
        Arc::get_mut(&mut queued.launch).expect("it is new").is_brief = false;
        Self { parts: native.parts, library: Some(native.library), ..queued }
    }

    /// Replaces the addresses that stood in for real ones. `origin` gives where a holder's buffer would start.
    /// A buffer that it does not touch keeps its stand-in, at which the guard admits nothing.
    pub fn relocate(&mut self, origin: impl Fn(HolderId) -> Result<u64>) -> Result<()> {
        let launch =
            Arc::get_mut(&mut self.launch).ok_or_else(|| Code::Other.because("a launch started twice"))?;
        let real = |address: u64| {
            let (slot, offset) = Packed::locate(address);
            let holder = self.holders.iter().find(|(own, _)| *own == slot);
            holder
                .map_or(Ok(address), |(_, holder)| origin(*holder).map(|origin| origin.wrapping_add(offset)))
        };
        for binding in &mut launch.bindings {
            let word =
                launch.params[binding.position as usize..].first_chunk_mut().expect("a pointer lies there");
            (*word, binding.address) =
                (real(u64::from_le_bytes(*word))?.to_le_bytes(), real(binding.address)?);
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

fn most_blocks(Call { kernel, shape, .. }: &Call, piece: &Piece) -> u64 {
    let (valid, threads) = (&kernel.valid, shape.threads().next_multiple_of(32));
    let thread_work = valid.work_between_polls().min(piece.proof.work.unwrap_or(u64::MAX));
    let block_work = threads * thread_work + 8 * u64::from(valid.kernel().shared_bytes + shape.shared_bytes);
    (PART_WORK / block_work.max(1)).clamp(LEAST_PART_THREADS / threads, MAX_PART_BLOCKS)
}

fn is_brief(Call { kernel, shape, .. }: &Call, piece: &Piece) -> bool {
    piece.proof.work.is_some_and(|work| work <= BRIEF_WORK)
        && piece.part.len().saturating_mul(shape.threads()) <= BRIEF_THREADS
        && shape.shared_bytes <= BRIEF_SHARED_BYTES
        && kernel.valid.kernel().formats.is_empty()
}
