//! The supervisor's record of a request that a cell has not finished with.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;
use warpbox_body::Window;

use crate::wire::{Piece, ResponseHead};
use crate::{Function, Meter, Result};

pub(super) struct Request {
    pub function: Arc<Function>,
    pub id: String,
    pub meter: Option<Meter>,
    /// For the request's body.
    pub window: Arc<Window>,
    /// The task that sends that body, if there is one.
    pub upload: Option<AbortHandle>,
    /// Takes the response's head to the caller. None once that has gone.
    pub head: Option<oneshot::Sender<Result<ResponseHead>>>,
    /// Takes the response's body to the caller.
    pub pieces: mpsc::UnboundedSender<Piece>,
}

/// The caller may have left, so a failure to send is no error.
impl Request {
    pub fn answer(&mut self, head: ResponseHead) {
        if let Some(sender) = self.head.take() {
            let _ = sender.send(Ok(head));
        }
    }

    pub fn add(&self, piece: Piece) {
        let _ = self.pieces.send(piece);
    }

    /// An error takes the place of the head if none has been sent, and else ends the body.
    pub fn end(mut self, outcome: Result<()>) {
        match (self.head.take(), outcome) {
            (Some(sender), Err(error)) => drop(sender.send(Err(error))),
            (_, outcome) => self.add(Piece::End(outcome)),
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if let Some(upload) = &self.upload {
            upload.abort();
        }
    }
}
