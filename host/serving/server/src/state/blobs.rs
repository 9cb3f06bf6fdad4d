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

use super::directory::{parsed, sync};
use super::{Garbage, State};
use crate::api::Digest;
use crate::error::{Failure, Outcome};
use crate::tenant::{Reservation, Tenant, charged_size};

/// A blob on its way in. Dropping it leaves nothing behind.
pub struct Upload {
    file: NamedTempFile,
    hasher: blake3::Hasher,
    pub digest: Digest,
    destination: PathBuf,
    /// None for a copy of a blob that is counted already.
    room: Option<Reservation>,
}

impl Upload {
    pub fn write(&mut self, bytes: &[u8]) -> Outcome<()> {
        self.hasher.update(bytes);
        Ok(self.file.as_file().write_all(bytes)?)
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn size(&self) -> u64 {
        self.hasher.count()
    }

    pub fn verify(&self) -> Outcome<()> {
        let found = self.hasher.finalize();
        let expected = self.digest;
        if found != expected.0 {
            let message = format!(
                "the bytes have the BLAKE3 hash {found}, not {expected}; did the file change while it was sent?"
            );
            return Err(Failure::invalid(message));
        }
        Ok(())
    }

    pub fn finish(self) -> Outcome<()> {
        self.verify()?;
        let folder = self.destination.parent().map(PathBuf::from);
        if let Some(room) = self.place()? {
            room.keep();
        }
        if let Some(folder) = folder {
            sync(&folder)?;
        }
        Ok(())
    }

    /// Returns its room, unless the blob was there already.
    pub(super) fn place(self) -> Outcome<Option<Reservation>> {
        self.file.as_file().sync_all()?;
        match self.file.persist_noclobber(&self.destination) {
            Ok(_) => Ok(self.room),
            Err(failed) if failed.error.kind() == io::ErrorKind::AlreadyExists => Ok(None),
            Err(failed) => Err(failed.error.into()),
        }
    }
}

impl State {
    pub(super) fn folder(&self, tenant: i64) -> PathBuf {
        self.directory.blobs().join(tenant.to_string())
    }

    pub fn blob(&self, tenant: &Tenant, digest: Digest) -> warpbox_cell::Blob {
        warpbox_cell::Blob { path: self.folder(tenant.id).join(digest.to_string()), hash: digest.0.into() }
    }

    pub fn has_blob(&self, tenant: &Tenant, digest: Digest) -> bool {
        match self.mirror {
            Some(_) => tenant.stored.lock().blobs.contains_key(&digest),
            None => self.blob(tenant, digest).path.is_file(),
        }
    }

    /// Sets room aside for exactly `size` bytes.
    pub fn begin_upload(&self, tenant: &Tenant, digest: Digest, size: u64) -> Outcome<Upload> {
        let limit = tenant.terms().quota.disk;
        let room = tenant
            .disk
            .take(charged_size(size), limit)
            .ok_or_else(|| no_room(size, tenant.disk.get(), limit))?;
        Ok(Upload { room: Some(room), ..self.begin_copy(tenant, digest)? })
    }

    pub fn begin_copy(&self, tenant: &Tenant, digest: Digest) -> Outcome<Upload> {
        let file = NamedTempFile::new_in(self.directory.incoming())?;
        Ok(Upload {
            file,
            hasher: blake3::Hasher::new(),
            digest,
            destination: self.blob(tenant, digest).path,
            room: None,
        })
    }

    pub(super) fn make_folder(&self, tenant: i64) -> io::Result<()> {
        fs::create_dir_all(self.folder(tenant))?;
        sync(&self.directory.blobs())
    }

    pub(super) fn sync_folder(&self, tenant: &Tenant) -> io::Result<()> {
        sync(&self.folder(tenant.id))
    }

    pub(super) fn remove_folder(&self, tenant: &Tenant) {
        warn_of(fs::remove_dir_all(self.folder(tenant.id)), &self.folder(tenant.id));
    }

    /// Counts each tenant's blobs, and removes those of tenants whose removal was cut short.
    pub(super) fn load_blobs(&self, database: &Connection) -> Outcome<()> {
        let mut known = HashSet::new();
        for tenant in self.tenants() {
            let folder = self.folder(tenant.id);
            fs::create_dir_all(&folder)?;
            if self.mirror.is_some() {
                self.load_stored(database, &tenant)?;
            } else {
                for entry in fs::read_dir(&folder)? {
                    tenant.disk.add(charged_size(entry?.metadata()?.len()));
                }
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
    /// In a cluster that takes a change for each, so they are only noted.
    pub(super) fn collect(&self, database: &Connection, tenant: &Tenant, candidates: &[Digest]) {
        if candidates.is_empty() {
            return;
        }
        let used = match used_blobs(database, tenant) {
            Ok(used) => used,
            Err(error) => return tracing::warn!(tenant = %tenant.name, %error, "cannot collect unused blobs"),
        };
        let unused = candidates.iter().filter(|digest| !used.contains(digest));
        if let Some(mirror) = &self.mirror {
            if let Some(owner) = self.tenant(tenant.name.as_str()).filter(|now| now.id == tenant.id) {
                let garbage = unused.map(|digest| Garbage::Blob(owner.clone(), *digest));
                mirror.garbage.lock().extend(garbage);
            }
            return;
        }
        for digest in unused {
            let path = self.blob(tenant, *digest).path;
            let removed = fs::metadata(&path).and_then(|found| fs::remove_file(&path).map(|()| found.len()));
            warn_of(removed.map(|size| tenant.disk.subtract(charged_size(size))), &path);
        }
    }

    /// Removes the uploads older than `age` that no deployment has used.
    pub fn sweep(&self, age: Duration) {
        let is_old = |entry: &fs::DirEntry| {
            let modified = entry.metadata().and_then(|found| found.modified());
            modified.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
        };
        for tenant in self.tenants() {
            let entries = fs::read_dir(self.folder(tenant.id)).into_iter().flatten().flatten();
            let old: Vec<Digest> = match self.mirror {
                Some(_) => self.stored_before(&tenant, age),
                None => entries
                    .filter(is_old)
                    .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
                    .collect(),
            };
            // In batches, so that other tenants' changes get their turn.
            for batch in old.chunks(4096) {
                self.collect(&self.database.lock(), &tenant, batch);
            }
        }
    }
}

pub(super) fn no_room(size: u64, used: u64, limit: u64) -> Failure {
    let [size, used, limit] = [size, used, limit].map(ByteSize);
    let message = format!(
        "{size} more does not fit: the tenant's files take {used}, and the limit is {limit} (`disk`). \
         Free some with `warpbox remove`, or ask the operator for more"
    );
    Failure::over_quota(StatusCode::PAYLOAD_TOO_LARGE, message)
}

fn used_blobs(database: &Connection, tenant: &Tenant) -> rusqlite::Result<HashSet<Digest>> {
    let mut query = database.prepare(
        "SELECT blob FROM uses JOIN versions ON version = versions.id JOIN functions ON function = functions.id
         WHERE tenant = ?",
    )?;
    query.query_map([tenant.id], |row| parsed(row, 0, str::parse))?.collect()
}

/// What cannot be removed now is tried again later, and fails no request.
pub(super) fn warn_of(removal: io::Result<()>, path: &Path) {
    if let Err(error) = removal
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!(?path, %error, "cannot remove what is no longer used");
    }
}
