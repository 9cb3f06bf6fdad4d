//! What a launch, or any box of its blocks, needs and costs.

use std::sync::Arc;

use smallvec::SmallVec;
use warpbox_device::{Part, Shape};
use warpbox_ptx::{Proof, Target, Touched};
use warpbox_sched::Mode;
use warpbox_sched::fleet::{Cost, Need};

use super::{Packed, Prepared};
use crate::Buffer;

/// Moving a byte to or from a device's memory takes about as long as this many instructions.
const BYTE_COST: f64 = 10.0;

/// A launch whose arguments have been checked.
pub(super) struct Call<'a> {
    pub kernel: &'a Prepared,
    pub shape: Shape,
    pub packed: Packed<'a>,
    /// The module's variables, with the address that stands in for theirs.
    pub data: Option<(&'a Buffer, u64)>,
}

/// Some or all of a launch's blocks.
pub(super) struct Piece {
    pub part: Part,
    pub proof: Arc<Proof>,
    /// One for each storage that it touches, with that storage's number among the launch's.
    pub needs: SmallVec<[Need; 4]>,
    pub slots: SmallVec<[usize; 4]>,
    pub cost: Cost,
    pub device: usize,
}

impl Call<'_> {
    /// It needs the very bytes that it may read and write, and not the whole of its buffers.
    pub fn piece(&self, part: Part) -> Piece {
        let Packed { params, bindings, .. } = &self.packed;
        self.piece_under(part, self.kernel.proofs.prove(&self.shape.question(part, params, bindings)))
    }

    pub fn piece_under(&self, part: Part, proof: Arc<Proof>) -> Piece {
        let Packed { bindings, buffers, .. } = &self.packed;
        let (mut needs, mut slots) = (SmallVec::<[Need; 4]>::new(), SmallVec::<[usize; 4]>::new());
        let mut bytes = 0.0;
        for Touched { target, reads, writes } in &proof.touched {
            let place = match *target {
                Target::Argument(position) => {
                    let index = bindings.binary_search_by_key(&position, |binding| binding.position);
                    index.ok().map(|index| (buffers[index], bindings[index].address))
                }
                Target::Data { start, .. } => self.data.map(|(data, address)| (data, address + start)),
            };
            let Some((buffer, address)) = place else { continue };
            let (slot, first) = Packed::locate(address);
            let (both, apart) = ([(reads, Mode::Update)], [(reads, Mode::Read), (writes, Mode::Write)]);
            let uses = if reads == writes { &both[..] } else { &apart };
            for (range, mode) in uses.iter().filter(|(range, _)| !range.is_empty()) {
                let range = first.wrapping_add(range.start)..first.wrapping_add(range.end);
                bytes += range.end.wrapping_sub(range.start) as f64;
                match slots.iter().position(|other| *other == slot) {
                    Some(index) => needs[index].uses.push((range, *mode)),
                    None => {
                        needs.push(Need::new(buffer.storage_id(), range, *mode));
                        slots.push(slot);
                    }
                }
            }
        }
        let threads = part.len() as f64 * self.shape.threads() as f64;
        let cost = Cost { kind: self.kernel.kind, units: threads * proof.effort as f64 + BYTE_COST * bytes };
        Piece { part, proof, needs, slots, cost, device: 0 }
    }
}

impl Piece {
    /// Whether either may write what the other reads or writes.
    pub fn clashes_with(&self, other: &Self) -> bool {
        let overlap = |own: &Need, theirs: &Need| {
            own.uses.iter().any(|(a, a_mode)| {
                let meets = |(b, b_mode): &(std::ops::Range<u64>, Mode)| {
                    (a_mode.writes() || b_mode.writes()) && a.start < b.end && b.start < a.end
                };
                theirs.uses.iter().any(meets)
            })
        };
        self.needs
            .iter()
            .any(|own| other.needs.iter().any(|theirs| own.buffer == theirs.buffer && overlap(own, theirs)))
    }
}
