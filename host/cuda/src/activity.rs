//! Whether any kernel runs on a GPU, in any of its partitions. Loading code and freeing memory wait
//! for every kernel, so they are done only while none runs, and no launch starts meanwhile.
//! Making a graph sometimes waits too, so a second of these counts only kernels that are not brief.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// In place of a count, while someone makes use of the quiet.
const RESERVED: usize = usize::MAX;

#[derive(Default)]
pub(crate) struct Activity {
    /// How many workers have launches on the GPU.
    busy: AtomicUsize,
    /// How many ask that no launch be started.
    holding: AtomicUsize,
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
        self.busy.compare_exchange(0, RESERVED, SeqCst, SeqCst).ok().map(|_| Reservation(self))
    }
}

pub(crate) struct Reservation(Arc<Activity>);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.busy.store(0, SeqCst);
    }
}

/// One worker's part in the activity. Dropping it withdraws that.
pub(crate) struct Presence {
    activity: Arc<Activity>,
    is_busy: bool,
    is_holding: bool,
}

impl Presence {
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
        match (std::mem::replace(&mut self.is_holding, holds), holds) {
            (false, true) => _ = self.activity.holding.fetch_add(1, SeqCst),
            (true, false) => _ = self.activity.holding.fetch_sub(1, SeqCst),
            _ => {}
        }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.leave();
        self.hold(false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quiet_and_launches_exclude_each_other_across_workers() {
        let activity = Arc::<Activity>::default();
        let [mut first, mut second] = [(); 2].map(|()| Presence::new(activity.clone()));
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
