//! Records. A change writes one, on condition that the whole bucket is at the position that its author
//! saw. So changes have one order, and each was checked against all before it.
//!
//! This is optimistic concurrency control: a compare-and-swap on the stream's last sequence number. An author that
//! loses gets [`ErrorKind::Overtaken`], reads what has changed, and works its change out again.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_nats::HeaderMap;
use async_nats::header::NATS_EXPECTED_LAST_SEQUENCE;
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::StreamMessage;
use bytes::Bytes;
use futures_util::future::{join, try_join_all};

use super::history::{CHANGE, FOLLOWS};
use super::{CHARTER, Checked, PREFIX, Position, RECORDS, Store, full, header};
use crate::link::MESSAGE_SIZE;
use crate::{Error, ErrorKind, Result};

/// Marks a key as deleted, as all clients of a key-value bucket do.
const OPERATION: &str = "KV-Operation";
/// The largest value that goes in its message.
pub(super) const INLINE_SIZE: usize = MESSAGE_SIZE / 2;
/// Names the file that holds a value too large for a message.
const IN_FILE: &str = "Warpbox-File";
/// Such a file's name is this, the record's key, `/` and an id.
pub(super) const OVERFLOW: &str = "records/";
/// A long history is read in so many parts at once.
const LANES: u64 = 16;

pub struct Entry {
    pub key: String,
    pub revision: u64,
    /// None if it was deleted.
    pub value: Option<Bytes>,
}

/// The latest of some records, as they all stood at one moment.
pub struct Changes {
    pub entries: Vec<Entry>,
    /// Of that moment.
    pub position: Position,
    /// If so, these are all the records, since NATS could not show that its history is the reader's. The
    /// reader must compare them with its own.
    pub is_whole: bool,
}

/// The error for a bucket that is behind this node's mirror. With a new leader, that may last only a moment.
fn older() -> Error {
    ErrorKind::Unreachable.because(
        "NATS holds an older state than this node; if it was restored from a backup, give the node an empty `state`",
    )
}

impl Store {
    /// What has changed since `position`.
    pub async fn read_after(&self, cluster: &str, position: &Position) -> Result<Changes> {
        let connections = self.link.connections();
        let info = async { self.stream(RECORDS).await?.get_info().await.map_err(Error::unanswered) };
        let (found, info) = join(self.cluster(), info).await;
        if found?.as_deref() != Some(cluster) {
            return Err(ErrorKind::Foreign.because(
                "NATS holds another cluster than the one that this node mirrors; check `--cluster`, or give the node an empty `state`",
            ));
        }
        let state = info?.state;
        let last = state.last_sequence;
        if last < position.revision {
            return Err(older());
        }
        let checked = Checked { position: position.clone(), written: state.last_timestamp.into() };
        let unchanged = Changes { entries: Vec::new(), position: position.clone(), is_whole: false };
        if last == position.revision && self.last_checked.lock().as_ref() == Some(&checked) {
            return Ok(unchanged);
        }
        let mut messages = self.read_messages(position.revision, last).await?;
        let is_whole = !self.descends_from(position, &messages).await?;
        if is_whole {
            messages = self.read_messages(0, last).await?;
        }
        if self.link.connections() != connections {
            // The parts may be of two histories.
            return Err(Error::unanswered("the connection was lost while its records were read"));
        }
        match messages.iter().max_by_key(|message| message.sequence).map(Position::of) {
            Some(reached) if reached.revision >= position.revision => {
                Ok(Changes { entries: self.entries(messages).await?, position: reached, is_whole })
            }
            None if !is_whole => {
                *self.last_checked.lock() = Some(checked);
                Ok(unchanged)
            }
            _ => Err(older()),
        }
    }

    /// All past `revision`, oldest first. `last` is the bucket's revision of a moment ago.
    async fn read_messages(&self, revision: u64, last: u64) -> Result<Vec<StreamMessage>> {
        if last == revision {
            return Ok(Vec::new());
        }
        let step = ((last - revision) / LANES).max(64);
        let lanes =
            (revision..last).step_by(step as usize).map(|from| self.scan(from, (from + step).min(last)));
        let earlier = try_join_all(lanes).await?;
        // What was replaced during the scan has gone from its old place, and is found here.
        Ok(earlier.into_iter().flatten().chain(self.scan(last, u64::MAX).await?).collect())
    }

    async fn entries(&self, messages: Vec<StreamMessage>) -> Result<Vec<Entry>> {
        let latest: HashMap<_, _> =
            messages.into_iter().map(|message| (message.subject.to_string(), message)).collect();
        let mut entries = Vec::new();
        for (subject, message) in latest {
            let value = match (header(&message, OPERATION), header(&message, IN_FILE)) {
                (Some(_), _) => None,
                (None, Some(name)) => Some(self.download(name).await?.whole().await?),
                (None, None) => Some(message.payload),
            };
            if let Some(key) = subject.strip_prefix(PREFIX).filter(|key| *key != CHARTER) {
                entries.push(Entry { key: key.into(), revision: message.sequence, value });
            }
        }
        Ok(entries)
    }

    async fn scan(&self, mut after: u64, last: u64) -> Result<Vec<StreamMessage>> {
        let mut messages = Vec::new();
        let all = format!("{PREFIX}>");
        while after < last
            && let Some(message) = self.next(RECORDS, &all, after).await?
            && message.sequence <= last
        {
            after = message.sequence;
            messages.push(message);
        }
        Ok(messages)
    }

    /// Sets or deletes a record if the bucket is still at `position`, and returns the next. A majority
    /// of the replicas has it by then.
    pub async fn write(&self, position: &Position, key: &str, value: Option<Bytes>) -> Result<Position> {
        let old_file = self.link.persist(self.patience, || self.file_of(key)).await?;
        let mut headers = HeaderMap::new();
        let mut new_file = None;
        let payload = match value {
            Some(value) if value.len() <= INLINE_SIZE => value,
            Some(value) => {
                let stem = format!("{OVERFLOW}{key}");
                let name = self.link.persist(self.patience, || self.put(&stem, &value[..])).await?;
                headers.insert(IN_FILE, new_file.insert(name).as_str());
                Bytes::new()
            }
            None => {
                headers.insert(OPERATION, "DEL");
                Bytes::new()
            }
        };
        let written = self.publish(position, key, headers, payload).await;
        // A sweep would come too late to keep a tenant that changes a large record again and again from
        // filling JetStream. Nodes that are reading the old value get time to finish.
        match (&written, old_file, new_file) {
            (Ok(_), Some(name), _) => {
                let store = self.clone();
                tokio::spawn(async move {
                    tokio::time::sleep(store.patience).await;
                    store.delete(&name).await
                });
            }
            (Err(error), _, Some(name)) if matches!(error.kind, ErrorKind::Overtaken | ErrorKind::Full) => {
                let _ = self.delete(&name).await;
            }
            _ => {}
        }
        written
    }

    async fn publish(
        &self,
        position: &Position,
        key: &str,
        mut headers: HeaderMap,
        payload: Bytes,
    ) -> Result<Position> {
        let revision = position.revision;
        let change = format!("{:016x}", crate::random()?);
        headers.insert(NATS_EXPECTED_LAST_SEQUENCE, revision.to_string());
        headers.insert(CHANGE, change.as_str());
        if !position.trail.is_empty() {
            headers.insert(FOLLOWS, position.trail.as_str());
        }
        if revision == 0 {
            // Old servers take an expected revision of 0 for none, but do check this one.
            headers.insert(async_nats::header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, "0");
        }
        // Sending it twice is safe, since the condition can hold only once.
        let may_be_made = AtomicBool::new(false);
        let attempt = || async {
            // NATS checks only the number, and may have come back with another history since the last attempt.
            if !self.descends_from(position, &[]).await? {
                return if may_be_made.load(Relaxed) {
                    self.recognize(revision, &change).await
                } else {
                    Err(overtaken())
                };
            }
            self.link.check()?;
            let sent = self.jetstream.publish_with_headers(
                format!("{PREFIX}{key}"),
                headers.clone(),
                payload.clone(),
            );
            match async { sent.await?.await }.await {
                Ok(acknowledged) => Ok(acknowledged.sequence),
                Err(error) => match (error.kind(), may_be_made.load(Relaxed)) {
                    (PublishErrorKind::WrongLastSequence, false) => Err(overtaken()),
                    (PublishErrorKind::WrongLastSequence, true) => self.recognize(revision, &change).await,
                    (PublishErrorKind::StreamNotFound, _) => Err(Error::unanswered("it has no leader")),
                    _ => Err(full(&error).unwrap_or_else(|| {
                        may_be_made.store(true, Relaxed);
                        Error::unanswered(error)
                    })),
                },
            }
        };
        match self.link.persist(self.patience, attempt).await {
            Ok(revision) => Ok(Position::new(revision, &change, &position.trail)),
            Err(Error { kind: ErrorKind::Unreachable | ErrorKind::Full, message })
                if may_be_made.load(Relaxed) =>
            {
                Err(ErrorKind::Unconfirmed.because(message))
            }
            Err(error) => Err(error),
        }
    }

    /// Whether the change that followed `revision` is this one.
    async fn recognize(&self, revision: u64, change: &str) -> Result<u64> {
        match self.next(RECORDS, &format!("{PREFIX}>"), revision).await? {
            Some(next) if header(&next, CHANGE) == Some(change) => Ok(next.sequence),
            Some(next) if next.sequence == revision + 1 => Err(overtaken()),
            Some(_) => Err(ErrorKind::Unconfirmed.because("NATS did not answer in time")),
            None => Err(Error::unanswered("it has just changed its leader")),
        }
    }

    /// The name of the file that holds a record's value, if one does.
    pub(super) async fn file_of(&self, key: &str) -> Result<Option<String>> {
        let message = self.last(RECORDS, &format!("{PREFIX}{key}")).await?;
        Ok(message.and_then(|message| header(&message, IN_FILE).map(String::from)))
    }

    /// Of the records whose key fits a NATS filter, deleted ones included.
    pub async fn keys(&self, filter: &str) -> Result<Vec<String>> {
        let subjects = self.subjects(RECORDS, &format!("{PREFIX}{filter}")).await?;
        let keys = subjects.iter().filter_map(|subject| subject.strip_prefix(PREFIX));
        Ok(keys.filter(|key| *key != CHARTER).map(String::from).collect())
    }

    /// Removes records with no trace, so no node learns of it. They must already mean nothing.
    pub async fn erase(&self, filter: &str) -> Result<()> {
        self.purge(RECORDS, &format!("{PREFIX}{filter}")).await
    }
}

fn overtaken() -> Error {
    ErrorKind::Overtaken.because("other changes kept coming first")
}
