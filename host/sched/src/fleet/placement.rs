//! Chooses a launch's device, and whether to spread it over all of them.

use std::str::FromStr;
use std::time::Duration;

use super::{Cost, Fleet, HolderId, Need, footprint};
use crate::{Mode, Place, Work};

/// A shorter launch is not worth proving in parts.
const LEAST_TO_SPLIT: f64 = 100e-6;
/// Splitting must end a launch sooner by this share of its time.
const LEAST_GAIN: f64 = 0.2;
/// The share of a launch's uploads that counts towards [`LEAST_TO_SPLIT`]. Scattering data costs later
/// launches, so only long uploads are a reason to.
const UPLOAD_SHARE: f64 = 0.05;
/// Devices share host links in ways that are not known. So a launch whose data is on the host goes to the
/// next in turn, unless that is behind by so many of its uploads, or slower by such a share of one.
const TURN_LAG: f64 = 4.0;
const TURN_SLOWNESS: f64 = 0.125;
/// Bytes that a device fetched after they were last written are expected to be fetched so many more times.
const REFETCHES: f64 = 3.0;
const MAX_REGRETS: usize = 1 << 12;

/// How a launch's device is chosen. The others than the default are for comparison.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// Where it is predicted to finish first.
    #[default]
    EarliestFinish,
    RoundRobin,
    /// Where most of its bytes are. In turn, until some device has over a tenth of them.
    MinTransferSize,
    /// Where they take least time to come from their slowest holders. In turn, likewise.
    MinmaxTransferTime,
}

impl Policy {
    pub const ALL: [(&str, Self); 4] = [
        ("earliest-finish", Self::EarliestFinish),
        ("round-robin", Self::RoundRobin),
        ("min-transfer-size", Self::MinTransferSize),
        ("minmax-transfer-time", Self::MinmaxTransferTime),
    ];
}

impl FromStr for Policy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|(name, _)| *name == text).map(|(_, policy)| policy);
        found.ok_or_else(|| format!("expected one of: {}", Self::ALL.map(|(name, _)| name).join(", ")))
    }
}

/// What it would take to get an operation's bytes to a device.
#[derive(Default)]
struct Quote {
    present: u64,
    missing: u64,
    /// The time that copies take from the best holders, and from the worst.
    transit: f64,
    slowest: f64,
    /// The part of `transit` that is for bytes on other devices, and the wait to hear that they are made.
    gathering: f64,
    handover: f64,
    /// When the bytes will exist, and when they would all have arrived.
    made: f64,
    arrived: f64,
    /// The further time that reading its results would take, if they are the first of their buffers on a far device.
    detour: f64,
}

impl Quote {
    fn uploading(&self) -> f64 {
        self.transit - self.gathering
    }
}

impl<W: Work> Fleet<W> {
    /// The devices that are not lost.
    pub fn sound_devices(&self) -> impl Iterator<Item = usize> {
        (0..self.lost.len()).filter(|device| self.lost[*device].is_none())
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
        let (size, has_sound) = (footprint(needs), self.sound_devices().next().is_some());
        if self.lost.len() == 1 {
            return (size <= self.capacity(0)).then_some(0);
        }
        // Ties go to the next in turn, which spreads work that could run anywhere.
        let count = self.lost.len();
        let in_turn = (0..count).map(|step| (self.turn.wrapping_add(1) + step) % count);
        let fitting = in_turn
            .filter(|device| size <= self.capacity(*device) && (self.lost[*device].is_none() || !has_sound));
        let quotes: Vec<(usize, Quote)> = fitting.map(|device| (device, self.quote(device, needs))).collect();
        let is_settled = quotes.iter().any(|(_, quote)| 10 * quote.present > quote.present + quote.missing);
        let homes = quotes.iter().filter(|(_, quote)| quote.missing == 0 && quote.present > 0);
        let home = homes.map(|(device, quote)| (*device, self.finish(*device, quote.arrived, cost)));
        let home = home.min_by(|a, b| a.1.total_cmp(&b.1));
        let badness = |(device, quote): &(usize, Quote)| match self.policy {
            Policy::EarliestFinish => {
                // Queues come and go. Data leaves its device for a shorter one only if that has less to do.
                let is_no_relief = |(home, _): &(usize, f64)| {
                    quote.missing > 0 && !self.forecast.is_busier(*home, *device, now.as_secs_f64())
                };
                let least = home.filter(is_no_relief).map_or(0.0, |(_, finish)| finish);
                self.finish(*device, quote.arrived, cost).max(least) + self.harm(*device, needs, quote)
            }
            Policy::MinTransferSize if is_settled => quote.missing as f64,
            Policy::MinmaxTransferTime if is_settled => quote.slowest,
            _ => 0.0,
        };
        let scores: Vec<f64> = quotes.iter().map(badness).collect();
        let best = (0..quotes.len()).min_by(|a, b| scores[*a].total_cmp(&scores[*b]))?;
        let is_cold = self.policy == Policy::EarliestFinish && !is_settled;
        let upload = if is_cold { quotes[best].1.uploading() } else { 0.0 };
        let duration = |index: usize| self.forecast.duration(cost, quotes[index].0);
        let is_near = |index: &usize| {
            scores[*index] <= scores[best] + TURN_LAG * upload
                && duration(*index) <= duration(best) + TURN_SLOWNESS * upload
        };
        let (device, ref quote) = quotes[(0..best).find(is_near).unwrap_or(best)];
        self.placed = (cost.kind, device, quote.gathering + UPLOAD_SHARE * quote.uploading());
        self.turn = if is_settled && self.policy != Policy::RoundRobin { self.turn } else { device };
        Some(device)
    }

    /// Whether the launch that was just placed is long enough, with the copies that it needs there.
    pub fn may_pay_to_split(&self, device: usize, cost: Cost) -> bool {
        let (kind, placed, copying) = self.placed;
        let copying = if (kind, placed) == (cost.kind, device) { copying } else { 0.0 };
        self.forecast.duration(cost, device) + copying >= LEAST_TO_SPLIT
    }

    /// Whether to run a launch as these pieces, each with its device, and not whole on `device`.
    ///
    /// Moving the data may cost more than one launch gains. So a kind of launch that keeps to one
    /// device while the others idle is split once the gains that it has missed would pay for that.
    pub fn pays_to_split(
        &mut self,
        device: usize,
        needs: &[Need],
        cost: Cost,
        pieces: &[(usize, &[Need], Cost)],
    ) -> bool {
        let whole = self.quote(device, needs);
        if self.comes_in_crowds(device, whole.made, cost) {
            return false;
        }
        let (mut end, mut end_if_there, mut transit) = (0.0f64, 0.0f64, 0.0);
        for &(device, needs, cost) in pieces {
            let quote = self.quote(device, needs);
            end = end.max(self.finish(device, quote.arrived, cost) + quote.detour);
            end_if_there = end_if_there.max(self.finish(device, quote.made, cost) + quote.detour);
            transit += quote.transit;
        }
        (end, end_if_there) = (end - whole.detour, end_if_there - whole.detour);
        let least_gain = LEAST_GAIN * self.forecast.duration(cost, device);
        if self.finish(device, whole.arrived, cost) - end > least_gain + (transit - whole.transit).max(0.0) {
            return true;
        }
        if self.regrets.len() > MAX_REGRETS {
            self.regrets.clear();
        }
        let missed = self.finish(device, whole.made, cost) - end_if_there;
        let (last, regret) = self.regrets.entry(cost.kind).or_insert((device, 0.0));
        *regret = if std::mem::replace(last, device) == device && missed > least_gain {
            *regret + missed
        } else {
            0.0
        };
        let pays = *regret > missed && *regret > 2.0 * transit;
        *regret = if pays { 0.0 } else { *regret };
        pays
    }

    /// Splitting adds no throughput, so it is left to launches that would leave devices idle. The first few
    /// of many independent ones would, but only for a moment; so their kind remembers the rest.
    fn comes_in_crowds(&mut self, device: usize, made: f64, cost: Cost) -> bool {
        let (now, count) = (self.now.as_secs_f64(), self.lost.len());
        let (start, duration) = (made.max(now), self.forecast.duration(cost, device));
        let is_taken = |device| self.forecast.free_to_compute(device, now) > start + duration / 2.0;
        let waits = self.sound_devices().all(is_taken);
        if self.crowds.len() > MAX_REGRETS {
            self.crowds.clear();
        }
        let (crowd, last_start) = self.crowds.entry(cost.kind).or_insert((0, f64::MIN));
        // It needs nothing of the last one, which would still be running even if it had been split.
        let is_sibling = made <= *last_start && now < *last_start + duration / count as f64;
        let was_large = *crowd >= count;
        *crowd =
            if waits || is_sibling { (*crowd + 1).min(4 * count) } else { crowd.saturating_sub(count - 1) };
        *last_start = start;
        was_large
    }

    fn finish(&self, device: usize, ready: f64, cost: Cost) -> f64 {
        self.forecast.free_to_compute(device, self.now.as_secs_f64()).max(ready)
            + self.forecast.duration(cost, device)
    }

    /// What placing an operation on a device is expected to cost later ones.
    fn harm(&self, device: usize, needs: &[Need], quote: &Quote) -> f64 {
        // Short steps that each gather data do best together, where they need not hear of each other.
        let straying = if device == self.placed.1 { 0.0 } else { quote.handover };
        // Bytes that move take a link from others, and are often wanted back where they were.
        2.0 * (quote.transit + straying) + quote.detour + REFETCHES * self.refetching(device, needs)
    }

    /// The time that it would take to send what an operation writes to those that fetched it last time, and
    /// what it replaces to where that lies now.
    fn refetching(&self, device: usize, needs: &[Need]) -> f64 {
        let (place, mut seconds) = (Place::Device(device), 0.0f64);
        for need in needs {
            let holders = self.residency.buffer(need.buffer).holders.iter();
            for reader in
                holders.filter(|holder| ![place, Place::Host].contains(&holder.place) && !holder.is_lost)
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

    fn quote(&self, device: usize, needs: &[Need]) -> Quote {
        let (place, now) = (Place::Device(device), self.now.as_secs_f64());
        let (mut quote, mut link_is_free) =
            (Quote::default(), self.forecast.free_to_receive(device).max(now));
        for (need, range) in needs.iter().flat_map(|need| need.inputs().map(move |range| (need, range))) {
            let holders = &self.residency.buffer(need.buffer).holders;
            if let Some(holder) =
                holders.iter().find(|holder| holder.place == place && holder.valid.holds(&range))
            {
                quote.present += range.end - range.start;
                quote.made = quote.made.max(self.forecast.ready(holder));
                continue;
            }
            for (piece, (id, home)) in self
                .sources(need.buffer, range, place)
                .into_iter()
                .filter_map(|(piece, source)| Some((piece, source?)))
            {
                let ready = holders
                    .iter()
                    .find(|holder| holder.id == id)
                    .map_or(0.0, |holder| self.forecast.ready(holder));
                let bytes = piece.end - piece.start;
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
                let having = holders.iter().filter(|holder| holder.valid.holds(&piece));
                quote.slowest += having
                    .map(|holder| self.forecast.transit(holder.place, place, bytes))
                    .fold(transit, f64::max);
                link_is_free = link_is_free.max(ready + self.forecast.handover(home, place)) + transit;
                (quote.missing, quote.transit, quote.arrived) =
                    (quote.missing + bytes, quote.transit + transit, link_is_free);
            }
        }
        Quote { arrived: quote.arrived.max(quote.made), detour: self.detour(device, needs), ..quote }
    }

    /// Results are read in the end. That is counted once, against the operation that first puts them far away.
    fn detour(&self, device: usize, needs: &[Need]) -> f64 {
        if !self.forecast.is_far(device) {
            return 0.0;
        }
        let is_new = |need: &&Need| {
            self.residency.buffer(need.buffer).holders.iter().all(|own| own.place != Place::Device(device))
        };
        let written =
            needs.iter().filter(is_new).flat_map(|need| &need.uses).filter(|(_, mode)| mode.writes());
        match written.map(|(range, _)| range.end - range.start).sum() {
            0 => 0.0,
            bytes => self.forecast.detour(device, bytes),
        }
    }

    /// Books an operation whose holders are supplied. Returns when it is expected to end.
    pub(super) fn expect(
        &mut self,
        device: usize,
        needs: &[Need],
        holders: &[HolderId],
        seconds: f64,
    ) -> f64 {
        if self.lost.len() == 1 {
            return 0.0;
        }
        let ready = |(need, id): (&Need, &HolderId)| {
            let holders = &self.residency.buffer(need.buffer).holders;
            holders.iter().find(|holder| holder.id == *id).map_or(0.0, |holder| self.forecast.ready(holder))
        };
        let ready = needs.iter().zip(holders).map(ready).fold(0.0, f64::max);
        self.forecast.book_kernel(device, ready, seconds, self.now.as_secs_f64())
    }
}
