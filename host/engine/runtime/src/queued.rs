//! A piece of a launch in the queue, and how it is given real addresses as it starts.

use std::sync::Arc;

use smallvec::SmallVec;
use warpbox_device::{ALIGNMENT, Code, Launch, Parts, Result, Variant};
use warpbox_ptx::Valid;
use warpbox_sched::fleet::AllocationId;

use crate::stand_in::StandIn;
use crate::turns::Turns;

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
    /// One for each storage that it touches.
    pub homes: SmallVec<[Home; 4]>,
}

/// Where one of a launch's storages lies on its device.
pub(crate) struct Home {
    /// As in its [`StandIn`].
    pub storage_number: usize,
    pub allocation: AllocationId,
}

impl Queued {
    /// Replaces the addresses that stood in for real ones. `origin` gives where an allocation's buffer would
    /// start. A buffer that it does not touch keeps its stand-in, at which the guard admits nothing.
    pub fn relocate(&mut self, origin: impl Fn(AllocationId) -> Result<u64>) -> Result<()> {
        let launch =
            Arc::get_mut(&mut self.launch).ok_or_else(|| Code::Other.because("a launch started twice"))?;
        let real = |address: u64| -> Result<u64> {
            let StandIn { storage_number, offset } = StandIn::at(address);
            match self.homes.iter().find(|home| home.storage_number == storage_number) {
                Some(home) => Ok(origin(home.allocation)?.wrapping_add(offset)),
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
