//! One request, from its start until its GPU work has stopped.
//!
//! A fresh instance's work is cancelled when its guest returns. A warm one's is waited for, since later requests may
//! need its results. Either way the supervisor is answered before the instance is dropped.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::task::Context;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use http::{Request, Response};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use warpbox_body::Window;
use warpbox_runtime::{Code, Interrupt, with_processor_time};
use warpbox_wasm::function::{self, Body, BodyError, Failure, Instance, Log, Terms};

use super::Cell;
use super::instances::Guest;
use super::residents::Admitted;
use super::version::Version;
use crate::wire::{FromCell, Piece, ResponseHead, Start, receive_body, send_body};
use crate::{Cost, Error, ErrorKind, Result, Stream, Tenant};

/// A longer time limit counts as this, so that its deadline cannot overflow.
const FOR_EVER: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

/// How long a warm instance may go on after its request is cancelled. A caller that has all the bytes that it was
/// promised leaves at once, often just before the guest returns.
const WARM_GRACE: Duration = Duration::from_millis(50);

/// Dropping it cancels the request.
pub(super) struct Handle {
    pub pieces: mpsc::UnboundedSender<Piece>,
    pub window: Arc<Window>,
    /// Stops a guest that is running.
    interrupt: Interrupt,
    deadline: Instant,
    grace: Duration,
    /// Wakes a request that is waiting, by being dropped.
    _alive: oneshot::Sender<Infallible>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.interrupt.set_deadline(self.deadline.min(Instant::now() + self.grace));
    }
}

/// However it is dropped, in a panic too, the supervisor hears that the request is over.
struct Running {
    cell: Arc<Cell>,
    id: u64,
    policy: Arc<Tenant>,
    /// How many requests its tenant had as it began.
    tenant_requests: usize,
    invocation: Arc<warpbox_runtime::Tenant>,
    /// What the invocation had cost before this request.
    earlier_cost: Cost,
    window: Arc<Window>,
    deadline: Instant,
    grace: Duration,
    outcome: Option<Result<()>>,
    /// The lock is never taken: it lets the rest be shared across a wait.
    guest: Mutex<Option<Guest>>,
    /// It has the guest's files, so it is dropped later.
    version: Arc<Version>,
}

fn cost_of(invocation: &warpbox_runtime::Tenant) -> Cost {
    Cost { gpu_time: invocation.own_gpu_time(), cpu_time: invocation.own_cpu_time() }
}

pub(super) fn start(
    cell: &Arc<Cell>,
    id: u64,
    Start { version, function, tenant, quota, head, has_body }: Start,
) {
    let Some(function) = cell.versions.lock().function(version, function) else {
        cell.link.send(&FromCell::Done(
            id,
            Err(Error::internal("the function never reached its cell")),
            Cost::default(),
        ));
        return cell.link.flush();
    };
    let Admitted { requests, store, lane } = cell.residents.lock().begin_request(&tenant, quota);
    let version = cell.versions.lock().get(&function, &store);
    let guest = if function.warm { cell.instances.take(&version, &tenant) } else { None };
    let invocation = match &guest {
        Some(guest) => guest.invocation.clone(),
        None => Arc::new(store.tenant().invocation()),
    };
    let deadline = Instant::now() + tenant.request_timeout.min(FOR_EVER);
    let grace = if function.warm { WARM_GRACE } else { Duration::ZERO };
    let interrupt = invocation.interrupt().clone();
    interrupt.set_deadline(deadline);

    let (pieces, received) = mpsc::unbounded_channel();
    if !has_body {
        let _ = pieces.send(Piece::End(Ok(())));
    }
    let (alive, cancelled) = oneshot::channel();
    let window = Arc::new(Window::full());
    let handle = Handle { pieces, window: window.clone(), interrupt, deadline, grace, _alive: alive };
    cell.requests.lock().insert(id, handle);
    let link = cell.link.clone();
    let body = receive_body(received, move || link.send(&FromCell::Credit(id)));
    let request = head.with_body(body.map_err(|_| BodyError::ConnectionTerminated).boxed_unsync());

    let running = Running {
        cell: cell.clone(),
        id,
        policy: tenant,
        tenant_requests: requests,
        earlier_cost: cost_of(&invocation),
        invocation,
        window,
        deadline,
        grace,
        outcome: None,
        guest: Mutex::new(guest),
        version,
    };
    lane.spawn(running.run(request, cancelled)).detach();
    cell.runtime.expect_work();
}

impl Running {
    /// Charges each turn to the request, and sends what it had to say whenever it is about to wait.
    async fn run(mut self, request: http::Result<Request<Body>>, cancelled: oneshot::Receiver<Infallible>) {
        let mut guest = self.guest.get_mut().take();
        let outcome = {
            let mut finishing = pin!(self.finish(&mut guest, request, cancelled));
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
        *self.guest.get_mut() = guest;
        self.outcome = Some(outcome);
    }

    async fn finish(
        &self,
        guest: &mut Option<Guest>,
        request: http::Result<Request<Body>>,
        cancelled: oneshot::Receiver<Infallible>,
    ) -> Result<()> {
        let given_up = async {
            let _ = cancelled.await;
            if !self.grace.is_zero() {
                tokio::time::sleep(self.grace).await;
            }
        };
        let outcome = tokio::select! {
            biased;
            () = given_up => Err(self.why_stopped()),
            () = tokio::time::sleep_until(self.deadline.into()) => Err(self.why_stopped()),
            outcome = self.call(guest, request) => match outcome {
                Err(_) if self.invocation.interrupt().is_raised() => Err(self.why_stopped()),
                outcome => outcome,
            },
        };
        if let Some(Guest { instance, .. }) = guest {
            // Work that failed may have spoiled what a warm instance keeps.
            if outcome.is_err()
                || !self.version.function.warm
                || self.invocation.has_failed()
                || !instance.can_go_on()
            {
                instance.end();
            }
            self.drain_work(instance.log()).await;
            instance.log().finish();
        }
        // A trap is in the log already, and only whoever cancelled a request knows why.
        if let Err(error) = &outcome
            && !matches!(error.kind, ErrorKind::Failed | ErrorKind::Cancelled)
        {
            self.cell.link.send(&FromCell::Log(self.id, Stream::Host, error.message.replace('\n', " ")));
        }
        outcome
    }

    /// Waits for the guest's GPU work, and logs the failures that it never heard of.
    fn drain_work(&self, log: &Log) -> impl Future<Output = ()> + use<'_> {
        let log = log.clone();
        async move {
            while let Err(unseen) = self.invocation.synchronize().await {
                if unseen.code() != Code::Cancelled {
                    let line = format!("the function never looked at: {unseen}\n");
                    log.write(function::Stream::Host, line.as_bytes());
                }
            }
        }
    }

    fn why_stopped(&self) -> Error {
        if Instant::now() < self.deadline {
            return ErrorKind::Cancelled.because("the request was cancelled");
        }
        ErrorKind::TimedOut.because(format!(
            "the function ran past its time limit of {:?} (`request-timeout`) and was stopped",
            self.policy.request_timeout
        ))
    }

    fn log_sink(&self) -> impl Fn(function::Stream, String) + Send + use<> {
        let link = self.cell.link.clone();
        let id = self.id;
        move |stream, text| link.send(&FromCell::Log(id, stream.into(), text))
    }

    async fn call(&self, guest: &mut Option<Guest>, request: http::Result<Request<Body>>) -> Result<()> {
        let request = request
            .map_err(|error| ErrorKind::Invalid.because(format!("the request is malformed: {error}")))?;
        let Guest { instance, .. } = match guest {
            Some(warm) => {
                warm.instance.log().restart(self.log_sink());
                warm
            }
            None => guest.insert(self.new_guest().await?),
        };
        let handled = instance.handle(request, |response| self.deliver(response)).await;
        handled.map_err(|failure| self.explain(failure))?;
        if self.version.function.warm && instance.can_go_on() {
            self.drain_work(instance.log()).await;
        }
        Ok(())
    }

    async fn new_guest(&self) -> Result<Guest> {
        let (component, environment) = self.version.load(&self.cell).await?;
        let slot = self.cell.instances.slot(&self.policy, self.tenant_requests).await;
        let settings = &self.cell.settings;
        let terms = Terms {
            environment,
            tenant: self.invocation.clone(),
            tenant_store: self.version.store.clone(),
            scope: self.version.function.version,
            log: Log::new(environment, settings.tenant.printf_output, self.log_sink()),
            guest_memory: self.policy.guest_memory,
            handles: settings.guest.handles,
            outbound: self.policy.outbound.iter().filter_map(|entry| entry.parse().ok()).collect(),
        };
        Ok(Guest {
            instance: Instance::new(&component, terms).map_err(|failure| self.explain(failure))?,
            invocation: self.invocation.clone(),
            version: Arc::downgrade(&self.version),
            policy: self.policy.clone(),
            _component: component,
            _slot: slot,
        })
    }

    fn explain(&self, failure: Failure) -> Error {
        match failure {
            Failure::Trapped => ErrorKind::Failed.because("the function stopped; its log says why"),
            Failure::NoResponse => {
                ErrorKind::Failed.because("the function gave no whole response; see its log")
            }
            Failure::OutOfMemory => ErrorKind::OutOfMemory.because(format!(
                "the function reached its memory limit of {} (`guest-memory`), and then stopped",
                ByteSize(self.policy.guest_memory)
            )),
        }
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
        let Self { cell, id, policy, outcome, invocation, earlier_cost, guest, .. } = self;
        let guest = guest.get_mut();
        cell.requests.lock().remove(id);
        let Cost { gpu_time, cpu_time } = cost_of(invocation);
        let cost =
            Cost { gpu_time: gpu_time - earlier_cost.gpu_time, cpu_time: cpu_time - earlier_cost.cpu_time };
        // It is idle before the caller hears, so that the caller's next request finds it.
        if let Some(warm) = guest.take_if(|guest| guest.instance.can_go_on()) {
            cell.instances.put(warm);
        }
        cell.residents.lock().end_request(&policy.name);
        cell.end_if_lost();
        let outcome =
            outcome.take().unwrap_or_else(|| Err(Error::internal("the host failed; its log may say why")));
        cell.link.send(&FromCell::Done(*id, outcome, cost));
        cell.link.flush();
        let ((), teardown) = with_processor_time(|| drop(guest.take()));
        invocation.charge_processor_time(teardown);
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
