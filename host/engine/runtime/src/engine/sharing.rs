//! What tenants' transfers take of a device that they share, and the parts that long ones run in.

use warpbox_device::Owner;
use warpbox_sched::Demand;

use super::Engine;
use crate::job::{Job, Task};
use crate::tenant_state::TenantState;

/// A part of a copy or a fill on the CPU: a millisecond or two, like a part of a launch.
const PART_BYTES: u64 = 8 << 20;
/// A GPU moves bytes within its memory about this many times faster than its link or the CPU does.
const GPU_SPEED: u64 = 64;

pub(super) fn owner(tenant: &TenantState) -> Owner {
    Owner { id: tenant.id + 1, weight: tenant.weight.load(std::sync::atomic::Ordering::Relaxed) }
}

impl Engine {
    /// How many bytes of a copy or a fill take as long as one that crosses from the host.
    fn speed_within(&self, device: usize) -> u64 {
        if self.devices[device].info().accelerated { GPU_SPEED } else { 1 }
    }

    /// The most that one part of a copy or a fill does. A lender makes its own parts.
    pub(super) fn part_bytes(&self, device: usize) -> u64 {
        if self.config.fair && self.devices[device].wire().is_none() {
            PART_BYTES * self.speed_within(device)
        } else {
            u64::MAX
        }
    }

    /// A launch on a local device takes timed turns instead.
    pub(super) fn demand(&self, device: usize, job: &Job) -> Option<Demand> {
        if !self.config.fair {
            return None;
        }
        let is_remote = self.devices[device].wire().is_some();
        let bytes = match &job.task {
            Task::Upload { from, .. } => from.range.len() as u64,
            Task::Download { size, .. } => *size,
            Task::Copy { size, .. } | Task::Fill { size, .. } => size / self.speed_within(device),
            Task::Launch(_) | Task::Segment(_) if is_remote => 0,
            Task::Launch(_) | Task::Segment(_) | Task::Collect { .. } | Task::Wait => return None,
        };
        let Owner { id, weight } = owner(&job.invocation.tenant);
        Some(Demand { tenant: id, weight, bytes })
    }
}
