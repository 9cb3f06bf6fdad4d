//! A launch whose arguments have been checked, and what it, or any box of its blocks, needs and costs.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use warpbox_device::{Launch, Native, Part, Program, Shape, StandIn, TensorMap, Variant};
use warpbox_ptx::{Binding, Interrupt, Proof, Target, Touched};
use warpbox_sched::fleet::{Cost, Need};
use warpbox_sched::{BufferId, Mode};

use crate::devices::BYTE_COST;
use crate::piece::Piece;
use crate::prepared::Prepared;

/// A launch within these runs in one wave of a few microseconds.
const BRIEF_WORK: u64 = 512;
const BRIEF_THREADS: u64 = 1 << 14;
const BRIEF_SHARED_BYTES: u32 = 4096;

/// It holds no buffer. Its addresses [stand in](StandIn) for real ones.
#[derive(Clone)]
pub(crate) struct CheckedLaunch {
    pub kernel: Arc<Prepared>,
    pub shape: Shape,
    /// The blocks to run: all of them, unless it is a borrower's.
    pub part: Part,
    pub params: SmallVec<[u8; 64]>,
    /// In order of position.
    pub bindings: SmallVec<[Binding; 4]>,
    pub tensor_maps: Vec<(u32, Arc<TensorMap>)>,
    /// The address of the module's variables.
    pub data: Option<u64>,
    /// By their numbers in those addresses.
    pub storages: SmallVec<[BufferId; 4]>,
    pub variant: Variant,
    pub time_limit: Duration,
    /// Whether someone wants to know how long it runs.
    pub is_timed: bool,
    pub label: Label,
    /// Cuts its proofs short.
    pub interrupt: Interrupt,
}

/// What a launch is called when its outcome is told.
#[derive(Clone, Copy, Default)]
pub(crate) struct Label {
    /// A borrower's number for its operation.
    pub tag: u64,
    /// Its place in a plan, or in a borrower's segment.
    pub step: Option<u32>,
}

/// What runs a launch on one device.
#[derive(Clone)]
pub(crate) enum DeviceCode {
    Kernel(Program),
    Library(Native),
}

impl CheckedLaunch {
    /// Proves these blocks. The piece needs only the bytes that they may read and write, and not all of its
    /// buffers.
    pub fn piece(&self, part: Part) -> Piece {
        let launch_params = self.shape.launch_params(part, &self.params, &self.bindings);
        self.piece_under(part, self.kernel.proofs.prove_until(&launch_params, Some(&self.interrupt)))
    }

    pub fn piece_under(&self, part: Part, proof: Arc<Proof>) -> Piece {
        let mut needs = SmallVec::<[Need; 4]>::new();
        let mut storage_numbers = SmallVec::<[usize; 4]>::new();
        let mut bytes = 0.0;
        for Touched { target, reads, writes } in &proof.touched {
            let Some(StandIn { storage, offset: first }) = self.start_of(*target) else { continue };
            let both = [(reads, Mode::Update)];
            let apart = [(reads, Mode::Read), (writes, Mode::Write)];
            let uses = if reads == writes { &both[..] } else { &apart };
            for (range, mode) in uses.iter().filter(|(range, _)| !range.is_empty()) {
                let range = first.wrapping_add(range.start)..first.wrapping_add(range.end);
                bytes += range.end.wrapping_sub(range.start) as f64;
                match storage_numbers.iter().position(|other| *other == storage) {
                    Some(index) => needs[index].uses.push((range, *mode)),
                    None => {
                        needs.push(Need::new(self.storages[storage], range, *mode));
                        storage_numbers.push(storage);
                    }
                }
            }
        }
        let threads = part.len() as f64 * self.shape.threads() as f64;
        let cost = Cost { kind: self.kernel.kind, units: threads * proof.effort as f64 + BYTE_COST * bytes };
        Piece { part, proof, needs, storage_numbers, cost, device: 0 }
    }

    /// `None` if the launch has no such memory.
    fn start_of(&self, target: Target) -> Option<StandIn> {
        match target {
            Target::Argument(position) => {
                let index = self.bindings.binary_search_by_key(&position, |binding| binding.position).ok()?;
                StandIn::at(self.bindings[index].address)
            }
            Target::Data { start, .. } => StandIn::at(self.data? + start),
        }
    }

    pub fn prints(&self) -> bool {
        !self.kernel.valid.kernel().formats.is_empty()
    }

    /// Whether a piece of it, run by its own kernel, is sure to end within microseconds.
    pub fn is_brief(&self, piece: &Piece) -> bool {
        piece.proof.work.is_some_and(|work| work <= BRIEF_WORK)
            && piece.part.len().saturating_mul(self.shape.threads()) <= BRIEF_THREADS
            && self.shape.shared_bytes <= BRIEF_SHARED_BYTES
            && !self.prints()
    }

    /// A piece of it as a device takes it, but for its addresses.
    pub fn for_device(&self, piece: &Piece, code: DeviceCode) -> Launch {
        let is_brief = matches!(code, DeviceCode::Kernel(_)) && self.is_brief(piece);
        let (DeviceCode::Kernel(program) | DeviceCode::Library(Native { program, .. })) = code;
        Launch {
            program,
            shape: self.shape,
            params: self.params.clone(),
            bindings: self.bindings.clone(),
            tensor_maps: self.tensor_maps.clone(),
            data: self.data.unwrap_or(0),
            is_brief,
            is_bulk: false,
            proof: piece.proof.clone(),
            variant: self.variant,
            time_limit: self.time_limit,
        }
    }

    /// Whether the two do the same, if each of their storages is the same.
    pub fn is_like(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.kernel, &other.kernel)
            && self.shape == other.shape
            && self.part == other.part
            && self.params == other.params
            && self.bindings == other.bindings
            && self.data == other.data
            && self.variant == other.variant
            && self.time_limit == other.time_limit
    }
}
