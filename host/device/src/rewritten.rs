//! The steps of running a guarded kernel that every device shares.

use std::sync::Arc;

use warpbox_ptx::abi::{Report, printed};
use warpbox_ptx::{Claims, Environment, Guarded, Valid, printf};

use crate::{Launch, Part, Printed, Result, fault};

/// Where one launch's records lie, as the device addresses them. See [`warpbox_ptx::abi`].
#[derive(Clone, Copy, Debug)]
pub struct Records {
    pub control: u64,
    pub mailbox: u64,
    pub report: u64,
    /// Needed only by a kernel that prints.
    pub printed: u64,
}

/// One variant of a kernel.
pub struct Rewritten {
    pub valid: Arc<Valid>,
    pub claims: Claims,
    pub guarded: Guarded,
}

impl Rewritten {
    pub fn new(valid: Arc<Valid>, claims: Claims) -> Self {
        Self { guarded: Guarded::new(&valid, &claims), valid, claims }
    }

    pub fn prints(&self) -> bool {
        !self.valid.kernel().formats.is_empty()
    }

    /// Writes all the parameters of the guarded kernel to `out`, for the operation `id`.
    pub fn parameters(&self, id: u64, launch: &Launch, part: Part, records: Records, out: &mut Vec<u8>) {
        out.clear();
        out.extend_from_slice(&launch.params);
        let environment = Environment {
            token: id,
            control: records.control,
            mailbox: records.mailbox,
            report: records.report,
            printed: records.printed,
            proof: &launch.proof,
            data: launch.data,
            bindings: &launch.bindings,
            grid: launch.shape.grid,
            first_block: part.first,
            block: launch.shape.block,
            dynamic_shared_bytes: launch.shape.shared_bytes,
        };
        self.guarded.complete(out, &environment);
    }

    /// How the operation `id` ended, from the 64-bit words of its report record.
    pub fn outcome(&self, id: u64, launch: &Launch, word: impl Fn(usize) -> u64) -> Result<()> {
        Report::read(id, word).map_or(Ok(()), |report| Err(fault::explain(self, launch, &report)))
    }

    /// What a launch printed, from the 64-bit words of its hidden buffer.
    pub fn printed(&self, word: impl Fn(usize) -> u64) -> Printed {
        let end = printed::CUT as usize / 8;
        let length = printf::recorded_words(self.valid.kernel(), |index| (index < end).then(|| word(index)));
        Printed { records: (0..length.min(end)).map(&word).collect(), is_cut: word(end) != 0, data: None }
    }
}
