//! Blobs in a cluster. A tenant has those that NATS has a record of, and a node's folder is a cache of them.

use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, chown};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rusqlite::Connection;

use super::blobs::{Upload, no_room, warn_of};
use super::directory::{from_json, parsed, sync};
use super::{Record, State, Subject};
use crate::api::Digest;
use crate::error::Outcome;
use crate::tenant::{Stored, Tenant, charged_size};

impl State {
    /// Also removes the files whose removal was cut short.
    pub(super) fn load_stored(&self, database: &Connection, tenant: &Tenant) -> Outcome<()> {
        let mut query = database.prepare("SELECT hash, stored FROM blobs WHERE tenant = ?")?;
        for row in query
            .query_map([tenant.id], |row| Ok((parsed(row, 0, str::parse)?, parsed(row, 1, from_json)?)))?
        {
            let (digest, stored) = row?;
            tenant.store(digest, stored);
        }
        for entry in fs::read_dir(self.folder(tenant.id))? {
            let path = entry?.path();
            let digest = path.file_name().and_then(|name| name.to_str()?.parse().ok());
            if !digest.is_some_and(|digest| self.has_blob(tenant, digest)) {
                warn_of(fs::remove_file(&path), &path);
            }
        }
        Ok(())
    }

    /// Records a blob that NATS has the bytes of. Returns false if it has a record already.
    pub fn add_blob(&self, tenant: &Tenant, digest: Digest, stored: Stored) -> Outcome<bool> {
        let mut database = self.lock_for(tenant)?;
        if self.has_blob(tenant, digest) {
            return Ok(false);
        }
        let used = tenant.stored.lock().bytes;
        let limit = tenant.terms().quota.disk;
        if used.saturating_add(charged_size(stored.size)) > limit {
            return Err(no_room(stored.size, used, limit));
        }
        let transaction = database.transaction()?;
        let subject = Subject::Blob(tenant.id, digest);
        subject.write(&transaction, Some(&Record::Blob(stored.clone())))?;
        self.commit(transaction, subject)?;
        tenant.store(digest, stored);
        Ok(true)
    }

    /// Removes a blob's record unless a version uses it, and returns what is then to be deleted.
    pub fn release_blob(&self, tenant: &Tenant, digest: Digest) -> Outcome<Option<Stored>> {
        let Ok(mut database) = self.lock_for(tenant) else { return Ok(None) };
        let uses = "SELECT 1 FROM functions JOIN versions ON function = functions.id JOIN uses ON version = versions.id
            WHERE tenant = ? AND blob = ?";
        if !self.has_blob(tenant, digest)
            || database.prepare(uses)?.exists((tenant.id, digest.to_string()))?
        {
            return Ok(None);
        }
        let transaction = database.transaction()?;
        let subject = Subject::Blob(tenant.id, digest);
        subject.write(&transaction, None)?;
        self.commit(transaction, subject)?;
        Ok(self.unstore(tenant, digest))
    }

    pub(super) fn unstore(&self, tenant: &Tenant, digest: Digest) -> Option<Stored> {
        let stored = tenant.unstore(digest);
        let path = self.blob(tenant, digest).path;
        warn_of(fs::remove_file(&path), &path);
        stored
    }

    /// Keeps a checked copy of a blob on this node, unless the blob has been removed meanwhile.
    pub fn cache(&self, tenant: &Tenant, copy: Upload) -> Outcome<()> {
        let digest = copy.digest;
        copy.place()?;
        let path = self.blob(tenant, digest).path;
        if !self.has_blob(tenant, digest) {
            warn_of(fs::remove_file(&path), &path);
        }
        Ok(())
    }

    pub(super) fn stored_before(&self, tenant: &Tenant, age: Duration) -> Vec<Digest> {
        let is_old =
            |stored: &Stored| SystemTime::now().duration_since(stored.uploaded).is_ok_and(|time| time > age);
        tenant
            .stored
            .lock()
            .blobs
            .iter()
            .filter(|(_, stored)| is_old(stored))
            .map(|(digest, _)| *digest)
            .collect()
    }

    /// Gives a tenant's files to the id that it has in a cluster, too.
    pub fn link_blobs(&self, tenant: &Arc<Tenant>, id: i64) -> io::Result<()> {
        self.make_folder(id)?;
        // An import may be run by root, for a server that has a user of its own.
        let owner = self.directory.blobs().metadata()?;
        let _ = chown(self.folder(id), Some(owner.uid()), Some(owner.gid()));
        for entry in fs::read_dir(self.folder(tenant.id))? {
            let entry = entry?;
            let to = self.folder(id).join(entry.file_name());
            if !to.exists() {
                // Without the link, the node fetches the file when it needs it.
                let _ = fs::hard_link(entry.path(), to);
            }
        }
        sync(&self.folder(id))
    }
}
