//! Estimates what it would take to get an operation's bytes to a device. Times are in seconds.

use super::{AllocationId, Extent, Fleet, Location, Need};
use crate::{BufferId, Place, Work};

/// What it would take to get an operation's bytes to a device.
#[derive(Default)]
pub(super) struct Quote {
    /// The bytes that the device has, and those that it lacks.
    pub present: u64,
    pub missing: u64,
    /// The time that copies take from the best allocations, and from the worst.
    pub transit: f64,
    pub slowest: f64,
    /// The part of `transit` that is for bytes on other devices, and the wait to hear that they are made.
    pub gathering: f64,
    pub handover: f64,
    /// When the bytes will exist, and when they would all have arrived.
    pub made: f64,
    pub arrived: f64,
    /// The further time that reading its results would take, if they are the first of their buffers on a far
    /// device.
    pub detour: f64,
}

impl Quote {
    pub fn uploading(&self) -> f64 {
        self.transit - self.gathering
    }
}

impl<W: Work> Fleet<W> {
    /// When an allocation's bytes are expected to be there.
    pub(super) fn ready_time(&self, buffer: BufferId, id: AllocationId) -> f64 {
        self.residency.buffer(buffer).allocation(id).map_or(0.0, |allocation| self.forecast.ready(allocation))
    }

    pub(super) fn quote(&self, device: usize, needs: &[Need]) -> Quote {
        let place = Place::Device(device);
        let now = self.now.as_secs_f64();
        let mut quote = Quote::default();
        let mut link_is_free = self.forecast.free_to_receive(device).max(now);
        for (need, range) in needs.iter().flat_map(|need| need.inputs().map(move |range| (need, range))) {
            let allocations = &self.residency.buffer(need.buffer).allocations;
            if let Some(allocation) = allocations
                .iter()
                .find(|allocation| allocation.place == place && allocation.valid.holds(&range))
            {
                quote.present += range.end - range.start;
                quote.made = quote.made.max(self.forecast.ready(allocation));
                continue;
            }
            for Extent { range: extent, source } in self.sources(need.buffer, range, place) {
                let Some(Location { allocation: id, place: home }) = source else { continue };
                let ready = self.ready_time(need.buffer, id);
                let bytes = extent.end - extent.start;
                quote.made = quote.made.max(ready);
                if home == place {
                    quote.present += bytes;
                    continue;
                }
                let transit = self.forecast.transit(home, place, bytes);
                if home != Place::Host {
                    quote.gathering += transit;
                    quote.handover = quote.handover.max(self.forecast.handover(home, place));
                }
                let having = allocations.iter().filter(|allocation| allocation.valid.holds(&extent));
                quote.slowest += having
                    .map(|allocation| self.forecast.transit(allocation.place, place, bytes))
                    .fold(transit, f64::max);
                link_is_free = link_is_free.max(ready + self.forecast.handover(home, place)) + transit;
                quote.missing += bytes;
                quote.transit += transit;
                quote.arrived = link_is_free;
            }
        }
        Quote { arrived: quote.arrived.max(quote.made), detour: self.detour(device, needs), ..quote }
    }

    /// Results are read in the end. That is counted once, against the operation that first puts them far
    /// away.
    fn detour(&self, device: usize, needs: &[Need]) -> f64 {
        if !self.forecast.is_far(device) {
            return 0.0;
        }
        let is_new = |need: &&Need| {
            self.residency
                .buffer(need.buffer)
                .allocations
                .iter()
                .all(|allocation| allocation.place != Place::Device(device))
        };
        let written =
            needs.iter().filter(is_new).flat_map(|need| &need.uses).filter(|(_, mode)| mode.writes());
        match written.map(|(range, _)| range.end - range.start).sum() {
            0 => 0.0,
            bytes => self.forecast.detour(device, bytes),
        }
    }
}
