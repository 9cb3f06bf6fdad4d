//! What a launch, or any box of its blocks, needs and costs.

use std::sync::Arc;

use smallvec::SmallVec;
use warpbox_device::{Part, Shape};
use warpbox_ptx::{Interrupt, Proof, Target, Touched};
use warpbox_sched::Mode;
use warpbox_sched::fleet::{Cost, Need};

use super::Packed;
use crate::Buffer;
use crate::devices::BYTE_COST;
use crate::piece::Piece;
use crate::prepared::Prepared;
use crate::stand_in::StandIn;

/// A launch whose arguments have been checked.
pub(super) struct CheckedLaunch<'a> {
    pub kernel: &'a Prepared,
    pub shape: Shape,
    pub packed: Packed<'a>,
    /// The buffer of the module's variables.
    pub data: Option<&'a Buffer>,
    /// Cuts its proofs short.
    pub interrupt: &'a Interrupt,
}

impl CheckedLaunch<'_> {
    /// Proves these blocks. The piece needs only the bytes that they may read and write, and not all of its
    /// buffers.
    pub fn piece(&self, part: Part) -> Piece {
        let Packed { params, bindings, .. } = &self.packed;
        let launch_params = self.shape.launch_params(part, params, bindings);
        self.piece_under(part, self.kernel.proofs.prove_until(&launch_params, Some(self.interrupt)))
    }

    pub fn piece_under(&self, part: Part, proof: Arc<Proof>) -> Piece {
        let Packed { bindings, buffers, .. } = &self.packed;
        let mut needs = SmallVec::<[Need; 4]>::new();
        let mut storage_numbers = SmallVec::<[usize; 4]>::new();
        let mut bytes = 0.0;
        for Touched { target, reads, writes } in &proof.touched {
            let bound = match *target {
                Target::Argument(position) => {
                    let index = bindings.binary_search_by_key(&position, |binding| binding.position);
                    index.ok().map(|index| (buffers[index], bindings[index].address))
                }
                Target::Data { start, .. } => {
                    self.data.map(|data| (data, self.packed.stand_in(data) + start))
                }
            };
            let Some((buffer, address)) = bound else { continue };
            let StandIn { storage_number, offset: first } = StandIn::at(address);
            let both = [(reads, Mode::Update)];
            let apart = [(reads, Mode::Read), (writes, Mode::Write)];
            let uses = if reads == writes { &both[..] } else { &apart };
            for (range, mode) in uses.iter().filter(|(range, _)| !range.is_empty()) {
                let range = first.wrapping_add(range.start)..first.wrapping_add(range.end);
                bytes += range.end.wrapping_sub(range.start) as f64;
                match storage_numbers.iter().position(|other| *other == storage_number) {
                    Some(index) => needs[index].uses.push((range, *mode)),
                    None => {
                        needs.push(Need::new(buffer.storage_id(), range, *mode));
                        storage_numbers.push(storage_number);
                    }
                }
            }
        }
        let threads = part.len() as f64 * self.shape.threads() as f64;
        let cost = Cost { kind: self.kernel.kind, units: threads * proof.effort as f64 + BYTE_COST * bytes };
        Piece { part, proof, needs, storage_numbers, cost, device: 0 }
    }
}
