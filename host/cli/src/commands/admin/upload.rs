//! Sends the server the files that it lacks, with a progress bar on a terminal.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use warpbox_runtime::{Code, Result};
use warpbox_server::api::Digest;

use crate::admin::Session;
use crate::app::Content;
use crate::files;

const PIECE: u64 = 256 << 10;

pub struct Blob<'a> {
    content: Content<'a>,
    pub size: u64,
    pub digest: Digest,
}

fn progress(doing: &'static str, bytes: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg:9} {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left");
    let bar = ProgressBar::new(bytes).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.with_message(doing).with_finish(ProgressFinish::AndClear)
}

/// The path that errors name it by.
fn path_of(content: Content<'_>) -> &Path {
    match content {
        Content::File(path) => path,
        Content::BuiltIn(_) => Path::new("the model server"),
    }
}

fn open(content: Content<'_>) -> io::Result<Box<dyn Read + Send>> {
    match content {
        Content::File(path) => Ok(Box::new(File::open(path)?)),
        Content::BuiltIn(bytes) => Ok(Box::new(bytes)),
    }
}

fn size(content: Content<'_>) -> Result<u64> {
    match content {
        Content::BuiltIn(bytes) => Ok(bytes.len() as u64),
        Content::File(path) => {
            match path.metadata() {
                Ok(found) if found.is_file() => Ok(found.len()),
                Ok(_) => Err(Code::InvalidArgument
                    .because(format!("cannot deploy {path:?}: it is not a regular file"))),
                Err(error) => Err(files::io_error("read", path, &error)),
            }
        }
    }
}

/// Refuses what is missing, or is no regular file.
pub fn total_size(contents: &[Content<'_>]) -> Result<u64> {
    let sizes = contents.iter().copied().map(size).collect::<Result<Vec<_>>>()?;
    Ok(sizes.into_iter().fold(0, u64::saturating_add))
}

/// In the same order.
pub fn measure<'a>(contents: &[Content<'a>], total_size: u64) -> Result<Vec<Blob<'a>>> {
    let bar = progress("Hashing", total_size);
    let hash = |&content| {
        let mut hasher = blake3::Hasher::new();
        let read = open(content).and_then(|reader| hasher.update_reader(bar.wrap_read(reader)));
        read.map_err(|error| files::io_error("read", path_of(content), &error))?;
        Ok(Blob { content, size: hasher.count(), digest: Digest(hasher.finalize()) })
    };
    contents.iter().map(hash).collect()
}

fn route(session: &Session, blob: &Blob<'_>) -> String {
    session.path(format_args!("blobs/{}", blob.digest))
}

/// Those that the server lacks, each once.
pub async fn missing<'a>(session: &Session, blobs: &'a [Blob<'a>]) -> Result<Vec<&'a Blob<'a>>> {
    let mut seen = HashSet::new();
    let mut missing = Vec::new();
    for blob in blobs {
        if seen.insert(blob.digest) && !session.client.exists(&route(session, blob)).await? {
            missing.push(blob);
        }
    }
    Ok(missing)
}

/// Returns how many bytes it sent.
pub async fn send(session: &Session, blobs: &[&Blob<'_>]) -> Result<u64> {
    let total = blobs.iter().map(|blob| blob.size).fold(0, u64::saturating_add);
    let bar = progress("Uploading", total);
    for blob in blobs {
        let path = path_of(blob.content);
        let file = open(blob.content).map_err(|error| files::io_error("read", path, &error))?;
        let body = FileBody { file, left: blob.size, bar: bar.clone() };
        let sent = session.client.upload(&route(session, blob), body.boxed_unsync()).await;
        sent.map_err(|error| error.code().because(format!("cannot upload {path:?}: {}", error.message())))?;
    }
    bar.finish_and_clear();
    Ok(total)
}

/// Its reads block, which holds up nothing: the command does one thing at a time.
struct FileBody {
    file: Box<dyn Read + Send>,
    left: u64,
    bar: ProgressBar,
}

impl Body for FileBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let size = self.left.min(PIECE);
        if size == 0 {
            return Poll::Ready(None);
        }
        let mut piece = vec![0; size as usize];
        let read = self.file.read_exact(&mut piece);
        self.left -= size;
        self.bar.inc(size);
        Poll::Ready(Some(read.map(|()| Frame::data(piece.into()))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left)
    }
}
