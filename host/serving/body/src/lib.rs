//! An HTTP body on its way between two processes: a server and its cell, or two nodes of a cluster.
//! Internal to Warpbox: this API may change in any release.
//!
//! Many bodies share one connection, so a slow reader must hold up its own sender and no other. The algorithm
//! is credit-based flow control, as in HTTP/2, but counted in pieces rather than bytes. The invariant is that
//! at most [`WINDOW`] pieces of data have been sent and not yet read.
//!
//! A [`Sender`] cuts a body into [`Piece`]s, and takes one from its [`Window`] for each piece of data. The
//! caller carries them, in order, to a [`Receiver`], which is a body again. That gives a credit for every
//! [`CREDIT`] pieces that are read, and the caller carries it back to the window. [`Piece::End`] comes last.
//!
//! Nodes of different releases exchange bodies, so the constants and the encoding of [`Headers`] can change
//! only with the version of the cluster's protocol.

mod headers;
mod receiver;
mod sender;

use bytes::Bytes;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use serde::{Deserialize, Serialize};

pub use headers::Headers;
pub use receiver::{Receiver, Source};
pub use sender::{Sender, Window};

/// The most data in one piece, which bounds how long one body keeps the connection from the others.
pub const PIECE_BYTES: usize = 64 << 10;
/// How many pieces of data one credit is for, so that there is not a message back for each.
pub const CREDIT: usize = 4;
/// Two credits, so that a sender can use one while the other is on its way back. It comes to 512 KiB.
pub const WINDOW: usize = 2 * CREDIT;

/// A part of a body that may fail with an `E`.
#[derive(Serialize, Deserialize)]
pub enum Piece<E> {
    Data(Bytes),
    Trailers(Headers),
    End(Result<(), E>),
}

/// Makes `value` live as long as the body.
pub fn holding<E: 'static>(
    body: UnsyncBoxBody<Bytes, E>,
    value: impl Send + 'static,
) -> UnsyncBoxBody<Bytes, E> {
    // The body owns this closure, and the closure owns the value.
    let keep = move |error| {
        let _ = &value;
        error
    };
    body.map_err(keep).boxed_unsync()
}
