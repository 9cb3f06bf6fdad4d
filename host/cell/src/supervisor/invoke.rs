//! One request, as the supervisor sees it.

use std::sync::Arc;

use http_body::Body as _;
use http_body_util::BodyExt;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

use super::Cells;
use super::process::START_TIME;
use super::state::State;
use crate::wire::{Piece, Received, RequestHead, ResponseHead, Start, ToCell, Window};
use crate::{Body, Error, ErrorKind, Function, Result, Tenant};

/// A request that a cell has not finished with.
pub(super) struct Request {
    pub function: Arc<Function>,
    pub id: String,
    /// For its own body.
    pub window: Window,
    upload: Option<AbortHandle>,
    head: Option<oneshot::Sender<Result<ResponseHead>>>,
    pieces: mpsc::UnboundedSender<Piece>,
}

/// In all of these, the caller may have gone.
impl Request {
    pub fn answer(&mut self, head: ResponseHead) {
        let _ = self.head.take().map(|sender| sender.send(Ok(head)));
    }

    pub fn add(&self, piece: Piece) {
        let _ = self.pieces.send(piece);
    }

    pub fn end(mut self, outcome: Result<()>) {
        match (self.head.take(), outcome) {
            (Some(sender), Err(error)) => drop(sender.send(Err(error))),
            (_, outcome) => self.add(Piece::End(outcome)),
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        self.upload.iter().for_each(AbortHandle::abort);
    }
}

/// A way to a request's cell that does not keep the cell alive.
#[derive(Clone)]
struct Line {
    orders: mpsc::WeakUnboundedSender<ToCell>,
    number: u64,
}

impl Line {
    fn send(&self, order: impl FnOnce(u64) -> ToCell) {
        if let Some(orders) = self.orders.upgrade() {
            let _ = orders.send(order(self.number));
        }
    }

    async fn upload(self, body: Body, window: Window) {
        let sent = window.send(body, |piece| self.send(|number| ToCell::Piece(number, piece))).await;
        let end = Piece::End(sent.map_err(|error| ErrorKind::Invalid.because(error.to_string())));
        self.send(|number| ToCell::Piece(number, end));
    }
}

/// The caller's interest in a request. Dropping it cancels the request, unless that is over.
struct Interest {
    line: Line,
    /// It is closed once the request is over.
    pieces: mpsc::WeakUnboundedSender<Piece>,
}

impl Interest {
    fn give_credit(&self) {
        self.line.send(ToCell::Credit);
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        if self.pieces.strong_count() > 0 {
            self.line.send(ToCell::Cancel);
        }
    }
}

impl Cells {
    /// Runs one request in a fresh instance. Both bodies stream, and dropping the future or the
    /// response's body stops the guest and its GPU work. The URI is what the guest sees: its scheme
    /// defaults to `http`, and its authority to the `Host` header. Remove the caller's key first.
    pub async fn invoke(
        &self,
        function: Arc<Function>,
        tenant: Arc<Tenant>,
        request_id: &str,
        request: http::Request<Body>,
    ) -> Result<http::Response<Body>> {
        if function.tenant != tenant.name {
            return Err(Error::internal("a function was invoked for a tenant that is not its own"));
        }
        let mut request = Some(request);
        let routed = self.until(|state| {
            let route = state.route(&tenant).transpose()?;
            let request = request.take()?;
            Some(route.and_then(|route| state.begin(route, &function, &tenant, request_id, request)))
        });
        let no_cell =
            |_| ErrorKind::Unavailable.because("no cell became ready for the function; try again soon");
        let (head, body) = tokio::time::timeout(START_TIME, routed).await.map_err(no_cell)??;
        let head =
            head.await.map_err(|_| ErrorKind::Cancelled.because("the function's cell was ended"))??;
        head.with_body(body.map_err(Into::into).boxed_unsync()).map_err(Error::internal)
    }
}

impl State {
    fn begin(
        &mut self,
        (cell, quota): (u64, u64),
        function: &Arc<Function>,
        tenant: &Arc<Tenant>,
        id: &str,
        request: http::Request<Body>,
    ) -> Result<(oneshot::Receiver<Result<ResponseHead>>, Received)> {
        let cell =
            self.cells.get_mut(&cell).ok_or_else(|| Error::internal("a request was routed to no cell"))?;
        self.last_request += 1;
        let (line, (parts, body)) =
            (Line { orders: cell.orders.downgrade(), number: self.last_request }, request.into_parts());
        let (function, head, has_body) = (function.clone(), RequestHead::of(&parts), !body.is_end_stream());
        let start = Start { function: function.clone(), tenant: tenant.clone(), quota, head, has_body };
        cell.send(ToCell::Start(line.number, start));

        let ((sender, head), (pieces, received), window) =
            (oneshot::channel(), mpsc::unbounded_channel(), Window::new());
        let upload = has_body.then(|| tokio::spawn(line.clone().upload(body, window.clone())).abort_handle());
        let interest = Interest { pieces: pieces.downgrade(), line };
        let request = Request { function, id: id.into(), window, upload, head: Some(sender), pieces };
        if cell.requests.is_empty() {
            cell.called.notify_one();
        }
        cell.requests.insert(interest.line.number, request);
        Ok((head, Received::new(received, move || interest.give_credit())))
    }
}
