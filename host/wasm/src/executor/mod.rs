//! Runs guests, and shares the host's processors among their tenants by weight.
//!
//! A *turn* is one poll of a guest's task. Most end within a millisecond, when the epoch ticks, but a
//! guest can make one as long as it likes: with a huge `memory.copy`, a large proof or a slow read. So
//! the pool does not have a fixed number of threads. It keeps this invariant instead:
//!
//! > While some tenant has a task ready, and fewer turns running than there are cores, every core has a
//! > turn that is not overdue, or a thread is on its way to start one.
//!
//! A turn is *overdue* once it has outlasted [`LONG_TURN`] and its tenant's share. It keeps its thread,
//! but another thread starts beside it. The [`queue`] says whose task goes next.
//!
//! Threads start when they are needed, and those beyond one for each core end when idle. Timers and
//! sockets stay with tokio, whose own threads so never run a guest.

mod queue;

use std::cell::RefCell;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Poll;
use std::thread::{self, Thread, ThreadId};
use std::time::{Duration, Instant};

use async_task::{Runnable, ScheduleInfo, WithInfo};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use warpbox_runtime::{Interrupt, poll_on_this_thread, with_processor_time};

use self::queue::{FairQueue, LaneId};

/// Longer than any ordinary turn: a tick of the epoch, and the 2 ms for which a wait watches a GPU.
const LONG_TURN: Duration = Duration::from_millis(3);
/// How long a thread that is not needed waits for work before it ends, as in tokio's blocking pool.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// Before it sleeps, a thread watches for work for this long. Waking one takes a system call and tens of
/// microseconds, which is as long as the wait of a guest whose kernel is short.
const LINGER: Duration = Duration::from_micros(500);
/// At most one thread for so many cores does that.
const CORES_PER_LINGERER: usize = 4;
/// How often a blocked thread looks at its interrupt.
const INTERRUPT_POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How many names a tenant may be resolving. Each blocks one of the 512 threads that tokio keeps for all.
const MAX_LOOKUPS: usize = 8;
/// How many outgoing connections a tenant may have: four for each request that it may run by default.
const MAX_CONNECTIONS: usize = 256;

/// The threads that guests run on. Clones share them.
#[derive(Clone)]
pub struct Executor(Arc<Pool>);

/// One tenant's way into an [`Executor`]. Clones share its turns.
#[derive(Clone)]
pub struct Lane(Arc<OpenLane>);

struct OpenLane {
    pool: Arc<Pool>,
    id: LaneId,
    lookups: Arc<Semaphore>,
    connections: Arc<Semaphore>,
}

struct Pool {
    cores: usize,
    tokio: tokio::runtime::Handle,
    state: Mutex<State>,
}

struct State {
    queue: FairQueue<Runnable>,
    turns: Vec<Turn>,
    /// The last went to sleep most recently, so its caches are the warmest.
    sleepers: Vec<Arc<Sleeper>>,
    /// How many of those are still awake.
    lingerers: usize,
    threads: usize,
    /// Whether a thread has been woken or started, and has yet to look at the queue.
    is_thread_coming: bool,
    /// Whether a thread is waiting for a turn to become overdue.
    has_watcher: bool,
}

struct Sleeper {
    thread: Thread,
    is_called: AtomicBool,
}

struct Turn {
    thread: ThreadId,
    lane: LaneId,
    began: Instant,
}

thread_local! {
    /// The pool and the lane of the turn that this thread is running.
    static CURRENT_TURN: RefCell<Option<(Arc<Pool>, LaneId)>> = const { RefCell::new(None) };
}

tokio::task_local! {
    static CURRENT_LANE: Lane;
}

impl Executor {
    /// Its tasks may use `tokio`'s timers and sockets.
    pub fn new(tokio: tokio::runtime::Handle) -> Self {
        Self::with_cores(tokio, thread::available_parallelism().map_or(1, usize::from))
    }

    fn with_cores(tokio: tokio::runtime::Handle, cores: usize) -> Self {
        let state = State {
            queue: FairQueue::new(cores),
            turns: Vec::new(),
            sleepers: Vec::new(),
            lingerers: 0,
            threads: 0,
            is_thread_coming: false,
            has_watcher: false,
        };
        Self(Arc::new(Pool { cores, tokio, state: Mutex::new(state) }))
    }

    pub fn open_lane(&self) -> Lane {
        let id = self.0.state.lock().queue.open_lane();
        Lane(Arc::new(OpenLane {
            pool: self.0.clone(),
            id,
            lookups: Arc::new(Semaphore::new(MAX_LOOKUPS)),
            connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
        }))
    }
}

impl Lane {
    /// The lane of the task that calls this.
    pub(crate) fn current() -> Option<Self> {
        CURRENT_LANE.try_with(Self::clone).ok()
    }

    /// Waits until the tenant may resolve one more name.
    pub(crate) async fn lookup_permit(&self) -> OwnedSemaphorePermit {
        self.0.lookups.clone().acquire_owned().await.expect("it is never closed")
    }

    /// Waits until the tenant may open one more connection.
    pub(crate) async fn connection_permit(&self) -> OwnedSemaphorePermit {
        self.0.connections.clone().acquire_owned().await.expect("it is never closed")
    }

    pub fn set_weight(&self, weight: u32) {
        self.0.pool.state.lock().queue.set_weight(self.0.id, weight);
    }

    /// Runs `task` until it ends, or until the result is dropped without being detached. A panic ends
    /// that task alone.
    pub fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> async_task::Task<T> {
        let task = CURRENT_LANE.scope(self.clone(), task);
        let lane = self.0.clone();
        let schedule = move |runnable: Runnable, info: ScheduleInfo| {
            let mut state = lane.pool.state.lock();
            state.queue.push(lane.id, runnable);
            // Otherwise this is the thread that ran it, which is about to look at the queue.
            if !info.woken_while_running {
                lane.pool.call_thread(&mut state);
            }
        };
        let builder = async_task::Builder::new().propagate_panic(true);
        let (runnable, task) = builder.spawn(|()| task, WithInfo(schedule));
        runnable.schedule();
        task
    }
}

impl Drop for OpenLane {
    fn drop(&mut self) {
        self.pool.state.lock().queue.close_lane(self.id);
    }
}

impl Pool {
    /// Restores the invariant after a task has become ready, or a turn has ended.
    fn call_thread(self: &Arc<Self>, state: &mut State) {
        if !state.queue.has_ready() || state.is_thread_coming {
            return;
        }
        if state.has_watcher && state.wait_for_core(self.cores).is_some() {
            return;
        }
        if let Some(sleeper) = state.sleepers.pop() {
            sleeper.is_called.store(true, SeqCst);
            sleeper.thread.unpark();
        } else {
            let pool = self.clone();
            if let Err(error) = thread::Builder::new().name("warpbox-guests".into()).spawn(|| pool.work()) {
                tracing::warn!("guests wait longer, since no thread can be started: {error}");
                return;
            }
            state.threads += 1;
        }
        state.is_thread_coming = true;
    }

    /// The life of one thread.
    fn work(self: Arc<Self>) {
        let _tokio = self.tokio.enter();
        let mut state = self.state.lock();
        state.is_thread_coming = false;
        loop {
            let wait = state.wait_for_core(self.cores);
            if wait.is_none()
                && let Some((lane, runnable)) = state.queue.start()
            {
                self.take_turn(&mut state, lane, runnable);
            } else if let Some(wait) = wait
                && state.queue.has_ready()
                && !state.has_watcher
            {
                state.has_watcher = true;
                // A tenant that is further behind may become ready meanwhile.
                MutexGuard::unlocked(&mut state, || thread::sleep(wait.min(LONG_TURN)));
                state.has_watcher = false;
            } else if !self.sleep(&mut state) {
                state.threads -= 1;
                return;
            }
        }
    }

    fn take_turn(self: &Arc<Self>, state: &mut MutexGuard<State>, lane: LaneId, runnable: Runnable) {
        state.turns.push(Turn { thread: thread::current().id(), lane, began: Instant::now() });
        self.call_thread(state);
        CURRENT_TURN.set(Some((self.clone(), lane)));
        let (_, used) = MutexGuard::unlocked(state, || with_processor_time(|| runnable.run()));
        CURRENT_TURN.set(None);
        state.end_turn(lane, used);
    }

    /// Returns whether this thread was called. If not, it is not needed any more.
    fn sleep(&self, state: &mut MutexGuard<State>) -> bool {
        let this = Arc::new(Sleeper { thread: thread::current(), is_called: AtomicBool::new(false) });
        let since = Instant::now();
        state.sleepers.push(this.clone());
        if state.lingerers < self.cores / CORES_PER_LINGERER {
            state.lingerers += 1;
            MutexGuard::unlocked(state, || {
                while !this.is_called.load(SeqCst) && since.elapsed() < LINGER {
                    std::hint::spin_loop();
                }
            });
            state.lingerers -= 1;
        }
        while let Some(index) = state.sleepers.iter().rposition(|sleeper| Arc::ptr_eq(sleeper, &this)) {
            if state.threads <= self.cores {
                MutexGuard::unlocked(state, thread::park);
            } else if let Some(left) = KEEP_ALIVE.checked_sub(since.elapsed()) {
                MutexGuard::unlocked(state, || thread::park_timeout(left));
            } else {
                state.sleepers.remove(index);
                return false;
            }
        }
        state.is_thread_coming = false;
        true
    }
}

impl State {
    /// `None` if a turn may start now. Otherwise, how soon one of those that hold the cores is overdue.
    fn wait_for_core(&self, cores: usize) -> Option<Duration> {
        if self.turns.len() < cores {
            return None;
        }
        let now = Instant::now();
        let time_left = |turn: &Turn| {
            self.queue.entitlement(turn.lane).max(LONG_TURN).checked_sub(now.duration_since(turn.began))
        };
        let not_overdue = self.turns.iter().filter_map(time_left);
        if not_overdue.clone().count() < cores { None } else { not_overdue.min() }
    }

    fn end_turn(&mut self, lane: LaneId, used: Duration) {
        let this = thread::current().id();
        self.turns.retain(|turn| turn.thread != this);
        self.queue.stop(lane, used);
    }
}

/// Waits for a future in a place that cannot yield. Gives `None` if `interrupt` is raised first.
///
/// On an executor's thread, a long wait does not count among its tenant's turns.
pub(crate) fn block_on<T>(future: impl Future<Output = T>, interrupt: &Interrupt) -> Option<T> {
    let mut future = pin!(future);
    while !interrupt.is_raised() {
        if let Poll::Ready(result) = poll_on_this_thread(future.as_mut()) {
            return Some(result);
        }
        let since = Instant::now();
        thread::park_timeout(LONG_TURN);
        if since.elapsed() >= LONG_TURN {
            outside_turn(|| thread::park_timeout(INTERRUPT_POLL_INTERVAL));
        }
    }
    None
}

/// Suspends this thread's turn, if it has one, for as long as `wait` takes.
fn outside_turn(wait: impl FnOnce()) {
    let Some((pool, lane)) = CURRENT_TURN.with_borrow(Clone::clone) else { return wait() };
    let mut state = pool.state.lock();
    state.end_turn(lane, Duration::ZERO);
    pool.call_thread(&mut state);
    MutexGuard::unlocked(&mut state, wait);
    state.queue.resume(lane);
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    fn with_one_core(test: impl FnOnce(Executor)) {
        let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
        test(Executor::with_cores(tokio.handle().clone(), 1));
    }

    fn is_served(lane: &Lane) -> bool {
        let (ran, has_run) = channel();
        lane.spawn(async move { ran.send(()) }).detach();
        has_run.recv_timeout(PATIENCE).is_ok()
    }

    #[test]
    fn a_turn_that_never_ends_holds_up_no_other_tenant() {
        with_one_core(|executor| {
            let (release, released) = channel::<()>();
            let (began, has_begun) = channel();
            executor.open_lane().spawn(async move { (began.send(()), released.recv()) }).detach();
            has_begun.recv().unwrap();
            assert!(is_served(&executor.open_lane()));
            drop(release);
        });
    }

    #[test]
    fn a_blocked_wait_holds_up_not_even_its_own_tenant_and_can_be_interrupted() {
        with_one_core(|executor| {
            let lane = executor.open_lane();
            let interrupt = Interrupt::default();
            let watched = interrupt.clone();
            let (ended, has_ended) = channel();
            lane.spawn(async move { ended.send(block_on(std::future::pending::<()>(), &watched)) }).detach();
            assert!(is_served(&lane));
            interrupt.raise();
            assert_eq!(has_ended.recv_timeout(PATIENCE), Ok(None));
        });
    }

    #[test]
    fn a_panic_ends_only_its_task() {
        with_one_core(|executor| {
            let lane = executor.open_lane();
            lane.spawn(async { panic!("as asked") }).detach();
            assert!(is_served(&lane));
        });
    }
}
