//! One request, in an instance of its own.

use std::sync::Arc;

use http::uri::Scheme;
use http::{Request, Response};
use tokio::sync::oneshot;
use warpbox_runtime::Tenant;
use wasmtime::component::ResourceTable;
use wasmtime::{Store, UpdateDeadline};
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView};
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

/// What one request may use.
pub struct Call<'a> {
    pub environment: &'a Environment,
    /// An invocation for this request alone. Its work is cancelled when the call ends.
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
    fn new(call: Call) -> wasmtime::Result<Self> {
        let Call { environment, tenant, tenant_store, scope, log, guest_memory, handles, outbound } = call;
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
            gpu: GpuContext::of(storage, handles),
            table,
            temporary: TemporaryFolder::new(&memory),
            memory,
        })
    }

    pub(super) fn files(&mut self) -> Files<'_> {
        self.temporary.beside(&mut self.wasi, &mut self.table)
    }
}

/// To wasmtime, a body that is dropped with its store has simply ended. But a guest that exits, returns or
/// is stopped without finishing one has not sent all of it, and the reader must be told.
impl Drop for Guest {
    fn drop(&mut self) {
        for body in self.table.iter_mut().filter_map(|entry| entry.downcast_mut::<HostOutgoingBody>()) {
            // `abort` takes the body by value, and the table gives it only by reference.
            let (placeholder, _) = HostOutgoingBody::new(StreamContext::Response, None, 1, 1);
            std::mem::replace(body, placeholder).abort();
        }
    }
}

type Answer = Result<Response<Body>, types::ErrorCode>;

impl Program {
    /// Runs the guest, and meanwhile `deliver`, which is to send its response on and say whether it
    /// was whole. Dropping the future stops the guest, in a host call too.
    pub async fn call<F: Future<Output = bool>>(
        &self,
        call: Call<'_>,
        request: Request<Body>,
        deliver: impl FnOnce(Response<Body>) -> F,
    ) -> Result<(), Failure> {
        let log = call.log.clone();
        let (sender, answer) = oneshot::channel::<Answer>();
        let delivery = async {
            let problem = match answer.await {
                Ok(Ok(response)) if response.status().is_informational() => "set a status below 200".into(),
                Ok(Ok(response)) => {
                    if deliver(response).await {
                        return Ok(());
                    }
                    "did not finish the body of its response".into()
                }
                Ok(Err(error)) => format!("answered with an error: {error}"),
                Err(_) => "set no response".into(),
            };
            log.write(Stream::Host, format!("the function {problem}\n").as_bytes());
            Err(Failure::NoResponse)
        };
        // The guest is asked first, since a trap is the better reason for a body that broke off.
        tokio::try_join!(biased; self.run(call, request, sender), delivery).map(drop)
    }

    async fn run(
        &self,
        call: Call<'_>,
        request: Request<Body>,
        answer: oneshot::Sender<Answer>,
    ) -> Result<(), Failure> {
        let log = call.log.clone();
        let fuel = call.guest_memory.try_into().unwrap_or(usize::MAX);
        let stopped = |error: wasmtime::Error| {
            log.finish();
            log.write(Stream::Host, format!("the function stopped: {}\n", trap::describe(&error)).as_bytes());
            Failure::Trapped
        };
        let _ticking = self.ticker.run();
        let mut store = Store::new(self.proxy.engine(), Guest::new(call).map_err(stopped)?);
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(fuel);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|_| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        let ended = async {
            let is_secure = request.uri().scheme() == Some(&Scheme::HTTPS);
            let scheme = if is_secure { types::Scheme::Https } else { types::Scheme::Http };
            let request = store.data_mut().http().new_incoming_request(scheme, request)?;
            let out = store.data_mut().http().new_response_outparam(answer)?;
            let proxy = self.proxy.instantiate_async(&mut store).await?;
            proxy.wasi_http_incoming_handler().call_handle(&mut store, request, out).await
        };
        match ended.await {
            Err(error) if !matches!(error.downcast_ref(), Some(I32Exit(0))) => {
                let failure = stopped(error);
                Err(if store.data().memory.was_reached { Failure::OutOfMemory } else { failure })
            }
            _ => Ok(()),
        }
    }
}
