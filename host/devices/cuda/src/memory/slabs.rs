//! Device memory in plain allocations, for a GPU that cannot map it. A slab goes back to the driver
//! only when it is wholly free and no kernel runs, so a nearly full pool may find no room.

use std::sync::Arc;
use std::time::Duration;

use warpbox_device::{Code, Result};

use super::PAGE;
use super::ranges::{Ranges, rounded};
use crate::activity::Activity;
use crate::driver::Context;

/// The least that is taken from the driver at once, while it has that much, so that small buffers cost it no call.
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
    pub fn shed(&mut self) -> Result<()> {
        let activity = self.activity.clone();
        let free_all = || {
            while self.free_slab(Duration::ZERO)? {}
            Ok(())
        };
        activity.while_quiet(free_all).unwrap_or(Ok(()))
    }

    pub fn has_idle_slab(&self, age: Duration) -> bool {
        self.ranges.can_shed(age)
    }

    /// Frees a slab that has been unused for so long, and returns whether there was one. No kernel may run.
    pub fn free_slab(&mut self, age: Duration) -> Result<bool> {
        let Some((address, ())) = self.ranges.shed(age) else { return Ok(false) };
        self.context.free(address).map(|()| true)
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
