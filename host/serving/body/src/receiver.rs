//! The receiving end of a body.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame};

use crate::{CREDIT, Piece};

/// A receiver's way to its sender.
pub trait Source: Unpin {
    type Error;

    /// The next piece. If the sender is gone, that is an end with an error.
    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Piece<Self::Error>>;

    /// Has a credit added to the sender's window.
    fn give_credit(&self);

    /// The error for trailers that are not valid HTTP.
    fn invalid_trailers(cause: http::Error) -> Self::Error;
}

/// The body that a source's pieces make up.
pub struct Receiver<S> {
    source: S,
    pieces_read: usize,
    is_over: bool,
}

impl<S> Receiver<S> {
    pub fn new(source: S) -> Self {
        Self { source, pieces_read: 0, is_over: false }
    }
}

impl<S: Source> Body for Receiver<S> {
    type Data = Bytes;
    type Error = S::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, S::Error>>> {
        if self.is_over {
            return Poll::Ready(None);
        }
        let frame = match ready!(self.source.poll_piece(context)) {
            Piece::Data(data) => {
                self.pieces_read += 1;
                if self.pieces_read.is_multiple_of(CREDIT) {
                    self.source.give_credit();
                }
                Some(Ok(Frame::data(data)))
            }
            Piece::Trailers(trailers) => {
                Some(trailers.into_map().map(Frame::trailers).map_err(S::invalid_trailers))
            }
            Piece::End(outcome) => {
                self.is_over = true;
                outcome.err().map(Err)
            }
        };
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.is_over
    }
}
