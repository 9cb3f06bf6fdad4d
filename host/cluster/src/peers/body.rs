//! Bodies on a line. A sender waits for its reader, and for no other.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use tokio::sync::mpsc;

use super::lines::{CREDIT, End, Line};
use super::wire::{Frame, Headers, Problem};

/// The most data in one frame.
pub const PIECE: usize = 64 << 10;

pub type Body = UnsyncBoxBody<Bytes, Problem>;

/// Makes `value` live as long as the body.
pub fn holding<E: 'static>(
    body: UnsyncBoxBody<Bytes, E>,
    value: impl Send + 'static,
) -> UnsyncBoxBody<Bytes, E> {
    let keep = move |error| {
        let _ = &value;
        error
    };
    body.map_err(keep).boxed_unsync()
}

impl Line {
    /// Lets the other end send as much as it may ever have under way.
    pub fn invite(&self) {
        self.send(Frame::Credit);
        self.send(Frame::Credit);
    }

    /// Until the body or the line ends.
    pub async fn send_body(&self, mut body: Body) {
        let send = async {
            while let Some(frame) = body.frame().await {
                match frame.map(http_body::Frame::into_data) {
                    Ok(Ok(mut data)) => {
                        while !data.is_empty() {
                            let Ok(credit) = self.signals.credit.acquire().await else { return };
                            credit.forget();
                            self.send(Frame::Data(data.split_to(data.len().min(PIECE))));
                        }
                    }
                    Ok(Err(frame)) => {
                        frame
                            .trailers_ref()
                            .into_iter()
                            .for_each(|map| self.send(Frame::Trailers(Headers::of(map))));
                    }
                    Err(problem) => return self.send(Frame::End(Some(problem))),
                }
            }
            self.send(Frame::End(None));
        };
        tokio::select! {
            () = send => {}
            _ = self.signals.ending.wait() => {}
        }
    }
}

/// The reader's end.
pub struct Received {
    line: Arc<Line>,
    frames: mpsc::Receiver<Frame>,
    /// A request's body is asked for only when it is read. Until then, the call can go elsewhere.
    is_invited: bool,
    taken: usize,
    is_over: bool,
}

impl Received {
    pub fn body((line, frames): End, is_invited: bool) -> Body {
        Self { line, frames, is_invited, taken: 0, is_over: false }.boxed_unsync()
    }
}

impl http_body::Body for Received {
    type Data = Bytes;
    type Error = Problem;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<http_body::Frame<Bytes>, Problem>>> {
        if self.is_over {
            return Poll::Ready(None);
        }
        if !std::mem::replace(&mut self.is_invited, true) {
            self.line.invite();
        }
        let frame = ready!(self.frames.poll_recv(context));
        self.is_over = !matches!(frame, Some(Frame::Data(_) | Frame::Trailers(_)));
        Poll::Ready(match frame {
            Some(Frame::Data(data)) => {
                self.taken += 1;
                if self.taken.is_multiple_of(CREDIT) {
                    self.line.send(Frame::Credit);
                }
                Some(Ok(http_body::Frame::data(data)))
            }
            Some(Frame::Trailers(trailers)) => {
                Some(trailers.into_map().map(http_body::Frame::trailers).ok_or_else(Problem::lost))
            }
            Some(Frame::End(problem)) => problem.map(Err),
            _ => Some(Err(Problem::lost())),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.is_over
    }
}
