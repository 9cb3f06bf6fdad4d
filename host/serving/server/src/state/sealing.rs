//! Which key seals a state's [secrets](super::secrets), and sealing those that format 1 left readable.
//!
//! The state names one key, and nothing is sealed with any other. So a server or a node with the wrong
//! file, or none, refuses new secrets, and never adds some that the rest cannot open. The choice changes
//! only when nothing is sealed with that key, or the operator has said that it is lost.
//!
//! Each function is sealed in a change of its own, so after a crash the rest are found and sealed. Then the
//! database's files are written afresh, since they keep bytes of rows that have been replaced.

use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;

use super::directory::{parsed, to_json};
use super::keys::{warn_if_readable, write_key};
use super::records::{Record, VersionRecord, chosen_key};
use super::secrets::{Binding, Keyring, Secrets, Values};
use super::{State, Subject};
use crate::api::Name;
use crate::error::{Failure, Outcome};
use crate::tenant::Tenant;

/// It is beside the operator's key.
pub const KEY_FILE: &str = "secrets.key";

/// The functions with a version whose secrets are not sealed.
const UNSEALED: &str = "SELECT DISTINCT tenants.name, functions.name
    FROM versions JOIN functions ON function = functions.id JOIN tenants ON tenant = tenants.id
    WHERE deployment -> '$.secrets' != '{}' AND json_type(deployment, '$.secrets.names') IS NOT 'array'";

fn is_in_use(database: &Connection, key: &str) -> rusqlite::Result<bool> {
    database.prepare("SELECT 1 FROM versions WHERE deployment ->> '$.secrets.key' = ?")?.exists([key])
}

fn has_residue(database: &Connection) -> rusqlite::Result<bool> {
    database.prepare("SELECT 1 FROM residue")?.exists([])
}

impl State {
    pub fn key_file(&self) -> &Path {
        &self.key_file
    }

    /// The ids of the keys that this server has.
    pub fn held_keys(&self) -> Vec<String> {
        self.keyring.read().keys.iter().map(|key| key.id.clone()).collect()
    }

    /// The id of the key that seals.
    pub fn chosen_key(&self) -> Outcome<Option<String>> {
        Ok(chosen_key(&self.database.lock())?)
    }

    /// Reads the key file, and opens what its keys can. A file that cannot be read holds none.
    pub fn read_keys(&self) -> Outcome<()> {
        let keyring = Keyring::read(&self.key_file).unwrap_or_default();
        let database = self.database.lock();
        if *self.keyring.read() != keyring {
            warn_if_readable(&self.key_file);
            *self.keyring.write() = keyring;
            for tenant in self.tenants() {
                self.load_functions(&database, &tenant)?;
            }
        }
        Ok(())
    }

    /// Makes the key file unless there is one, and returns whether it did.
    pub fn make_key(&self) -> Outcome<bool> {
        if self.key_file.exists() {
            return Ok(false);
        }
        write_key(&self.key_file)
            .map_err(|error| Failure::internal(format!("cannot write {:?}: {error}", self.key_file)))?;
        self.read_keys().map(|()| true)
    }

    /// Whether this server lacks the chosen key, and another could take its place with no loss.
    pub fn may_choose_key(&self) -> Outcome<bool> {
        let database = self.database.lock();
        Ok(self.is_replaceable(&database, chosen_key(&database)?.as_deref())?)
    }

    fn is_replaceable(&self, database: &Connection, chosen: Option<&str>) -> rusqlite::Result<bool> {
        let keyring = self.keyring.read();
        match chosen {
            None => Ok(true),
            Some(id) if keyring.key(id).is_some() => Ok(false),
            Some(id) => Ok(keyring.lost.iter().any(|lost| lost == id) || !is_in_use(database, id)?),
        }
    }

    /// Makes this server's first key the one that seals, if `before` still is and may be replaced.
    pub fn choose_key(&self, before: Option<&str>) -> Outcome<()> {
        let mut database = self.database.lock();
        let Some(key) = self.held_keys().into_iter().next() else { return Ok(()) };
        if chosen_key(&database)?.as_deref() != before || !self.is_replaceable(&database, before)? {
            return Ok(());
        }
        let transaction = database.transaction()?;
        Subject::Sealing.write(&transaction, Some(&Record::Sealing { key }))?;
        self.commit(transaction, Subject::Sealing)
    }

    /// Why this server cannot seal, and the remedy, for the operator.
    pub fn key_problem(&self) -> Outcome<Option<String>> {
        let chosen = self.chosen_key()?;
        if chosen.as_ref().is_some_and(|id| self.keyring.read().key(id).is_some()) {
            return Ok(None);
        }
        let path = &self.key_file;
        let why = match Keyring::read(path) {
            Ok(_) => format!("{path:?} does not have it"),
            Err(error) => error.message().into(),
        };
        Ok(Some(match chosen {
            Some(id) => format!(
                "functions with secrets can be neither run nor deployed here without the key {id}, and {why}. Copy \
                 `{KEY_FILE}` from a backup or another node. If the key is gone for good, give the file a new key and \
                 the line `lost {id}`, and deploy those functions again"
            ),
            None => format!(
                "there is no key to seal secrets with, so none can be deployed; put a line of 64 random \
                 characters in {path:?}"
            ),
        }))
    }

    /// With the key of this id, which is the one that has been chosen.
    pub fn seal(&self, chosen: Option<&str>, binding: Binding<'_>, values: &Values) -> Outcome<Secrets> {
        if values.is_empty() {
            return Ok(Secrets::default());
        }
        let keyring = self.keyring.read();
        let Some(key) = chosen.and_then(|id| keyring.key(id)) else {
            let why = match chosen {
                None if self.mirror.is_some() => {
                    "the cluster has no key until all its nodes have been upgraded, and one has"
                }
                _ => "this server lacks the right",
            };
            return Err(Failure::unavailable(format!(
                "secrets cannot be stored, so nothing was changed: {why} `{KEY_FILE}`. Tell the operator"
            )));
        };
        key.seal(binding, values).ok_or_else(|| Failure::internal("cannot seal secrets"))
    }

    pub fn open_secrets(&self, binding: Binding<'_>, secrets: &Secrets) -> Option<Values> {
        self.keyring.read().open(binding, secrets)
    }

    /// The functions that have secrets which are not sealed.
    pub fn unsealed(&self) -> Outcome<Vec<(Arc<Tenant>, Name)>> {
        let database = self.database.lock();
        let mut functions = Vec::new();
        if !has_residue(&database)? {
            return Ok(functions);
        }
        let mut query = database.prepare(UNSEALED)?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            if let Some(tenant) = self.tenant(&row.get::<_, String>(0)?) {
                functions.push((tenant, parsed(row, 1, str::parse)?));
            }
        }
        Ok(functions)
    }

    /// Seals the secrets of all its versions.
    pub fn seal_function(&self, tenant: &Tenant, name: &Name) -> Outcome<()> {
        let mut database = self.lock_for(tenant)?;
        let subject = Subject::Function(tenant.id, name.clone());
        let Some(Record::Function { versions, .. }) = subject.read(&database)? else { return Ok(()) };
        let chosen = chosen_key(&database)?;
        let transaction = database.transaction()?;
        for VersionRecord { number, mut deployment, .. } in versions {
            let Secrets::Plain(values) = &deployment.secrets else { continue };
            let binding = Binding { tenant: tenant.id, function: name, version: number };
            deployment.secrets = self.seal(chosen.as_deref(), binding, values)?;
            transaction.execute(
                "UPDATE versions SET deployment = ?
                 WHERE number = ? AND function = (SELECT id FROM functions WHERE tenant = ? AND name = ?)",
                (to_json(&deployment)?, number, tenant.id, name.as_str()),
            )?;
        }
        self.commit(transaction, subject)
    }

    /// Once every secret is sealed, leaves no trace in the database's files of those that were not.
    pub fn scrub(&self) -> Outcome<()> {
        let database = self.database.lock();
        if !has_residue(&database)? || database.prepare(UNSEALED)?.exists([])? {
            return Ok(());
        }
        database.execute_batch("VACUUM")?;
        let is_busy: bool = database.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        if is_busy {
            return Err(Failure::internal("another program is reading the state's database"));
        }
        database.execute("DELETE FROM residue", [])?;
        Ok(())
    }

    /// All of the above, for a server that is in no cluster. What fails is logged, and tried again at the
    /// next start, since only functions with secrets depend on it.
    pub fn seal_alone(&self) {
        let seal = || -> Outcome<()> {
            if self.may_choose_key()? {
                if self.make_key()? {
                    tracing::info!(file = %self.key_file.display(), "made the key for secrets; back it up");
                }
                self.choose_key(self.chosen_key()?.as_deref())?;
            }
            if let Some(problem) = self.key_problem()? {
                tracing::error!("{problem}");
                return Ok(());
            }
            for (tenant, name) in self.unsealed()? {
                self.seal_function(&tenant, &name)?;
            }
            self.scrub()
        };
        if let Err(failure) = seal() {
            tracing::error!(cause = failure.cause(), "cannot seal secrets");
        }
    }
}
