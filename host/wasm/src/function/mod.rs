//! `wasi:http` functions, and their instances. Internal to Warpbox: this API may
//! change in any release.

mod engine;
mod environment;
mod epoch;
mod instance;
mod log;
mod outbound;

use std::sync::Arc;

use warpbox_compile::Cache;
pub use warpbox_model::Residency;
use warpbox_runtime::{Code, Error, Result};
use wasmtime::component::{Component, Linker};
use wasmtime_wasi_http::p2::bindings::ProxyPre;
pub use wasmtime_wasi_http::{Error as BodyError, WasiBody as Body};

pub use self::environment::{Environment, Grant};
pub use self::instance::{Failure, Instance, Terms};
pub use self::log::{Log, Stream};
pub use self::outbound::Destination;
use self::{epoch::Ticker, instance::Guest};
use crate::component;
pub use crate::component::check_preamble;
pub use crate::executor::{Executor, Lane};
pub use crate::store::{FileHashes, TenantStore};
use crate::trap::internal;

/// For the path of a function's file, in bytes.
pub const MAX_PATH: usize = crate::store::MAX_NAME;

/// Compiles and links functions.
pub struct Host {
    linker: Linker<Guest>,
    ticker: Arc<Ticker>,
}

/// A linked component, ready to be instantiated.
#[derive(Clone)]
pub struct Program {
    proxy: ProxyPre<Guest>,
    ticker: Arc<Ticker>,
}

impl Host {
    /// For up to so many instances at once.
    pub fn new(instances: usize) -> Result<Self> {
        let engine = engine::start(instances.try_into().unwrap_or(u32::MAX)).map_err(internal)?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)
            .and_then(|()| wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker))
            .and_then(|()| crate::temporary::add_to_linker(&mut linker, Guest::files))
            .and_then(|()| crate::add_to_linker(&mut linker))
            .map_err(internal)?;
        Ok(Self { linker, ticker: Arc::new(Ticker::start(engine).map_err(internal)?) })
    }

    /// Compiles a component, and checks its imports and exports. The time and the memory that this
    /// takes are the component's to choose, so call it in a process that can be killed.
    pub fn precompile(&self, wasm: &[u8]) -> Result<Vec<u8>> {
        let compiled = component::precompile(self.linker.engine(), wasm)?;
        let too_large = |error: Error| {
            Code::Unsupported
                .because(format!("the component is beyond what a function may be: {}", error.message()))
        };
        self.link(&component::load(self.linker.engine(), &compiled).map_err(too_large)?)?;
        Ok(compiled)
    }

    /// Loads the component with this hash. If the cache lacks it, `build` must return what
    /// [`Self::precompile`] made of it, since that is run as native code.
    pub fn load<E: From<Error>>(
        &self,
        cache: &Cache,
        hash: &[u8],
        build: impl FnOnce() -> std::result::Result<Vec<u8>, E>,
    ) -> std::result::Result<Program, E> {
        let engine = self.linker.engine();
        let compiled = cache.get_or_build(component::key(engine, "function", hash), build)?;
        Ok(self.link(&component::load(engine, &compiled)?)?)
    }

    fn link(&self, component: &Component) -> Result<Program> {
        let linked = crate::instantiate_pre(&self.linker, component).map_err(|error| {
            Code::Unsupported
                .because(format!("the function needs more than WASI 0.2, wasi:nn@0.2.0-rc-2024-10-28 and warpbox:gpu@0.1.0: {error:#}"))
        })?;
        let proxy = ProxyPre::new(linked).map_err(|error| {
            Code::InvalidArgument.because(format!(
                "the component is not an HTTP function ({error:#}); export `wasi:http/incoming-handler`, or use `warpbox run` for a program with a `main`"
            ))
        })?;
        Ok(Program { proxy, ticker: self.ticker.clone() })
    }
}
