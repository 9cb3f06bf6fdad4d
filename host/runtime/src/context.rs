//! What each of a tenant's handles needs, and the ways in which they wait.

use std::sync::Arc;

use warpbox_device::{Code, Result};

use crate::account::Account;
use crate::engine::Engine;
use crate::job::{Fruit, Promise};

#[derive(Clone)]
pub(crate) struct Context {
    pub engine: Arc<Engine>,
    pub account: Arc<Account>,
}

impl Context {
    /// Waits until `ready` gives a value, which only the retiring of an operation may bring about.
    pub async fn until<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        let watch = |ready: &mut _| {
            self.engine.devices.wires().for_each(|wire| wire.note_wait());
            self.engine.spin(ready)
        };
        match ready().or_else(|| watch(&mut ready)) {
            Some(value) => {
                self.account.output.flush();
                value
            }
            None => self.sleep_until(ready).await,
        }
    }

    /// The same without spinning, for a caller that may have other things to do.
    pub async fn sleep_until<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        let mut is_new = true;
        loop {
            let progress = self.account.progress.notified();
            let value = ready();
            self.account.output.flush();
            if let Some(value) = value {
                return value;
            }
            if std::mem::take(&mut is_new) {
                self.engine.devices.wires().for_each(|wire| wire.note_wait());
            }
            self.engine.rouse();
            progress.await;
        }
    }

    /// Waits until the queue has room for an operation that holds `bytes`.
    pub async fn room(&self, bytes: u64) {
        self.until(|| self.has_room(bytes).then_some(())).await;
    }

    pub fn has_room(&self, bytes: u64) -> bool {
        self.account.is_idle() || (self.account.has_room(bytes) && !self.engine.is_host_full())
    }

    /// Waits for an outcome and takes it. A failure counts as reported.
    pub async fn redeem(&self, promise: &Promise) -> Result<Fruit> {
        let outcome = self.until(|| promise.lock().take()).await;
        outcome.inspect_err(|error| self.account.reported(error))
    }
}

/// Runs slow work, such as parsing, on a thread of its own.
pub(crate) async fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    called_back(|done| warpbox_device::in_background(move || done(work()))).await
}

/// Waits for `start` to call the function that it is given.
pub(crate) async fn called_back<T: Send + 'static>(
    start: impl FnOnce(Box<dyn FnOnce(Result<T>) + Send>),
) -> Result<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    start(Box::new(|result| drop(sender.send(result))));
    receiver
        .await
        .unwrap_or_else(|_| Err(Code::Other.because("a thread of the host failed; its log may say why")))
}
