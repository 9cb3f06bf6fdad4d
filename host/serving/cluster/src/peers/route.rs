//! Takes a call from node to node until one starts it. It moves on only if a node says that it has not
//! started the call, or NATS says that there was no node to give it to. Silence is never taken for either.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::Response;
use http_body_util::BodyExt;
use tokio::time::{sleep, timeout};
use warpbox_body::holding;
use warpbox_routing::{Key, NodeId, Offer, Ring};

use super::Peers;
use super::body::Body;
use super::call::{self, Call, Job, Outcome};
use super::lines::{End, Ending};
use super::wire::{Frame, Miss, Problem};

/// How long to wait for a node to say that it is there, and for any node at all.
const PROBE_TIME: Duration = Duration::from_secs(2);
/// How many nodes are asked a question at once.
const ASKED_AT_ONCE: usize = 32;

/// Counts towards this node's load until it is dropped.
struct Running {
    peers: Arc<Peers>,
    function: Key,
}

impl Drop for Running {
    fn drop(&mut self) {
        let mut view = self.peers.view.lock();
        let now = self.peers.now();
        view.gate.end(now, self.function);
        self.peers.lines.load.store(view.gate.load(now).to_bits(), Relaxed);
    }
}

impl Peers {
    /// Also returns the name of the node that answered or refused last.
    pub async fn route(
        self: &Arc<Self>,
        function: Key,
        errand: Bytes,
        call: Call,
    ) -> (Result<Response<Body>, Problem>, Option<Arc<str>>) {
        let job = Job { function: Some(function), insists: true, errand, call };
        let mut search = self.view.lock().router.search(self.now(), function);
        let mut refusal = Problem::no_node();
        // If no other node takes the call, one that has cells runs it itself, even while it is leaving.
        let mut may_run_here = self.profile.cells > 0;
        loop {
            let offer = if self.link.is_up() { search.next(&*self.ring(may_run_here).await) } else { None };
            // A node that is lost is forgotten, so its name is taken now.
            let node = offer.map_or(self.lines.me, |offer| offer.node);
            let name = self.view.lock().names.get(&node).cloned();
            let outcome = match offer {
                Some(Offer { insists, .. }) => self.offer(node, Job { insists, ..job.clone() }).await,
                None if std::mem::take(&mut may_run_here) => self.run(job.clone()).await,
                None => return (Err(refusal), None),
            };
            let outcome = match outcome {
                Err(Miss::Busy(load)) if job.call.is_intact() => {
                    search.busy(load);
                    continue;
                }
                Err(Miss::Unable(problem)) if job.call.is_intact() => {
                    if node == self.lines.me && !self.is_leaving() {
                        may_run_here = false;
                    }
                    refusal = problem;
                    continue;
                }
                Err(Miss::Busy(_)) => Err(refusal),
                Err(Miss::Unable(problem) | Miss::Failed(problem)) => Err(problem),
                Ok(response) => Ok(response),
            };
            self.view.lock().router.settle(self.now(), &search);
            return (outcome, name);
        }
    }

    /// A node that cannot run the call itself waits a little for one that can.
    async fn ring(&self, may_run_here: bool) -> Arc<Ring> {
        let began = Instant::now();
        loop {
            let ring = self.view.lock().roster.ring();
            if may_run_here || ring.nodes() > 0 || began.elapsed() > PROBE_TIME {
                return ring;
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    async fn offer(self: &Arc<Self>, node: NodeId, job: Job) -> Outcome {
        if node == self.lines.me {
            return self.take(job).await;
        }
        let is_fresh = self.view.lock().roster.is_fresh(self.now(), node);
        if !is_fresh && !self.probe(node).await {
            self.view.lock().roster.forget(node);
            return Err(Miss::Unable(Problem::no_node()));
        }
        call::offer(self.lines.dial(node), job).await
    }

    async fn probe(&self, node: NodeId) -> bool {
        let End { line, frames: _frames } = self.lines.dial(node);
        line.send(Frame::Beat);
        matches!(timeout(PROBE_TIME, line.signals.ending.wait()).await, Ok(Ending::Closed))
    }

    /// A job that is offered to this node.
    pub(super) async fn take(self: &Arc<Self>, job: Job) -> Outcome {
        if job.function.is_some() && (self.is_leaving() || self.profile.cells == 0) {
            Err(Miss::Unable(Problem::no_node()))
        } else {
            self.run(job).await
        }
    }

    async fn run(self: &Arc<Self>, job: Job) -> Outcome {
        let worker = self.worker.get().ok_or_else(|| Miss::Unable(Problem::no_node()))?;
        let Some(function) = job.function else { return worker(job).await };
        let busy = {
            let mut view = self.view.lock();
            let now = self.now();
            let load = view.gate.load(now);
            view.roster.hear_load(now, self.lines.me, load);
            let busy = Miss::Busy(load / f32::from(self.profile.cells.max(1)));
            if !job.insists && !view.gate.admits(now, function, view.roster.mean_load()) {
                return Err(busy);
            }
            view.gate.begin(now, function);
            busy
        };
        let running = Running { peers: self.clone(), function };
        match worker(job).await {
            Ok(response) => Ok(response.map(|body| holding(body, running))),
            Err(Miss::Busy(_)) => Err(busy),
            Err(miss) => Err(miss),
        }
    }

    /// Every node's answer to one errand, this one's included. It is None from a node that gives none.
    pub async fn ask_all(self: &Arc<Self>, errand: Bytes) -> Vec<(super::Member, Option<Bytes>)> {
        let job = Job { function: None, insists: true, errand, call: Call::empty() };
        let ask = |member: super::Member| {
            let peers = self.clone();
            let job = job.clone();
            async move {
                let body =
                    async { peers.offer(member.node, job).await.ok()?.into_body().collect().await.ok() };
                let body = timeout(peers.profile.silence, body).await.ok().flatten();
                (member, body.map(|body| body.to_bytes()))
            }
        };
        stream::iter(self.members().into_iter().map(ask).collect::<Vec<_>>())
            .buffered(ASKED_AT_ONCE)
            .collect()
            .await
    }
}
