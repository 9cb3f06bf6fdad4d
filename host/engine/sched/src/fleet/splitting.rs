//! Decides whether to spread one launch over several devices. Times are in seconds.

use super::{Cost, Fleet, Need};
use crate::Work;

/// A shorter launch is not worth proving in pieces.
const LEAST_TO_SPLIT: f64 = 100e-6;

/// Splitting must end a launch sooner by this share of its time.
const LEAST_GAIN: f64 = 0.2;

/// One piece of a launch that could be split, on the device that would run it.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub device: usize,
    pub needs: &'a [Need],
    pub cost: Cost,
}

/// What one kind of launch has lost by running whole.
pub(super) struct Regret {
    /// Where it last ran.
    device: usize,
    /// What splitting would have saved since it came to that device.
    seconds: f64,
}

/// Whether launches of one kind come in numbers that keep all the devices busy.
pub(super) struct Concurrency {
    /// Rises with each that has others beside it, and falls faster with each that runs alone.
    count: usize,
    /// When the last could start.
    last_start: f64,
}

impl<W: Work> Fleet<W> {
    /// Whether the launch that was just placed is long enough, with the copies that it needs there, and others
    /// of its kind leave devices idle. Ask this first: it spares proving and pricing the pieces.
    pub fn may_pay_to_split(&mut self, device: usize, needs: &[Need], cost: Cost) -> bool {
        let last = self.last_placed;
        let copying = if last.kind == cost.kind && last.device == device { last.copying } else { 0.0 };
        self.forecast.duration(cost, device) + copying >= LEAST_TO_SPLIT
            && !self.fills_devices_unsplit(device, self.quote(device, needs).made, cost)
    }

    /// Whether to run a launch as these pieces, each with its device, and not whole on `device`.
    ///
    /// Moving the data may cost more than one launch gains. So a kind of launch that keeps to one device
    /// while the others idle is split once the gains that it has missed would pay for that, as in the ski
    /// rental problem.
    pub fn pays_to_split(&mut self, device: usize, needs: &[Need], cost: Cost, pieces: &[Offer]) -> bool {
        let whole = self.quote(device, needs);
        // When the last piece would end, and when it would if no bytes had to move.
        let mut end = 0.0f64;
        let mut end_if_there = 0.0f64;
        let mut transit = 0.0;
        for &Offer { device, needs, cost } in pieces {
            let quote = self.quote(device, needs);
            end = end.max(self.finish(device, quote.arrived, cost) + quote.detour);
            end_if_there = end_if_there.max(self.finish(device, quote.made, cost) + quote.detour);
            transit += quote.transit;
        }
        end -= whole.detour;
        end_if_there -= whole.detour;
        let least_gain = LEAST_GAIN * self.forecast.duration(cost, device);
        if self.finish(device, whole.arrived, cost) - end > least_gain + (transit - whole.transit).max(0.0) {
            return true;
        }
        let missed = self.finish(device, whole.made, cost) - end_if_there;
        let regret = self.regrets.get_or_insert_mut(cost.kind, || Regret { device, seconds: 0.0 });
        if regret.device == device && missed > least_gain {
            regret.seconds += missed;
        } else {
            *regret = Regret { device, seconds: 0.0 };
        }
        // One missed gain is no pattern, and the bytes may have to move back as well.
        let pays = regret.seconds > missed && regret.seconds > 2.0 * transit;
        if pays {
            regret.seconds = 0.0;
        }
        pays
    }

    /// Whether launches of this kind have lately kept all the devices busy without being split, in which case
    /// splitting adds no throughput. The first few of many independent launches find the devices idle, so
    /// this goes by their kind's history.
    fn fills_devices_unsplit(&mut self, device: usize, made: f64, cost: Cost) -> bool {
        let now = self.now.as_secs_f64();
        let count = self.device_count();
        let start = made.max(now);
        let duration = self.forecast.duration(cost, device);
        let is_taken = |device| self.forecast.free_to_compute(device, now) > start + duration / 2.0;
        let waits = self.healthy_devices().all(is_taken);
        let seen =
            self.concurrency.get_or_insert_mut(cost.kind, || Concurrency { count: 0, last_start: f64::MIN });
        // It needs nothing of the last one, which would still be running even if it had been split.
        let is_sibling = made <= seen.last_start && now < seen.last_start + duration / count as f64;
        let filled_devices = seen.count >= count;
        seen.count = if waits || is_sibling {
            (seen.count + 1).min(4 * count)
        } else {
            seen.count.saturating_sub(count - 1)
        };
        seen.last_start = start;
        filled_devices
    }
}
