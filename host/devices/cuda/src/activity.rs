//! Whether any kernel runs on a GPU, in any of its partitions.
//!
//! The driver makes loading code and freeing memory wait for every running kernel, so we do them only while the
//! GPU is *quiet*: no kernel runs, and none may start. An [`Activity`] is a readers-writer lock that is only ever
//! tried. Each worker with launches on the GPU shares it through a [`BusyGuard`], and whoever needs the quiet
//! has it alone. One who has waited long may *hold* new launches back, so that the GPU drains.
//!
//! Each GPU has two. One counts all launches. The other counts only those that are not brief, for work that can
//! afford to wait for brief ones, such as making a graph.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// How often someone who waits for the quiet looks for it.
const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// In place of a count, while someone makes use of the quiet.
const RESERVED: usize = usize::MAX;

#[derive(Default)]
pub(crate) struct Activity {
    /// How many workers have launches on the GPU.
    busy: AtomicUsize,
    /// How many ask that no launch be started.
    holding: AtomicUsize,
}

/// The activity of each GPU that this process has open.
pub(crate) struct OpenGpus {
    activities: Mutex<Vec<Weak<Activity>>>,
}

impl OpenGpus {
    pub const fn new() -> Self {
        Self { activities: Mutex::new(Vec::new()) }
    }

    /// For all the launches of a GPU that has just been opened.
    pub fn add(&self) -> Arc<Activity> {
        let activity = Arc::<Activity>::default();
        let mut gpus = self.activities.lock();
        gpus.retain(|gpu| gpu.strong_count() > 0);
        gpus.push(Arc::downgrade(&activity));
        activity
    }

    /// Reserves the quiet of every open GPU, since all of them can use pinned memory. It holds new launches
    /// back for at most `patience` to get that.
    pub fn reserve_all(&self, patience: Duration) -> Option<Vec<Reservation>> {
        let gpus: Vec<Arc<Activity>> = self.activities.lock().iter().filter_map(Weak::upgrade).collect();
        let mut holds: Vec<BusyGuard> = gpus.iter().cloned().map(BusyGuard::new).collect();
        let start = Instant::now();
        loop {
            let reserved: Option<Vec<Reservation>> = gpus.iter().cloned().map(Activity::reserve).collect();
            if reserved.is_some() || start.elapsed() >= patience {
                return reserved;
            }
            for guard in &mut holds {
                guard.hold(true);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

impl Activity {
    /// Does `work` if no kernel runs. Never waits.
    pub fn while_quiet<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        self.busy.compare_exchange(0, RESERVED, SeqCst, SeqCst).ok()?;
        let result = work();
        self.busy.store(0, SeqCst);
        Some(result)
    }

    /// The same for work that another thread does, for as long as it keeps the result.
    pub fn reserve(self: Arc<Self>) -> Option<Reservation> {
        self.busy.compare_exchange(0, RESERVED, SeqCst, SeqCst).ok()?;
        Some(Reservation(self))
    }
}

/// Keeps a GPU quiet until it is dropped.
pub(crate) struct Reservation(Arc<Activity>);

impl Drop for Reservation {
    fn drop(&mut self) {
        debug_assert_eq!(self.0.busy.load(SeqCst), RESERVED, "no launch starts during the quiet");
        self.0.busy.store(0, SeqCst);
    }
}

/// One worker's part in the activity. Dropping it withdraws that.
pub(crate) struct BusyGuard {
    activity: Arc<Activity>,
    is_busy: bool,
    is_holding: bool,
}

impl BusyGuard {
    pub fn new(activity: Arc<Activity>) -> Self {
        Self { activity, is_busy: false, is_holding: false }
    }

    /// Returns whether launches may be started. If so, the GPU counts as busy until [`Self::leave`].
    pub fn enter(&mut self) -> bool {
        if self.activity.holding.load(SeqCst) > 0 {
            return false;
        }
        let join = |busy: usize| (busy != RESERVED).then(|| busy + 1);
        self.is_busy = self.is_busy || self.activity.busy.try_update(SeqCst, SeqCst, join).is_ok();
        self.is_busy
    }

    /// None of this worker's launches is on the GPU.
    pub fn leave(&mut self) {
        if std::mem::take(&mut self.is_busy) {
            self.activity.busy.fetch_sub(1, SeqCst);
        }
    }

    /// Starts or stops holding back the launches of every worker.
    pub fn hold(&mut self, holds: bool) {
        if holds && !self.is_holding {
            self.activity.holding.fetch_add(1, SeqCst);
        } else if !holds && self.is_holding {
            self.activity.holding.fetch_sub(1, SeqCst);
        }
        self.is_holding = holds;
    }
}

impl Drop for BusyGuard {
    fn drop(&mut self) {
        self.leave();
        self.hold(false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quiet_of_all_gpus_is_reserved_whole_or_not_at_all() {
        let gpus = OpenGpus::new();
        let mut first = BusyGuard::new(gpus.add());
        let mut second = BusyGuard::new(gpus.add());
        assert!(second.enter());
        assert!(gpus.reserve_all(Duration::from_millis(1)).is_none());
        assert!(first.enter());
        first.leave();
        second.leave();
        let quiet = gpus.reserve_all(Duration::ZERO).unwrap();
        assert!(!first.enter() && !second.enter());
        drop(quiet);
        assert!(first.enter() && second.enter());
    }

    #[test]
    fn the_quiet_and_launches_exclude_each_other_across_workers() {
        let activity = Arc::<Activity>::default();
        let mut first = BusyGuard::new(activity.clone());
        let mut second = BusyGuard::new(activity.clone());
        assert!(first.enter() && first.enter() && second.enter());
        first.leave();
        assert_eq!(activity.while_quiet(|| ()), None);
        first.hold(true);
        assert!(!second.enter());
        second.leave();
        drop(first);
        assert_eq!(activity.while_quiet(|| second.enter()), Some(false));
        assert!(second.enter());
    }
}
