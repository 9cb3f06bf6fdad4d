//! A request's body, within limits of size and patience.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use http::StatusCode;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use warpbox_runtime::Code;

use super::stall::Stall;
use crate::error::{Failure, Outcome};

pub struct Inbound {
    body: Incoming,
    stall: Stall,
    limit: u64,
    /// What to do about too large a body.
    remedy: &'static str,
    received: u64,
}

impl Inbound {
    /// A body that says that it is too large is refused before any of it is read.
    pub fn new(body: Incoming, stall: Duration, limit: u64, remedy: &'static str) -> Outcome<Self> {
        let inbound = Self { body, stall: Stall::new(stall), limit, remedy, received: 0 };
        inbound.check(inbound.body.size_hint().lower())?;
        Ok(inbound)
    }

    fn check(&self, size: u64) -> Outcome<()> {
        if size <= self.limit {
            return Ok(());
        }
        let message = format!("the request's body is larger than {}; {}", ByteSize(self.limit), self.remedy);
        Err(Failure::over_quota(StatusCode::PAYLOAD_TOO_LARGE, message))
    }

    fn stalled(&self) -> Failure {
        let limit = humantime::format_duration(self.stall.limit);
        let message = format!(
            "no more of the request's body came for {limit} (`stall-timeout`); send it without pauses"
        );
        Failure::new(StatusCode::REQUEST_TIMEOUT, Code::TimedOut, message)
    }
}

impl Body for Inbound {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Outcome<Frame<Bytes>>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        Poll::Ready(match ready!(self.stall.watch(context, polled)) {
            None => Some(Err(self.stalled())),
            Some(None) => None,
            Some(Some(Err(_))) => {
                Some(Err(Failure::invalid("the request's body is cut short or garbled; send it again")))
            }
            Some(Some(Ok(frame))) => {
                self.received = self.received.saturating_add(frame.data_ref().map_or(0, Bytes::len) as u64);
                Some(self.check(self.received).map(|()| frame))
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
