//! An instance of a function, which takes one request at a time.
//!
//! It is instantiated by its first request. After any request it can be [ended](Instance::end), which is quick, and
//! frees all that its tenant could miss. Dropping it then gives its memory back, which is slow, and so can wait until
//! the response has gone.

use std::sync::Arc;

use http::uri::Scheme;
use http::{Request, Response};
use tokio::sync::oneshot;
use warpbox_runtime::Tenant;
use wasmtime::component::ResourceTable;
use wasmtime::{Store, UpdateDeadline};
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::p2::bindings::Proxy;
use wasmtime_wasi_http::p2::bindings::http::types;
use wasmtime_wasi_http::p2::body::{HostOutgoingBody, StreamContext};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::outbound::Outbound;
use super::{Body, Destination, Environment, Log, Program, Stream, TenantStore};
use crate::memory_limit::MemoryLimit;
use crate::temporary::{Files, TemporaryFolder};
use crate::{GpuContext, GpuContextView, GpuView, store, trap};

/// A guest may hold one of WASI's resources for each so many bytes of its memory limit, since the
/// host keeps up to half as much for a set of headers or a body.
const BYTES_PER_RESOURCE: u64 = 256 << 10;
const RESOURCES: std::ops::RangeInclusive<u64> = 256..=4096;

/// What an instance may use.
pub struct Terms<'a> {
    pub environment: &'a Environment,
    /// An invocation for this instance alone. Its work is cancelled when the instance ends.
    pub tenant: Arc<Tenant>,
    pub tenant_store: Arc<TenantStore>,
    /// The part of the store that is this function's.
    pub scope: u64,
    pub log: Log,
    pub guest_memory: u64,
    pub handles: usize,
    pub outbound: Vec<Destination>,
}

/// Why a call gave no whole response. The log has the details.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Trapped,
    OutOfMemory,
    NoResponse,
}

pub(super) struct Guest {
    wasi: WasiCtx,
    http: WasiHttpCtx,
    outbound: Outbound,
    gpu: GpuContext,
    table: ResourceTable,
    memory: MemoryLimit,
    temporary: TemporaryFolder,
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.outbound, table: &mut self.table, ctx: &mut self.http }
    }
}

impl GpuView for Guest {
    fn gpu(&mut self) -> GpuContextView<'_> {
        GpuContextView { context: &mut self.gpu, table: &mut self.table }
    }
}

impl Guest {
    fn new(terms: Terms) -> wasmtime::Result<Self> {
        let Terms { environment, tenant, tenant_store, scope, log, guest_memory, handles, outbound } = terms;
        tenant.set_output(log.writer(Stream::Kernel));
        let storage =
            store::Storage { tenant, tenant_store, scope, directories: environment.directories.clone() };
        let mut table = ResourceTable::new();
        table.set_max_capacity(
            (guest_memory / BYTES_PER_RESOURCE).clamp(*RESOURCES.start(), *RESOURCES.end()) as usize,
        );
        let memory = MemoryLimit::new(guest_memory);
        Ok(Self {
            wasi: environment.wasi(&log)?,
            http: WasiHttpCtx::new(),
            outbound: Outbound { allowed: outbound, log },
            gpu: GpuContext::of(Arc::new(storage), handles),
            table,
            temporary: TemporaryFolder::new(&memory),
            memory,
        })
    }

    pub(super) fn files(&mut self) -> Files<'_> {
        self.temporary.beside(&mut self.wasi, &mut self.table)
    }

    fn has_unfinished_body(&mut self) -> bool {
        self.table.iter_mut().any(|entry| entry.is::<HostOutgoingBody>())
    }

    /// To wasmtime, a body that is dropped has simply ended. But a guest that exits, returns or is stopped without
    /// finishing one has not sent all of it, and the reader must be told. It hears once the body's stream is gone too.
    fn drop_resources(&mut self) {
        for body in self.table.iter_mut().filter_map(|entry| entry.downcast_mut::<HostOutgoingBody>()) {
            // `abort` takes the body by value, and the table gives it only by reference.
            let (placeholder, _) = HostOutgoingBody::new(StreamContext::Response, None, 1, 1);
            std::mem::replace(body, placeholder).abort();
        }
        self.table = ResourceTable::new();
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.drop_resources();
    }
}

type Answer = Result<Response<Body>, types::ErrorCode>;

pub struct Instance {
    program: Program,
    store: Store<Guest>,
    /// Set while it waits for a request, and can take one.
    proxy: Option<Proxy>,
    is_new: bool,
    log: Log,
}

fn report_stop(log: &Log, error: &wasmtime::Error) -> Failure {
    log.finish();
    log.write(Stream::Host, format!("the function stopped: {}\n", trap::describe(error)).as_bytes());
    Failure::Trapped
}

impl Instance {
    pub fn new(program: &Program, terms: Terms) -> Result<Self, Failure> {
        let log = terms.log.clone();
        let fuel = terms.guest_memory.try_into().unwrap_or(usize::MAX);
        let guest = Guest::new(terms).map_err(|error| report_stop(&log, &error))?;
        let mut store = Store::new(program.proxy.engine(), guest);
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(fuel);
        store.epoch_deadline_callback(|_| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        Ok(Self { program: program.clone(), store, proxy: None, is_new: true, log })
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    /// Whether it returned from its last request in good order. One that leaves WASI's resources behind, as a language
    /// with a lazy collector does, is replaced before it can run out of them.
    pub fn can_go_on(&mut self) -> bool {
        let table = &mut self.store.data_mut().table;
        self.proxy.is_some() && table.iter_mut().count() <= table.max_capacity() / 2
    }

    /// Cancels its work, and drops its buffers, its code and its connections.
    pub fn end(&mut self) {
        self.proxy = None;
        let guest = self.store.data_mut();
        guest.drop_resources();
        guest.gpu.clear();
    }

    /// Runs the guest, and meanwhile `deliver`, which is to send its response on and say whether it was whole. It must
    /// be new, or able to [go on](Self::can_go_on). Dropping the future stops the guest, in a host call too.
    pub async fn handle<F: Future<Output = bool>>(
        &mut self,
        request: Request<Body>,
        deliver: impl FnOnce(Response<Body>) -> F,
    ) -> Result<(), Failure> {
        let log = self.log.clone();
        let (sender, answer) = oneshot::channel::<Answer>();
        let (running, returned) = oneshot::channel::<()>();
        let delivery = async {
            let answer = tokio::select! {
                biased;
                answer = answer => answer.ok(),
                _ = returned => None,
            };
            let problem = match answer {
                Some(Ok(response)) if response.status().is_informational() => "set a status below 200".into(),
                Some(Ok(response)) => {
                    if deliver(response).await {
                        return Ok(());
                    }
                    "did not finish the body of its response".into()
                }
                Some(Err(error)) => format!("answered with an error: {error}"),
                None => "set no response".into(),
            };
            log.write(Stream::Host, format!("the function {problem}\n").as_bytes());
            Err(Failure::NoResponse)
        };
        let guest = async {
            let _running = running;
            self.run(request, sender).await
        };
        // The guest is asked first, since a trap is the better reason for a body that broke off.
        tokio::try_join!(biased; guest, delivery).map(drop)
    }

    async fn run(&mut self, request: Request<Body>, answer: oneshot::Sender<Answer>) -> Result<(), Failure> {
        let Self { program, store, proxy, is_new, log } = self;
        debug_assert!(*is_new || proxy.is_some(), "an instance that was stopped takes no request");
        *is_new = false;
        let _ticking = program.ticker.run();
        store.set_epoch_deadline(1);
        let ended = async {
            let is_secure = request.uri().scheme() == Some(&Scheme::HTTPS);
            let scheme = if is_secure { types::Scheme::Https } else { types::Scheme::Http };
            let request = store.data_mut().http().new_incoming_request(scheme, request)?;
            let out = store.data_mut().http().new_response_outparam(answer)?;
            let handler = match proxy.take() {
                Some(handler) => handler,
                None => program.proxy.instantiate_async(&mut *store).await?,
            };
            handler.wasi_http_incoming_handler().call_handle(&mut *store, request, out).await?;
            *proxy = Some(handler);
            wasmtime::error::Ok(())
        };
        let ended = ended.await;
        let guest = store.data_mut();
        if guest.has_unfinished_body() {
            guest.drop_resources();
            *proxy = None;
        }
        guest.gpu.recording = None;
        match ended {
            Err(error) if !matches!(error.downcast_ref(), Some(I32Exit(0))) => {
                let failure = report_stop(log, &error);
                Err(if guest.memory.was_reached { Failure::OutOfMemory } else { failure })
            }
            _ => {
                guest.memory.was_reached = false;
                Ok(())
            }
        }
    }
}
