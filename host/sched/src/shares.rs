//! Shares one device's time among tenants, by weight. Times are in seconds.
//!
//! Each tenant has a *position*: the time that it has had or booked, over its weight. One that is ahead
//! waits, but only while those behind it have enough work to fill the device, so no time goes unused.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::{OpId, Ticket};

/// How much of a tenant's work the device has at once, if that is more than two parts.
const BOOKED: f64 = 2e-3;
/// A lead of less than this does not count.
const SLACK: f64 = 1e-3;
/// The most that a tenant can save up by using less than its share.
const CREDIT: f64 = 6e-3;
/// A tenant that waits for each result is expected back within a quarter of the time that it was busy,
/// and within these bounds: after a long wait, its thread is slow to wake.
const LINGER: [f64; 2] = [200e-6, 1e-3];
/// Work that takes this share of the device leaves no room for other work like it.
const FULL: f64 = 0.75;

/// What one part of an operation asks of its device.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub tenant: u64,
    pub weight: u32,
    /// The share of the device that it can use, up to 1.
    pub fill: f64,
    /// How long it is expected to run.
    pub seconds: f64,
}

impl Claim {
    fn cost(self) -> f64 {
        self.fill * self.seconds
    }
}

#[derive(Default)]
struct Tenant {
    position: f64,
    running: usize,
    booked: f64,
    /// The largest of its parts since it last had none running.
    fill: f64,
    /// When it last began to have parts running, and until when it is expected back after the last.
    busy_since: f64,
    expected_until: f64,
    /// Since when its next part to end counts as running, and how much of that time was charged to others.
    counted_from: f64,
    taken: f64,
    /// Whether some of that went to a part that came later.
    is_overtaken: bool,
    waiting: VecDeque<(OpId, Claim)>,
}

impl Tenant {
    fn is_busy(&self) -> bool {
        self.running > 0 || !self.waiting.is_empty()
    }

    fn is_present(&self, now: f64) -> bool {
        self.is_busy() || now < self.expected_until
    }
}

#[derive(Default)]
pub(crate) struct Shares {
    tenants: FxHashMap<u64, Tenant>,
    /// Each part on the device, with when it went there.
    parts: FxHashMap<Ticket, (Claim, f64)>,
    /// No position counts as less.
    floor: f64,
    waiting: usize,
}

impl Shares {
    /// Whether an operation's next part may go now. If not, it waits for [`Self::next_turn`].
    pub fn ask(&mut self, now: f64, op: OpId, claim: Claim) -> bool {
        let own = self.tenants.entry(claim.tenant).or_default();
        own.position = own.position.max(self.floor);
        if own.waiting.is_empty() && self.may_go(now, claim) {
            return true;
        }
        let own = self.tenants.entry(claim.tenant).or_default();
        own.fill = own.fill.max(claim.fill);
        own.waiting.push_back((op, claim));
        self.waiting += 1;
        false
    }

    /// A waiting operation whose next part may go now.
    pub fn next_turn(&mut self, now: f64) -> Option<OpId> {
        (self.waiting > 0).then_some(())?;
        let fronts = self.tenants.values().filter_map(|own| Some((own, own.waiting.front()?.1)));
        let with_room = fronts.filter(|(own, claim)| has_room(own, *claim));
        let (_, claim) = with_room.min_by(|(a, _), (b, _)| a.position.total_cmp(&b.position))?;
        self.may_go(now, claim).then_some(())?;
        self.waiting -= 1;
        Some(self.tenants.get_mut(&claim.tenant)?.waiting.pop_front()?.0)
    }

    fn may_go(&self, now: f64, claim: Claim) -> bool {
        let own = &self.tenants[&claim.tenant];
        let is_behind =
            |other: &&Tenant| other.position.max(self.floor) < own.position - SLACK && other.is_present(now);
        has_room(own, claim)
            && self.tenants.values().filter(is_behind).map(|other| other.fill).sum::<f64>() < FULL
    }

    /// When a turn may come without any part's ending.
    pub fn deadline(&self, now: f64) -> Option<f64> {
        (self.waiting > 0).then_some(())?;
        let lingering = self.tenants.values().filter(|own| !own.is_busy() && own.is_present(now));
        lingering.map(|own| own.expected_until).min_by(f64::total_cmp)
    }

    pub fn begin(&mut self, now: f64, ticket: Ticket, claim: Claim) {
        let own = self.tenants.entry(claim.tenant).or_default();
        own.position = own.position.max(self.floor);
        self.floor = self.floor.max(own.position - CREDIT);
        own.position += claim.cost() / f64::from(claim.weight.max(1));
        if own.running == 0 {
            (own.fill, own.busy_since, own.counted_from, own.taken) = (0.0, now, now, 0.0);
        }
        own.fill = own.fill.max(claim.fill);
        (own.running, own.booked) = (own.running + 1, own.booked + claim.cost());
        self.parts.insert(ticket, (claim, now));
    }

    /// Returns how long the part ran. One that fills the device has it to itself, so its time does not
    /// count for other tenants' parts, whether they were queued behind it or it overtook them. One that
    /// was overtaken also ran while the other was on its way, so it counts as no shorter than was expected.
    pub fn end(&mut self, now: f64, ticket: Ticket) -> Option<f64> {
        let (claim, begun) = self.parts.remove(&ticket)?;
        let own = self.tenants.get_mut(&claim.tenant)?;
        let least = if std::mem::take(&mut own.is_overtaken) { claim.seconds } else { 0.0 };
        let seconds = (now - begun.max(own.counted_from) - own.taken).max(least);
        own.position += (claim.fill * seconds - claim.cost()) / f64::from(claim.weight.max(1));
        (own.running, own.counted_from, own.taken) = (own.running - 1, now, 0.0);
        own.expected_until = now + ((now - own.busy_since) / 4.0).clamp(LINGER[0], LINGER[1]);
        own.booked = if own.running == 0 { 0.0 } else { own.booked - claim.cost() };
        for other in self.tenants.values_mut().filter(|other| claim.fill >= FULL && other.running > 0) {
            other.taken += seconds.min(now - other.counted_from);
            other.is_overtaken |= begun > other.counted_from;
        }
        let floor = self.floor;
        self.tenants.retain(|_, own| own.is_present(now) || own.position > floor + CREDIT + SLACK);
        Some(seconds)
    }
}

fn has_room(own: &Tenant, claim: Claim) -> bool {
    own.running < 2 || own.booked + claim.cost() <= BOOKED
}
