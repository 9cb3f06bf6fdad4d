//! A user of the runtime.

use std::sync::Arc;

use warpbox_device::{Code, Product, Result};

use crate::account::Account;
use crate::context::Context;
use crate::engine::Engine;
use crate::share::Share;
use crate::{Buffer, CudaOptions, DeviceLimits, Limits, Matrix, Module, Usage};

/// One user of a runtime, running one sequential program. Dropping it cancels its work.
pub struct Tenant {
    pub(crate) context: Context,
}

impl Tenant {
    pub(crate) fn new(engine: Arc<Engine>, share: Arc<Share>) -> Self {
        Self { context: Context { engine, account: Arc::new(Account::new(share)) } }
    }

    /// Another program of the same user, with a queue, failures and output of its own. The two share
    /// the quota, the weight and the usage.
    pub fn invocation(&self) -> Self {
        Self::new(self.context.engine.clone(), self.context.account.share.clone())
    }

    pub fn limits(&self) -> &Limits {
        &self.context.account.limits
    }

    /// The quota and the weight change at once, and the rest for later invocations.
    pub fn set_limits(&self, limits: Limits) {
        self.context.account.share.set_limits(limits);
    }

    /// Where its kernels' `printf` goes, in place of standard output. Text is written when the tenant
    /// next waits for anything, on the thread that waits.
    pub fn set_output(&self, sink: impl std::io::Write + Send + 'static) {
        *self.context.account.output.sink.lock() = Box::new(sink);
    }

    pub fn device_limits(&self) -> DeviceLimits {
        DeviceLimits::of(&self.context)
    }

    pub fn usage(&self) -> Usage {
        self.context.account.share.usage()
    }

    /// Whether any of its work has failed, and so may have spoiled some bytes.
    #[doc(hidden)]
    pub fn has_failed(&self) -> bool {
        self.context.account.has_failed.load(std::sync::atomic::Ordering::SeqCst)
    }

    pub async fn zeroed(&self, size: u64) -> Result<Buffer> {
        Buffer::zeroed(&self.context, size).await
    }

    pub async fn buffer_from_bytes(&self, data: &[u8]) -> Result<Buffer> {
        let buffer = self.zeroed(data.len() as u64).await?;
        buffer.write(0, data).await?;
        Ok(buffer)
    }

    /// A view of another invocation's buffer, whose transfers and waits are this one's.
    pub fn adopt(&self, buffer: &Buffer) -> Result<Buffer> {
        buffer.lend_to(&self.context)
    }

    /// Errors call the text `name`.
    pub async fn module_from_ptx(&self, name: &str, ptx: &str) -> Result<Module> {
        Module::from_ptx(&self.context, name, ptx).await
    }

    /// Errors call the source `name`.
    pub async fn module_from_cuda(&self, name: &str, source: &str, options: CudaOptions) -> Result<Module> {
        Module::from_cuda(&self.context, name, source, options).await
    }

    /// Queues `c = alpha * a * b + beta * c`. It waits while the tenant's queue is full, and while code is
    /// loaded for a new kind of product.
    pub async fn gemm(&self, product: Product, a: Matrix<'_>, b: Matrix<'_>, c: Matrix<'_>) -> Result<()> {
        crate::blas::gemm(&self.context, product, [a, b, c]).await
    }

    /// Waits for all its work, and returns the first failure that no call has returned yet.
    pub async fn synchronize(&self) -> Result<()> {
        let account = &self.context.account;
        self.context.until(|| account.is_idle().then_some(())).await;
        account.next_unreported().map_or(Ok(()), Err)
    }

    /// Stops all the work that it has queued. What that may have written is spoiled.
    pub fn cancel(&self) {
        let Context { engine, account } = &self.context;
        if !account.is_idle() {
            engine.cancel(account, &Code::Cancelled.because("the host stopped this work"));
        }
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        self.cancel();
    }
}
