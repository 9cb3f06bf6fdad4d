//! A session's stream of messages, which outlasts its connections. Both ends have one.
//!
//! A record holds a piece of a lane's next frame, an acknowledgement, or the reason for closing; its first
//! byte says which. Pieces are kept until they are acknowledged, and a new connection starts where
//! the peer says that the last left off. So each message arrives once.
//!
//! Two limits hold the sender back. The *window* bounds the bytes in flight, so that small messages do not queue behind
//! a full socket buffer. *Credit* bounds the frames that the receiver has not done with, so its reader never has to
//! stop, and acknowledgements and cancellations always get through.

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
use warpbox_device::{Code, Error, HostBytes, Owner, Result};

pub use self::channel::{Break, Channel, Token};
use self::outbox::{Framing, Outbox};
pub use self::outbox::{LANES, Mark, Route};
use self::pace::Pace;
pub use self::reading::Credit;
use crate::Compression;
use crate::frame::{Decoder, Draft, FAST_LINK, MAX_PAYLOAD};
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
    writer_stopped: Condvar,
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

/// Part of a frame, which travels as one record.
#[derive(Clone)]
struct Piece {
    lane: u8,
    bytes: Bytes,
}

struct State {
    outbox: Outbox,
    pace: Pace,
    /// Pieces, and how many of them this connection has carried.
    unacknowledged: VecDeque<Piece>,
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

/// Bytes of transfers: all that there ever were, and those that have yet to cross.
#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    pub all: u64,
    pub left: u64,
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
        let now = Instant::now();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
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

        let link = Arc::new(Self {
            state: Mutex::new(state),
            decoders: Mutex::default(),
            to_write: Condvar::new(),
            to_compress: Condvar::new(),
            writer_stopped: Condvar::new(),
            compression,
            compressors,
            silence,
        });
        for _ in 0..compressors {
            let worker = link.clone();
            spawn("warpbox-compress", move || worker.compress())
                .inspect_err(|_| link.end(End::Here(None)))?;
        }
        Ok(link)
    }

    /// Whether that message is still to be sent.
    pub fn holds(&self, mark: Mark) -> bool {
        self.state.lock().outbox.holds(mark)
    }

    /// The first route, from this one on, by which a message would arrive after all of these. They must be of
    /// the same owner.
    pub fn route_after(&self, route: Route, marks: impl IntoIterator<Item = Mark>) -> Route {
        let later = marks.into_iter().filter(|mark| mark.lane > route.lane && self.holds(*mark));
        Route { lane: later.map(|mark| mark.lane).max().unwrap_or(route.lane), ..route }
    }

    /// The host's messages are about many tenants, so compressing them could tell one about another.
    fn may_compress(&self, route: Route) -> bool {
        self.compression != Compression::Off && route.owner.id != Owner::HOST.id
    }

    /// It arrives after all that the host queued before it, and all that its owner did in its lane and in
    /// those before. The payload is small.
    pub fn send(&self, route: Route, message: &impl Serialize, payload: Bytes) -> Mark {
        let framing = Framing { is_raw: !self.may_compress(route), transfer: None };
        let (mark, wakes_writer) = self.state.lock().outbox.push(route, message, payload, framing);
        if wakes_writer {
            self.to_write.notify_all();
            self.to_compress.notify_one();
        }
        mark
    }

    /// Sends any number of bytes, as the payloads of as many copies of a message as it takes. Outside the
    /// first lane, they can be [abandoned](Self::abandon) by the number `transfer`.
    pub fn stream(
        &self,
        route: Route,
        transfer: Option<u64>,
        message: &impl Serialize,
        mut bytes: Bytes,
    ) -> Mark {
        if route.lane == 0 && bytes.len() <= Draft::SMALL {
            return self.send(route, message, bytes);
        }
        let mut state = self.state.lock();
        let waiting = state.outbox.waiting_of(route.owner) as usize;
        let is_fast = state.pace.rate() >= FAST_LINK;
        let most = if is_fast { FAST_CHUNK } else { MAX_PAYLOAD };
        let mut size = waiting.clamp(if is_fast { 2 * FIRST_CHUNK } else { FIRST_CHUNK }, most);
        // On an idle link that is fast, or may be, the first chunk crosses while the second is compressed.
        let mut is_head_start = self.compression == Compression::Auto
            && state.outbox.waiting < FIRST_CHUNK as u64
            && (is_fast || !state.pace.is_measured());
        loop {
            let chunk = bytes.split_to(size.min(bytes.len()));
            let framing = Framing { is_raw: is_head_start || !self.may_compress(route), transfer };
            let (mark, _) = state.outbox.push(route, message, chunk, framing);
            if bytes.is_empty() {
                self.to_write.notify_all();
                self.to_compress.notify_all();
                return mark;
            }
            if !is_head_start {
                size = most.min(size * 3 / 16 * 8);
            }
            is_head_start = false;
        }
    }

    /// Sends `notice` in place of what is left of a transfer. Returns whether anything was left; if not, the
    /// notice is not sent.
    pub fn abandon(&self, owner: Owner, transfer: u64, notice: &impl Serialize) -> bool {
        let was_waiting = self.state.lock().outbox.abandon(owner, transfer, notice);
        self.to_write.notify_all();
        was_waiting
    }

    /// All that is queued from now on arrives after all that has been. This makes owners wait for one another.
    pub fn fence(&self) {
        self.state.lock().outbox.fence();
    }

    /// Somebody waits for what is queued, so it must not be held back to be batched.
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

    /// The bytes of one owner that are still to be sent.
    pub fn backlog_of(&self, owner: Owner) -> u64 {
        self.state.lock().outbox.waiting_of(owner)
    }

    /// How many owners have something to send.
    pub fn owners(&self) -> usize {
        self.state.lock().outbox.owners()
    }

    /// Expanded bytes: all that were ever queued, and those that still wait.
    pub(crate) fn queued(&self) -> Progress {
        let state = self.state.lock();
        Progress { all: state.outbox.queued, left: state.outbox.waiting }
    }

    pub fn traffic(&self) -> Traffic {
        self.state.lock().traffic
    }

    /// How it ended, or else for how much longer the peer may be silent.
    pub fn outlook(&self) -> std::result::Result<Duration, End> {
        let state = self.state.lock();
        let end = state.end.clone();
        let left = self.silence.saturating_sub(state.last_heard.elapsed());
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
        self.writer_stopped.wait_while_for(
            &mut state,
            |state| state.stream.is_some(),
            Duration::from_millis(500),
        );
    }

    /// Tells a peer why it gets no session.
    pub fn turn_away(mut channel: Channel, reason: &Error) {
        let _ = channel.sender.push(&[&closing(Some(reason))]).and_then(|()| channel.sender.flush());
        channel::close_gracefully(&channel.sender.stream);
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
        if let Some(stream) = self.stream.take() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}
