//! An instance's output during one request, as lines of plain text within a limit, with its secrets masked.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use bytes::Bytes;
use bytesize::ByteSize;
use parking_lot::Mutex;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use super::Environment;

const MASK: &[u8] = b"***";
/// What the shortest line counts as, since each is a record of its own.
const LEAST_LINE: usize = 64;
/// A longer line is handed on in pieces.
const MAX_LINE: usize = 8 << 10;
/// What the host may still write once the guest has reached its limit.
const HOST_ALLOWANCE: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
    Kernel,
    Host,
}

const STREAMS: [Stream; 4] = [Stream::Stdout, Stream::Stderr, Stream::Kernel, Stream::Host];

/// Finds secrets. Text is searched a line at a time, so each line of a secret is one in itself.
#[derive(Clone)]
pub(super) struct Masker(AhoCorasick);

impl Masker {
    pub fn new<'a>(secrets: impl Iterator<Item = &'a String>) -> io::Result<Self> {
        let lines = secrets.flat_map(|secret| secret.lines()).map(str::trim).filter(|line| !line.is_empty());
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostLongest).kind(Some(AhoCorasickKind::ContiguousNFA));
        builder.build(lines).map(Self).map_err(io::Error::other)
    }

    fn mask(&self, line: &[u8]) -> Vec<u8> {
        let mut masked = Vec::with_capacity(line.len());
        self.0.replace_all_with_bytes(line, &mut masked, |_, _, masked| {
            masked.extend(MASK);
            true
        });
        masked
    }
}

type Sink = Box<dyn Fn(Stream, String) + Send>;

struct State {
    sink: Sink,
    masker: Masker,
    limit: u64,
    /// The bytes left for the guest's streams together. `None` once they have been cut.
    guest_left: Option<usize>,
    host_left: Option<usize>,
    /// The unfinished line of each stream.
    lines: [Vec<u8>; STREAMS.len()],
}

/// Clones write to the same log.
#[derive(Clone)]
pub struct Log(Arc<Mutex<State>>);

impl Log {
    pub fn new(
        environment: &Environment,
        limit: u64,
        sink: impl Fn(Stream, String) + Send + 'static,
    ) -> Self {
        Self(Arc::new(Mutex::new(State::new(Box::new(sink), environment.masker.clone(), limit))))
    }

    /// For the instance's next request, which has the whole limit again. Call [`Self::finish`] first.
    pub fn restart(&self, sink: impl Fn(Stream, String) + Send + 'static) {
        let mut state = self.0.lock();
        *state = State::new(Box::new(sink), state.masker.clone(), state.limit);
    }

    pub fn write(&self, stream: Stream, bytes: &[u8]) {
        let mut state = self.0.lock();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if !state.add(stream, piece) {
                break;
            }
        }
    }

    /// Hands on the lines that were never ended.
    pub fn finish(&self) {
        let mut state = self.0.lock();
        for stream in STREAMS {
            if !state.lines[stream as usize].is_empty() {
                state.end_line(stream, 0);
            }
        }
    }

    pub(super) fn writer(&self, stream: Stream) -> Writer {
        Writer { log: self.clone(), stream }
    }
}

impl State {
    fn new(sink: Sink, masker: Masker, limit: u64) -> Self {
        let guest_left = Some(limit.try_into().unwrap_or(usize::MAX));
        Self { sink, masker, limit, guest_left, host_left: Some(HOST_ALLOWANCE), lines: Default::default() }
    }

    /// Adds a line, or part of one. Returns whether there was room.
    fn add(&mut self, stream: Stream, piece: &[u8]) -> bool {
        let is_host = stream == Stream::Host;
        let budget = if is_host { &mut self.host_left } else { &mut self.guest_left };
        let Some(left) = *budget else { return false };
        let line = &mut self.lines[stream as usize];
        let paid = if line.is_empty() { 0 } else { line.len().max(LEAST_LINE) };
        let cost = (line.len() + piece.len()).max(LEAST_LINE) - paid;
        *budget = left.checked_sub(cost);
        if cost > left {
            line.extend(piece.iter().take(left));
            self.cut(is_host);
            return false;
        }
        line.extend(piece);
        if piece.ends_with(b"\n") {
            self.end_line(stream, 0);
        }
        true
    }

    /// Ends the host's stream, or else all of the guest's.
    fn cut(&mut self, is_host: bool) {
        for stream in STREAMS.into_iter().filter(|stream| (*stream == Stream::Host) == is_host) {
            // The end of a line that was cut may be the start of a secret.
            let unsafe_end = self.masker.0.max_pattern_len();
            if self.lines[stream as usize].len() > unsafe_end {
                self.end_line(stream, unsafe_end);
            }
            self.lines[stream as usize] = Vec::new();
        }
        if !is_host {
            let notice =
                format!("[output was cut: a request may log {} (`request-output`)]", ByteSize(self.limit));
            (self.sink)(Stream::Host, notice);
        }
    }

    /// Hands on a stream's line, less its last `withheld` bytes.
    fn end_line(&mut self, stream: Stream, withheld: usize) {
        let masked = self.masker.mask(&std::mem::take(&mut self.lines[stream as usize]));
        let text = String::from_utf8_lossy(&masked[..masked.len().saturating_sub(withheld)]);
        let text =
            text.trim_end_matches(['\n', '\r']).replace(|c: char| c.is_control() && c != '\t', "\u{fffd}");
        let mut rest = &text[..];
        while rest.len() > MAX_LINE {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(MAX_LINE));
            (self.sink)(stream, piece.into());
        }
        (self.sink)(stream, rest.into());
    }
}

/// One stream of a log, in each form that wasmtime and the runtime ask for. It never waits or fails.
#[derive(Clone)]
pub(super) struct Writer {
    log: Log,
    stream: Stream,
}

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.log.write(self.stream, bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl tokio::io::AsyncWrite for Writer {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(io::Write::write(&mut *self, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl OutputStream for Writer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.log.write(self.stream, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {}
}

impl IsTerminal for Writer {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Writer {
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logged(secret: &str, limit: u64, writes: &[&[u8]]) -> Vec<String> {
        let secrets = [("KEY".into(), secret.into())].into();
        let environment = Environment::new(&Default::default(), &secrets, None).unwrap();
        let (sender, lines) = std::sync::mpsc::channel();
        let log = Log::new(&environment, limit, move |_, line| sender.send(line).unwrap());
        for bytes in writes {
            log.write(Stream::Stdout, bytes);
        }
        log.finish();
        lines.try_iter().collect()
    }

    #[test]
    fn lines_are_plain_text() {
        let lines = logged("", 1000, &[b"one\r\n\ntw", b"o\x1b[2J\xff\n\tthree"]);
        assert_eq!(lines, ["one", "", "two\u{fffd}[2J\u{fffd}", "\tthree"]);
        let long = logged("", 1 << 20, &["€".repeat(MAX_LINE).as_bytes()]);
        assert!(long.iter().all(|line| line.len() <= MAX_LINE) && long.concat() == "€".repeat(MAX_LINE));
    }

    #[test]
    fn a_secret_is_masked_across_writes_and_lines() {
        assert_eq!(logged("sesame\nplease", 1000, &[b"a ses", b"ame\nplease b\n"]), ["a ***", "*** b"]);
    }

    #[test]
    fn no_cut_shows_part_of_a_secret() {
        let line = "x SECRET ".repeat(30);
        for limit in 0..200 {
            let mut lines = logged("SECRET", limit, &[line.as_bytes(), b"more\n"]);
            assert!(lines.pop().unwrap().contains("`request-output`"));
            assert!(!lines.concat().contains('S') && lines.concat().len() as u64 <= limit, "{lines:?}");
        }
    }

    #[test]
    fn empty_lines_count_too() {
        assert_eq!(logged("", 10 * LEAST_LINE as u64, &[&[b'\n'; 1000]]).len(), 10 + 1);
    }
}
