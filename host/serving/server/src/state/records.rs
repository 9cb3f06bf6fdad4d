//! The state as a cluster keeps it: records of JSON, each of which stands for some rows of the database.
//! Every change is of one record.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use rusqlite::{Connection, OptionalExtension, Result};
use serde::{Deserialize, Serialize};
use warpbox_cluster::Entry;

use super::directory::{from_json, parsed, to_json};
use super::secrets::Secrets;
use crate::api::{self, Digest, Name, Role, Settings};
use crate::tenant::Stored;

type TenantId = i64;

/// In place of a tenant's id, for a key that belongs to none.
pub const NOBODY: TenantId = 0;

/// What a record is about.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    Tenant(Name),
    Key(TenantId, Digest),
    Function(TenantId, Name),
    Blob(TenantId, Digest),
    /// Which key seals secrets.
    Sealing,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Record {
    Tenant { id: i64, settings: Settings },
    Key { role: Role, label: String, created: String },
    Function { current: u32, latest: u32, versions: Vec<VersionRecord> },
    Blob(Stored),
    Sealing { key: String },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct VersionRecord {
    pub number: u32,
    pub replaced: Option<u32>,
    pub created: String,
    pub deployment: DeploymentRecord,
}

/// A [deployment](api::Deployment) as it is stored.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeploymentRecord {
    pub component: Digest,
    pub files: BTreeMap<String, Digest>,
    pub env: BTreeMap<String, String>,
    pub secrets: Secrets,
    pub public: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub warm: bool,
}

impl DeploymentRecord {
    pub fn blobs(&self) -> impl Iterator<Item = Digest> {
        self.files.values().copied().chain([self.component])
    }
}

pub struct Change {
    pub subject: Subject,
    /// `None` if the subject has been removed.
    pub record: Option<Record>,
}

/// Those that came after `revision`, with tenants before what they own.
pub fn changes(entries: &[Entry], revision: u64) -> std::result::Result<Vec<Change>, String> {
    let change = |Entry { key, value, .. }: &Entry| {
        let record = value.as_ref().map(|bytes| serde_json::from_slice(bytes)).transpose().ok();
        Subject::from_key(key)
            .zip(record)
            .map(|(subject, record)| Change { subject, record })
            .ok_or_else(|| format!("its record `{key}` is not one that this Warpbox knows"))
    };
    let later = entries.iter().filter(|entry| entry.revision > revision);
    let mut changes = later.map(change).collect::<std::result::Result<Vec<_>, _>>()?;
    changes.sort_by_key(|Change { subject, .. }| {
        (subject.owner().is_some(), matches!(subject, Subject::Blob(..)))
    });
    Ok(changes)
}

/// The record's key.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tenant(name) => write!(f, "tenant.{name}"),
            Self::Key(owner, hash) => write!(f, "of.{owner}.key.{hash}"),
            Self::Function(owner, name) => write!(f, "of.{owner}.function.{name}"),
            Self::Blob(owner, hash) => write!(f, "of.{owner}.blob.{hash}"),
            Self::Sealing => f.write_str("sealing"),
        }
    }
}

impl Subject {
    pub fn from_key(key: &str) -> Option<Self> {
        Some(match key.split('.').collect::<Vec<_>>()[..] {
            ["tenant", name] => Self::Tenant(name.parse().ok()?),
            ["of", owner, "key", hash] => Self::Key(owner.parse().ok()?, hash.parse().ok()?),
            ["of", owner, "function", name] => Self::Function(owner.parse().ok()?, name.parse().ok()?),
            ["of", owner, "blob", hash] => Self::Blob(owner.parse().ok()?, hash.parse().ok()?),
            ["sealing"] => Self::Sealing,
            _ => return None,
        })
    }

    /// A NATS filter for the keys of all that a tenant owns, or that any does.
    pub fn filter(owner: Option<i64>) -> String {
        owner.map_or("of.>".into(), |owner| format!("of.{owner}.>"))
    }

    pub fn owner(&self) -> Option<i64> {
        match self {
            Self::Tenant(_) | Self::Sealing => None,
            Self::Key(owner, _) | Self::Function(owner, _) | Self::Blob(owner, _) => Some(*owner),
        }
    }

    pub(super) fn read(&self, database: &Connection) -> Result<Option<Record>> {
        match self {
            Self::Tenant(name) => database.query_row(
                "SELECT id, settings FROM tenants WHERE name = ?",
                [name.as_str()],
                |row| Ok(Record::Tenant { id: row.get(0)?, settings: parsed(row, 1, from_json)? }),
            ),
            Self::Key(_, hash) => database.query_row(
                "SELECT role, label, created FROM keys WHERE hash = ?",
                [hash.to_string()],
                |row| {
                    Ok(Record::Key {
                        role: parsed(row, 0, api::from_word)?,
                        label: row.get(1)?,
                        created: row.get(2)?,
                    })
                },
            ),
            Self::Function(owner, name) => {
                let query = "SELECT id, current, latest FROM functions WHERE tenant = ? AND name = ?";
                database.query_row(query, (owner, name.as_str()), |row| {
                    let versions = versions(database, row.get(0)?)?;
                    Ok(Record::Function { current: row.get(1)?, latest: row.get(2)?, versions })
                })
            }
            Self::Blob(owner, hash) => {
                let query = "SELECT stored FROM blobs WHERE tenant = ? AND hash = ?";
                database.query_row(query, (owner, hash.to_string()), |row| {
                    parsed(row, 0, from_json).map(Record::Blob)
                })
            }
            Self::Sealing => return Ok(chosen_key(database)?.map(|key| Record::Sealing { key })),
        }
        .optional()
    }

    /// Whether it belongs to a tenant that has been removed.
    pub(super) fn is_orphan(&self, database: &Connection) -> Result<bool> {
        let Some(owner) = self.owner().filter(|owner| *owner != NOBODY) else { return Ok(false) };
        Ok(!database.prepare("SELECT 1 FROM tenants WHERE id = ?")?.exists([owner])?)
    }

    /// What a removed tenant owned is passed over.
    pub(super) fn write(&self, database: &Connection, record: Option<&Record>) -> Result<()> {
        if self.is_orphan(database)? {
            return Ok(());
        }
        let owner = self.owner().filter(|owner| *owner != NOBODY);
        match (self, record) {
            (Self::Tenant(name), Some(Record::Tenant { id, settings })) => {
                database.execute("DELETE FROM tenants WHERE name = ? AND id != ?", (name.as_str(), id))?;
                let upsert =
                    "INSERT INTO tenants VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET settings = ?3";
                database.execute(upsert, (id, name.as_str(), to_json(settings)?))
            }
            (Self::Key(_, hash), Some(Record::Key { role, label, created })) => {
                let row = (hash.to_string(), api::word(role), owner, label, created);
                database.execute("INSERT OR REPLACE INTO keys VALUES (?, ?, ?, ?, ?)", row)
            }
            (Self::Function(_, name), Some(Record::Function { current, latest, versions })) => {
                let upsert = "INSERT INTO functions (tenant, name, current, latest) VALUES (?1, ?2, ?3, ?4)
                    ON CONFLICT DO UPDATE SET current = ?3, latest = ?4 RETURNING id";
                let id =
                    database.query_row(upsert, (owner, name.as_str(), current, latest), |row| row.get(0))?;
                return set_versions(database, id, versions);
            }
            (Self::Blob(_, hash), Some(Record::Blob(stored))) => database.execute(
                "INSERT OR REPLACE INTO blobs VALUES (?, ?, ?)",
                (owner, hash.to_string(), to_json(stored)?),
            ),
            (Self::Sealing, Some(Record::Sealing { key })) => {
                database.execute("INSERT OR REPLACE INTO sealing VALUES (1, ?)", [key])
            }
            (Self::Sealing, None) => database.execute("DELETE FROM sealing", []),
            (Self::Tenant(name), None) => {
                database.execute("DELETE FROM tenants WHERE name = ?", [name.as_str()])
            }
            (Self::Key(_, hash), None) => {
                database.execute("DELETE FROM keys WHERE hash = ?", [hash.to_string()])
            }
            (Self::Function(_, name), None) => database
                .execute("DELETE FROM functions WHERE tenant = ? AND name = ?", (owner, name.as_str())),
            (Self::Blob(_, hash), None) => {
                database.execute("DELETE FROM blobs WHERE tenant = ? AND hash = ?", (owner, hash.to_string()))
            }
            (_, Some(_)) => {
                Err(rusqlite::Error::ToSqlConversionFailure(format!("`{self}` is of the wrong kind").into()))
            }
        }
        .map(drop)
    }
}

/// Every record that the database stands for.
pub(super) fn all(database: &Connection) -> Result<HashMap<Subject, Record>> {
    let mut keys = vec![
        "SELECT 'tenant.' || name FROM tenants",
        "SELECT 'of.' || coalesce(tenant, 0) || '.key.' || hash FROM keys",
        "SELECT 'of.' || tenant || '.function.' || name FROM functions",
        "SELECT 'sealing' FROM sealing",
    ];
    if database.table_exists(None, "blobs")? {
        keys.push("SELECT 'of.' || tenant || '.blob.' || hash FROM blobs");
    }
    let mut records = HashMap::new();
    let mut query = database.prepare(&keys.join(" UNION ALL "))?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let subject = parsed(row, 0, |key| Subject::from_key(key).ok_or("this is not the key of a record"))?;
        if let Some(record) = subject.read(database)? {
            records.insert(subject, record);
        }
    }
    Ok(records)
}

fn versions(database: &Connection, function: i64) -> Result<Vec<VersionRecord>> {
    let query =
        "SELECT number, replaced, created, deployment FROM versions WHERE function = ? ORDER BY number";
    let read = |row: &rusqlite::Row<'_>| {
        Ok(VersionRecord {
            number: row.get(0)?,
            replaced: row.get(1)?,
            created: row.get(2)?,
            deployment: parsed(row, 3, from_json)?,
        })
    };
    database.prepare(query)?.query_map([function], read)?.collect()
}

/// The id of the key that seals secrets.
pub(super) fn chosen_key(database: &Connection) -> Result<Option<String>> {
    database.query_row("SELECT key FROM sealing", [], |row| row.get(0)).optional()
}

pub(super) fn insert_version(database: &Connection, function: i64, version: &VersionRecord) -> Result<()> {
    let VersionRecord { number, replaced, created, deployment } = version;
    database.execute(
        "INSERT INTO versions (function, number, replaced, created, deployment) VALUES (?, ?, ?, ?, ?)",
        (function, number, replaced, created, to_json(deployment)?),
    )?;
    let id = database.last_insert_rowid();
    for digest in deployment.blobs() {
        database.execute("INSERT OR IGNORE INTO uses VALUES (?, ?)", (id, digest.to_string()))?;
    }
    if matches!(&deployment.secrets, Secrets::Plain(values) if !values.is_empty()) {
        database.execute("INSERT OR IGNORE INTO residue VALUES (1)", [])?;
    }
    Ok(())
}

/// A version that stays keeps its row, and with that what cells hold for it.
fn set_versions(database: &Connection, function: i64, wanted: &[VersionRecord]) -> Result<()> {
    let mut missing: HashMap<_, _> = wanted.iter().map(|version| (version.number, version)).collect();
    for version in versions(database, function)? {
        if missing.get(&version.number) == Some(&&version) {
            missing.remove(&version.number);
        } else {
            database.execute(
                "DELETE FROM versions WHERE function = ? AND number = ?",
                (function, version.number),
            )?;
        }
    }
    for version in missing.into_values() {
        insert_version(database, function, version)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These must never change: clusters that people run hold the like of them.
    #[test]
    fn records_of_format_1_are_read_and_written() {
        for (key, text) in [
            (
                "tenant.acme",
                r#"{"tenant":{"id":7,"settings":{"weight":3,"isolation":"shared","outbound":["a.test"],"limits":{"disk":"1GiB"}}}}"#,
            ),
            ("of.7.key.HASH", r#"{"key":{"role":"call","label":"a","created":"2026-01-02T03:04:05Z"}}"#),
            (
                "of.7.blob.HASH",
                r#"{"blob":{"size":9,"file":"blobs/7/HASH/01","uploaded":{"secs_since_epoch":1,"nanos_since_epoch":2}}}"#,
            ),
            (
                "of.7.function.f",
                r#"{"function":{"current":2,"latest":3,"versions":[{"number":2,"replaced":1,"created":"2026-01-02T03:04:05Z","deployment":{"component":"HASH","files":{"a":"HASH"},"env":{"A":"1"},"secrets":{"B":"2"},"public":true}}]}}"#,
            ),
        ] {
            let [key, text] = [key, text].map(|text| text.replace("HASH", &"ab".repeat(32)));
            let entry = Entry { key: key.clone(), revision: 1, value: Some(text.clone().into()) };
            let Change { subject, record } = changes(&[entry], 0).unwrap().remove(0);
            assert_eq!((subject.to_string(), serde_json::to_string(&record).unwrap()), (key, text));
        }
    }
}
