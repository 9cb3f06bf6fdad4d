//! Files. A name is written once and never used again, so no write or deletion can race with another.

use std::collections::HashSet;
use std::path::Path;
use std::time::SystemTime;

use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::object_store::{ObjectInfo, ObjectMetadata, ObjectStore};
use bytes::Bytes;
use tokio::io::AsyncRead;

use super::records::OVERFLOW;
use super::{BUCKET, FILES, Store};
use crate::link::MESSAGE_SIZE;
use crate::{Error, ErrorKind, Result};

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
            let request = store.stream(FILES).await?.direct_get_builder();
            request.next_by_subject(subject).sequence(after + 1).send().await.map_err(Error::unanswered)
        };
        let message = store.link.persist(store.patience, attempt).await?;
        (self.after, self.chunks_left) = (message.sequence, self.chunks_left - 1);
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

impl Store {
    async fn objects(&self) -> Result<ObjectStore> {
        self.link.check()?;
        self.jetstream.get_object_store(BUCKET).await.map_err(Error::unanswered)
    }

    pub(super) async fn put(&self, name: &str, bytes: &mut (impl AsyncRead + Unpin)) -> Result<()> {
        let description = ObjectMetadata { chunk_size: Some(MESSAGE_SIZE / 2), ..name.into() };
        self.objects().await?.put(description, bytes).await.map(drop).map_err(Error::unanswered)
    }

    /// Returns the name that it was given, which starts with `stem`.
    pub async fn upload(&self, stem: &str, path: &Path) -> Result<String> {
        let attempt = || async {
            let (name, file) =
                (format!("{stem}/{:016x}", crate::random()?), tokio::fs::File::open(path).await);
            let mut file =
                file.map_err(|error| ErrorKind::Other.because(format!("cannot read {path:?}: {error}")))?;
            self.put(&name, &mut file).await.map(|()| name)
        };
        self.link.persist(self.patience, attempt).await
    }

    pub async fn download(&self, name: &str) -> Result<Download> {
        let attempt = || async {
            let info = self.objects().await?.info(name).await.map_err(Error::unanswered)?;
            match info.deleted {
                true => Err(ErrorKind::Other.because(format!("the file {name} has been deleted from NATS"))),
                false => Ok(info),
            }
        };
        let info = self.link.persist(self.patience, attempt).await?;
        Ok(Download {
            store: self.clone(),
            subject: format!("{CHUNKS}{}", info.nuid),
            chunks_left: info.chunks,
            after: 0,
        })
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        self.objects().await?.delete(name).await.map_err(Error::unanswered)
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
                Some((key, _)) => self.is_in_file(key, &info.name).await?,
                None => wanted.contains(&info.name),
            };
            match is_kept {
                true => drop(loose.remove(&format!("{CHUNKS}{}", info.nuid))),
                false => self.purge(FILES, &message.subject).await?,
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
