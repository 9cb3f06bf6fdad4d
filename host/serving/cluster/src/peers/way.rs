//! Giving way to a node whose change keeps being overtaken.
//!
//! A node that loses the race for a revision must catch up before it tries again, and the winner need not.
//! So a tenant that makes changes without a pause at one node could keep all other nodes' out. A node that
//! has lost says how often, and those that have lost less often wait until it is done.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};
use warpbox_routing::NodeId;

use super::Peers;
use super::lines::Outgoing;
use super::wire;

/// How long a claim holds, in case its node has died. It is time for a few round trips and writes to disk.
const CLAIM_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Claim {
    node: NodeId,
    /// How often its change has been overtaken. With 0, the node needs the way no longer.
    losses: u32,
}

/// The strongest claim of another node.
#[derive(Clone, Copy)]
pub(super) struct Heard {
    claim: Claim,
    until: Instant,
}

impl Peers {
    /// Says how often this node's change has been overtaken, or with 0 that it is done.
    pub fn claim_way(&self, losses: u32) {
        if self.link.is_up() {
            let payload = wire::encode(&Claim { node: self.lines.me, losses });
            let subject = wire::way(self.profile.cluster);
            let _ = self.lines.outbox.send(Outgoing::Message { subject, reply: None, payload });
        }
    }

    pub(super) fn hear_claim(&self, claim: Claim) {
        if claim.node == self.lines.me {
            return;
        }
        let now = Instant::now();
        let gives_place = |heard: Heard| {
            heard.claim.node == claim.node || heard.claim.losses < claim.losses || heard.until < now
        };
        self.way.send_modify(|strongest| {
            if strongest.is_none_or(gives_place) {
                *strongest = Some(Heard { claim, until: now + CLAIM_TIME });
            }
        });
    }

    /// Waits for any node whose change has been overtaken more often than this one's. Returns whether there
    /// was one.
    pub async fn give_way(&self, losses: u32) -> bool {
        let is_stronger = |heard: &Heard| heard.claim.losses > losses && heard.until > Instant::now();
        let mut way = self.way.subscribe();
        let Some(heard) = way.borrow().filter(is_stronger) else { return false };
        let cleared = way.wait_for(|strongest| !strongest.as_ref().is_some_and(is_stronger));
        let _ = timeout_at(heard.until, cleared).await;
        true
    }
}
