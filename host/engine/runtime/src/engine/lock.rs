//! The engine's lock. Waking a thread takes a system call, so that is put off until the lock is free.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::MutexGuard;

use super::{Engine, State};

/// A caller tries for the lock this often before it sleeps: some tens of microseconds, which is what waking costs.
const LOCK_TRIES: usize = 1000;

pub(crate) struct Locked<'a> {
    engine: &'a Engine,
    /// Taken only when it is dropped.
    guard: Option<MutexGuard<'a, State>>,
}

impl Engine {
    pub fn state(&self) -> Locked<'_> {
        let tries = if self.max_spinners > 1 { LOCK_TRIES } else { 0 };
        for _ in 0..tries {
            match self.try_state() {
                Some(state) => return state,
                None => std::hint::spin_loop(),
            }
        }
        Locked { engine: self, guard: Some(self.state.lock()) }
    }

    pub(super) fn try_state(&self) -> Option<Locked<'_>> {
        Some(Locked { engine: self, guard: Some(self.state.try_lock()?) })
    }
}

impl Locked<'_> {
    /// Lets others have the lock while `work` runs.
    pub fn unlocked<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.release();
        let result = work();
        self.guard = self.engine.state().guard.take();
        result
    }

    fn release(&mut self) {
        let Some(mut state) = self.guard.take() else { return };
        if !state.is_memory_sound() {
            self.engine.has_lost_bytes.store(true, SeqCst);
        }
        let progressed = std::mem::take(&mut state.progressed);
        drop(state);
        for invocation in progressed {
            invocation.progress.notify_waiters();
        }
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.release();
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.guard.as_ref().expect("it is held")
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        self.guard.as_mut().expect("it is held")
    }
}
