//! A tenant: its queue, its share of memory, and the failures that it has not heard of.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Notify;
use warpbox_device::{Code, Error, Result};
use warpbox_sched::{Access, Op, OpId, Outcome};

use crate::engine::Engine;
use crate::job::{Fruit, Job, Promise, Task};
use crate::output::Output;
use crate::{Buffer, CudaOptions, DeviceLimits, Limits, Module};

/// Guests are told no more than this, so that their compilers emit what the guard accepts.
const MAX_CAPABILITY: u32 = 80;
pub(crate) const MAX_THREADS_PER_BLOCK: u32 = 1024;
/// Later failures still spoil what they wrote; they are only left out of `synchronize`.
const MAX_UNREPORTED: usize = 1024;
/// An operation that takes this many entries to track counts as one more in the queue.
const WEIGHT_PER_PLACE: usize = 128;

/// One user of a runtime. Dropping it cancels its work.
pub struct Tenant {
    context: Context,
}

/// What each of a tenant's handles needs.
#[derive(Clone)]
pub(crate) struct Context {
    pub engine: Arc<Engine>,
    pub account: Arc<Account>,
}

pub(crate) struct Account {
    pub limits: Limits,
    queued_places: AtomicUsize,
    queued_bytes: AtomicU64,
    /// Memory that its buffers hold, and the part of that which only queued work still holds.
    pub memory: AtomicU64,
    pub leaving: AtomicU64,
    pub modules: AtomicUsize,
    unreported: Mutex<BTreeMap<OpId, Error>>,
    output: Output,
    /// Told whenever an operation retires.
    progress: Notify,
}

impl Tenant {
    pub(crate) fn new(engine: Arc<Engine>, limits: Limits) -> Self {
        let (queued_places, queued_bytes, memory, leaving, modules, unreported, progress) =
            Default::default();
        let output = Output::new(limits.printf_output);
        let account = Account {
            limits,
            output,
            queued_places,
            queued_bytes,
            memory,
            leaving,
            modules,
            unreported,
            progress,
        };
        Self { context: Context { engine, account: Arc::new(account) } }
    }

    pub fn limits(&self) -> &Limits {
        &self.context.account.limits
    }

    /// Where its kernels' `printf` goes, in place of standard output. Text is written when the tenant
    /// next waits for anything, on the thread that waits.
    pub fn set_output(&self, sink: impl std::io::Write + Send + 'static) {
        *self.context.account.output.sink.lock() = Box::new(sink);
    }

    pub fn device_limits(&self) -> DeviceLimits {
        self.context.device_limits()
    }

    /// The bytes that count towards its quota.
    pub fn memory_in_use(&self) -> u64 {
        self.context.account.memory.load(SeqCst)
    }

    pub async fn zeroed(&self, size: u64) -> Result<Buffer> {
        Buffer::zeroed(&self.context, size).await
    }

    pub async fn buffer_from_bytes(&self, data: &[u8]) -> Result<Buffer> {
        let buffer = Buffer::unwritten(&self.context, data.len() as u64).await?;
        buffer.write(0, data).await?;
        Ok(buffer)
    }

    /// Errors call the text `name`.
    pub async fn module_from_ptx(&self, name: &str, ptx: &str) -> Result<Module> {
        Module::from_ptx(&self.context, name, ptx).await
    }

    /// Errors call the source `name`.
    pub async fn module_from_cuda(&self, name: &str, source: &str, options: CudaOptions) -> Result<Module> {
        Module::from_cuda(&self.context, name, source, options).await
    }

    /// Waits for all its work, and returns the first failure that no call has returned yet.
    pub async fn synchronize(&self) -> Result<()> {
        self.context.drained().await;
        self.context.account.unreported.lock().pop_first().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Stops all the work that it has queued. What that may have written is spoiled.
    pub fn cancel(&self) {
        let Context { engine, account } = &self.context;
        if account.queued_places.load(SeqCst) > 0 {
            engine.cancel(account, &Code::Cancelled.because("the host stopped this work"));
        }
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl Context {
    pub fn device_limits(&self) -> DeviceLimits {
        let (info, limits) = (self.engine.device.info(), &self.account.limits);
        DeviceLimits {
            compute_capability: info.capability.min(MAX_CAPABILITY),
            multiprocessors: info.multiprocessors,
            max_threads_per_block: MAX_THREADS_PER_BLOCK,
            max_shared_bytes: info.max_shared_bytes,
            memory_quota_bytes: limits.gpu_memory.unwrap_or(info.memory_bytes),
            kernel_timeout: limits.kernel_timeout,
            dedicated: false,
            accelerated: info.accelerated,
        }
    }

    /// Waits until `ready` gives a value, which only the retiring of an operation may bring about.
    pub async fn until<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        match ready().or_else(|| self.engine.spin(&mut ready)) {
            Some(value) => {
                self.account.output.flush();
                value
            }
            None => self.sleep_until(ready).await,
        }
    }

    /// The same without spinning, for a caller that may have other things to do.
    pub async fn sleep_until<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        loop {
            let progress = self.account.progress.notified();
            let value = ready();
            self.account.output.flush();
            if let Some(value) = value {
                return value;
            }
            progress.await;
        }
    }

    pub async fn drained(&self) {
        self.until(|| (self.account.queued_places.load(SeqCst) == 0).then_some(())).await;
    }

    /// Waits until the queue has room for an operation that holds `bytes`.
    pub async fn room(&self, bytes: u64) {
        let Account { limits, queued_places, queued_bytes, .. } = &*self.account;
        let has_room = || {
            let (places, held) = (queued_places.load(SeqCst), queued_bytes.load(SeqCst));
            places == 0
                || (places < limits.queued_operations && (held == 0 || held + bytes <= limits.queued_bytes))
        };
        self.until(|| has_room().then_some(())).await;
    }

    /// Queues an operation. Wait for [`Self::room`] first.
    pub fn submit(&self, task: Task, accesses: SmallVec<[Access; 3]>, promise: Option<Promise>) {
        let time_limit = matches!(task, Task::Launch { .. }).then_some(self.account.limits.kernel_timeout);
        let held_bytes = match &task {
            Task::Transfer(Some(warpbox_device::Work::Upload { from, .. })) => from.range.len() as u64,
            _ => 0,
        };
        let (parts, account) = (task.parts(), self.account.clone());
        let work = Job { account, task, held_bytes, promise, fruit: Fruit::default() };
        self.engine.submit(Op { accesses, parts, time_limit, work });
    }

    /// Queues an operation whose outcome someone wants.
    pub fn promise(&self, task: Task, accesses: SmallVec<[Access; 3]>) -> Promise {
        let promise = Promise::default();
        self.submit(task, accesses, Some(promise.clone()));
        promise
    }

    /// Waits for an outcome and takes it. A failure counts as reported.
    pub async fn redeem(&self, promise: &Promise) -> Result<Fruit> {
        let outcome = self.until(|| promise.lock().take()).await;
        outcome.inspect_err(|error| self.account.reported(error))
    }

    /// Runs slow work, such as parsing, on a thread of its own.
    pub async fn in_background<T: Send + 'static>(
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        Self::called_back(|done| warpbox_device::in_background(move || done(work()))).await
    }

    /// Waits for `start` to call the function that it is given.
    pub async fn called_back<T: Send + 'static>(
        start: impl FnOnce(Box<dyn FnOnce(Result<T>) + Send>),
    ) -> Result<T> {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        start(Box::new(|result| drop(sender.send(result))));
        receiver
            .await
            .unwrap_or_else(|_| Err(Code::Other.because("a thread of the host failed; its log may say why")))
    }
}

fn places(weight: usize) -> usize {
    1 + weight / WEIGHT_PER_PLACE
}

impl Account {
    pub fn queued(&self, weight: usize, bytes: u64) {
        self.queued_places.fetch_add(places(weight), SeqCst);
        self.queued_bytes.fetch_add(bytes, SeqCst);
    }

    pub fn retired(&self, op: OpId, mut job: Job, weight: usize, outcome: Outcome<Error>) {
        // What ran on spoiled bytes must not show them.
        if let Task::Launch { launch, kernel, .. } = &job.task
            && !job.fruit.printed.records.is_empty()
            && !matches!(outcome, Outcome::Inherited(_))
        {
            self.output.add(kernel.clone(), launch.data, std::mem::take(&mut job.fruit.printed));
        }
        if let Outcome::Failed(error) = &outcome {
            let mut unreported = self.unreported.lock();
            // A lost device fails much with one error, which is reported once.
            if unreported.len() < MAX_UNREPORTED && !unreported.values().any(|other| other == error) {
                unreported.insert(op, error.clone());
            }
        }
        if let Some(promise) = job.promise {
            *promise.lock() = Some(outcome.error().map_or(Ok(job.fruit), |error| Err(error.clone())));
        }
        self.queued_bytes.fetch_sub(job.held_bytes, SeqCst);
        self.queued_places.fetch_sub(places(weight), SeqCst);
        self.progress.notify_waiters();
    }

    pub fn reported(&self, error: &Error) {
        self.unreported.lock().retain(|_, other| other != error);
    }
}
