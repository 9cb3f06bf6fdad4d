//! Fair shares: divides one device's time among tenants by weighted fair queuing. Times are in seconds.
//!
//! Each tenant has a *virtual time*: the device time that it has had or booked, divided by its weight. Of the
//! tenants that wait, the one with the least goes next. A device runs several parts at once, so a tenant that
//! is ahead waits only while those behind it have enough work to fill the device. Idle shares are so lent.
//!
//! # Invariant
//!
//! Tenants that always have work get time in proportion to their weights, whatever they predict of their
//! parts, and an idle one saves up at most [`MAX_CREDIT`]. Each part is either waiting or running, and
//! counted once, under its tenant.
//!
//! # Life cycle of a part
//!
//! 1. [`FairQueue::ask`] lets it go, or queues it until [`FairQueue::next_turn`] picks it.
//! 2. [`FairQueue::begin`] books its predicted time against its tenant.
//! 3. [`FairQueue::end`] replaces that with the time that it took, as measured on the host between the ends of
//!    parts, and scaled by the share of the device that it could use.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::{OpId, Ticket};

/// A tenant may have two parts on the device, so that the next starts without waiting for the host.
const PARTS_ALWAYS_ALLOWED: usize = 2;
/// It may have more if they take no longer than this together, which is the length of one usual part. So
/// short launches are queued as far ahead as long ones.
const MAX_BOOKED: f64 = 2e-3;
/// A lead in virtual time of less than half a usual part does not count, so that tenants which are about
/// level run side by side.
const LEAD_TOLERANCE: f64 = 1e-3;
/// The most that a tenant can save up by using less than its share: three usual parts. It bounds how long one
/// that returns from idleness holds up the rest.
const MAX_CREDIT: f64 = 6e-3;
/// A tenant that waits for each result has nothing queued between its launches, and would lose its share. So
/// it keeps its turn for a quarter of the time that it was busy, within these bounds: after a long wait, its
/// thread is slow to wake. Disk schedulers call this anticipation.
const LINGER_SHARE: f64 = 0.25;
const MIN_LINGER: f64 = 200e-6;
const MAX_LINGER: f64 = 1e-3;
/// Work that takes this share of the device leaves no room for other work like it.
const FULL_DEVICE: f64 = 0.75;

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

/// One tenant's standing on this device.
#[derive(Default)]
struct Flow {
    virtual_time: f64,
    /// How many of its parts the device has, and their predicted cost.
    running: usize,
    booked: f64,
    /// The largest of its parts since it last had none running.
    fill: f64,
    /// When it last began to have parts running, and until when it is expected back after the last.
    busy_since: f64,
    expected_until: f64,
    /// Since when its next part to end counts as running, and how much of that time was charged to others.
    counted_from: f64,
    charged_to_others: f64,
    /// Whether some of that went to a part that came later.
    is_overtaken: bool,
    waiting: VecDeque<WaitingPart>,
}

struct WaitingPart {
    op: OpId,
    claim: Claim,
}

struct RunningPart {
    claim: Claim,
    /// When it went to the device.
    begun: f64,
}

impl Flow {
    fn is_busy(&self) -> bool {
        self.running > 0 || !self.waiting.is_empty()
    }

    fn is_present(&self, now: f64) -> bool {
        self.is_busy() || now < self.expected_until
    }
}

#[derive(Default)]
pub(crate) struct FairQueue {
    tenants: FxHashMap<u64, Flow>,
    parts: FxHashMap<Ticket, RunningPart>,
    /// The least virtual time that any tenant counts as having. It trails the leader by [`MAX_CREDIT`].
    floor: f64,
    /// How many parts wait, of all tenants.
    waiting: usize,
    ends_since_sweep: usize,
}

impl FairQueue {
    /// Whether an operation's next part may go now. If not, it waits for [`Self::next_turn`].
    pub fn ask(&mut self, now: f64, op: OpId, claim: Claim) -> bool {
        let tenant = self.tenants.entry(claim.tenant).or_default();
        tenant.virtual_time = tenant.virtual_time.max(self.floor);
        if tenant.waiting.is_empty() && self.may_go(now, claim) {
            return true;
        }
        let tenant = self.tenants.entry(claim.tenant).or_default();
        tenant.fill = tenant.fill.max(claim.fill);
        tenant.waiting.push_back(WaitingPart { op, claim });
        self.waiting += 1;
        false
    }

    /// A waiting operation whose next part may go now.
    pub fn next_turn(&mut self, now: f64) -> Option<OpId> {
        if self.waiting == 0 {
            return None;
        }
        let fronts = self.tenants.values().filter_map(|tenant| Some((tenant, tenant.waiting.front()?.claim)));
        let with_room = fronts.filter(|(tenant, claim)| has_room(tenant, *claim));
        let (_, claim) = with_room.min_by(|(a, _), (b, _)| a.virtual_time.total_cmp(&b.virtual_time))?;
        if !self.may_go(now, claim) {
            return None;
        }
        self.waiting -= 1;
        Some(self.tenants.get_mut(&claim.tenant)?.waiting.pop_front()?.op)
    }

    fn may_go(&self, now: f64, claim: Claim) -> bool {
        let tenant = &self.tenants[&claim.tenant];
        let is_behind = |other: &&Flow| {
            other.virtual_time.max(self.floor) < tenant.virtual_time - LEAD_TOLERANCE && other.is_present(now)
        };
        has_room(tenant, claim)
            && self.tenants.values().filter(is_behind).map(|other| other.fill).sum::<f64>() < FULL_DEVICE
    }

    /// When a turn may come without any part's ending.
    pub fn deadline(&self, now: f64) -> Option<f64> {
        if self.waiting == 0 {
            return None;
        }
        let lingering = self.tenants.values().filter(|tenant| !tenant.is_busy() && tenant.is_present(now));
        lingering.map(|tenant| tenant.expected_until).min_by(f64::total_cmp)
    }

    pub fn begin(&mut self, now: f64, ticket: Ticket, claim: Claim) {
        let tenant = self.tenants.entry(claim.tenant).or_default();
        tenant.virtual_time = tenant.virtual_time.max(self.floor);
        self.floor = self.floor.max(tenant.virtual_time - MAX_CREDIT);
        tenant.virtual_time += claim.cost() / f64::from(claim.weight.max(1));
        if tenant.running == 0 {
            tenant.fill = 0.0;
            tenant.busy_since = now;
            tenant.counted_from = now;
            tenant.charged_to_others = 0.0;
        }
        tenant.fill = tenant.fill.max(claim.fill);
        tenant.running += 1;
        tenant.booked += claim.cost();
        self.parts.insert(ticket, RunningPart { claim, begun: now });
        self.assert_counts();
    }

    /// Charges a finished part to its tenant, and returns how long it ran.
    ///
    /// A part that fills the device has it to itself, so its time is taken off that of other tenants' parts,
    /// whether they were queued behind it or it overtook them. A part that was overtaken also ran while the
    /// other was on its way, so it counts as no shorter than was predicted.
    pub fn end(&mut self, now: f64, ticket: Ticket) -> Option<f64> {
        let RunningPart { claim, begun } = self.parts.remove(&ticket)?;
        let tenant = self.tenants.get_mut(&claim.tenant)?;
        let least = if std::mem::take(&mut tenant.is_overtaken) { claim.seconds } else { 0.0 };
        let seconds = (now - begun.max(tenant.counted_from) - tenant.charged_to_others).max(least);
        tenant.virtual_time += (claim.fill * seconds - claim.cost()) / f64::from(claim.weight.max(1));
        tenant.running -= 1;
        tenant.counted_from = now;
        tenant.charged_to_others = 0.0;
        tenant.expected_until =
            now + ((now - tenant.busy_since) * LINGER_SHARE).clamp(MIN_LINGER, MAX_LINGER);
        tenant.booked = if tenant.running == 0 { 0.0 } else { tenant.booked - claim.cost() };
        if claim.fill >= FULL_DEVICE {
            for other in self.tenants.values_mut().filter(|other| other.running > 0) {
                other.charged_to_others += seconds.min(now - other.counted_from);
                other.is_overtaken |= begun > other.counted_from;
            }
        }
        self.forget_absent(now);
        self.assert_counts();
        Some(seconds)
    }

    /// An absent tenant is forgotten unless it is ahead, which leaving must not undo. This looks at every tenant,
    /// so it does that only once for as many calls.
    fn forget_absent(&mut self, now: f64) {
        self.ends_since_sweep += 1;
        if self.ends_since_sweep < self.tenants.len() {
            return;
        }
        self.ends_since_sweep = 0;
        let floor = self.floor;
        self.tenants.retain(|_, tenant| {
            tenant.is_present(now) || tenant.virtual_time > floor + MAX_CREDIT + LEAD_TOLERANCE
        });
    }

    fn assert_counts(&self) {
        let tenants = || self.tenants.values();
        debug_assert_eq!(tenants().map(|tenant| tenant.running).sum::<usize>(), self.parts.len());
        debug_assert_eq!(tenants().map(|tenant| tenant.waiting.len()).sum::<usize>(), self.waiting);
    }
}

fn has_room(tenant: &Flow, claim: Claim) -> bool {
    tenant.running < PARTS_ALWAYS_ALLOWED || tenant.booked + claim.cost() <= MAX_BOOKED
}
