//! The versions of functions that a cell has been asked to run. Each is loaded by its first request.
//!
//! Their components lie in their tenants' caches of code, so an idle one gives way when its tenant needs the room,
//! and its next request loads it again.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tokio::sync::OnceCell;
use warpbox_compile::Key;
use warpbox_wasm::function::{Environment, TenantStore};

use super::Cell;
use crate::helper::Component;
use crate::{Error, ErrorKind, Function, Result, layout};

/// Code that is not called for this long is unloaded.
const CODE_IDLE_TIME: Duration = Duration::from_secs(24 * 3600);

/// Each of its requests holds it. Dropping it clears what it put in its tenant's store.
pub(super) struct Version {
    pub function: Arc<Function>,
    pub store: Arc<TenantStore>,
    component: Arc<CacheEntry>,
    environment: OnceCell<Sandbox>,
}

/// The variables and files that a version's guests see.
struct Sandbox {
    environment: Environment,
    /// Dropping it removes the files.
    _files: Option<TempDir>,
}

impl Drop for Version {
    fn drop(&mut self) {
        self.store.clear(self.function.version);
    }
}

/// A component's place in a tenant's cache. The versions that have that component share it, and the last to go
/// takes the component out.
struct CacheEntry {
    key: Key,
    store: Arc<TenantStore>,
}

impl Drop for CacheEntry {
    fn drop(&mut self) {
        self.store.tenant().forget_code(&self.key);
    }
}

impl Version {
    pub async fn load(&self, cell: &Arc<Cell>) -> Result<(Arc<Component>, &Environment)> {
        let component = loop {
            let cell = cell.clone();
            let function = self.function.clone();
            let load = move || cell.helper.load(&function.component);
            match self.store.tenant().cached_code(self.component.key, load).await {
                Err(error)
                    if error.kind == ErrorKind::OutOfMemory && self.store.evict_code_user(Instant::now()) => {
                }
                loaded => break loaded?,
            }
        };
        let sandbox = self.environment.get_or_try_init(|| self.make_environment(cell)).await?;
        Ok((component, &sandbox.environment))
    }

    async fn make_environment(&self, cell: &Arc<Cell>) -> Result<Sandbox> {
        // Without files it takes less time than passing it to another thread.
        if self.function.files.is_empty() && self.function.directories.is_empty() {
            return make_sandbox(cell, &self.function);
        }
        let cell = cell.clone();
        let function = self.function.clone();
        tokio::task::spawn_blocking(move || make_sandbox(&cell, &function)).await.map_err(Error::internal)?
    }
}

fn make_sandbox(cell: &Cell, function: &Function) -> Result<Sandbox> {
    let files = layout::lay_out(function, &cell.setup.scratch_directory)?;
    let hashes = || function.files.iter().map(|(path, blob)| (path.clone(), blob.hash)).collect();
    let root = files.as_ref().map(|files| (files.path().into(), hashes()));
    let environment = Environment::new(&function.env, &function.secrets, root)
        .and_then(|environment| environment.granting(&function.directories));
    Ok(Sandbox { environment: environment.map_err(Error::internal)?, _files: files })
}

struct Entry {
    version: Arc<Version>,
    last_use: Instant,
    may_have_stored: bool,
}

#[derive(Default)]
pub(super) struct Versions {
    /// All that the supervisor has sent, and will not send again.
    functions: HashMap<u64, Arc<Function>>,
    by_number: HashMap<u64, Entry>,
    components: HashMap<Key, Weak<CacheEntry>>,
}

impl Versions {
    /// The function with this version, which the supervisor has `sent` now or earlier.
    pub fn function(&mut self, version: u64, sent: Option<Arc<Function>>) -> Option<Arc<Function>> {
        // Keeping the old one if they are equal lets `get` compare addresses.
        if let Some(sent) = sent.filter(|sent| self.functions.get(&version) != Some(sent)) {
            self.functions.insert(version, sent);
        }
        self.functions.get(&version).cloned()
    }

    pub fn get(&mut self, function: &Arc<Function>, store: &Arc<TenantStore>) -> Arc<Version> {
        let is_current = |entry: &&Entry| {
            Arc::ptr_eq(&entry.version.function, function) && Arc::ptr_eq(&entry.version.store, store)
        };
        let known =
            self.by_number.get(&function.version).filter(is_current).map(|entry| entry.version.clone());
        let version = known.unwrap_or_else(|| {
            let key = Key::new(&[b"component", function.tenant.as_bytes(), &function.component.hash]);
            let shared = self.components.entry(key).or_default();
            let component = shared
                .upgrade()
                .filter(|entry| Arc::ptr_eq(&entry.store, store))
                .unwrap_or_else(|| Arc::new(CacheEntry { key, store: store.clone() }));
            *shared = Arc::downgrade(&component);
            Arc::new(Version {
                function: function.clone(),
                store: store.clone(),
                component,
                environment: OnceCell::new(),
            })
        });
        let entry = Entry { version: version.clone(), last_use: Instant::now(), may_have_stored: true };
        self.by_number.insert(function.version, entry);
        version
    }

    /// Dropping the result removes files, so do that elsewhere.
    pub fn take(&mut self, is_wanted: impl Fn(&Function) -> bool) -> Vec<Arc<Version>> {
        self.functions.retain(|_, function| !is_wanted(function));
        self.by_number
            .extract_if(|_, entry| is_wanted(&entry.version.function))
            .map(|(_, entry)| entry.version)
            .collect()
    }

    pub fn sweep(&mut self, idle_time: Duration) {
        let now = Instant::now();
        self.by_number.retain(|number, entry| {
            if Arc::strong_count(&entry.version) > 1 {
                entry.last_use = now;
            }
            let idle = now - entry.last_use;
            if idle > idle_time && std::mem::take(&mut entry.may_have_stored) {
                entry.version.store.clear(*number);
            }
            idle < CODE_IDLE_TIME.max(idle_time)
        });
        self.components.retain(|_, entry| entry.strong_count() > 0);
    }
}
