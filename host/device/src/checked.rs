//! The steps of running a guarded kernel that every device shares.

use std::sync::Arc;

use warpbox_ptx::abi::Report;
use warpbox_ptx::{Environment, Guarded, Valid};

use crate::{Launch, Part, Result, fault};

/// Where one launch's records lie, as the device addresses them. See [`warpbox_ptx::abi`].
#[derive(Clone, Copy, Debug)]
pub struct Records {
    pub control: u64,
    pub mailbox: u64,
    pub report: u64,
}

/// A kernel in its fully checked form.
pub struct Checked {
    pub valid: Arc<Valid>,
    pub guarded: Guarded,
}

impl Checked {
    pub fn new(valid: Arc<Valid>) -> Self {
        Self { guarded: Guarded::new(&valid), valid }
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
            data: launch.data,
            bindings: &launch.bindings,
            grid: launch.shape.grid,
            first_block: part.first,
            dynamic_shared_bytes: launch.shape.shared_bytes,
        };
        self.guarded.complete(out, &environment);
    }

    /// How the operation `id` ended, from the 64-bit words of its report record.
    pub fn outcome(&self, id: u64, launch: &Launch, word: impl Fn(usize) -> u64) -> Result<()> {
        Report::read(id, word).map_or(Ok(()), |report| Err(fault::explain(self, launch, &report)))
    }
}
