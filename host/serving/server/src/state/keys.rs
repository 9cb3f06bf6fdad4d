//! Keys. Each holds 256 random bits, so a plain hash is enough to keep in its place.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use rusqlite::Connection;
use warpbox_runtime::Code;

use super::directory::parsed;
use super::{NOBODY, Record, State, Subject, now};
use crate::api::{self, Digest, Identity, KeyInfo, Role};
use crate::error::{Failure, Outcome};
use crate::files::{self, cannot_write};
use crate::tenant::Tenant;

const KEY_PREFIX: &str = "wbx_";
const MAX_LABEL: usize = 100;
const KEY_LENGTHS: std::ops::RangeInclusive<usize> = 32..=256;

pub struct Key {
    hash: blake3::Hash,
    pub role: Role,
    pub tenant: Option<Arc<Tenant>>,
    label: String,
    created: String,
}

impl Key {
    /// What lists show, and what removes it.
    pub fn id(&self) -> String {
        self.hash.to_hex()[..16].into()
    }

    pub fn belongs_to(&self, tenant: &Tenant) -> bool {
        self.tenant.as_ref().is_some_and(|own| own.id == tenant.id)
    }

    /// Whether its holder may see and remove `other`.
    fn manages(&self, other: &Self) -> bool {
        let is_fellow = other.tenant.as_ref().is_some_and(|tenant| self.belongs_to(tenant));
        other.role != Role::Operator
            && (self.role == Role::Operator || (self.role == Role::Deploy && is_fellow))
    }

    pub fn identity(&self) -> Identity {
        Identity { role: self.role, tenant: self.tenant.as_ref().map(|tenant| tenant.name.clone()) }
    }

    fn subject(&self) -> Subject {
        Subject::Key(self.tenant.as_ref().map_or(NOBODY, |tenant| tenant.id), Digest(self.hash))
    }

    fn info(&self) -> KeyInfo {
        KeyInfo {
            id: self.id(),
            identity: self.identity(),
            label: self.label.clone(),
            created: self.created.clone(),
            key: None,
        }
    }
}

/// Whether a request shows what looks like a key that a Warpbox made.
pub fn seems_keyed(headers: &HeaderMap) -> bool {
    headers
        .get_all(AUTHORIZATION)
        .iter()
        .any(|value| value.to_str().is_ok_and(|text| text.contains(KEY_PREFIX)))
}

fn generate() -> io::Result<String> {
    Ok(format!("{KEY_PREFIX}{}", blake3::Hash::from_bytes(crate::random()?)))
}

impl State {
    /// The key that a request shows, if it is one of this server's.
    pub fn caller(&self, headers: &HeaderMap) -> Option<Arc<Key>> {
        headers.get_all(AUTHORIZATION).iter().find_map(|value| {
            let (scheme, key) = value.to_str().ok()?.split_once(' ')?;
            if !scheme.eq_ignore_ascii_case("bearer") {
                return None;
            }
            let hash = blake3::hash(key.trim().as_bytes());
            self.keys.read().get(&hash).cloned()
        })
    }

    pub(super) fn load_keys(&self, database: &Connection) -> rusqlite::Result<()> {
        let mut query = database.prepare(
            "SELECT hash, role, name, label, created FROM keys LEFT JOIN tenants ON tenant = tenants.id",
        )?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let Digest(hash) = parsed(row, 0, str::parse)?;
            let tenant = row.get::<_, Option<String>>(2)?.and_then(|name| self.tenant(&name));
            let key = Key {
                hash,
                role: parsed(row, 1, api::from_word)?,
                tenant,
                label: row.get(3)?,
                created: row.get(4)?,
            };
            self.keys.write().insert(hash, Arc::new(key));
        }
        Ok(())
    }

    pub(super) fn remember_key(
        &self,
        Digest(hash): Digest,
        tenant: Option<Arc<Tenant>>,
        record: Option<Record>,
    ) {
        match record {
            Some(Record::Key { role, label, created }) => {
                self.keys.write().insert(hash, Arc::new(Key { hash, role, tenant, label, created }))
            }
            _ => self.keys.write().remove(&hash),
        };
    }

    /// The operator's key is whatever the file holds, so replacing the file replaces the key.
    pub(super) fn admit_operator(&self, path: &Path) -> warpbox_runtime::Result<()> {
        if !path.exists() {
            write_key(path).map_err(|error| {
                cannot_write("write the operator's key to", path, &error, "operator-key-file")
            })?;
            tracing::info!(file = %path.display(), "made the operator's key");
        }
        warn_if_readable(path);
        let text = files::read_text(path)?;
        if !is_key(&text) {
            return Err(Code::InvalidArgument.because(format!(
                "{path:?} must hold a key of 32 to 256 ASCII characters, with no spaces; delete it to have one made"
            )));
        }
        let hash = blake3::hash(text.as_bytes());
        let key = Key { hash, role: Role::Operator, tenant: None, label: String::new(), created: now() };
        self.keys.write().insert(hash, Arc::new(key));
        Ok(())
    }

    pub fn add_key(&self, role: Role, tenant: Option<Arc<Tenant>>, label: String) -> Outcome<KeyInfo> {
        let mistake = match (role, &tenant) {
            (Role::Operator, _) => Some("the operator's one key is in its key file; ask for another role"),
            (Role::Monitor, Some(_)) => Some("a monitor key is for all tenants; name none"),
            (Role::Deploy | Role::Call, None) => Some("this role is for one tenant; name it with `--tenant`"),
            _ if label.len() > MAX_LABEL || label.contains(char::is_control) => {
                Some("a label is one line of at most 100 bytes")
            }
            _ => None,
        };
        if let Some(why) = mistake {
            return Err(Failure::invalid(why));
        }
        let mut database = match &tenant {
            Some(tenant) => self.lock_for(tenant)?,
            None => self.database.lock(),
        };
        if let Some(tenant) = &tenant {
            let limit = tenant.terms().quota.keys;
            if self.keys.read().values().filter(|key| key.belongs_to(tenant)).count() >= limit {
                let message =
                    format!("the tenant has {limit} keys, which is the limit (`keys`); remove one first");
                return Err(Failure::over_quota(StatusCode::CONFLICT, message));
            }
        }
        let text = generate()?;
        let key = Key { hash: blake3::hash(text.as_bytes()), role, tenant, label, created: now() };
        let record = Record::Key { role, label: key.label.clone(), created: key.created.clone() };
        let transaction = database.transaction()?;
        key.subject().write(&transaction, Some(&record))?;
        self.commit(transaction, key.subject())?;
        let info = KeyInfo { key: Some(text), ..key.info() };
        self.keys.write().insert(key.hash, Arc::new(key));
        Ok(info)
    }

    /// Those that `caller` manages, oldest first.
    pub fn keys(&self, caller: &Key) -> Vec<KeyInfo> {
        let mut keys: Vec<_> =
            self.keys.read().values().filter(|key| caller.manages(key)).map(|key| key.info()).collect();
        keys.sort_by(|a, b| (&a.created, &a.id).cmp(&(&b.created, &b.id)));
        keys
    }

    pub fn remove_key(&self, caller: &Key, id: &str) -> Outcome<()> {
        let mut database = self.database.lock();
        let key = self.keys.read().values().find(|key| caller.manages(key) && key.id() == id).cloned();
        let key = key.ok_or_else(|| {
            Failure::not_found("there is no key with this id; `warpbox key list` shows them")
        })?;
        let transaction = database.transaction()?;
        key.subject().write(&transaction, None)?;
        self.commit(transaction, key.subject())?;
        self.keys.write().remove(&key.hash);
        Ok(())
    }
}

/// Whether a key file may hold this.
pub(super) fn is_key(text: &str) -> bool {
    KEY_LENGTHS.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

pub(super) fn warn_if_readable(path: &Path) {
    if path.metadata().is_ok_and(|found| found.permissions().mode() & 0o007 != 0) {
        tracing::warn!(file = %path.display(), "every user can read this key; give the file mode 600");
    }
}

/// The file appears whole or not at all, and only its owner can read it.
pub(super) fn write_key(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let directory = path.parent().unwrap_or(&path);
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    writeln!(file, "{}", generate()?)?;
    file.as_file().sync_all()?;
    file.persist_noclobber(&path)?;
    super::directory::sync(directory)
}
