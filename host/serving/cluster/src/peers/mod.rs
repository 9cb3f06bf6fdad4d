//! The other nodes: hearing of them, and carrying calls to and from them.
//!
//! A node's view of the others comes from their announcements (`presence`), and may be out of date. `route` offers a
//! call to one node after another, each time on a line of its own (`call`, `lines`, `body`). The invariant is that
//! at most one node starts the call.

mod body;
mod call;
mod lines;
mod presence;
mod route;
mod way;
mod wire;

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_nats::{Message, StatusCode, Subscriber};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use warpbox_routing::{Gate, NodeId, Roster, Router};

pub use body::Body;
pub use call::{Call, Job};
pub use presence::Member;
pub use wire::{Miss, Problem};

use self::lines::Lines;
use crate::{Error, Link, Result};

/// Does the jobs that come to this node, its own included.
pub type Worker = Box<dyn Fn(Job) -> Pin<Box<dyn Future<Output = call::Outcome> + Send>> + Send + Sync>;

pub struct Profile {
    /// It hears only of nodes that have the same.
    pub cluster: u64,
    pub name: String,
    /// Its place on the ring, which should follow from its name.
    pub seat: u64,
    /// None if it only takes calls in.
    pub cells: u16,
    pub has_gpu: bool,
    /// A call fails when its node has said nothing for so long.
    pub silence: Duration,
}

pub struct Peers {
    link: Link,
    profile: Profile,
    began: Instant,
    lines: Arc<Lines>,
    view: Mutex<View>,
    worker: OnceLock<Worker>,
    is_leaving: AtomicBool,
    /// Of this node's mirror.
    revision: AtomicU64,
    /// Changes when another node tells of a later revision.
    news: watch::Sender<()>,
    /// The strongest claim that another node has made to the next revision.
    way: watch::Sender<Option<way::Heard>>,
}

struct View {
    roster: Roster,
    names: HashMap<NodeId, Arc<str>>,
    router: Router,
    gate: Gate,
}

impl Peers {
    /// No other node knows of it until it is [started](Self::start).
    pub fn new(link: Link, profile: Profile) -> Result<Arc<Self>> {
        let me = crate::random()?;
        let (outbox, outgoing) = mpsc::unbounded_channel();
        tokio::spawn(lines::publish(link.clone(), me, outgoing));
        let router = Router::new(me);
        let gate = Gate::new(profile.cells);
        Ok(Arc::new(Self {
            lines: Arc::new(Lines::new(me, link.clone(), outbox)),
            link,
            profile,
            began: Instant::now(),
            view: Mutex::new(View { roster: Roster::default(), names: HashMap::new(), router, gate }),
            worker: OnceLock::new(),
            is_leaving: AtomicBool::new(false),
            revision: AtomicU64::new(0),
            news: watch::Sender::new(()),
            way: watch::Sender::new(None),
        }))
    }

    pub async fn start(self: &Arc<Self>, worker: Worker) -> Result<()> {
        let _ = self.worker.set(worker);
        let subscribe = async |subject| self.link.client.subscribe(subject).await.map_err(Error::unanswered);
        let own = subscribe(format!("{}.>", wire::address(self.lines.me))).await?;
        tokio::spawn(self.clone().listen(subscribe(wire::all(self.profile.cluster)).await?, own));
        tokio::spawn(self.clone().listen_for_claims(subscribe(wire::way(self.profile.cluster)).await?));
        self.enter().await;
        Ok(())
    }

    pub fn name(&self) -> &str {
        &self.profile.name
    }

    fn now(&self) -> Duration {
        self.began.elapsed()
    }

    async fn listen(self: Arc<Self>, mut all: Subscriber, mut own: Subscriber) {
        let prefix = format!("{}.", wire::address(self.lines.me));
        loop {
            // A node's word that it is leaving must not wait behind its other messages.
            let message = tokio::select! {
                biased;
                Some(message) = all.next() => message,
                Some(message) = own.next() => message,
                else => return,
            };
            self.receive(message.subject.strip_prefix(&prefix).unwrap_or("hello"), &message);
        }
    }

    async fn listen_for_claims(self: Arc<Self>, mut claims: Subscriber) {
        while let Some(message) = claims.next().await {
            if let Ok(claim) = postcard::from_bytes(&message.payload) {
                self.hear_claim(claim);
            }
        }
    }

    fn receive(self: &Arc<Self>, topic: &str, message: &Message) {
        if let Some(rest) = topic.strip_prefix("bounce.") {
            if message.status == Some(StatusCode::NO_RESPONDERS)
                && let Some(absent) = self.lines.bounce(rest)
            {
                self.view.lock().roster.forget(absent);
            }
        } else if topic == "hello" {
            if let Ok(announcement) = postcard::from_bytes(&message.payload) {
                self.hear(announcement);
            }
        } else if let Ok(envelope) = postcard::from_bytes::<wire::Envelope>(&message.payload) {
            self.view.lock().roster.hear_load(self.now(), envelope.from, envelope.load);
            if let Some((end, request)) = self.lines.receive(envelope) {
                let peers = self.clone();
                tokio::spawn(async move { call::answer(end, *request, |job| peers.take(job)).await });
            }
        }
    }
}
