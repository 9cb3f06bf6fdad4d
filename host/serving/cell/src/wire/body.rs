//! A body on its way between a supervisor and a cell. [`warpbox_body`] has the protocol.

use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::Body;
use tokio::sync::mpsc;
use warpbox_body::{Receiver, Sender, Source, Window};

use crate::{Error, ErrorKind};

pub type Piece = warpbox_body::Piece<Error>;

/// Gives `send` all of `body` but its end, as fast as the window allows.
pub async fn send_body<B: Body<Data = Bytes> + Unpin>(
    body: B,
    window: &Window,
    send: impl Fn(Piece),
) -> Result<(), B::Error> {
    let mut sender = Sender::new(body, window);
    loop {
        match sender.next_piece().await {
            warpbox_body::Piece::Data(data) => send(Piece::Data(data)),
            warpbox_body::Piece::Trailers(trailers) => send(Piece::Trailers(trailers)),
            warpbox_body::Piece::End(outcome) => return outcome,
        }
    }
}

/// The body that the other process sends. Its window bounds what the channel holds.
pub fn receive_body(
    pieces: mpsc::UnboundedReceiver<Piece>,
    give_credit: impl Fn() + Send + 'static,
) -> Received {
    Receiver::new(Channel { pieces, give_credit: Box::new(give_credit) })
}

pub type Received = Receiver<Channel>;

pub struct Channel {
    pieces: mpsc::UnboundedReceiver<Piece>,
    give_credit: Box<dyn Fn() + Send>,
}

impl Source for Channel {
    type Error = Error;

    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Piece> {
        let broken = || Piece::End(Err(ErrorKind::Cancelled.because("the body was broken off")));
        self.pieces.poll_recv(context).map(|piece| piece.unwrap_or_else(broken))
    }

    fn give_credit(&self) {
        (self.give_credit)();
    }

    fn invalid_trailers(cause: http::Error) -> Error {
        Error::internal(cause)
    }
}
