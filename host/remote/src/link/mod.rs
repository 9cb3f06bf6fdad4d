//! A session's stream of messages, which outlasts its connections. Both ends have one.
//!
//! A record holds a piece of a lane's next frame, an acknowledgement, or the reason for closing; its first
//! byte says which. Pieces are kept until they are acknowledged, and a new connection starts where
//! the peer says that the last left off. So each message arrives once.

mod channel;
mod outbox;
mod pace;
mod reading;
mod writing;

use std::collections::VecDeque;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::{Condvar, Mutex};
use serde::Serialize;
use warpbox_device::{Code, Error, HostBytes, Result};

pub use self::channel::{Break, Channel, Token};
use self::outbox::Outbox;
pub use self::outbox::{LANES, Mark, lane_for};
use self::pace::Pace;
pub use self::reading::Credit;
use crate::Compression;
use crate::frame::{Decoder, FAST_LINK, MAX_PAYLOAD};
use crate::message::Failure;

/// The kinds of record that follow the lanes' numbers.
pub const ACKNOWLEDGEMENT: u8 = 0x80;
pub const CLOSE: u8 = 0x81;

/// What a receiver holds of frames that it has not done with. The first lane may use the rest too.
const BULK_CREDIT: u64 = 64 << 20;
const CREDIT: u64 = 96 << 20;
/// A transfer starts with small chunks, so that the link does not wait for the first to be compressed.
const FIRST_CHUNK: usize = 32 << 10;
const FAST_CHUNK: usize = 256 << 10;
const MAX_COMPRESSORS: usize = 4;

pub struct Link {
    state: Mutex<State>,
    /// Held by the thread that reads, for as long as its connection lasts.
    decoders: Mutex<[Decoder; LANES]>,
    to_write: Condvar,
    to_compress: Condvar,
    parted: Condvar,
    compression: Compression,
    compressors: usize,
    silence: Duration,
}

/// Bytes of pieces and cost of frames, since the session began.
#[derive(Clone, Copy, Default, PartialEq)]
struct Count {
    bytes: u64,
    cost: u64,
}

struct State {
    outbox: Outbox,
    pace: Pace,
    /// Pieces with their lanes, and how many of them this connection has carried.
    unacknowledged: VecDeque<(u8, Bytes)>,
    carried: usize,
    sent: Count,
    /// What the peer has received, and has done with.
    acknowledged: Count,
    received: Count,
    /// The cost of the frames that this end has done with.
    repaid: u64,
    announced: Count,
    /// Counts connections. The threads of an earlier one stop.
    connection: u64,
    stream: Option<TcpStream>,
    /// Whether it is known where this connection must start.
    is_aligned: bool,
    is_hurried: bool,
    last_heard: Instant,
    end: Option<End>,
    traffic: Traffic,
}

/// How a session ended.
#[derive(Clone, Debug)]
pub enum End {
    /// With the reason that the peer is given, unless all is well.
    Here(Option<Error>),
    There(Option<Error>),
    Silence,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub sent: u64,
    pub received: u64,
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let spawned = std::thread::Builder::new().name(name.into()).spawn(work);
    spawned.map(drop).map_err(|error| Code::Other.because(format!("cannot start a thread: {error}")))
}

/// Staged bytes as a payload, with no copy.
pub fn payload(bytes: HostBytes) -> Bytes {
    struct Staged(HostBytes);

    impl AsRef<[u8]> for Staged {
        fn as_ref(&self) -> &[u8] {
            self.0.bytes()
        }
    }

    Bytes::from_owner(Staged(bytes))
}

impl Link {
    /// Its threads last until it has [ended](Self::end).
    pub fn new(compression: Compression, silence: Duration) -> Result<Arc<Self>> {
        let (now, cores) = (Instant::now(), std::thread::available_parallelism().map_or(1, usize::from));
        let state = State {
            outbox: Outbox::default(),
            pace: Pace::new(now),
            unacknowledged: VecDeque::new(),
            carried: 0,
            sent: Count::default(),
            acknowledged: Count::default(),
            received: Count::default(),
            repaid: 0,
            announced: Count::default(),
            connection: 0,
            stream: None,
            is_aligned: false,
            is_hurried: false,
            last_heard: now,
            end: None,
            traffic: Traffic::default(),
        };
        let compressors =
            if compression == Compression::Off { 0 } else { (cores / 2).clamp(1, MAX_COMPRESSORS) };
        let (decoders, to_write, to_compress, parted) = Default::default();
        let state = Mutex::new(state);
        let link = Arc::new(Self {
            state,
            decoders,
            to_write,
            to_compress,
            parted,
            compression,
            compressors,
            silence,
        });
        for _ in 0..compressors {
            let own = link.clone();
            spawn("warpbox-compress", move || own.compress()).inspect_err(|_| link.end(End::Here(None)))?;
        }
        Ok(link)
    }

    /// The first lane, from `least` on, in which a message would arrive after all of these.
    pub fn lane_after(&self, least: usize, marks: impl Iterator<Item = Mark>) -> usize {
        let later = marks.filter(|mark| mark.lane > least && self.state.lock().outbox.holds(*mark));
        later.map(|mark| mark.lane).max().unwrap_or(least)
    }

    /// It arrives after all that was queued before it, in its lane and in those before. The payload is small.
    pub fn send(&self, lane: usize, message: &impl Serialize, payload: Bytes) -> Mark {
        let is_raw = self.compression == Compression::Off;
        let (mark, is_news) = self.state.lock().outbox.push(lane, message, payload, is_raw);
        if is_news {
            self.to_write.notify_all();
            self.to_compress.notify_one();
        }
        mark
    }

    /// Sends any number of bytes, as the payloads of as many copies of a message as it takes.
    pub fn stream(&self, lane: usize, message: &impl Serialize, mut bytes: Bytes) -> Mark {
        if lane_for(bytes.len()) == 0 {
            return self.send(lane, message, bytes);
        }
        let mut state = self.state.lock();
        let (waiting, is_fast) = (state.outbox.waiting as usize, state.pace.rate() >= FAST_LINK);
        let most = if is_fast { FAST_CHUNK } else { MAX_PAYLOAD };
        // On an idle link that is fast, or may be, the first chunk crosses while the second is compressed.
        let mut is_raw = self.compression == Compression::Off
            || (self.compression == Compression::Auto
                && waiting < FIRST_CHUNK
                && (is_fast || !state.pace.is_measured()));
        let mut size = waiting.clamp(if is_fast { 2 * FIRST_CHUNK } else { FIRST_CHUNK }, most);
        loop {
            let chunk = bytes.split_to(size.min(bytes.len()));
            let (mark, _) = state.outbox.push(lane, message, chunk, is_raw);
            if bytes.is_empty() {
                self.to_write.notify_all();
                self.to_compress.notify_all();
                return mark;
            }
            size = if is_raw && self.compression == Compression::Auto {
                size
            } else {
                most.min(size * 3 / 16 * 8)
            };
            is_raw = self.compression == Compression::Off;
        }
    }

    /// Somebody waits for what is queued, so it must not wait for company.
    pub fn hurry(&self) {
        let mut state = self.state.lock();
        state.is_hurried = state.outbox.waiting > 0;
        if state.is_hurried {
            self.to_write.notify_all();
        }
    }

    /// The bytes that it holds for the peer.
    pub fn backlog(&self) -> u64 {
        let state = self.state.lock();
        state.outbox.waiting + state.in_flight()
    }

    /// Expanded bytes: all that were ever queued, and those that still wait.
    pub fn queued(&self) -> (u64, u64) {
        let state = self.state.lock();
        (state.outbox.queued, state.outbox.waiting)
    }

    pub fn traffic(&self) -> Traffic {
        self.state.lock().traffic
    }

    /// How it ended, or else for how much longer the peer may be silent.
    pub fn outlook(&self) -> std::result::Result<Duration, End> {
        let state = self.state.lock();
        let (end, left) = (state.end.clone(), self.silence.saturating_sub(state.last_heard.elapsed()));
        drop(state);
        match end {
            Some(end) => Err(end),
            None if left.is_zero() => {
                self.end(End::Silence);
                self.outlook()
            }
            None => Ok(left),
        }
    }

    /// The first end stands. What is still queued is not sent.
    pub fn end(&self, end: End) {
        let mut state = self.state.lock();
        if !matches!(state.end.get_or_insert(end), End::Here(_)) {
            state.hang_up();
        }
        self.to_write.notify_all();
        self.to_compress.notify_all();
    }

    /// After its end here, waits a moment for the peer to be told.
    pub fn linger(&self) {
        let mut state = self.state.lock();
        self.parted.wait_while_for(&mut state, |state| state.stream.is_some(), Duration::from_millis(500));
    }

    /// Tells a peer why it gets no session.
    pub fn turn_away(mut channel: Channel, reason: &Error) {
        let _ = channel.sender.push(&[&closing(Some(reason))]).and_then(|()| channel.sender.flush());
        channel::part_from(&channel.sender.stream);
    }
}

fn closing(reason: Option<&Error>) -> Vec<u8> {
    postcard::to_extend(&reason.map(Failure::from), vec![CLOSE]).expect("a failure has an encoding")
}

impl State {
    fn in_flight(&self) -> u64 {
        self.sent.bytes - self.acknowledged.bytes
    }

    fn hang_up(&mut self) {
        let _ = self.stream.take().map(|stream| stream.shutdown(Shutdown::Both));
    }
}
