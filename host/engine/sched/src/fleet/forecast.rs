//! Predicts when each device and its links will be free, and how long kernels take. Times are in seconds.
//!
//! A kernel's time is its [`Cost`] over its device's speed, corrected by an exponential moving average of
//! what was measured for its kind. A wrong prediction costs speed, and never changes a result.

use std::hash::Hash;
use std::num::NonZero;

use lru::LruCache;
use rustc_hash::FxBuildHasher;

use super::residency::Allocation;
use crate::Place;

/// What starting any operation costs a device.
const OVERHEAD: f64 = 4e-6;
/// What it costs for the host to hear that one device has finished, and to start another.
const HANDOVER: f64 = 25e-6;
/// How many kinds of launch are remembered, the least recently used going first. It only bounds memory.
const MAX_KINDS: usize = 1 << 14;
/// A kind of launch is measured this often at first, and then once in so many.
const FIRST_MEASURES: u32 = 4;
const LATER_MEASURES: u32 = 16;
/// A first measure of a kernel that shared its device does not make its device seem slower than others by
/// more than this.
const SLOWEST: f64 = 2.0;
/// Past busy time counts for half after so many operations for each device.
const HALF_LIFE: usize = 32;
/// One device is busier than another if it has had this many times as much to do. A smaller difference is
/// taken for noise.
const BUSIER: f64 = 1.25;
/// A device is far if reading so many bytes takes this many times as long as from the nearest, and this much
/// longer.
const FAR_BYTES: u64 = 64 << 10;
const FAR_RATIO: f64 = 4.0;
const FAR_SECONDS: f64 = 100e-6;

/// The weight of a new measure in the moving average. A kernel that shared its device seems slower than it
/// is, so a fall is believed more than a rise, and a rise little unless the kernel was first in its queue.
const FALL_WEIGHT: f64 = 0.75;
const RISE_WEIGHT: f64 = 0.25;
const SHARED_RISE_WEIGHT: f64 = 1.0 / 16.0;

pub(super) type LruMap<K, V> = LruCache<K, V, FxBuildHasher>;

/// A cache of up to `capacity` entries, which takes memory only as it fills.
pub(super) fn lru_map<K: Hash + Eq, V>(capacity: usize) -> LruMap<K, V> {
    let mut map = LruCache::unbounded_with_hasher(FxBuildHasher);
    map.resize(NonZero::new(capacity).expect("a cache has room for something"));
    map
}

/// One direction of a connection between two memories.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub latency: f64,
    pub bytes_per_second: f64,
}

impl Link {
    const FREE: Self = Self { latency: 0.0, bytes_per_second: f64::INFINITY };

    pub fn seconds(self, bytes: u64) -> f64 {
        self.latency + bytes as f64 / self.bytes_per_second
    }
}

/// What is known of a device before it has run anything.
#[derive(Clone, Debug)]
pub struct Model {
    pub capacity: u64,
    /// Units of [`Cost`] in a second, as a first guess.
    pub speed: f64,
    /// The first device that is known to be just as fast, which may be this one. Kernels that overlap on a device
    /// seem slower than they are, so measuring such devices apart would only find differences that are not there.
    pub first_alike: usize,
    pub upload: Link,
    pub download: Link,
    /// From each device that its copies can read, and so from itself.
    pub peers: Vec<Option<Link>>,
}

/// Launches of one kind are expected to take time in proportion to their units.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub kind: u64,
    pub units: f64,
}

/// What was foreseen of a launch when it was queued.
#[derive(Clone, Copy)]
pub struct Expected {
    cost: Cost,
    pub(super) seconds: f64,
    /// Whether its device had no other kernel to run.
    is_first: bool,
}

/// The work that one device is predicted to have.
#[derive(Clone, Default)]
struct Agenda {
    /// When its last kernel, its last incoming copy and its last copy to the host will end.
    computes: f64,
    receives: f64,
    sends: f64,
    operations: usize,
    /// The expected time of the kernels that have not retired.
    backlog: f64,
}

#[derive(Clone, Copy, Default)]
struct BusyTime {
    /// How long the device has lately had work, up to `counted_until`.
    seconds: f64,
    counted_until: f64,
}

pub(super) struct Forecast {
    pub models: Vec<Model>,
    /// The best link from any device to the host.
    nearest: Link,
    agendas: Vec<Agenda>,
    /// By kind and [first alike device](Model::first_alike), and by kind alone: how many times slower than the first guess it is.
    slowness: LruMap<(u64, Option<usize>), f64>,
    /// By kind, device, and whether they were first in its queue.
    launches: LruMap<(u64, usize, bool), u32>,
    busy: Vec<BusyTime>,
    /// Operations since those times last faded.
    begun: usize,
}

impl Forecast {
    pub fn new(models: Vec<Model>) -> Self {
        let downloads = models.iter().map(|model| model.download);
        let nearest = downloads.min_by(|a, b| a.seconds(FAR_BYTES).total_cmp(&b.seconds(FAR_BYTES)));
        Self {
            nearest: nearest.unwrap_or(Link::FREE),
            agendas: vec![Agenda::default(); models.len()],
            busy: vec![BusyTime::default(); models.len()],
            begun: 0,
            models,
            slowness: lru_map(MAX_KINDS),
            launches: lru_map(MAX_KINDS),
        }
    }

    pub fn duration(&self, Cost { kind, units }: Cost, device: usize) -> f64 {
        let alike = self.models[device].first_alike;
        let slowness = self.slowness.peek(&(kind, Some(alike))).or(self.slowness.peek(&(kind, None)));
        OVERHEAD + slowness.unwrap_or(&1.0) * units / self.models[device].speed
    }

    pub fn expect(&self, cost: Cost, device: usize) -> Expected {
        Expected { cost, seconds: self.duration(cost, device), is_first: self.has_no_kernels(device) }
    }

    fn has_no_kernels(&self, device: usize) -> bool {
        self.agendas[device].backlog < OVERHEAD / 2.0
    }

    /// Takes in how long a launch really ran.
    pub fn learn(&mut self, Expected { cost, is_first, .. }: Expected, device: usize, seconds: f64) {
        let seen = (seconds - OVERHEAD).max(0.0) * self.models[device].speed / cost.units.max(1.0);
        let elsewhere = self.slowness.peek(&(cost.kind, None)).copied().filter(|_| !is_first);
        let rise = if is_first { RISE_WEIGHT } else { SHARED_RISE_WEIGHT };
        for key in [(cost.kind, Some(self.models[device].first_alike)), (cost.kind, None)] {
            let known = self
                .slowness
                .get_or_insert_mut(key, || elsewhere.map_or(seen, |usual| seen.min(SLOWEST * usual)));
            *known += (seen - *known) * if seen < *known { FALL_WEIGHT } else { rise };
        }
    }

    /// Counts a launch, and returns whether to measure it.
    pub fn should_measure(&mut self, kind: u64, device: usize) -> bool {
        let is_first = self.has_no_kernels(device);
        let count = self.launches.get_or_insert_mut((kind, device, is_first), || 0);
        *count = count.wrapping_add(1);
        *count <= FIRST_MEASURES || count.is_multiple_of(LATER_MEASURES)
    }

    /// `None` between devices that must go through the host.
    pub fn link(&self, from: Place, to: Place) -> Option<Link> {
        match (from, to) {
            (Place::Device(from), Place::Device(to)) => self.models[to].peers[from],
            (Place::Host, Place::Device(to)) => Some(self.models[to].upload),
            (Place::Device(from), Place::Host) => Some(self.models[from].download),
            (Place::Host, Place::Host) => Some(Link::FREE),
        }
    }

    pub fn transit(&self, from: Place, to: Place, bytes: u64) -> f64 {
        let direct = self.link(from, to).map(|link| link.seconds(bytes));
        direct
            .unwrap_or_else(|| self.transit(from, Place::Host, bytes) + self.transit(Place::Host, to, bytes))
    }

    /// Whether its link to the host is of a worse kind than another device's, as a network is than a bus.
    pub fn is_far(&self, device: usize) -> bool {
        let best = self.nearest.seconds(FAR_BYTES);
        self.models[device].download.seconds(FAR_BYTES) > (FAR_RATIO * best).max(best + FAR_SECONDS)
    }

    /// How much longer these bytes take to read from a device than from the nearest.
    pub fn detour(&self, device: usize, bytes: u64) -> f64 {
        (self.models[device].download.seconds(bytes) - self.nearest.seconds(bytes)).max(0.0)
    }

    /// The further wait before a reader can use bytes that another device has just made.
    pub fn handover(&self, from: Place, to: Place) -> f64 {
        match self.link(from, to) {
            _ if from == to || from == Place::Host => 0.0,
            Some(_) => HANDOVER,
            None => 2.0 * HANDOVER,
        }
    }

    /// When an allocation's bytes will be there: as was predicted, or sooner if its device has caught up with
    /// its work.
    pub fn ready(&self, allocation: &Allocation) -> f64 {
        let agenda = allocation.place.device().map(|device| &self.agendas[device]);
        agenda.map_or(allocation.ready, |agenda| allocation.ready.min(agenda.computes.max(agenda.receives)))
    }

    pub fn free_to_compute(&self, device: usize, now: f64) -> f64 {
        self.agendas[device].computes.max(now + self.agendas[device].backlog)
    }

    pub fn free_to_receive(&self, device: usize) -> f64 {
        self.agendas[device].receives
    }

    /// Returns when it will end.
    pub fn book_transfer(&mut self, from: Place, to: Place, bytes: u64, ready: f64) -> f64 {
        let seconds = self.transit(from, to, bytes);
        let handover = self.handover(from, to);
        let busy = match (from, to) {
            (_, Place::Device(to)) => &mut self.agendas[to].receives,
            (Place::Device(from), _) => &mut self.agendas[from].sends,
            _ => return ready,
        };
        *busy = busy.max(ready + handover) + seconds;
        *busy
    }

    pub fn book_kernel(&mut self, device: usize, ready: f64, seconds: f64, now: f64) -> f64 {
        let end = self.free_to_compute(device, now).max(ready) + seconds;
        let agenda = &mut self.agendas[device];
        agenda.computes = end;
        agenda.backlog += seconds;
        end
    }

    /// Whether a device has lately had much more to do than another. This is measured, where the length of a
    /// queue is only predicted.
    pub fn is_busier(&self, device: usize, other: usize, now: f64) -> bool {
        self.busy_time(device, now) > BUSIER * self.busy_time(other, now)
    }

    fn busy_time(&self, device: usize, now: f64) -> f64 {
        let BusyTime { seconds, counted_until } = self.busy[device];
        if self.agendas[device].operations > 0 { seconds + (now - counted_until) } else { seconds }
    }

    pub fn begin(&mut self, device: usize, now: f64) {
        self.begun += 1;
        if self.begun == HALF_LIFE * self.busy.len() {
            for each in 0..self.busy.len() {
                self.busy[each] = BusyTime { seconds: self.busy_time(each, now) / 2.0, counted_until: now };
            }
            self.begun = 0;
        }
        self.busy[device] = BusyTime { seconds: self.busy_time(device, now), counted_until: now };
        self.agendas[device].operations += 1;
    }

    /// An operation that was expected to take `seconds` has retired.
    pub fn end(&mut self, device: usize, seconds: f64, now: f64) {
        self.busy[device] = BusyTime { seconds: self.busy_time(device, now), counted_until: now };
        let agenda = &mut self.agendas[device];
        agenda.operations -= 1;
        agenda.backlog -= seconds;
        if agenda.operations == 0 {
            *agenda = Agenda { computes: now, receives: now, sends: now, ..Agenda::default() };
        }
    }
}
