//! Plans for a device that has less room than its capacity, since other processes have taken some.
//!
//! Before an operation is submitted, the owner asks the device for its [growth](Fleet::growth). If the device
//! refuses, the room that it lacks is *withheld*, as if an allocation had it. The usual eviction then makes
//! room, and the new allocations are allocated once the evicted ones are freed. The room is offered again as
//! soon as no allocation waits, so the next growth asks the device anew.
//!
//! Room is withheld only while no allocation waits. One that does was planned with that room, and could wait
//! for ever.

use super::residency::charge;
use super::{Fleet, Need, footprint};
use crate::{Place, Work};

/// Where the bytes of an operation's new allocations would come from.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub new: u64,
    pub evicted: u64,
}

impl<W: Work> Fleet<W> {
    /// The bytes that submitting an operation would allocate on the device.
    pub fn growth(&self, device: usize, needs: &[Need], is_piece: bool) -> Growth {
        let place = Place::Device(device);
        let of_need = |need: &Need| {
            let least = need.window();
            let allocations = &self.residency.buffer(need.buffer).allocations;
            if allocations.iter().any(|allocation| allocation.place == place && allocation.spans(&least)) {
                return 0;
            }
            charge(&self.generous(need.buffer, &least, place, is_piece))
        };
        let room = self.ledger.room(device).unwrap_or(0);
        let wanted: u64 = needs.iter().map(of_need).sum();
        Growth { new: wanted.min(room), evicted: wanted.saturating_sub(room) }
    }

    /// The device can grow by only `obtainable` bytes. Submit the operation next. If evictions cannot make
    /// room for it, nothing is evicted in vain.
    pub fn refused(&mut self, device: usize, needs: &[Need], obtainable: u64) {
        let Some(room) = self.ledger.room(device) else { return };
        let memory = self.residency.memory(Place::Device(device));
        let withheld = (memory.withheld + room.saturating_sub(obtainable)).min(memory.capacity);
        let least = footprint(needs);
        let fits_device = least <= memory.capacity - withheld;
        let fits_host = least.saturating_sub(obtainable) <= self.residency.memory(Place::Host).free();
        if fits_device && fits_host {
            self.withhold(device, withheld);
        }
    }

    /// An operation that was placed by the device's capacity must fit, whatever is withheld.
    pub(super) fn leave_room_for(&mut self, device: usize, bytes: u64) {
        let memory = self.residency.memory(Place::Device(device));
        let most = memory.capacity.saturating_sub(bytes);
        if memory.withheld > most {
            self.withhold(device, most);
        }
    }

    /// Offers withheld room again, on each device where no allocation waits.
    pub(super) fn relax(&mut self) {
        for device in 0..self.device_count() {
            if self.residency.memory(Place::Device(device)).withheld > 0 && self.ledger.room(device).is_some()
            {
                self.withhold(device, 0);
            }
        }
    }

    fn withhold(&mut self, device: usize, bytes: u64) {
        let before = self.residency.withhold(device, bytes);
        self.ledger.withhold(device, before, bytes);
    }
}
