//! Whether a node may still go by its mirror.
//!
//! A node that cannot follow the cluster does not hear that a key has been removed. So it accepts keys only
//! for `cut-off-time` after it was last up to date. That moment is on the disk too, so a restart gains nothing.
//! A node whose history has forked from the cluster's accepts none, and runs no call.
//!
//! The operator's key is the node's own, and always works.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use super::{Key, State};
use crate::api::Role;
use crate::error::{Failure, Outcome};

/// The moment is written down so many times in each `cut-off-time`. A restart can cost one such part of it.
const SAVES: u32 = 10;

pub(super) struct Trust(Mutex<Contact>);

struct Contact {
    /// `cut-off-time`.
    limit: Duration,
    /// When the mirror was last known to be up to date.
    last: Option<Instant>,
    /// The same, as the disk has it.
    saved: Option<Instant>,
    is_forked: bool,
}

/// The present, as the column `contact` holds it.
pub(super) fn contact_now() -> i64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_millis().try_into().unwrap_or_default()
}

impl Trust {
    /// From the column `contact`. A time in the future counts as none.
    pub(super) fn new(contact: i64) -> Self {
        let age = u64::try_from(contact_now().saturating_sub(contact)).ok().map(Duration::from_millis);
        let last = age.and_then(|age| Instant::now().checked_sub(age));
        Self(Mutex::new(Contact { limit: Duration::ZERO, last, saved: last, is_forked: false }))
    }

    pub(super) fn set_limit(&self, limit: Duration) {
        self.0.lock().limit = limit;
    }
}

impl State {
    /// Refuses a key that the cluster may have removed.
    pub fn vouch_for(&self, key: &Key) -> Outcome<()> {
        let Some(mirror) = self.mirror().filter(|_| key.role != Role::Operator) else { return Ok(()) };
        self.check_history()?;
        let contact = mirror.trust.0.lock();
        if contact.last.is_some_and(|last| last.elapsed() <= contact.limit) {
            return Ok(());
        }
        Err(Failure::unavailable(format!(
            "this node has been cut off from its cluster for more than {} (`cut-off-time`), so it cannot tell \
             whether the key still holds; try another node",
            humantime::format_duration(contact.limit)
        )))
    }

    /// Refuses everything at a node that has forked.
    pub fn check_history(&self) -> Outcome<()> {
        if self.mirror().is_some_and(|mirror| mirror.trust.0.lock().is_forked) {
            return Err(Failure::unavailable(
                "this node's history is not the cluster's, so it serves nothing; try another node. \
                 Its log tells the operator what to do",
            ));
        }
        Ok(())
    }

    /// The mirror has every change that was made before `moment`. Returns whether it is time to
    /// [save](Self::save_contact) that.
    pub fn note_contact(&self, moment: Instant) -> bool {
        let Some(mirror) = self.mirror() else { return false };
        let mut contact = mirror.trust.0.lock();
        contact.last = Some(moment);
        contact.is_forked = false;
        contact.saved.is_none_or(|saved| saved.elapsed() > contact.limit / SAVES)
    }

    /// The mirror has changes that the cluster has not. This is to be saved too.
    pub fn note_fork(&self) {
        if let Some(mirror) = self.mirror() {
            let mut contact = mirror.trust.0.lock();
            contact.last = None;
            contact.is_forked = true;
        }
    }

    pub fn save_contact(&self) -> Outcome<()> {
        let Some(mirror) = self.mirror() else { return Ok(()) };
        let database = self.database.lock();
        let last = mirror.trust.0.lock().last;
        let age = last.and_then(|last| i64::try_from(last.elapsed().as_millis()).ok());
        database.execute("UPDATE cluster SET contact = ?", [age.map_or(0, |age| contact_now() - age)])?;
        mirror.trust.0.lock().saved = last;
        Ok(())
    }
}
