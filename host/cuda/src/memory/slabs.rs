//! Device memory in plain allocations, for a GPU that cannot map it. A slab goes back to the driver
//! only when it is wholly free and no kernel runs, so a nearly full pool may find no room.

use std::sync::Arc;

use warpbox_device::{Code, Result};

use super::PAGE;
use super::ranges::{Ranges, rounded};
use crate::activity::Activity;
use crate::driver::Context;

const SLAB: u64 = 64 << 20;

pub(super) struct Slabs {
    context: Arc<Context>,
    ranges: Ranges<()>,
    activity: Arc<Activity>,
}

impl Slabs {
    pub fn new(context: Arc<Context>, activity: Arc<Activity>) -> Self {
        Self { context, ranges: Ranges::new(), activity }
    }

    pub fn alloc(&mut self, size: u64) -> Result<Option<u64>> {
        let exact = rounded(size).next_multiple_of(PAGE);
        for (sheds, slab) in [(false, exact.max(SLAB)), (true, exact)] {
            if let Some(address) = self.ranges.take(size) {
                return Ok(Some(address));
            }
            if sheds {
                self.shed()?;
            }
            match self.context.allocate(slab) {
                Ok(address) => self.ranges.add_slab(address, slab, ()),
                Err(error) if error.code() == Code::OutOfMemory => {}
                Err(error) => return Err(error),
            }
        }
        Ok(self.ranges.take(size))
    }

    /// Gives unused slabs back to the driver, if that stalls nobody.
    fn shed(&mut self) -> Result<()> {
        let free = || self.ranges.shed().into_iter().try_for_each(|address| self.context.free(address));
        self.activity.while_quiet(free).unwrap_or(Ok(()))
    }

    pub fn free(&mut self, address: u64, size: u64) {
        self.ranges.give_back(address, size);
    }
}

impl Drop for Slabs {
    fn drop(&mut self) {
        // Whatever is left goes with the context.
        let _ = self.shed();
    }
}
