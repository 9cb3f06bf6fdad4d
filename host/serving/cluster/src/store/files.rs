//! Files. A name is written once and never used again, so no write or deletion can race with another.
//!
//! They are laid out as every client of an object store does it. But the client's own upload leaves its
//! chunks behind when it fails, and its deletion needs room, so one file too many would fill JetStream for good.

use std::collections::HashSet;
use std::path::Path;
use std::time::SystemTime;

use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::object_store::ObjectInfo;
use bytes::Bytes;
use data_encoding::BASE64URL;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::records::OVERFLOW;
use super::{BUCKET, FILES, Store, full};
use crate::link::MESSAGE_SIZE;
use crate::{Error, ErrorKind, Result};

/// Half a message, which leaves room for NATS's headers.
const CHUNK_SIZE: usize = MESSAGE_SIZE / 2;
/// The subjects of the object store.
const CHUNKS: &str = "$O.warpbox.C.";
const DESCRIPTIONS: &str = "$O.warpbox.M.";

/// A file on its way out of NATS. Whoever reads it checks its bytes.
pub struct Download {
    store: Store,
    subject: String,
    chunks_left: usize,
    after: u64,
}

impl Download {
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        if self.chunks_left == 0 {
            return Ok(None);
        }
        let Self { store, subject, after, .. } = &*self;
        // Any replica may answer this, so one that lags has to be asked again.
        let attempt = || async {
            let _turn = store.transfers.take(store.share).await;
            let request = store.stream(FILES).await?.direct_get_builder();
            request.next_by_subject(subject).sequence(after + 1).send().await.map_err(Error::unanswered)
        };
        let message = store.link.persist(store.patience, attempt).await?;
        self.after = message.sequence;
        self.chunks_left -= 1;
        Ok(Some(message.payload))
    }

    pub(super) async fn whole(mut self) -> Result<Bytes> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.into())
    }
}

/// The subjects of a file's description and of its chunks.
fn subjects(name: &str) -> [String; 2] {
    [format!("{DESCRIPTIONS}{}", BASE64URL.encode(name.as_bytes())), format!("{CHUNKS}{}", id(name))]
}

fn id(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

impl Store {
    /// Returns the name that it was given, which starts with `stem`.
    pub async fn upload(&self, stem: &str, path: &Path) -> Result<String> {
        let attempt = || async {
            let file = tokio::fs::File::open(path).await;
            let file =
                file.map_err(|error| ErrorKind::Other.because(format!("cannot read {path:?}: {error}")))?;
            self.put(stem, file).await
        };
        self.link.persist(self.patience, attempt).await
    }

    /// One attempt at the same.
    pub(super) async fn put(&self, stem: &str, bytes: impl AsyncRead + Unpin) -> Result<String> {
        let name = format!("{stem}/{:016x}{:016x}", crate::random()?, crate::random()?);
        let sent = self.send(&name, bytes).await;
        if sent.is_err() {
            // If this fails too, a sweep does it.
            let _ = self.delete(&name).await;
        }
        sent.map(|()| name)
    }

    async fn send(&self, name: &str, mut bytes: impl AsyncRead + Unpin) -> Result<()> {
        let [description, chunks] = subjects(name);
        let mut digest = Sha256::new();
        let mut count = 0;
        let mut size = 0;
        loop {
            let mut chunk = Vec::new();
            let read = (&mut bytes).take(CHUNK_SIZE as u64).read_to_end(&mut chunk).await;
            if read.map_err(|error| ErrorKind::Other.because(format!("cannot read {name}: {error}")))? == 0 {
                break;
            }
            digest.update(&chunk);
            count += 1;
            size += chunk.len();
            self.append(chunks.clone(), chunk.into()).await?;
        }
        let info = json!({
            "name": name, "bucket": BUCKET, "nuid": id(name), "size": size, "chunks": count,
            "options": {"max_chunk_size": CHUNK_SIZE},
            "digest": format!("SHA-256={}", BASE64URL.encode(&digest.finalize())),
        });
        self.append(description, info.to_string().into()).await
    }

    async fn append(&self, subject: String, payload: Bytes) -> Result<()> {
        let _turn = self.transfers.take(self.share).await;
        self.link.check()?;
        let stored = async { self.jetstream.publish(subject, payload).await?.await }.await;
        stored.map(drop).map_err(|error| full(&error).unwrap_or_else(|| Error::unanswered(error)))
    }

    pub async fn download(&self, name: &str) -> Result<Download> {
        let [description, subject] = subjects(name);
        let message = self.link.persist(self.patience, || self.last(FILES, &description)).await?;
        let info = message.and_then(|message| serde_json::from_slice::<ObjectInfo>(&message.payload).ok());
        let info =
            info.ok_or_else(|| ErrorKind::Other.because(format!("NATS does not have the file {name}")))?;
        Ok(Download { store: self.clone(), subject, chunks_left: info.chunks, after: 0 })
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        for subject in subjects(name) {
            self.purge(FILES, &subject).await?;
        }
        Ok(())
    }

    /// Removes what failures have left, from `before` or earlier: the files that are not among
    /// `wanted`, and the chunks of uploads that never ended.
    pub async fn sweep(&self, wanted: &HashSet<String>, before: SystemTime) -> Result<()> {
        let is_old = |message: &StreamMessage| SystemTime::from(message.time) < before;
        let mut loose: HashSet<_> = self.subjects(FILES, &format!("{CHUNKS}>")).await?.into_iter().collect();
        let mut after = 0;
        while let Some(message) = self.next(FILES, &format!("{DESCRIPTIONS}>"), after).await? {
            after = message.sequence;
            let Ok(info) = serde_json::from_slice::<ObjectInfo>(&message.payload) else { continue };
            let record = info.name.strip_prefix(OVERFLOW).and_then(|rest| rest.rsplit_once('/'));
            let is_kept = match record {
                _ if !is_old(&message) => true,
                Some((key, _)) => self.file_of(key).await?.as_ref() == Some(&info.name),
                None => wanted.contains(&info.name),
            };
            if is_kept {
                loose.remove(&format!("{CHUNKS}{}", info.nuid));
            } else {
                self.purge(FILES, &message.subject).await?;
            }
        }
        for subject in loose {
            if self.last(FILES, &subject).await?.is_some_and(|message| is_old(&message)) {
                self.purge(FILES, &subject).await?;
            }
        }
        Ok(())
    }
}
