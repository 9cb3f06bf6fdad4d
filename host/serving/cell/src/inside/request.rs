//! One request, from its start until its GPU work has stopped.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::task::Context;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::sync::{mpsc, oneshot};
use warpbox_body::Window;
use warpbox_runtime::{Code, Interrupt, with_processor_time};
use warpbox_wasm::function::{self, Body, BodyError, Call, Failure, Log, TenantStore};

use super::Cell;
use super::residents::Admitted;
use super::version::Version;
use crate::wire::{FromCell, Piece, ResponseHead, Start, receive_body, send_body};
use crate::{Cost, Error, ErrorKind, Result, Stream, Tenant};

/// A longer time limit counts as this, so that its deadline cannot overflow.
const FOR_EVER: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

/// Dropping it cancels the request.
pub(super) struct Handle {
    pub pieces: mpsc::UnboundedSender<Piece>,
    pub window: Arc<Window>,
    /// Stops a guest that is running.
    interrupt: Interrupt,
    /// Wakes a request that is waiting, by being dropped.
    _alive: oneshot::Sender<Infallible>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.interrupt.raise();
    }
}

/// However it is dropped, in a panic too, the supervisor hears that the request is over.
struct Running {
    cell: Arc<Cell>,
    id: u64,
    policy: Arc<Tenant>,
    scope: u64,
    version: Arc<Version>,
    invocation: Arc<warpbox_runtime::Tenant>,
    store: Arc<TenantStore>,
    window: Arc<Window>,
    deadline: Instant,
    outcome: Option<Result<()>>,
}

pub(super) fn start(cell: &Arc<Cell>, id: u64, Start { function, tenant, quota, head, has_body }: Start) {
    let Admitted { invocation, store, lane } = cell.residents.lock().begin_request(&tenant, quota);
    let deadline = Instant::now() + tenant.request_timeout.min(FOR_EVER);
    let interrupt = invocation.interrupt().clone();
    interrupt.raise_at(deadline);

    let (pieces, received) = mpsc::unbounded_channel();
    if !has_body {
        let _ = pieces.send(Piece::End(Ok(())));
    }
    let (alive, cancelled) = oneshot::channel();
    let window = Arc::new(Window::full());
    cell.requests.lock().insert(id, Handle { pieces, window: window.clone(), interrupt, _alive: alive });
    let link = cell.link.clone();
    let body = receive_body(received, move || link.send(&FromCell::Credit(id)));
    let request = head.with_body(body.map_err(|_| BodyError::ConnectionTerminated).boxed_unsync());

    let version = cell.versions.lock().get(&function, &store);
    let running = Running {
        cell: cell.clone(),
        id,
        policy: tenant,
        scope: function.version,
        version,
        invocation: Arc::new(invocation),
        store,
        window,
        deadline,
        outcome: None,
    };
    lane.spawn(running.run(request, cancelled)).detach();
}

impl Running {
    /// Charges each turn to the request, and sends what it had to say whenever it is about to wait.
    async fn run(mut self, request: http::Result<Request<Body>>, cancelled: oneshot::Receiver<Infallible>) {
        let outcome = {
            let mut finishing = pin!(self.finish(request, cancelled));
            let take_turn = |context: &mut Context| {
                let (polled, used) = with_processor_time(|| finishing.as_mut().poll(context));
                self.invocation.charge_processor_time(used);
                if polled.is_pending() {
                    self.cell.link.flush();
                }
                polled
            };
            std::future::poll_fn(take_turn).await
        };
        self.outcome = Some(outcome);
    }

    async fn finish(
        &self,
        request: http::Result<Request<Body>>,
        cancelled: oneshot::Receiver<Infallible>,
    ) -> Result<()> {
        let mut log = None;
        let outcome = tokio::select! {
            biased;
            _ = cancelled => Err(self.why_stopped()),
            () = tokio::time::sleep_until(self.deadline.into()) => Err(self.why_stopped()),
            outcome = self.call(request, &mut log) => match outcome {
                Err(_) if self.invocation.interrupt().is_raised() => Err(self.why_stopped()),
                outcome => outcome,
            },
        };
        // The guest is gone, and its work has been cancelled.
        while let Err(unseen) = self.invocation.synchronize().await {
            if let Some(log) = &log
                && unseen.code() != Code::Cancelled
            {
                let line = format!("the function never looked at: {unseen}\n");
                log.write(function::Stream::Host, line.as_bytes());
            }
        }
        if let Some(log) = &log {
            log.finish();
        }
        // A trap is in the log already, and only whoever cancelled a request knows why.
        if let Err(error) = &outcome
            && !matches!(error.kind, ErrorKind::Failed | ErrorKind::Cancelled)
        {
            self.cell.link.send(&FromCell::Log(self.id, Stream::Host, error.message.replace('\n', " ")));
        }
        outcome
    }

    fn why_stopped(&self) -> Error {
        if !self.invocation.interrupt().is_past_deadline() {
            return ErrorKind::Cancelled.because("the request was cancelled");
        }
        ErrorKind::TimedOut.because(format!(
            "the function ran past its time limit of {:?} (`request-timeout`) and was stopped",
            self.policy.request_timeout
        ))
    }

    async fn call(&self, request: http::Result<Request<Body>>, log: &mut Option<Log>) -> Result<()> {
        let request = request
            .map_err(|error| ErrorKind::Invalid.because(format!("the request is malformed: {error}")))?;
        let (program, environment) = self.version.load(&self.cell).await?;
        let settings = &self.cell.settings;
        let link = self.cell.link.clone();
        let id = self.id;
        let sink = move |stream: function::Stream, text| link.send(&FromCell::Log(id, stream.into(), text));
        let call = Call {
            environment,
            tenant: self.invocation.clone(),
            tenant_store: self.store.clone(),
            scope: self.scope,
            log: log.insert(Log::new(environment, settings.tenant.printf_output, sink)).clone(),
            guest_memory: self.policy.guest_memory,
            handles: settings.guest.handles,
            outbound: self.policy.outbound.iter().filter_map(|entry| entry.parse().ok()).collect(),
        };
        program.call(call, request, |response| self.deliver(response)).await.map_err(
            |failure| match failure {
                Failure::Trapped => ErrorKind::Failed.because("the function stopped; its log says why"),
                Failure::NoResponse => {
                    ErrorKind::Failed.because("the function gave no whole response; see its log")
                }
                Failure::OutOfMemory => ErrorKind::OutOfMemory.because(format!(
                    "the function reached its memory limit of {} (`guest-memory`), and then stopped",
                    ByteSize(self.policy.guest_memory)
                )),
            },
        )
    }

    async fn deliver(&self, response: Response<Body>) -> bool {
        // A guest whose proof was interrupted may answer with that error before it is stopped.
        if self.invocation.interrupt().is_raised() {
            return std::future::pending().await;
        }
        let (head, body) = response.into_parts();
        let link = &self.cell.link;
        link.send(&FromCell::Head(self.id, ResponseHead::of(&head)));
        send_body(body, &self.window, |piece| link.send(&FromCell::Piece(self.id, piece))).await.is_ok()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let Self { cell, id, policy, outcome, invocation, .. } = self;
        cell.requests.lock().remove(id);
        cell.residents.lock().end_request(&policy.name);
        cell.end_if_lost();
        let outcome =
            outcome.take().unwrap_or_else(|| Err(Error::internal("the host failed; its log may say why")));
        let cost = Cost { gpu_time: invocation.own_gpu_time(), cpu_time: invocation.own_cpu_time() };
        cell.link.send(&FromCell::Done(*id, outcome, cost));
        cell.link.flush();
    }
}

impl From<function::Stream> for Stream {
    fn from(stream: function::Stream) -> Self {
        match stream {
            function::Stream::Stdout => Self::Stdout,
            function::Stream::Stderr => Self::Stderr,
            function::Stream::Kernel => Self::Kernel,
            function::Stream::Host => Self::Host,
        }
    }
}
