//! What JetStream keeps: records in a key-value bucket, and files in an object store.
//!
//! Both are read by asking for messages, with no consumer. So NATS keeps nothing for each node, and a
//! read goes on from where it was as soon as any server answers.

mod files;
mod history;
mod records;

use std::error::Error as _;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_nats::jetstream::context::{GetStreamErrorKind, PublishError};
use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::stream::{RawMessageError, RawMessageErrorKind, Stream};
use async_nats::jetstream::{self, Context, ErrorCode, object_store, stream};
use futures_util::TryStreamExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use files::Download;
pub use history::Position;
pub use records::{Changes, Entry};

use crate::{Error, ErrorKind, Link, Result, Share, Turns};

/// Format 2 has sealed secrets. A cluster goes on in format 1 until it is [upgraded](Store::upgrade).
const FORMAT: u32 = 2;
/// The name of both buckets.
const BUCKET: &str = "warpbox";
const RECORDS: &str = "KV_warpbox";
const FILES: &str = "OBJ_warpbox";
/// Of the subject of a record, before its key.
const PREFIX: &str = "$KV.warpbox.";
/// The key of the first record.
const CHARTER: &str = "format";
/// For one request. A server that has died never answers, and its successor can be asked.
const ANSWER_TIME: Duration = Duration::from_secs(3);

/// How many chunks of files may be on their way at once. It takes a few to keep a link busy.
const TRANSFERS: usize = 8;
/// JetStream keeps a stream in files of at most 8 MiB, so this much takes it on to a new one.
const PADDING: usize = 9 << 20;

/// The record that says what the bucket holds.
#[derive(Serialize, Deserialize)]
pub struct Charter {
    format: u32,
    /// Tells this cluster from any other.
    #[serde(default)]
    cluster: String,
    /// Whether JetStream's files may still hold records of format 1 that have been replaced.
    #[serde(default)]
    pub has_residue: bool,
}

impl Charter {
    /// Whether it has this Warpbox's format.
    pub fn is_current(&self) -> bool {
        self.format == FORMAT
    }

    fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct Store {
    link: Link,
    jetstream: Context,
    /// How long work goes on while JetStream has no leader.
    patience: Duration,
    /// For chunks of files.
    transfers: Turns,
    share: Share,
    last_checked: Arc<Mutex<Option<Checked>>>,
}

/// A position that was the bucket's last, and the time that NATS gave for it. While both stay the same, its
/// record need not be fetched again.
#[derive(PartialEq)]
struct Checked {
    position: Position,
    written: SystemTime,
}

impl Store {
    pub fn new(link: Link, patience: Duration) -> Self {
        let mut jetstream = jetstream::new(link.client.clone());
        jetstream.set_timeout(ANSWER_TIME);
        let transfers = Turns::new(TRANSFERS);
        Self { link, jetstream, patience, transfers, share: Share::default(), last_checked: Arc::default() }
    }

    /// The same store, whose files travel in a tenant's turns.
    pub fn on_behalf_of(&self, share: Share) -> Self {
        Self { share, ..self.clone() }
    }

    /// Makes whatever is missing, and returns the cluster's id.
    pub async fn found(&self) -> Result<String> {
        if !self.link.client.server_info().jetstream {
            return Err(ErrorKind::Invalid.because("this NATS server has no JetStream; start it with `-js`"));
        }
        self.link.persist(self.patience, || self.make_buckets()).await?;
        let cluster = format!("{:016x}", crate::random()?);
        let charter = Charter { format: FORMAT, cluster, has_residue: false };
        if self.link.persist(self.patience, || self.cluster()).await?.is_none() {
            let written = self.write(&Position::default(), CHARTER, Some(charter.encode().into())).await;
            // If another node wrote its charter first, that one holds.
            if let Err(error) = written
                && error.kind != ErrorKind::Overtaken
            {
                return Err(error);
            }
        }
        self.link.persist(self.patience, || self.cluster()).await?.ok_or_else(|| {
            ErrorKind::Foreign
                .because(format!("NATS has a bucket `{BUCKET}` that is not Warpbox's; use another account"))
        })
    }

    async fn make_buckets(&self) -> Result<()> {
        self.link.check()?;
        let num_replicas = self.link.replicas();
        let failed = |error: &dyn std::error::Error| {
            ErrorKind::Unreachable.because(format!(
                "JetStream cannot make a bucket with {num_replicas} replicas ({error}); \
                 start that many NATS servers, or set `replicas` under [cluster]"
            ))
        };
        if !self.has_stream(FILES).await? {
            let config = object_store::Config { bucket: BUCKET.into(), num_replicas, ..Default::default() };
            self.jetstream.create_object_store(config).await.map_err(|error| failed(&error))?;
        }
        if !self.has_stream(RECORDS).await? {
            // The client's own way to make a bucket needs NATS 2.10.
            let config = stream::Config {
                name: RECORDS.into(),
                subjects: vec![format!("{PREFIX}>")],
                num_replicas,
                max_messages_per_subject: 1,
                discard: stream::DiscardPolicy::New,
                allow_rollup: true,
                allow_direct: true,
                deny_delete: true,
                ..Default::default()
            };
            self.jetstream.create_stream(config).await.map_err(|error| failed(&error))?;
        }
        Ok(())
    }

    async fn has_stream(&self, name: &str) -> Result<bool> {
        match self.jetstream.get_stream(name).await {
            Ok(_) => Ok(true),
            Err(error) => match error.kind() {
                GetStreamErrorKind::JetStream(why) if why.error_code() == ErrorCode::STREAM_NOT_FOUND => {
                    Ok(false)
                }
                _ => Err(Error::unanswered(error)),
            },
        }
    }

    async fn cluster(&self) -> Result<Option<String>> {
        Ok(self.find_charter().await?.map(|charter| charter.cluster))
    }

    async fn find_charter(&self) -> Result<Option<Charter>> {
        let Some(message) = self.last(RECORDS, &format!("{PREFIX}{CHARTER}")).await? else { return Ok(None) };
        match serde_json::from_slice(&message.payload) {
            Ok(Charter { format, .. }) if !(1..=FORMAT).contains(&format) => Err(ErrorKind::Foreign.because(format!(
                "the cluster's state has format {format}, and this Warpbox reads up to {FORMAT}; run the Warpbox that wrote it"
            ))),
            parsed => Ok(parsed.ok()),
        }
    }

    pub async fn charter(&self) -> Result<Charter> {
        self.find_charter().await?.ok_or_else(|| Error::unanswered("it has no record of the cluster"))
    }

    /// Gives the cluster this Warpbox's format, which nodes that read only format 1 stop following. Like
    /// the next two, it is a change that must follow `position`.
    pub async fn upgrade(&self, position: &Position) -> Result<()> {
        let charter = Charter { format: FORMAT, has_residue: true, ..self.charter().await? };
        self.write(position, CHARTER, Some(charter.encode().into())).await.map(drop)
    }

    /// Takes JetStream on to a new file. It keeps a replaced record's bytes until no record in the same file
    /// is left, so writing every record again after this removes them all from its disk.
    pub async fn start_new_file(&self, position: &Position) -> Result<()> {
        let charter = self.charter().await?.encode();
        let mut padded = charter.clone();
        padded.resize(records::INLINE_SIZE, b' ');
        let mut position = position.clone();
        for _ in 0..PADDING / padded.len() {
            position = self.write(&position, CHARTER, Some(padded.clone().into())).await?;
        }
        self.write(&position, CHARTER, Some(charter.into())).await.map(drop)
    }

    /// Notes that every record has been written again.
    pub async fn clear_residue(&self, position: &Position) -> Result<()> {
        let charter = Charter { has_residue: false, ..self.charter().await? };
        self.write(position, CHARTER, Some(charter.encode().into())).await.map(drop)
    }

    async fn stream(&self, name: &str) -> Result<Stream<()>> {
        self.link.check()?;
        self.jetstream.get_stream_no_info(name).await.map_err(Error::unanswered)
    }

    /// The first message past `after` whose subject fits `filter`. The leader answers.
    async fn next(&self, stream: &str, filter: &str, after: u64) -> Result<Option<StreamMessage>> {
        found(self.stream(stream).await?.get_first_raw_message_by_subject(filter, after + 1).await)
    }

    async fn last(&self, stream: &str, subject: &str) -> Result<Option<StreamMessage>> {
        found(self.stream(stream).await?.raw_message_builder().last_by_subject(subject).send().await)
    }

    async fn subjects(&self, stream: &str, filter: &str) -> Result<Vec<String>> {
        let pages = self.stream(stream).await?.info_with_subjects(filter).await.map_err(Error::unanswered)?;
        pages.map_ok(|(subject, _)| subject).try_collect().await.map_err(Error::unanswered)
    }

    async fn purge(&self, stream: &str, filter: &str) -> Result<()> {
        self.link.check()?;
        let stream = self.jetstream.get_stream(stream).await.map_err(Error::unanswered)?;
        stream.purge().filter(filter).await.map(drop).map_err(Error::unanswered)
    }
}

fn header<'a>(message: &'a StreamMessage, name: &'static str) -> Option<&'a str> {
    message.headers.get(name).map(|value| value.as_str())
}

fn found(answer: std::result::Result<StreamMessage, RawMessageError>) -> Result<Option<StreamMessage>> {
    match answer {
        Ok(message) => Ok(Some(message)),
        Err(error) => match error.kind() {
            RawMessageErrorKind::NoMessageFound => Ok(None),
            // A server that has just started may also say so for a moment.
            RawMessageErrorKind::JetStream(why) if why.error_code() == ErrorCode::STREAM_NOT_FOUND => {
                Err(ErrorKind::Unreachable.because(
                    "NATS does not have the cluster's buckets; restore its store, or refill it from a node with `warpbox cluster import`",
                ))
            }
            _ => Err(Error::unanswered(error)),
        },
    }
}

/// If that is why a message was refused.
fn full(error: &PublishError) -> Option<Error> {
    let codes = [
        ErrorCode::ACCOUNT_RESOURCES_EXCEEDED,
        ErrorCode::INSUFFICIENT_RESOURCES,
        ErrorCode::STORAGE_RESOURCES_EXCEEDED,
    ];
    let refusal = error.source()?.downcast_ref::<jetstream::Error>()?;
    codes.contains(&refusal.error_code()).then(|| {
        ErrorKind::Full.because(format!(
            "JetStream has no room ({refusal}); raise its `max_file_store`, or the account's limit"
        ))
    })
}
