//! Bodies, which are bytes in memory or streams.

use std::io::{self, Cursor, Read, Write};

use wasip2::http::types::{IncomingBody, OutgoingBody};
use wasip2::io::streams::InputStream;

use super::Result;

const PIECE_BYTES: usize = 64 << 10;

/// The body of a request or a response. It streams: [`Read`] it piece by piece, or take it whole.
pub struct Body(Source);

enum Source {
    Bytes(Cursor<Vec<u8>>),
    Reader(Box<dyn Read>),
}

/// The stream must be dropped before its body.
struct Incoming {
    stream: InputStream,
    _body: IncomingBody,
}

impl Read for Incoming {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        Read::read(&mut self.stream, out)
    }
}

impl Body {
    /// Each piece that `reader` gives is sent at once.
    pub fn from_reader(reader: impl Read + 'static) -> Self {
        Self(Source::Reader(Box::new(reader)))
    }

    pub fn into_bytes(mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn into_string(self) -> io::Result<String> {
        io::read_to_string(self)
    }

    pub(super) fn incoming(body: IncomingBody) -> Self {
        let stream = body.stream().expect("nothing else takes the stream");
        Self::from_reader(Incoming { stream, _body: body })
    }

    pub(super) fn known_length(&self) -> Option<usize> {
        match &self.0 {
            Source::Bytes(bytes) => Some(unread(bytes).len()),
            Source::Reader(_) => None,
        }
    }

    pub(super) fn send(self, sink: OutgoingBody) -> Result<()> {
        let mut stream = sink.write().expect("nothing else takes the stream");
        match self.0 {
            Source::Bytes(bytes) => stream.write_all(unread(&bytes))?,
            Source::Reader(mut reader) => {
                let mut piece = vec![0; PIECE_BYTES];
                loop {
                    let size = reader.read(&mut piece)?;
                    if size == 0 {
                        break;
                    }
                    stream.write_all(&piece[..size])?;
                }
            }
        }
        drop(stream);
        Ok(OutgoingBody::finish(sink, None)?)
    }
}

fn unread(bytes: &Cursor<Vec<u8>>) -> &[u8] {
    &bytes.get_ref()[bytes.position() as usize..]
}

impl Read for Body {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match &mut self.0 {
            Source::Bytes(bytes) => bytes.read(out),
            Source::Reader(reader) => reader.read(out),
        }
    }
}

impl Default for Body {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Source::Bytes(Cursor::new(bytes)))
    }
}

impl From<&[u8]> for Body {
    fn from(bytes: &[u8]) -> Self {
        bytes.to_vec().into()
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl From<&str> for Body {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<()> for Body {
    fn from((): ()) -> Self {
        Self::default()
    }
}
