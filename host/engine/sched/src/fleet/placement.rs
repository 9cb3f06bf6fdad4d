//! Chooses a launch's device.
//!
//! The default policy is greedy list scheduling by earliest finish time, as in HEFT: each device gets a
//! [`Quote`] for fetching the launch's bytes, and the one that would end first wins, once what that costs
//! later launches is added.

use std::time::Duration;

use smallvec::SmallVec;

use super::quote::Quote;
use super::{AllocationId, Cost, Fleet, Need, Policy, footprint};
use crate::{Mode, Place, Work};

/// The share of a launch's uploads that counts towards its being long enough to split. Scattering data costs
/// later launches, so only long uploads are a reason to.
const UPLOAD_SHARE: f64 = 0.05;
/// Devices share host links in ways that are not known. So a launch whose data is on the host goes to the
/// next in turn, unless that is behind by so many of its uploads, or slower by such a share of one.
const TURN_LAG: f64 = 4.0;
const TURN_SLOWNESS: f64 = 0.125;
/// Bytes that a device fetched after they were last written are expected to be fetched so many more times.
const REFETCHES: f64 = 3.0;

/// A choice among so many devices allocates nothing.
const USUAL_DEVICES: usize = 8;

/// The launch that was placed last.
#[derive(Clone, Copy, Default)]
pub(super) struct LastPlaced {
    pub kind: u64,
    pub device: usize,
    /// The time of the copies that splitting it might save.
    pub copying: f64,
}

impl<W: Work> Fleet<W> {
    /// The devices that are not lost.
    pub fn healthy_devices(&self) -> impl Iterator<Item = usize> {
        (0..self.device_count()).filter(|device| self.lost[*device].is_none())
    }

    /// The largest [`footprint`] that a device can take.
    pub fn capacity(&self, device: usize) -> u64 {
        self.residency.memory(Place::Device(device)).capacity
    }

    /// Units of [`Cost`] in a second, before anything is learned.
    pub fn speed(&self, device: usize) -> f64 {
        self.forecast.models[device].speed
    }

    /// A device for an operation, or `None` if it fits on none. When all are lost, it fails on any.
    pub fn place(&mut self, now: Duration, needs: &[Need], cost: Cost) -> Option<usize> {
        self.now = now;
        let size = footprint(needs);
        let has_healthy = self.healthy_devices().next().is_some();
        if self.device_count() == 1 {
            return (size <= self.capacity(0)).then_some(0);
        }
        // Ties go to the next in turn, which spreads work that could run anywhere.
        let count = self.device_count();
        let in_turn = (0..count).map(|step| (self.turn.wrapping_add(1) + step) % count);
        let fitting = in_turn.filter(|device| {
            size <= self.capacity(*device) && (self.lost[*device].is_none() || !has_healthy)
        });
        let quotes: SmallVec<[(usize, Quote); USUAL_DEVICES]> =
            fitting.map(|device| (device, self.quote(device, needs))).collect();
        // Whether some device has over a tenth of the bytes.
        let is_settled = quotes.iter().any(|(_, quote)| 10 * quote.present > quote.present + quote.missing);
        // Of the devices that have all the bytes, the one that would finish first.
        let homes = quotes.iter().filter(|(_, quote)| quote.missing == 0 && quote.present > 0);
        let home = homes.map(|(device, quote)| (*device, self.finish(*device, quote.arrived, cost)));
        let home = home.min_by(|a, b| a.1.total_cmp(&b.1));
        let score = |(device, quote): &(usize, Quote)| match self.policy {
            Policy::EarliestFinish => {
                // Queues come and go. Data leaves its device for a shorter one only if that has less to do.
                // That does not hold for a small input beside much that the other device has already.
                let is_no_relief = |(home, _): &(usize, f64)| {
                    10 * quote.missing > quote.present
                        && !self.forecast.is_busier(*home, *device, now.as_secs_f64())
                };
                let least = home.filter(is_no_relief).map_or(0.0, |(_, finish)| finish);
                self.finish(*device, quote.arrived, cost).max(least)
                    + self.cost_to_later_launches(*device, needs, quote)
            }
            Policy::MinTransferSize if is_settled => quote.missing as f64,
            Policy::MinmaxTransferTime if is_settled => quote.slowest,
            _ => 0.0,
        };
        let scores: SmallVec<[f64; USUAL_DEVICES]> = quotes.iter().map(score).collect();
        let best = (0..quotes.len()).min_by(|a, b| scores[*a].total_cmp(&scores[*b]))?;
        let is_cold = self.policy == Policy::EarliestFinish && !is_settled;
        let upload = if is_cold { quotes[best].1.uploading() } else { 0.0 };
        let duration = |index: usize| self.forecast.duration(cost, quotes[index].0);
        let is_near = |index: &usize| {
            scores[*index] <= scores[best] + TURN_LAG * upload
                && duration(*index) <= duration(best) + TURN_SLOWNESS * upload
        };
        let (device, ref quote) = quotes[(0..best).find(is_near).unwrap_or(best)];
        let copying = quote.gathering + UPLOAD_SHARE * quote.uploading();
        self.last_placed = LastPlaced { kind: cost.kind, device, copying };
        if !is_settled || self.policy == Policy::RoundRobin {
            self.turn = device;
        }
        Some(device)
    }

    /// When a launch would end on a device, if its bytes are there at `ready`.
    pub(super) fn finish(&self, device: usize, ready: f64, cost: Cost) -> f64 {
        self.forecast.free_to_compute(device, self.now.as_secs_f64()).max(ready)
            + self.forecast.duration(cost, device)
    }

    /// What placing an operation on a device is expected to cost later ones.
    fn cost_to_later_launches(&self, device: usize, needs: &[Need], quote: &Quote) -> f64 {
        // Short launches that each gather data do best on one device, where none waits for a handover.
        let straying = if device == self.last_placed.device { 0.0 } else { quote.handover };
        // Bytes that move take a link from others, and are often wanted back where they were.
        2.0 * (quote.transit + straying) + quote.detour + REFETCHES * self.refetching(device, needs)
    }

    /// The time that it would take to send what an operation writes to those that fetched it last time, and
    /// what it replaces to where that lies now.
    fn refetching(&self, device: usize, needs: &[Need]) -> f64 {
        let place = Place::Device(device);
        let mut seconds = 0.0f64;
        for need in needs {
            let allocations = self.residency.buffer(need.buffer).allocations.iter();
            for reader in allocations
                .filter(|allocation| ![place, Place::Host].contains(&allocation.place) && !allocation.is_lost)
            {
                let is_wanted =
                    |mode: Mode| if reader.is_replica { mode.writes() } else { mode == Mode::Replace };
                let written = need.uses.iter().filter(|(_, mode)| is_wanted(*mode));
                let stale = written.flat_map(|(range, _)| reader.valid.within(range.clone()));
                let bytes = stale.map(|range| range.end - range.start).sum();
                if bytes > 0 {
                    seconds = seconds.max(self.forecast.transit(place, reader.place, bytes));
                }
            }
        }
        seconds
    }

    /// Books an operation whose allocations are supplied. Returns when it is expected to end.
    pub(super) fn expect(
        &mut self,
        device: usize,
        needs: &[Need],
        allocations: &[AllocationId],
        seconds: f64,
    ) -> f64 {
        if self.device_count() == 1 {
            return 0.0;
        }
        let ready = |(need, id): (&Need, &AllocationId)| self.ready_time(need.buffer, *id);
        let ready = needs.iter().zip(allocations).map(ready).fold(0.0, f64::max);
        self.forecast.book_kernel(device, ready, seconds, self.now.as_secs_f64())
    }
}
