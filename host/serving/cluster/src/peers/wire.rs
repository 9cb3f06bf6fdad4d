//! What nodes send one another, in postcard's encoding. The protocol's version is in every subject, so
//! nodes of different versions do not hear each other.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use warpbox_body::Headers;
use warpbox_routing::{Key, NodeId};

/// Every node of a cluster listens here for [`Announcement`]s. When NATS has lost its store, it may
/// carry the nodes of two.
pub fn all(cluster: u64) -> String {
    format!("warpbox.1.all.{cluster:x}")
}

/// The subject for claims to the next revision.
pub fn way(cluster: u64) -> String {
    format!("warpbox.1.way.{cluster:x}")
}

/// Under this, `in` takes [`Envelope`]s, `hello` takes announcements, and NATS returns to `bounce` what
/// it could give to nobody.
pub fn address(node: NodeId) -> String {
    format!("warpbox.1.node.{node:x}")
}

/// What a node says of itself to the others.
#[derive(Serialize, Deserialize)]
pub struct Announcement {
    pub node: NodeId,
    pub name: String,
    pub seat: u64,
    pub cells: u16,
    pub has_gpu: bool,
    pub load: f32,
    /// Of its mirror.
    pub revision: u64,
    pub occasion: Occasion,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Occasion {
    /// It has just connected, and wants to hear from everyone.
    Hello,
    Routine,
    Goodbye,
}

/// A frame, with the line that it belongs to.
#[derive(Serialize, Deserialize)]
pub struct Envelope {
    pub from: NodeId,
    pub load: f32,
    pub line: u64,
    /// How many frames went before it on this line, beats aside. NATS can lose one, and this shows it.
    pub count: u64,
    pub frame: Frame,
}

#[derive(Serialize, Deserialize)]
pub enum Frame {
    /// Opens a line. It is sent once only.
    Request(Box<Request>),
    Response {
        status: u16,
        headers: Headers,
    },
    Missed(Miss),
    Data(Bytes),
    Trailers(Headers),
    End(Option<Problem>),
    /// The reader has room for more data.
    Credit,
    Beat,
    /// Also the answer to any frame on a line that is not open.
    Close,
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    /// None for a question to this very node.
    pub function: Option<Key>,
    /// The node may not say that it is busy.
    pub insists: bool,
    /// What the sender's server tells the receiver's about the call. This crate does not read it.
    pub errand: Bytes,
    pub method: String,
    pub uri: String,
    pub headers: Headers,
    /// None if it follows, once the receiver gives credit.
    pub body: Option<Bytes>,
}

/// Why a node gave no response.
#[derive(Debug, Serialize, Deserialize)]
pub enum Miss {
    /// It has not started the call, and would if it had to. This is its load for each cell.
    Busy(f32),
    /// It has not started the call, and cannot.
    Unable(Problem),
    /// The call may have started, or would fail anywhere.
    Failed(Problem),
}

/// A refusal or a failure, as the caller is to be told of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Problem {
    pub status: u16,
    /// The WIT's `error-code`.
    pub code: String,
    pub message: String,
    /// For the operator alone.
    pub cause: Option<String>,
}

impl Problem {
    pub(super) fn new(status: u16, code: &str, message: &str) -> Self {
        Self { status, code: code.into(), message: message.into(), cause: None }
    }

    pub(super) fn lost() -> Self {
        let message = "the node that had the call, or the way to it, was lost; the call may have run in part, and is never run again";
        Self::new(502, "device-lost", message)
    }

    pub(super) fn no_node() -> Self {
        Self::new(
            503,
            "other",
            "no node that runs functions can be reached; the call did not run, so try again shortly",
        )
    }
}

pub fn encode(value: &impl Serialize) -> Bytes {
    // These types have nothing that postcard cannot write.
    postcard::to_stdvec(value).unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, HeaderValue};

    use super::*;

    /// Nodes of the last release send and expect these bytes.
    #[test]
    fn the_frames_of_a_body_keep_their_encoding() {
        let mut trailers = HeaderMap::new();
        trailers.insert("a", HeaderValue::from_static("bc"));
        assert_eq!(encode(&Frame::Data("hi".into())), &b"\x03\x02hi"[..]);
        assert_eq!(encode(&Frame::Trailers(Headers::of(&trailers))), &b"\x04\x01\x01a\x02bc"[..]);
        assert_eq!(encode(&Frame::End(None)), &b"\x05\x00"[..]);
        assert_eq!(encode(&Frame::Credit), &b"\x06"[..]);
    }
}
