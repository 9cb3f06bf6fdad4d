//! Nodes say on one subject that they are there. Nothing rests on their agreeing about who is: a wrong
//! view costs an offer that comes back, or weights loaded twice.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, MissedTickBehavior, sleep, sleep_until, timeout};
use warpbox_routing::{Key, NodeId, Report};

use super::Peers;
use super::lines::{BEAT, Outgoing};
use super::wire::{self, Announcement, Occasion};

/// How long a new node listens before it routes a call.
const GREETING: Duration = Duration::from_millis(200);
const FLUSH_TIME: Duration = Duration::from_secs(2);

pub struct Member {
    pub(super) node: NodeId,
    pub name: Arc<str>,
    /// Whether calls are routed to it.
    pub runs_calls: bool,
    pub load: f32,
}

impl Peers {
    pub(super) async fn enter(self: &Arc<Self>) {
        self.announce(wire::all(self.profile.cluster), Occasion::Routine);
        tokio::spawn(self.clone().keep_in_touch());
        if self.link.is_up() {
            sleep(GREETING).await;
        }
    }

    async fn keep_in_touch(self: Arc<Self>) {
        let mut ticks = tokio::time::interval(BEAT);
        let mut due = Instant::now();
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                () = self.link.connected.notified() => {
                    self.announce(wire::all(self.profile.cluster), Occasion::Hello);
                    self.news.send_replace(());
                }
                _ = ticks.tick() => self.lines.beat(self.profile.silence),
                () = sleep_until(due) => {
                    self.announce(wire::all(self.profile.cluster), Occasion::Routine);
                    let view = &mut *self.view.lock();
                    view.roster.forget_silent(self.now());
                    view.names.retain(|node, _| view.roster.knows(*node));
                    due = Instant::now() + view.roster.period();
                }
            }
        }
    }

    fn announce(&self, subject: String, occasion: Occasion) {
        // Held to the end, so that announcements leave in the order in which they were true.
        let mut view = self.view.lock();
        let profile = &self.profile;
        let node = self.lines.me;
        let cells = if self.is_leaving() { 0 } else { profile.cells };
        let seat = profile.seat;
        let has_gpu = profile.has_gpu;
        let load = view.gate.load(self.now());
        self.lines.load.store(load.to_bits(), Relaxed);
        view.roster.hear(self.now(), Report { node, seat, cells, has_gpu, load });
        view.names.entry(node).or_insert_with(|| self.name().into());
        if self.link.is_up() {
            let name = profile.name.clone();
            let revision = self.revision.load(SeqCst);
            let payload =
                wire::encode(&Announcement { node, name, seat, cells, has_gpu, load, revision, occasion });
            let _ = self.lines.outbox.send(Outgoing::Message { subject, reply: None, payload });
        }
    }

    pub(super) fn hear(&self, heard: Announcement) {
        let Announcement { node, name, seat, cells, has_gpu, load, revision, occasion } = heard;
        if node == self.lines.me {
            return;
        }
        if revision > self.revision.load(SeqCst) {
            self.news.send_replace(());
        }
        let mut view = self.view.lock();
        if name == self.name() && !view.roster.knows(node) {
            tracing::warn!(
                node = name,
                "another node has this one's name, so one of them gets few calls; give each its own `--node-name`"
            );
        }
        view.roster.hear(self.now(), Report { node, seat, cells, has_gpu, load });
        view.names.entry(node).or_insert_with(|| name.into());
        match occasion {
            Occasion::Hello => {
                drop(view);
                self.announce(format!("{}.hello", wire::address(node)), Occasion::Routine);
            }
            Occasion::Routine => {}
            Occasion::Goodbye => view.roster.forget(node),
        }
    }

    /// This node's mirror has come so far. If it made the change, the others are told at once.
    pub fn reach(&self, revision: u64, is_author: bool) {
        self.revision.fetch_max(revision, SeqCst);
        if is_author {
            self.announce(wire::all(self.profile.cluster), Occasion::Routine);
        }
    }

    /// It changes when there may be records that this node lacks.
    pub fn news(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    /// A time in which every node announces itself several times. It grows with the cluster.
    pub fn patience(&self) -> Duration {
        self.view.lock().roster.patience()
    }

    /// Whether it has listened for long enough to have heard of every node that is running.
    pub fn knows_all(&self) -> bool {
        self.now() > self.patience()
    }

    /// By name, this one included.
    pub fn members(&self) -> Vec<Member> {
        let view = self.view.lock();
        let has_gpus = view.roster.reports().any(|report| report.has_gpu && report.cells > 0);
        let member = |report: &Report| {
            let name = view.names.get(&report.node)?.clone();
            let runs_calls = report.cells > 0 && report.has_gpu == has_gpus;
            Some(Member { node: report.node, name, runs_calls, load: report.load })
        };
        let mut members: Vec<_> = view.roster.reports().filter_map(member).collect();
        members.sort_by(|a, b| a.name.cmp(&b.name));
        members
    }

    /// How many nodes run calls.
    pub fn workers(&self) -> usize {
        self.view.lock().roster.ring().nodes()
    }

    /// Whether this node is among the first `count` that the function's calls go to.
    pub fn is_home(&self, function: Key, count: usize) -> bool {
        let ring = self.view.lock().roster.ring();
        ring.homes(function, count).contains(&self.lines.me)
    }

    pub fn is_leaving(&self) -> bool {
        self.is_leaving.load(SeqCst)
    }

    /// From now on, the calls that come to this node go to others.
    pub fn leave(&self) {
        self.is_leaving.store(true, SeqCst);
        self.announce(wire::all(self.profile.cluster), Occasion::Routine);
    }

    /// Waits until no call is on its way to or from this node.
    pub async fn idle(&self) {
        while !self.lines.is_empty() {
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// Returns once NATS has all that this node has sent.
    pub async fn part(&self) {
        self.announce(wire::all(self.profile.cluster), Occasion::Goodbye);
        let (done, flushed) = oneshot::channel();
        if self.link.is_up() && self.lines.outbox.send(Outgoing::Flush(done)).is_ok() {
            let _ = timeout(FLUSH_TIME, flushed).await;
        }
    }
}
