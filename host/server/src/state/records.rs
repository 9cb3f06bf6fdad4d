//! The state as a cluster keeps it: records of JSON, each of which stands for some rows of the database.
//! Every change is of one record.

use std::collections::HashMap;
use std::fmt;

use rusqlite::{Connection, OptionalExtension, Result};
use serde::{Deserialize, Serialize};
use warpbox_cluster::Entry;

use super::directory::{from_json, parsed, to_json};
use super::functions::insert_version;
use crate::api::{self, Deployment, Digest, Name, Role, Settings};
use crate::tenant::Stored;

/// In place of a tenant's id, for a key that belongs to none.
pub const NOBODY: i64 = 0;

/// What a record is about. The numbers are tenants' ids.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    Tenant(Name),
    Key(i64, Digest),
    Function(i64, Name),
    Blob(i64, Digest),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Record {
    Tenant { id: i64, settings: Settings },
    Key { role: Role, label: String, created: String },
    Function { current: u32, latest: u32, versions: Vec<VersionRecord> },
    Blob(Stored),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct VersionRecord {
    pub number: u32,
    pub replaced: Option<u32>,
    pub created: String,
    pub deployment: Deployment,
}

/// With no record, the subject has been removed.
pub type Change = (Subject, Option<Record>);

/// Those that came after `revision`, with tenants before what they own.
pub fn changes(entries: &[Entry], revision: u64) -> std::result::Result<Vec<Change>, String> {
    let change = |Entry { key, value, .. }: &Entry| {
        let record = value.as_ref().map(|bytes| serde_json::from_slice(bytes)).transpose().ok();
        Subject::from_key(key)
            .zip(record)
            .ok_or_else(|| format!("its record `{key}` is not one that this Warpbox knows"))
    };
    let later = entries.iter().filter(|entry| entry.revision > revision);
    let mut changes = later.map(change).collect::<std::result::Result<Vec<_>, _>>()?;
    changes.sort_by_key(|(subject, _)| (subject.owner().is_some(), matches!(subject, Subject::Blob(..))));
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
            _ => return None,
        })
    }

    /// A NATS filter for the keys of all that a tenant owns, or that any does.
    pub fn filter(owner: Option<i64>) -> String {
        owner.map_or("of.>".into(), |owner| format!("of.{owner}.>"))
    }

    pub fn owner(&self) -> Option<i64> {
        match self {
            Self::Tenant(_) => None,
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
        }
        .optional()
    }

    /// What a removed tenant owned is passed over.
    pub(super) fn write(&self, database: &Connection, record: Option<&Record>) -> Result<()> {
        let owner = self.owner().filter(|owner| *owner != NOBODY);
        if owner.is_some() && !database.prepare("SELECT 1 FROM tenants WHERE id = ?")?.exists([owner])? {
            return Ok(());
        }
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

fn versions(database: &Connection, function: i64) -> Result<Vec<VersionRecord>> {
    let query =
        "SELECT number, replaced, created, deployment FROM versions WHERE function = ? ORDER BY number";
    let read = |row: &rusqlite::Row<'_>| {
        let (number, replaced, created) = (row.get(0)?, row.get(1)?, row.get(2)?);
        Ok(VersionRecord { number, replaced, created, deployment: parsed(row, 3, from_json)? })
    };
    database.prepare(query)?.query_map([function], read)?.collect()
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
    missing.into_values().try_for_each(|version| insert_version(database, function, version))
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
            let (subject, record) = changes(&[entry], 0).unwrap().remove(0);
            assert_eq!((subject.to_string(), serde_json::to_string(&record).unwrap()), (key, text));
        }
    }
}
