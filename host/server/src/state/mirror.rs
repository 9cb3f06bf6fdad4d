//! The state as a node's mirror of a cluster.
//!
//! A change is worked out here as on a lone server, but commits only once NATS has taken its record.
//! Other nodes' changes come in through [`State::apply`].

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rusqlite::{Connection, Transaction};
use tokio::runtime::Handle;
use warpbox_cell::Cells;
use warpbox_cluster::{Entry, Store};

use super::State;
use super::directory::parsed;
use super::records::{self, Change, NOBODY, Record, Subject};
use crate::api::{Digest, Name};
use crate::error::{Failure, Outcome};
use crate::tenant::{Tenant, Version};

/// A cluster's tenants have ids from here, past any that a lone server gives.
const FIRST_ID: i64 = 1 << 32;

pub struct Mirror {
    pub cluster: String,
    /// The name that the node was given when it joined.
    pub node: String,
    revision: AtomicU64,
    store: OnceLock<(Store, Handle)>,
    /// What changes have left behind in NATS, for the caller to remove.
    pub litter: Mutex<Vec<Litter>>,
}

pub enum Litter {
    Blob(Arc<Tenant>, Digest),
    Tenant(Arc<Tenant>),
}

/// For a tenant that is made by the change after `revision`. Only one change can be, so no id comes twice.
pub fn tenant_id(revision: u64) -> i64 {
    FIRST_ID.saturating_add_unsigned(revision)
}

impl Mirror {
    pub(super) fn load(database: &Connection) -> rusqlite::Result<Option<Self>> {
        if !database.table_exists(None, "cluster")? {
            return Ok(None);
        }
        database.query_row("SELECT id, node, revision FROM cluster", [], |row| {
            let revision = AtomicU64::new(row.get::<_, i64>(2)?.cast_unsigned());
            let (store, litter) = Default::default();
            Ok(Some(Self { cluster: row.get(0)?, node: row.get(1)?, revision, store, litter }))
        })
    }

    pub fn revision(&self) -> u64 {
        self.revision.load(SeqCst)
    }

    /// Says where changes go.
    pub fn attach(&self, store: Store) {
        let _ = self.store.set((store, Handle::current()));
    }

    fn advance(&self, transaction: Transaction<'_>, revision: u64) -> rusqlite::Result<()> {
        transaction.execute("UPDATE cluster SET revision = ?", [revision.cast_signed()])?;
        transaction.commit()
    }
}

fn unreadable(why: String) -> Failure {
    Failure::internal(format!("cannot follow the cluster: {why}; upgrade this node"))
}

impl State {
    /// Ends a change to `subject`. In a cluster it fails as overtaken if the mirror was behind.
    pub(super) fn commit(&self, transaction: Transaction<'_>, subject: Subject) -> Outcome<()> {
        let Some(mirror) = &self.mirror else { return Ok(transaction.commit()?) };
        let (store, runtime) =
            mirror.store.get().ok_or_else(|| Failure::internal("the mirror has no cluster"))?;
        let value = subject.read(&transaction)?.map(|record| serde_json::to_vec(&record)).transpose();
        let value = value.map_err(Failure::internal)?.map(Into::into);
        let revision = runtime.block_on(store.write(mirror.revision(), &subject.to_string(), value))?;
        mirror.advance(transaction, revision).map_err(Failure::unmirrored)?;
        mirror.revision.store(revision, SeqCst);
        Ok(())
    }

    /// Takes in all that the cluster has changed up to `revision`. Returns the versions that now serve
    /// and did not.
    pub fn apply(
        &self,
        entries: &[Entry],
        revision: u64,
        cells: &Cells,
    ) -> Outcome<Vec<(Arc<Tenant>, Arc<Version>)>> {
        let mut database = self.database.lock();
        let Some(mirror) = self.mirror.as_ref().filter(|mirror| mirror.revision() < revision) else {
            return Ok(Vec::new());
        };
        let changes = records::changes(entries, mirror.revision()).map_err(unreadable)?;
        let transaction = database.transaction()?;
        for (subject, record) in &changes {
            if let (Subject::Tenant(name), Some(Record::Tenant { id, settings })) = (subject, record) {
                self.terms(name, settings.clone()).map_err(|failure| unreadable(failure.cause().into()))?;
                self.make_folder(*id)?;
            }
            subject.write(&transaction, record.as_ref())?;
        }
        mirror.advance(transaction, revision)?;
        let mut fresh = Vec::new();
        for change in changes {
            fresh.extend(self.remember(&database, change, cells)?);
        }
        mirror.revision.store(revision, SeqCst);
        Ok(fresh)
    }

    /// Brings the copy in memory into line with a change that the database has.
    fn remember(
        &self,
        database: &Connection,
        change: Change,
        cells: &Cells,
    ) -> Outcome<Option<(Arc<Tenant>, Arc<Version>)>> {
        let owner = change.0.owner().map(|id| self.tenant_by_id(database, id)).transpose()?.flatten();
        match (change, owner) {
            ((Subject::Tenant(name), record), _) => self.remember_tenant(name, record, cells)?,
            ((Subject::Key(id, hash), record), owner) if owner.is_some() || id == NOBODY => {
                self.remember_key(hash, owner, record);
            }
            ((Subject::Function(_, name), _), Some(tenant)) => {
                let id = |version: &Arc<Version>| version.for_cells.version;
                let (before, now) = (tenant.function(name.as_str()), self.current(database, &tenant, &name)?);
                if before.as_ref().map(id) != now.as_ref().map(id) {
                    match &now {
                        Some(version) => tenant.functions.write().insert(name, version.clone()),
                        None => tenant.functions.write().remove(&name),
                    };
                    before.iter().for_each(|version| cells.retire(id(version)));
                    return Ok(now.map(|version| (tenant, version)));
                }
            }
            ((Subject::Blob(_, digest), Some(Record::Blob(stored))), Some(tenant)) => {
                tenant.store(digest, stored)
            }
            ((Subject::Blob(_, digest), _), Some(tenant)) => drop(self.unstore(&tenant, digest)),
            (_, None) | ((Subject::Key(..), _), _) => {}
        }
        Ok(None)
    }

    fn remember_tenant(&self, name: Name, record: Option<Record>, cells: &Cells) -> Outcome<()> {
        let now = match record {
            Some(Record::Tenant { id, settings }) => Some((id, self.terms(&name, settings)?)),
            _ => None,
        };
        match (self.tenant(name.as_str()), now) {
            (Some(tenant), Some((id, terms))) if tenant.id == id => *tenant.terms.write() = Arc::new(terms),
            (before, now) => {
                if let Some(tenant) = before {
                    self.forget(&tenant);
                    cells.forget(name.as_str());
                    self.remove_folder(&tenant);
                }
                let tenant = now.map(|(id, terms)| (name.clone(), Arc::new(Tenant::new(id, name, terms))));
                self.tenants.write().extend(tenant);
            }
        }
        Ok(())
    }

    fn tenant_by_id(&self, database: &Connection, id: i64) -> rusqlite::Result<Option<Arc<Tenant>>> {
        let mut query = database.prepare("SELECT name FROM tenants WHERE id = ?")?;
        let name = query.query_map([id], |row| row.get::<_, String>(0))?.next().transpose()?;
        Ok(name.and_then(|name| self.tenant(&name)))
    }

    /// Every tenant, key and function.
    pub fn export(&self) -> Outcome<Vec<(Subject, Record)>> {
        let database = self.database.lock();
        let mut subjects: Vec<_> = database
            .prepare("SELECT tenant, hash FROM keys")?
            .query_map([], |row| {
                Ok(Subject::Key(row.get::<_, Option<i64>>(0)?.unwrap_or(NOBODY), parsed(row, 1, str::parse)?))
            })?
            .collect::<Result<_, _>>()?;
        for tenant in self.tenants() {
            subjects.push(Subject::Tenant(tenant.name.clone()));
            subjects.extend(
                tenant.functions.read().keys().map(|name| Subject::Function(tenant.id, name.clone())),
            );
        }
        let record =
            |subject: Subject| subject.read(&database).map(|record| Some((subject, record?))).transpose();
        Ok(subjects.into_iter().filter_map(record).collect::<Result<_, _>>()?)
    }

    /// Drops all that it holds, and becomes a mirror of `cluster` as these changes leave it at
    /// `revision`. It must then be opened again.
    pub fn adopt(self, cluster: &str, changes: &[Change], revision: u64) -> Outcome<()> {
        let mut database = self.database.lock();
        let transaction = database.transaction()?;
        transaction.execute_batch(include_str!("mirror.sql"))?;
        transaction.execute_batch("DELETE FROM tenants; DELETE FROM keys; DELETE FROM cluster;")?;
        let node = format!("node-{}", &blake3::Hash::from_bytes(crate::random()?).to_hex()[..8]);
        transaction
            .execute("INSERT INTO cluster VALUES (?, ?, ?)", (cluster, node, revision.cast_signed()))?;
        changes.iter().try_for_each(|(subject, record)| subject.write(&transaction, record.as_ref()))?;
        Ok(transaction.commit()?)
    }
}
