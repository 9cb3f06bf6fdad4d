//! The state as a node's mirror of a cluster.
//!
//! A change is worked out here as on a lone server, but commits only once NATS has taken its record.
//! Other nodes' changes come in through [`State::apply`].

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, Transaction};
use tokio::runtime::Handle;
use warpbox_cell::Cells;
use warpbox_cluster::{Changes, Position, Share, Store};

use super::State;
use super::records::{self, Change, NOBODY, Record, Subject};
use super::trust::{Trust, contact_now};
use crate::api::{Digest, Name};
use crate::error::{Failure, Outcome};
use crate::tenant::Tenant;

/// A cluster's tenants have ids from here, past any that was ever given by counting.
const FIRST_ID: i64 = 1 << 62;

pub struct Mirror {
    pub cluster: String,
    /// The name that the node was given when it joined.
    pub node: String,
    position: Mutex<Position>,
    pub(super) trust: Trust,
    store: OnceLock<Attached>,
    /// What changes have left behind in NATS, for the caller to remove.
    pub garbage: Mutex<Vec<Garbage>>,
}

/// Where a mirror's changes go, and the runtime on which a blocking thread waits for that.
struct Attached {
    store: Store,
    runtime: Handle,
}

/// What NATS still holds, and nothing uses.
pub enum Garbage {
    Blob(Arc<Tenant>, Digest),
    Tenant(Arc<Tenant>),
}

impl Garbage {
    pub fn owner(&self) -> &Tenant {
        match self {
            Self::Blob(tenant, _) | Self::Tenant(tenant) => tenant,
        }
    }
}

impl Tenant {
    /// Its standing in the queues that a cluster's tenants share.
    pub fn share(&self) -> Share {
        Share { tenant: self.id, weight: self.terms().settings.weight }
    }
}

/// For a tenant of a cluster. It has 62 random bits, since a count would come again if NATS lost changes.
pub fn new_tenant_id() -> io::Result<i64> {
    let bits = warpbox_cluster::random().map_err(io::Error::other)?;
    Ok(FIRST_ID | (bits >> 2).cast_signed())
}

impl Mirror {
    pub(super) fn load(database: &Connection) -> rusqlite::Result<Option<Self>> {
        if !database.table_exists(None, "cluster")? {
            return Ok(None);
        }
        database.query_row("SELECT id, node, revision, trail, contact FROM cluster", [], |row| {
            let position = Position { revision: row.get::<_, i64>(2)?.cast_unsigned(), trail: row.get(3)? };
            Ok(Some(Self {
                cluster: row.get(0)?,
                node: row.get(1)?,
                position: Mutex::new(position),
                trust: Trust::new(row.get(4)?),
                store: OnceLock::new(),
                garbage: Mutex::default(),
            }))
        })
    }

    pub fn revision(&self) -> u64 {
        self.position.lock().revision
    }

    pub fn position(&self) -> Position {
        self.position.lock().clone()
    }

    /// Says where changes go, and for how long the node may go by its mirror without them.
    pub fn attach(&self, store: Store, cut_off_time: Duration) {
        let _ = self.store.set(Attached { store, runtime: Handle::current() });
        self.trust.set_limit(cut_off_time);
    }
}

/// Commits the changes that bring a mirror to `position`.
fn advance(transaction: Transaction<'_>, position: &Position) -> rusqlite::Result<()> {
    let row = (position.revision.cast_signed(), &position.trail);
    transaction.execute("UPDATE cluster SET revision = ?, trail = ?", row)?;
    transaction.commit()
}

/// Whether the database holds exactly what all of a cluster's records say.
fn agrees(database: &Connection, everything: Vec<Change>) -> rusqlite::Result<bool> {
    let mut theirs = HashMap::new();
    for Change { subject, record } in everything {
        if let Some(record) = record
            && !subject.is_orphan(database)?
        {
            theirs.insert(subject, record);
        }
    }
    Ok(records::all(database)? == theirs)
}

fn unreadable(why: String) -> Failure {
    Failure::internal(format!("cannot follow the cluster: {why}; upgrade this node"))
}

impl State {
    /// Ends a change to `subject`. In a cluster it fails as overtaken if the mirror was behind.
    pub(super) fn commit(&self, transaction: Transaction<'_>, subject: Subject) -> Outcome<()> {
        let Some(mirror) = &self.mirror else { return Ok(transaction.commit()?) };
        let Attached { store, runtime } =
            mirror.store.get().ok_or_else(|| Failure::internal("the mirror has no cluster"))?;
        let value = subject.read(&transaction)?.map(|record| serde_json::to_vec(&record)).transpose();
        let value = value.map_err(Failure::internal)?.map(Into::into);
        let position = runtime.block_on(store.write(&mirror.position(), &subject.to_string(), value))?;
        advance(transaction, &position).map_err(Failure::unmirrored)?;
        *mirror.position.lock() = position;
        Ok(())
    }

    /// Writes a record again as it is, or the marker of its removal.
    pub fn rewrite(&self, subject: &Subject) -> Outcome<()> {
        let mut database = self.database.lock();
        if subject.is_orphan(&database)? {
            return Ok(());
        }
        self.commit(database.transaction()?, subject.clone())
    }

    /// Takes in what the cluster has changed. Returns false, and takes in nothing, if the mirror turns out
    /// to be of another history.
    pub fn apply(&self, Changes { entries, position, is_whole }: Changes, cells: &Cells) -> Outcome<bool> {
        let mut database = self.database.lock();
        // This node's own changes may have taken it further meanwhile.
        let Some(mirror) = self.mirror.as_ref().filter(|mirror| mirror.revision() <= position.revision)
        else {
            return Ok(true);
        };
        let changes = records::changes(&entries, mirror.revision()).map_err(unreadable)?;
        let transaction = database.transaction()?;
        for Change { subject, record } in &changes {
            if let Subject::Tenant(name) = subject
                && let Some(Record::Tenant { id, settings }) = record
            {
                self.terms(name, settings.clone()).map_err(|failure| unreadable(failure.cause().into()))?;
                self.make_folder(*id)?;
            }
            subject.write(&transaction, record.as_ref())?;
        }
        if is_whole && !agrees(&transaction, records::changes(&entries, 0).map_err(unreadable)?)? {
            return Ok(false);
        }
        advance(transaction, &position)?;
        for change in changes {
            self.remember(&database, change, cells)?;
        }
        *mirror.position.lock() = position;
        Ok(true)
    }

    /// Brings the copy in memory into line with a change that the database has.
    fn remember(
        &self,
        database: &Connection,
        Change { subject, record }: Change,
        cells: &Cells,
    ) -> Outcome<()> {
        let owner = match subject.owner() {
            Some(id) => self.tenant_by_id(database, id)?,
            None => None,
        };
        match (subject, owner) {
            (Subject::Tenant(name), _) => self.remember_tenant(name, record, cells)?,
            (Subject::Key(id, hash), owner) if owner.is_some() || id == NOBODY => {
                self.remember_key(hash, owner, record);
            }
            (Subject::Function(_, name), Some(tenant)) => {
                self.remember_function(database, &tenant, name, cells)?
            }
            (Subject::Blob(_, digest), Some(tenant)) => match record {
                Some(Record::Blob(stored)) => tenant.store(digest, stored),
                _ => drop(self.unstore(&tenant, digest)),
            },
            // Its tenant has been removed, or it has no copy in memory.
            (_, None) | (Subject::Key(..) | Subject::Sealing, _) => {}
        }
        Ok(())
    }

    fn remember_function(
        &self,
        database: &Connection,
        tenant: &Tenant,
        name: Name,
        cells: &Cells,
    ) -> Outcome<()> {
        let before = tenant.function(name.as_str()).map(|version| version.for_cells.version);
        let now = self.current(database, tenant, &name)?;
        if before == now.as_ref().map(|version| version.for_cells.version) {
            return Ok(());
        }
        match now {
            Some(version) => tenant.functions.write().insert(name, version),
            None => tenant.functions.write().remove(&name),
        };
        if let Some(id) = before {
            cells.retire(id);
        }
        Ok(())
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
                if let Some((id, terms)) = now {
                    let tenant = Tenant::new(id, name.clone(), terms);
                    self.tenants.write().insert(name, Arc::new(tenant));
                }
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
    pub fn export(&self) -> Outcome<HashMap<Subject, Record>> {
        let mut records = records::all(&self.database.lock())?;
        records.retain(|subject, _| !matches!(subject, Subject::Blob(..) | Subject::Sealing));
        Ok(records)
    }

    /// Drops all that it holds, and becomes a mirror of `cluster` as these changes leave it at
    /// `position`. It must then be opened again.
    pub fn adopt(self, cluster: &str, changes: &[Change], position: &Position) -> Outcome<()> {
        let mut database = self.database.lock();
        let transaction = database.transaction()?;
        transaction.execute_batch(include_str!("mirror.sql"))?;
        transaction.execute_batch(
            "DELETE FROM tenants; DELETE FROM keys; DELETE FROM sealing; DELETE FROM cluster;",
        )?;
        let node = format!("node-{}", &blake3::Hash::from_bytes(crate::random()?).to_hex()[..8]);
        let row = (cluster, node, position.revision.cast_signed(), &position.trail, contact_now());
        transaction.execute("INSERT INTO cluster VALUES (?, ?, ?, ?, ?)", row)?;
        for Change { subject, record } in changes {
            subject.write(&transaction, record.as_ref())?;
        }
        transaction.commit()?;
        drop(database);
        self.scrub()
    }
}
