//! What nodes send one another, in postcard's encoding. The protocol's version is in every subject, so
//! nodes of different versions do not hear each other.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use warpbox_routing::{Key, NodeId};

/// Every node of a cluster listens here for [`Announcement`]s. When NATS has lost its store, it may
/// carry the nodes of two.
pub fn all(cluster: u64) -> String {
    format!("warpbox.1.all.{cluster:x}")
}

/// Under this, `in` takes [`Envelope`]s, `hello` takes announcements, and NATS returns to `bounce` what
/// it could give to nobody.
pub fn address(node: NodeId) -> String {
    format!("warpbox.1.node.{node:x}")
}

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
    pub insists: bool,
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

#[derive(Serialize, Deserialize)]
pub struct Headers(Vec<(String, Bytes)>);

impl Headers {
    pub fn of(map: &HeaderMap) -> Self {
        Self(
            map.iter()
                .map(|(name, value)| (name.to_string(), Bytes::copy_from_slice(value.as_ref())))
                .collect(),
        )
    }

    pub fn into_map(self) -> Option<HeaderMap> {
        self.0.into_iter().try_fold(HeaderMap::new(), |mut map, (name, value)| {
            map.try_append(HeaderName::try_from(name).ok()?, HeaderValue::from_maybe_shared(value).ok()?)
                .ok()?;
            Some(map)
        })
    }
}

pub fn encode(value: &impl Serialize) -> Bytes {
    // These types have nothing that postcard cannot write.
    postcard::to_stdvec(value).unwrap_or_default().into()
}
