//! Opens devices, and makes tenants on them.

use std::sync::Arc;

use warpbox_compile::{Cache, Compiler};
use warpbox_device::{Device, Error, Notify, Result};

use crate::devices::Devices;
use crate::engine::Engine;
use crate::signal::Signal;
use crate::tenant_state::TenantState;
use crate::{Config, Limits, Stats, Tenant};

/// Devices with their scheduler. Clones share them, and they close with the last thing that was made
/// from it.
#[derive(Clone)]
pub struct Runtime {
    /// Taken only when it is dropped.
    engine: Option<Arc<Engine>>,
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if let Some(engine) = self.engine.take() {
            engine.drop_on_this_thread();
        }
    }
}

impl Runtime {
    /// Put [`CUDA_ENVIRONMENT`](crate::CUDA_ENVIRONMENT) in the environment first, or independent
    /// kernels may queue behind one another.
    pub fn new(config: &Config) -> Result<Self> {
        Self::start(config, |compiler, notify| Devices::open(config, compiler, notify))
    }

    #[doc(hidden)]
    pub fn with_devices(
        config: &Config,
        open: impl FnOnce(Notify) -> Result<Vec<Box<dyn Device>>>,
    ) -> Result<Self> {
        Self::start(config, |_, notify| Devices::new(vec![open(notify.clone())?]))
    }

    fn start(config: &Config, open: impl FnOnce(&Arc<Compiler>, &Notify) -> Result<Devices>) -> Result<Self> {
        let signal = Arc::new(Signal::default());
        let compiler = Arc::new(config.compiler());
        let listener = signal.clone();
        let devices = open(&compiler, &(Arc::new(move || listener.raise_unless_watched()) as Notify))?;
        Ok(Self { engine: Some(Engine::start(devices, compiler, signal, config)?) })
    }

    /// The memory of all its devices together.
    #[doc(hidden)]
    pub fn memory_bytes(&self) -> u64 {
        self.engine().devices.memory_bytes()
    }

    fn engine(&self) -> &Arc<Engine> {
        self.engine.as_ref().expect("it has not been dropped")
    }

    /// A new tenant, as its first invocation.
    pub fn tenant(&self, limits: Limits) -> Tenant {
        self.named_tenant("", limits)
    }

    /// One that [`Self::loss`] can name.
    pub fn named_tenant(&self, name: &str, limits: Limits) -> Tenant {
        Tenant::new(self.engine().clone(), Arc::new(TenantState::new(name, limits)))
    }

    /// Why a device was first lost, if any was, and the tenant whose kernel is the likely cause.
    pub fn loss(&self) -> Option<(Error, Option<String>)> {
        let state = self.engine().state();
        state.loss.as_ref().map(|loss| (loss.error.clone(), loss.culprit.clone()))
    }

    /// Work is likely to come soon, so the devices' threads had better wake now.
    #[doc(hidden)]
    pub fn expect_work(&self) {
        for device in self.devices() {
            device.expect_work();
        }
    }

    /// Whether no buffer and no work is left, on any device.
    #[doc(hidden)]
    pub fn is_empty(&self) -> bool {
        self.engine().state().fleet.is_empty()
    }

    pub fn stats(&self) -> Stats {
        let mut stats = self.engine().state().stats.clone();
        for totals in self.engine().devices.wires().map(|wire| wire.totals()) {
            stats.wire_bytes_sent += totals.sent;
            stats.wire_bytes_received += totals.received;
            stats.round_trips += totals.round_trips;
        }
        stats
    }

    #[doc(hidden)]
    pub fn devices(&self) -> impl Iterator<Item = &dyn Device> {
        self.engine().devices.iter().map(|device| &**device)
    }

    /// What ran when, as JSON for Perfetto. `None` unless [`Config::record`] is set.
    pub fn trace(&self) -> Option<String> {
        self.engine().state().recorder.as_ref().map(|recorder| recorder.trace(&self.engine().devices))
    }

    /// What depended on what, as DOT for Graphviz. `None` unless [`Config::record`] is set.
    pub fn graph(&self) -> Option<String> {
        self.engine().state().recorder.as_ref().map(|recorder| recorder.graph())
    }

    #[doc(hidden)]
    pub fn cache(&self) -> &Cache {
        &self.engine().compiler.cache
    }
}
