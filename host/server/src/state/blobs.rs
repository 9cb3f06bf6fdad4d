//! Components and files, by content. Each tenant has a folder of its own, so that none can use
//! another's bytes, or learn that they exist.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use http::StatusCode;
use rusqlite::Connection;
use tempfile::NamedTempFile;

use super::State;
use super::directory::{parsed, sync};
use crate::api::Digest;
use crate::error::{Failure, Outcome};
use crate::tenant::{Held, Tenant};

/// What a blob counts as, since even an empty one takes some room.
fn weight(size: u64) -> u64 {
    size.max(4096)
}

/// A blob on its way in. Dropping it leaves nothing behind.
pub struct Upload {
    file: NamedTempFile,
    hasher: blake3::Hasher,
    digest: Digest,
    destination: PathBuf,
    room: Held,
}

impl Upload {
    pub fn write(&mut self, bytes: &[u8]) -> Outcome<()> {
        self.hasher.update(bytes);
        Ok(self.file.as_file().write_all(bytes)?)
    }

    pub fn finish(self) -> Outcome<()> {
        let (found, expected) = (self.hasher.finalize(), self.digest);
        if found != expected.0 {
            let message = format!(
                "the bytes have the BLAKE3 hash {found}, not {expected}; did the file change while it was sent?"
            );
            return Err(Failure::invalid(message));
        }
        self.file.as_file().sync_all()?;
        match self.file.persist_noclobber(&self.destination) {
            Ok(_) => self.room.keep(),
            Err(failed) if failed.error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(failed) => return Err(failed.error.into()),
        }
        Ok(self.destination.parent().map_or(Ok(()), sync)?)
    }
}

impl State {
    fn folder(&self, tenant: &Tenant) -> PathBuf {
        self.directory.blobs().join(tenant.id.to_string())
    }

    pub(super) fn blob(&self, tenant: &Tenant, digest: Digest) -> warpbox_cell::Blob {
        warpbox_cell::Blob { path: self.folder(tenant).join(digest.to_string()), hash: digest.0.into() }
    }

    pub fn has_blob(&self, tenant: &Tenant, digest: Digest) -> bool {
        self.blob(tenant, digest).path.is_file()
    }

    /// Sets room aside for exactly `size` bytes.
    pub fn begin_upload(&self, tenant: &Tenant, digest: Digest, size: u64) -> Outcome<Upload> {
        let limit = tenant.terms().quota.disk;
        let room = tenant.disk.take(weight(size), limit).ok_or_else(|| {
            let [size, used, limit] = [size, tenant.disk.get(), limit].map(ByteSize);
            let message = format!(
                "{size} more does not fit: the tenant's files take {used}, and the limit is {limit} (`disk`). \
                 Free some with `warpbox remove`, or ask the operator for more"
            );
            Failure::over_quota(StatusCode::PAYLOAD_TOO_LARGE, message)
        })?;
        let file = NamedTempFile::new_in(self.directory.incoming())?;
        Ok(Upload {
            file,
            hasher: blake3::Hasher::new(),
            digest,
            destination: self.blob(tenant, digest).path,
            room,
        })
    }

    pub(super) fn make_folder(&self, tenant: &Tenant) -> io::Result<()> {
        fs::create_dir_all(self.folder(tenant))?;
        sync(&self.directory.blobs())
    }

    pub(super) fn sync_folder(&self, tenant: &Tenant) -> io::Result<()> {
        sync(&self.folder(tenant))
    }

    pub(super) fn remove_folder(&self, tenant: &Tenant) {
        warn_of(fs::remove_dir_all(self.folder(tenant)), &self.folder(tenant));
    }

    /// Counts each tenant's blobs, and removes those of tenants whose removal was cut short.
    pub(super) fn load_blobs(&self) -> io::Result<()> {
        let mut known = HashSet::new();
        for tenant in self.tenants() {
            let folder = self.folder(&tenant);
            fs::create_dir_all(&folder)?;
            for entry in fs::read_dir(&folder)? {
                tenant.disk.add(weight(entry?.metadata()?.len()));
            }
            known.insert(folder);
        }
        for entry in fs::read_dir(self.directory.blobs())? {
            let path = entry?.path();
            if !known.contains(&path) {
                warn_of(fs::remove_dir_all(&path), &path);
            }
        }
        Ok(())
    }

    /// Removes those of `candidates` that no version uses. Holding the database keeps that true.
    pub(super) fn collect(&self, database: &Connection, tenant: &Tenant, candidates: &[Digest]) {
        if candidates.is_empty() {
            return;
        }
        let used = match used_blobs(database, tenant) {
            Ok(used) => used,
            Err(error) => return tracing::warn!(tenant = %tenant.name, %error, "cannot collect unused blobs"),
        };
        for digest in candidates.iter().filter(|digest| !used.contains(digest)) {
            let path = self.blob(tenant, *digest).path;
            let removed = fs::metadata(&path).and_then(|found| fs::remove_file(&path).map(|()| found.len()));
            warn_of(removed.map(|size| tenant.disk.subtract(weight(size))), &path);
        }
    }

    /// Removes the uploads older than `age` that no deployment has used.
    pub fn sweep(&self, age: Duration) {
        let is_old = |entry: &fs::DirEntry| {
            let modified = entry.metadata().and_then(|found| found.modified());
            modified.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
        };
        for tenant in self.tenants() {
            let entries = fs::read_dir(self.folder(&tenant)).into_iter().flatten().flatten();
            let old: Vec<Digest> =
                entries.filter(is_old).filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
            // In batches, so that other tenants' changes get their turn.
            old.chunks(4096).for_each(|batch| self.collect(&self.database.lock(), &tenant, batch));
        }
    }
}

fn used_blobs(database: &Connection, tenant: &Tenant) -> rusqlite::Result<HashSet<Digest>> {
    let mut query = database.prepare(
        "SELECT blob FROM uses JOIN versions ON version = versions.id JOIN functions ON function = functions.id
         WHERE tenant = ?",
    )?;
    query.query_map([tenant.id], |row| parsed(row, 0, str::parse))?.collect()
}

/// What cannot be removed now is tried again later, and fails no request.
fn warn_of(removal: io::Result<()>, path: &Path) {
    if let Err(error) = removal
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!(?path, %error, "cannot remove what is no longer used");
    }
}
