//! Telling whether the bucket's history is the one that a node has followed.
//!
//! NATS can lose its latest changes, to a power cut or a restored backup, and give their revisions to
//! others. So a revision does not name a state. Each change has a random id, which does: the bucket is one
//! log that loses only its end, so if it has a change, it has everything that came before that change.
//!
//! The bucket keeps only the last message of each record, so that change may have been replaced since.
//! For that case each change also lists the ids of those just before it. A node that has fallen further
//! behind than that reads every record, and compares them with its own.

use std::time::{SystemTime, UNIX_EPOCH};

use async_nats::jetstream::message::StreamMessage;

use super::{PREFIX, RECORDS, Store, header};
use crate::{Error, ErrorKind, Result};

/// The change's id.
pub(super) const CHANGE: &str = "Warpbox-Change";
/// The ids of the changes before it, newest first.
pub(super) const FOLLOWS: &str = "Warpbox-Follows";
/// How many ids a position has. They add 17 bytes each to a record, and a node that runs is seldom more
/// than a few changes behind.
const TRAIL: usize = 32;

/// A point in one history of the bucket.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Position {
    pub revision: u64,
    /// The ids of the change at `revision` and of those just before it, with spaces between them. It is
    /// empty in a new mirror, and in one that was written in format 1.
    pub trail: String,
}

impl Position {
    /// The id of the change at its revision.
    pub fn change(&self) -> Option<&str> {
        self.trail.split_whitespace().next()
    }

    /// Whether that change is among its latest.
    pub fn includes(&self, change: &str) -> bool {
        self.trail.split_whitespace().any(|id| id == change)
    }

    pub(super) fn new(revision: u64, change: &str, before: &str) -> Self {
        let ids: Vec<_> = std::iter::once(change).chain(before.split_whitespace()).take(TRAIL).collect();
        Self { revision, trail: ids.join(" ") }
    }

    pub(super) fn of(message: &StreamMessage) -> Self {
        // What another program has written has no id, and its time serves as one.
        let time = SystemTime::from(message.time).duration_since(UNIX_EPOCH).unwrap_or_default();
        let time = time.as_nanos().to_string();
        let change = header(message, CHANGE).unwrap_or(&time);
        Self::new(message.sequence, change, header(message, FOLLOWS).unwrap_or_default())
    }
}

impl Error {
    /// For a node whose mirror has changes that the cluster has not.
    pub fn forked() -> Self {
        ErrorKind::Forked.because(
            "this node's history is not the cluster's: NATS has lost changes that this node has, and has taken \
             others since. Stop the node, move its `state` aside, start it with an empty one, and make the lost \
             changes again",
        )
    }
}

impl Store {
    /// Whether the bucket's history is known to lead through `position`. It is an error if it is known not
    /// to. `later` are messages that have been read from past that position.
    pub(super) async fn descends_from(&self, position: &Position, later: &[StreamMessage]) -> Result<bool> {
        if position.revision == 0 {
            return Ok(true);
        }
        let Some(change) = position.change() else { return Ok(false) };
        if later.iter().any(|message| Position::of(message).includes(change)) {
            return Ok(true);
        }
        match self.next(RECORDS, &format!("{PREFIX}>"), position.revision - 1).await? {
            Some(message) if Position::of(&message).includes(change) => Ok(true),
            Some(message) if message.sequence == position.revision => Err(Error::forked()),
            _ => Ok(false),
        }
    }
}
