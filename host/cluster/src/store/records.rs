//! Records. A change writes one, on condition that the whole bucket is at the revision that its author
//! saw. So changes have one order, and each was checked against all before it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_nats::HeaderMap;
use async_nats::header::NATS_EXPECTED_LAST_SEQUENCE;
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::StreamMessage;
use bytes::Bytes;
use futures_util::future::{join, try_join_all};

use super::{CHARTER, PREFIX, RECORDS, Store, full};
use crate::link::MESSAGE_SIZE;
use crate::{Error, ErrorKind, Result};

/// Marks a key as deleted, as all clients of a key-value bucket do.
const OPERATION: &str = "KV-Operation";
/// Lets a writer that got no answer know its own change.
const CHANGE: &str = "Warpbox-Change";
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

fn header<'a>(message: &'a StreamMessage, name: &'static str) -> Option<&'a str> {
    message.headers.get(name).map(|value| value.as_str())
}

impl Store {
    /// The latest of each record that has changed since `revision`, as they all stood at one moment, and
    /// the revision of that moment.
    pub async fn read_after(&self, cluster: &str, revision: u64) -> Result<(Vec<Entry>, u64)> {
        let info = async { self.stream(RECORDS).await?.get_info().await.map_err(Error::unanswered) };
        let (found, info) = join(self.cluster(), info).await;
        let (found, last) = (found?, info?.state.last_sequence);
        if found.as_deref() != Some(cluster) {
            return Err(ErrorKind::Foreign.because(
                "NATS holds another cluster than the one that this node mirrors; check `--cluster`, or give the node an empty `state`",
            ));
        }
        if last < revision {
            // A new leader may also say so for a moment.
            return Err(ErrorKind::Unreachable.because(
                "NATS holds an older state than this node; if it was restored from a backup, give the node an empty `state`",
            ));
        }
        if last == revision {
            return Ok((Vec::new(), revision));
        }
        let step = ((last - revision) / LANES).max(64);
        let lanes =
            (revision..last).step_by(step as usize).map(|from| self.scan(from, (from + step).min(last)));
        let earlier = try_join_all(lanes).await?;
        // What was replaced during the scan has gone from its old place, and is found here.
        let messages = earlier.into_iter().flatten().chain(self.scan(last, u64::MAX).await?);
        let latest: HashMap<_, _> = messages.map(|message| (message.subject.to_string(), message)).collect();
        let reached = latest.values().map(|message| message.sequence).max().unwrap_or(revision);
        let mut entries = Vec::new();
        for (subject, message) in latest {
            let value = match (header(&message, OPERATION), header(&message, IN_FILE)) {
                (Some(_), _) => None,
                (None, Some(name)) => Some(self.download(name).await?.whole().await?),
                (None, None) => Some(message.payload),
            };
            let key = subject.strip_prefix(PREFIX).filter(|key| *key != CHARTER);
            entries.extend(key.map(|key| Entry { key: key.into(), revision: message.sequence, value }));
        }
        Ok((entries, reached))
    }

    async fn scan(&self, mut after: u64, last: u64) -> Result<Vec<StreamMessage>> {
        let (mut messages, all) = (Vec::new(), format!("{PREFIX}>"));
        while after < last
            && let Some(message) = self.next(RECORDS, &all, after).await?
            && message.sequence <= last
        {
            after = message.sequence;
            messages.push(message);
        }
        Ok(messages)
    }

    /// Sets or deletes a record if the bucket is still at `revision`, and returns the next. A majority
    /// of the replicas has it by then.
    pub async fn write(&self, revision: u64, key: &str, value: Option<Bytes>) -> Result<u64> {
        let old_file = self.link.persist(self.patience, || self.file_of(key)).await?;
        let (mut headers, mut new_file) = (HeaderMap::new(), None);
        let payload = match value {
            Some(value) if value.len() <= MESSAGE_SIZE / 2 => value,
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
        let written = self.publish(revision, key, headers, payload).await;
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

    async fn publish(&self, revision: u64, key: &str, mut headers: HeaderMap, payload: Bytes) -> Result<u64> {
        let change = format!("{:016x}", crate::random()?);
        headers.insert(NATS_EXPECTED_LAST_SEQUENCE, revision.to_string());
        headers.insert(CHANGE, change.as_str());
        if revision == 0 {
            // Old servers take an expected revision of 0 for none, but do check this one.
            headers.insert(async_nats::header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, "0");
        }
        // Sending it twice is safe, since the condition can hold only once.
        let may_be_made = AtomicBool::new(false);
        let attempt = || async {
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
        self.link.persist(self.patience, attempt).await.map_err(|error| match error.kind {
            ErrorKind::Unreachable | ErrorKind::Full if may_be_made.load(Relaxed) => {
                ErrorKind::Unconfirmed.because(error.message)
            }
            _ => error,
        })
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
        Ok(subjects.iter().filter_map(|subject| subject.strip_prefix(PREFIX).map(String::from)).collect())
    }

    /// Removes records with no trace, so no node learns of it. They must already mean nothing.
    pub async fn erase(&self, filter: &str) -> Result<()> {
        self.purge(RECORDS, &format!("{PREFIX}{filter}")).await
    }
}

fn overtaken() -> Error {
    ErrorKind::Overtaken.because("other changes kept coming first")
}
