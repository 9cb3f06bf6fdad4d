//! What a supervisor and a cell say to each other, over a socket that only they hold.
//!
//! Each message is a 32-bit length and then `postcard`. Both ends are the same program, so there is
//! no version. One ordered stream carries every request, with a window for each body. HTTP/2 would
//! do the same, but there one guest's resets or headers can end the connection that all share.

mod body;
mod head;

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

pub use self::body::{Piece, Received, receive_body, send_body};
pub use self::head::{RequestHead, ResponseHead};
use crate::{Blob, Cost, Function, Isolation, Limits, Result, Stream, Tenant, Usage};

/// The first message to a process. The last two are answered on its standard output, and it exits.
#[derive(Serialize, Deserialize)]
pub enum Role {
    Serve(Box<Setup>),
    Compile(Blob),
    ListGpus,
}

/// All that a cell is told when it starts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub program: PathBuf,
    pub device: String,
    /// The share of the host's memory by which its defaults are set.
    pub host_share: f64,
    pub key_file: Option<PathBuf>,
    pub compression: warpbox_runtime::Compression,
    pub isolation: Isolation,
    pub cache_directory: Option<PathBuf>,
    pub scratch_directory: PathBuf,
    pub limits: Limits,
}

/// A request, with all that the cell needs to run it.
#[derive(Serialize, Deserialize)]
pub struct Start {
    pub version: u64,
    /// `None` if the cell has been sent it, and neither its version nor its tenant has left since.
    pub function: Option<Arc<Function>>,
    pub tenant: Arc<Tenant>,
    /// The part of the tenant's quota that this cell may use.
    pub quota: u64,
    pub head: RequestHead,
    pub has_body: bool,
}

/// The numbers are those of requests.
#[derive(Serialize, Deserialize)]
pub enum ToCell {
    Start(u64, Start),
    Piece(u64, Piece),
    /// More of the response may be sent.
    Credit(u64),
    Cancel(u64),
    Retire {
        version: u64,
    },
    /// The tenant's next requests go elsewhere. It is answered with [`FromCell::Keeps`].
    Leave {
        tenant: String,
    },
    Quota {
        tenant: String,
        bytes: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub enum FromCell {
    Ready,
    Beat,
    /// Its last message.
    Lost {
        reason: String,
        culprit: Option<String>,
    },
    Head(u64, ResponseHead),
    Piece(u64, Piece),
    /// More of the request may be sent.
    Credit(u64),
    Log(u64, Stream, String),
    /// Ends the response. The guest has stopped, and so has its GPU work.
    Done(u64, Result<()>, Cost),
    /// What a tenant has used since the last such message. `gpu_memory` alone is the amount that it holds now.
    Usage {
        tenant: String,
        added: Usage,
        has_long_blocks: bool,
    },
    /// The part of its quota that a leaving tenant's requests may still use here. Zero once they are over.
    Keeps {
        tenant: String,
        bytes: u64,
    },
}

/// Appends a message to `out`.
pub fn encode(message: &impl Serialize, out: &mut Vec<u8>) -> io::Result<()> {
    let start = out.len();
    out.extend([0; 4]);
    let written = postcard::to_io(message, &mut *out).map(drop).map_err(io::Error::other);
    let length = written.and_then(|()| u32::try_from(out.len() - start - 4).map_err(io::Error::other));
    let length = length.inspect_err(|_| out.truncate(start))?;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

pub fn read_blocking<T: DeserializeOwned>(input: &mut impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    input.read_exact(&mut length)?;
    let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
    input.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

pub async fn read<T: DeserializeOwned>(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<T> {
    let length = input.read_u32_le().await? as usize;
    // Most messages lie whole in the reader's buffer, and need no copy.
    if let Some(bytes) = input.fill_buf().await?.get(..length) {
        let message = postcard::from_bytes(bytes).map_err(io::Error::other);
        input.consume(length);
        return message;
    }
    let mut bytes = vec![0; length];
    input.read_exact(&mut bytes).await?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
