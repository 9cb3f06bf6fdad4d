//! The sending end of a body.

use bytes::Bytes;
use http_body::Body;
use http_body_util::BodyExt;
use tokio::sync::Semaphore;

use crate::{CREDIT, Headers, PIECE_BYTES, Piece, WINDOW};

/// How many pieces of data a sender may still send.
pub struct Window(Semaphore);

impl Window {
    /// For a body that may be sent at once.
    pub fn full() -> Self {
        Self(Semaphore::new(WINDOW))
    }

    /// For a body that waits until its receiver asks for it.
    pub fn empty() -> Self {
        Self(Semaphore::new(0))
    }

    /// Adds a credit that the receiver has given.
    pub fn credit(&self) {
        self.0.add_permits(CREDIT);
    }

    /// Whether the receiver has given more credit than the protocol allows.
    pub fn is_overfull(&self) -> bool {
        self.0.available_permits() > WINDOW
    }

    /// Waits for credit, and uses none of it. Returns false if the window is closed.
    pub async fn wait(&self) -> bool {
        self.0.acquire().await.is_ok()
    }

    /// Stops the sender, since its receiver is gone.
    pub fn close(&self) {
        self.0.close();
    }
}

/// Cuts a body into pieces, as fast as its window allows.
pub struct Sender<'a, B> {
    body: B,
    window: &'a Window,
    /// What is left of the body's latest frame.
    unsent: Bytes,
}

impl<'a, B: Body<Data = Bytes> + Unpin> Sender<'a, B> {
    pub fn new(body: B, window: &'a Window) -> Self {
        Self { body, window, unsent: Bytes::new() }
    }

    /// The last piece is [`Piece::End`]. A window that is closed ends the body early, with no error.
    pub async fn next_piece(&mut self) -> Piece<B::Error> {
        while self.unsent.is_empty() {
            let frame = match self.body.frame().await {
                Some(Ok(frame)) => frame,
                Some(Err(error)) => return Piece::End(Err(error)),
                None => return Piece::End(Ok(())),
            };
            if let Some(trailers) = frame.trailers_ref() {
                return Piece::Trailers(Headers::of(trailers));
            }
            self.unsent = frame.into_data().unwrap_or_default();
        }
        let Ok(permit) = self.window.0.acquire().await else { return Piece::End(Ok(())) };
        permit.forget();
        let length = self.unsent.len().min(PIECE_BYTES);
        Piece::Data(self.unsent.split_to(length))
    }
}
