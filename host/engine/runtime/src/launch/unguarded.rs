//! Launches of kernels that run as written. Nothing is known of what one does, so it runs
//! whole, and counts as reading and writing all its buffers.

use std::sync::Arc;

use bytesize::ByteSize;
use warpbox_device::{Code, Result};
use warpbox_ptx::{Binding, Proof, Target, Touched};
use warpbox_sched::Mode;
use warpbox_sched::fleet::{Need, footprint};

use crate::checked::CheckedLaunch;
use crate::engine::Engine;
use crate::fallback::Instance;
use crate::piece::Piece;

/// A first guess at the instructions that a thread runs. Timings soon correct it.
const EFFORT: u64 = 1000;

impl Instance {
    /// The whole launch, on a device where it fits.
    pub(super) fn place(&self, checked: &CheckedLaunch, engine: &Engine) -> Result<Piece> {
        let mut piece = checked.piece_under(checked.shape.whole(), Arc::new(self.assumptions(checked)));
        if let Some(hidden_state) = &self.hidden_state {
            piece.needs.push(Need::new(hidden_state.storage_id(), 0..hidden_state.size(), Mode::Update));
            piece.storage_numbers.push(usize::MAX);
        }
        let size = footprint(&piece.needs);
        let fleet = &mut engine.state().fleet;
        let device = if self.has_state() {
            (size <= fleet.capacity(0)).then_some(0)
        } else {
            fleet.place(engine.now(), &piece.needs, piece.cost)
        };
        let too_large = || {
            let name = &checked.kernel.valid.kernel().name;
            let capacity = fleet.capacity(0);
            let message = format!(
                "kernel `{name}` runs as written, so its {} of buffers must be on one device at once, and that \
                 has {}; launch it on smaller views",
                ByteSize(size),
                ByteSize(capacity)
            );
            Code::OutOfMemory.because(message).with("kernel", name).with_size(size).with("capacity", capacity)
        };
        Ok(Piece { device: device.ok_or_else(too_large)?, ..piece })
    }

    fn assumptions(&self, checked: &CheckedLaunch) -> Proof {
        let argument = |&Binding { position, size, .. }: &Binding| Touched {
            target: Target::Argument(position),
            reads: 0..size,
            writes: 0..size,
        };
        let variables = self.module.used_variables().map(|variable| Touched {
            target: variable.into(),
            reads: 0..variable.size,
            writes: 0..if variable.constant { 0 } else { variable.size },
        });
        let mut proof = Proof::default();
        proof.touched = checked.bindings.iter().map(argument).chain(variables).collect();
        proof.effort = EFFORT;
        proof
    }
}
