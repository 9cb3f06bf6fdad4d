//! Lines: ordered exchanges of frames between two nodes, one line for each call.
//!
//! Core NATS keeps messages in order, but may lose them. So frames are numbered, and each end sends a heartbeat.
//! The invariant is that a line delivers its frames in order with no gap, or ends. Nothing is ever sent again,
//! so no call runs twice.
//!
//! One node dials a line, and its `Request` frame opens the other end. The line ends when either end closes it,
//! a frame is missing, the other end falls silent, or NATS *bounces* frames because nobody listens for them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{SetOnce, mpsc, oneshot};
use warpbox_body::{WINDOW, Window};
use warpbox_routing::NodeId;

use super::wire::{self, Envelope, Frame, Request};
use crate::link::MESSAGE_SIZE;
use crate::{Link, Share, Turn, Turns};

/// The time between a line's heartbeats: a small part of `node-silence`, so that a few may be lost.
pub const BEAT: Duration = Duration::from_millis(500);
/// A line outlasts so many beats that reach nobody, in case its other end is only changing servers.
const BOUNCES: u32 = 3;
/// All that a sender who heeds credit can have unread: its data, and a few frames for the head and the end.
const UNREAD: usize = WINDOW + 4;
/// How many frames of data may be on their way to the socket: at most 1 MiB, which keeps a link busy, and
/// is all that a small call can find ahead of it at this node.
const UNSENT: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Id {
    /// The other end.
    node: NodeId,
    /// Given by the end that dialled.
    number: u64,
}

/// Why a line has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// By either end.
    Closed,
    /// Its first frame surely reached nobody.
    Undelivered,
    Oversized,
    Broken,
}

pub enum Outgoing {
    Message {
        subject: String,
        reply: Option<String>,
        payload: Bytes,
    },
    /// Given back once the socket has all that came before.
    Turn(Turn),
    /// Told once NATS has all that came before.
    Flush(oneshot::Sender<()>),
}

/// The state of a line that has not ended.
struct Open {
    frames: mpsc::Sender<Frame>,
    signals: Arc<Signals>,
    sent: u64,
    received: u64,
    opened: Instant,
    heard: Instant,
    bounces: u32,
}

pub struct Signals {
    /// For the data that this end may send.
    pub window: Window,
    pub ending: SetOnce<Ending>,
}

/// All of this node's lines.
pub struct Lines {
    pub me: NodeId,
    link: Link,
    /// Credit bounds what waits here.
    pub outbox: mpsc::UnboundedSender<Outgoing>,
    /// For frames of data.
    turns: Turns,
    open: Mutex<HashMap<Id, Open>>,
    next: AtomicU64,
    /// The bits of this node's load, which every envelope tells.
    pub load: AtomicU32,
}

/// One end. Dropping it closes the line.
pub struct Line {
    lines: Arc<Lines>,
    id: Id,
    pub signals: Arc<Signals>,
}

/// A line, and what comes in on it: all but credit, beats and its closing.
pub struct End {
    pub line: Arc<Line>,
    pub frames: mpsc::Receiver<Frame>,
}

impl Lines {
    pub fn new(me: NodeId, link: Link, outbox: mpsc::UnboundedSender<Outgoing>) -> Self {
        // Numbers start from the node's random id, so that those of two nodes do not meet.
        Self {
            me,
            link,
            outbox,
            turns: Turns::new(UNSENT),
            open: Mutex::default(),
            next: AtomicU64::new(me),
            load: AtomicU32::new(0),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.open.lock().is_empty()
    }

    pub fn dial(self: &Arc<Self>, node: NodeId) -> End {
        self.add(&mut self.open.lock(), Id { node, number: self.next.fetch_add(1, Relaxed) }, 0)
    }

    fn add(self: &Arc<Self>, open: &mut HashMap<Id, Open>, id: Id, received: u64) -> End {
        let signals = Arc::new(Signals { window: Window::empty(), ending: SetOnce::new() });
        let (frames, receiver) = mpsc::channel(UNREAD);
        let now = Instant::now();
        let line = Line { lines: self.clone(), id, signals: signals.clone() };
        open.insert(id, Open { frames, signals, sent: 0, received, opened: now, heard: now, bounces: 0 });
        End { line: Arc::new(line), frames: receiver }
    }

    fn post(&self, Id { node, number: line }: Id, count: u64, frame: Frame) -> Result<(), Ending> {
        let kind = match frame {
            Frame::Request(_) => Some("request"),
            Frame::Beat => Some("beat"),
            _ => None,
        };
        let load = f32::from_bits(self.load.load(Relaxed));
        let payload = wire::encode(&Envelope { from: self.me, load, line, count, frame });
        if payload.len() > MESSAGE_SIZE {
            return Err(Ending::Oversized);
        }
        if !self.link.is_up() {
            return Err(if kind == Some("request") { Ending::Undelivered } else { Ending::Broken });
        }
        let reply = kind.map(|kind| format!("{}.bounce.{kind}.{node}.{line}", wire::address(self.me)));
        let subject = format!("{}.in", wire::address(node));
        self.outbox.send(Outgoing::Message { subject, reply, payload }).map_err(|_| Ending::Broken)
    }

    fn end(&self, open: &mut HashMap<Id, Open>, id: Id, ending: Ending, tell_other_end: bool) {
        if let Some(line) = open.remove(&id) {
            let _ = line.signals.ending.set(ending);
            line.signals.window.close();
            if tell_other_end {
                let _ = self.post(id, line.sent, Frame::Close);
            }
        }
    }

    /// Returns a line that the envelope opens.
    pub fn receive(self: &Arc<Self>, envelope: Envelope) -> Option<(End, Box<Request>)> {
        let id = Id { node: envelope.from, number: envelope.line };
        let mut open = self.open.lock();
        let Some(line) = open.get_mut(&id) else {
            match envelope.frame {
                Frame::Request(request) => return Some((self.add(&mut open, id, 1), request)),
                Frame::Close => {}
                _ => drop(self.post(id, 0, Frame::Close)),
            }
            return None;
        };
        line.heard = Instant::now();
        line.bounces = 0;
        let is_next = envelope.count == line.received;
        if !matches!(envelope.frame, Frame::Beat) {
            line.received += 1;
        }
        let is_sound = match envelope.frame {
            Frame::Close => {
                self.end(&mut open, id, Ending::Closed, false);
                return None;
            }
            _ if !is_next => false,
            Frame::Beat => true,
            Frame::Credit => {
                line.signals.window.credit();
                !line.signals.window.is_overfull()
            }
            frame => !matches!(line.frames.try_send(frame), Err(mpsc::error::TrySendError::Full(_))),
        };
        if !is_sound {
            self.end(&mut open, id, Ending::Broken, true);
        }
        None
    }

    /// NATS had nobody to give a frame to. `rest` is its reply subject, after `bounce.`. Returns the
    /// node that is not there.
    pub fn bounce(&self, rest: &str) -> Option<NodeId> {
        let mut parts = rest.split('.');
        let kind = parts.next()?;
        let id = Id { node: parts.next()?.parse().ok()?, number: parts.next()?.parse().ok()? };
        let mut open = self.open.lock();
        let line = open.get_mut(&id)?;
        line.bounces += 1;
        if kind == "request" || line.sent + line.received == 0 {
            self.end(&mut open, id, Ending::Undelivered, false);
        } else if line.bounces >= BOUNCES {
            self.end(&mut open, id, Ending::Broken, false);
        }
        Some(id.node)
    }

    /// To be called every [`BEAT`].
    pub fn beat(&self, silence: Duration) {
        let mut open = self.open.lock();
        let mut broken = Vec::new();
        for (id, line) in open.iter_mut().filter(|(_, line)| line.opened.elapsed() >= BEAT) {
            if self.post(*id, line.sent, Frame::Beat).is_err() {
                line.bounces += 1;
            }
            if line.bounces >= BOUNCES || line.heard.elapsed() > silence {
                broken.push(*id);
            }
        }
        for id in broken {
            self.end(&mut open, id, Ending::Broken, true);
        }
    }
}

impl Line {
    /// It does nothing once the line has ended.
    pub fn send(&self, frame: Frame) {
        let mut open = self.lines.open.lock();
        let Some(line) = open.get_mut(&self.id) else { return };
        let count = line.sent;
        if !matches!(frame, Frame::Beat) {
            line.sent += 1;
        }
        if let Err(ending) = self.lines.post(self.id, count, frame) {
            self.lines.end(&mut open, self.id, ending, true);
        }
    }

    /// Sends a piece of a body when it is its tenant's turn.
    pub async fn send_data(&self, data: Bytes, share: Share) {
        let turn = self.lines.turns.take(share).await;
        self.send(Frame::Data(data));
        let _ = self.lines.outbox.send(Outgoing::Turn(turn));
    }

    pub fn close(&self) {
        self.lines.end(&mut self.lines.open.lock(), self.id, Ending::Closed, true);
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.close();
    }
}

/// Hands messages to NATS in the order in which they were posted.
pub async fn publish(link: Link, me: NodeId, mut outbox: mpsc::UnboundedReceiver<Outgoing>) {
    while let Some(outgoing) = outbox.recv().await {
        let _ = match outgoing {
            Outgoing::Message { subject, reply: None, payload } => {
                link.client.publish(subject, payload).await
            }
            Outgoing::Message { subject, reply: Some(reply), payload } => {
                link.client.publish_with_reply(subject, reply, payload).await
            }
            Outgoing::Turn(turn) => {
                let client = link.client.clone();
                tokio::spawn(async move {
                    let _ = client.flush().await;
                    drop(turn);
                });
                Ok(())
            }
            Outgoing::Flush(done) => {
                // Nobody listens there, and the server's saying so shows that it has read this far.
                let _ = link.client.request(format!("{}-flush", wire::address(me)), Bytes::new()).await;
                let _ = done.send(());
                Ok(())
            }
        };
    }
}
