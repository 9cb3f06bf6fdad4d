//! A body on its way between two processes. Its sender waits for its reader, and for no other.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, mpsc};

use super::head::Headers;
use crate::{Error, ErrorKind};

const PIECE_BYTES: usize = 64 << 10;
/// Each credit is for this many pieces, and a sender starts with two credits.
const CREDIT: usize = 4;

#[derive(Serialize, Deserialize)]
pub enum Piece {
    Data(Bytes),
    Trailers(Headers),
    End(Result<(), Error>),
}

/// How many pieces a sender may still send. Clones share the count.
#[derive(Clone)]
pub struct Window(Arc<Semaphore>);

impl Window {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(2 * CREDIT)))
    }

    pub fn credit(&self) {
        self.0.add_permits(CREDIT);
    }

    /// Sends all of `body` but its end.
    pub async fn send<B: Body<Data = Bytes>>(&self, body: B, send: impl Fn(Piece)) -> Result<(), B::Error> {
        let mut body = pin!(body);
        loop {
            let Some(frame) = body.frame().await.transpose()? else { return Ok(()) };
            match frame.into_data() {
                Ok(mut data) => {
                    while !data.is_empty() {
                        self.0.acquire().await.expect("it is never closed").forget();
                        send(Piece::Data(data.split_to(data.len().min(PIECE_BYTES))));
                    }
                }
                Err(frame) => {
                    frame.trailers_ref().into_iter().for_each(|map| send(Piece::Trailers(map.into())))
                }
            }
        }
    }
}

/// The reader's end.
pub struct Received {
    pieces: mpsc::UnboundedReceiver<Piece>,
    taken: usize,
    is_over: bool,
    give_credit: Box<dyn Fn() + Send>,
}

impl Received {
    /// The window bounds what the channel holds.
    pub fn new(pieces: mpsc::UnboundedReceiver<Piece>, give_credit: impl Fn() + Send + 'static) -> Self {
        Self { pieces, taken: 0, is_over: false, give_credit: Box::new(give_credit) }
    }
}

impl Body for Received {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        if self.is_over {
            return Poll::Ready(None);
        }
        let broken = || Piece::End(Err(ErrorKind::Cancelled.because("the body was broken off")));
        Poll::Ready(match ready!(self.pieces.poll_recv(cx)).unwrap_or_else(broken) {
            Piece::Data(data) => {
                self.taken += 1;
                if self.taken.is_multiple_of(CREDIT) {
                    (self.give_credit)();
                }
                Some(Ok(Frame::data(data)))
            }
            Piece::Trailers(trailers) => {
                Some(trailers.try_into().map(Frame::trailers).map_err(Error::internal))
            }
            Piece::End(outcome) => {
                self.is_over = true;
                outcome.err().map(Err)
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        self.is_over
    }
}
