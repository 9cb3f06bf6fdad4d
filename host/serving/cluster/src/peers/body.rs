//! Bodies on a line. [`warpbox_body`] has the protocol; here its pieces become frames, and each piece of data
//! also waits for its tenant's turn at the connection.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use warpbox_body::{Piece, Receiver, Sender, Source};

use super::lines::{End, Line};
use super::wire::{Frame, Problem};
use crate::Share;

pub type Body = UnsyncBoxBody<Bytes, Problem>;

/// Sends until the body or the line ends.
pub async fn send_body(line: &Line, body: Body, share: Share) {
    let send = async {
        let mut sender = Sender::new(body, &line.signals.window);
        loop {
            match sender.next_piece().await {
                Piece::Data(data) => line.send_data(data, share).await,
                Piece::Trailers(trailers) => line.send(Frame::Trailers(trailers)),
                Piece::End(outcome) => return line.send(Frame::End(outcome.err())),
            }
        }
    };
    tokio::select! {
        () = send => {}
        _ = line.signals.ending.wait() => {}
    }
}

/// A request's body is asked for only when it is first read. Until then, the call can go to another node.
pub fn receive_request_body(end: End) -> Body {
    Receiver::new(Incoming { end, has_asked: false }).boxed_unsync()
}

/// A response's body is always wanted, so its sender starts with a full window.
pub fn receive_response_body(end: End) -> Body {
    Receiver::new(Incoming { end, has_asked: true }).boxed_unsync()
}

struct Incoming {
    end: End,
    has_asked: bool,
}

impl Source for Incoming {
    type Error = Problem;

    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Piece<Problem>> {
        if !self.has_asked {
            self.has_asked = true;
            // Two credits fill the sender's window.
            self.give_credit();
            self.give_credit();
        }
        Poll::Ready(match ready!(self.end.frames.poll_recv(context)) {
            Some(Frame::Data(data)) => Piece::Data(data),
            Some(Frame::Trailers(trailers)) => Piece::Trailers(trailers),
            Some(Frame::End(None)) => Piece::End(Ok(())),
            Some(Frame::End(Some(problem))) => Piece::End(Err(problem)),
            _ => Piece::End(Err(Problem::lost())),
        })
    }

    fn give_credit(&self) {
        self.end.line.send(Frame::Credit);
    }

    fn invalid_trailers(_: http::Error) -> Problem {
        Problem::lost()
    }
}
