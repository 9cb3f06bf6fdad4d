//! The versions of functions that a cell has been asked to run. Each is loaded by its first request.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tokio::sync::OnceCell;
use warpbox_wasm::function::{Environment, Program, Shelf};

use super::Cell;
use crate::{Error, Function, Result, layout};

/// Code that is not called for this long is unloaded.
const CODE_IDLE_TIME: Duration = Duration::from_secs(24 * 3600);

/// What it stored is dropped with it, so after its last request.
pub(super) struct Version {
    function: Arc<Function>,
    shelf: Arc<Shelf>,
    /// Shared by all the versions that have the same component.
    program: Arc<OnceCell<Program>>,
    environment: OnceCell<(Environment, Option<TempDir>)>,
}

impl Drop for Version {
    fn drop(&mut self) {
        self.shelf.clear(self.function.version);
    }
}

impl Version {
    pub async fn load(&self, cell: &Arc<Cell>) -> Result<(&Program, &Environment)> {
        let program = || self.in_background(cell, |cell, function| cell.helper.load(&function.component));
        // Without files it takes less time than passing it to another thread.
        let environment = || async {
            if self.function.files.is_empty() && self.function.directories.is_empty() {
                surround(cell, &self.function)
            } else {
                self.in_background(cell, surround).await
            }
        };
        Ok((
            self.program.get_or_try_init(program).await?,
            &self.environment.get_or_try_init(environment).await?.0,
        ))
    }

    async fn in_background<T: Send + 'static>(
        &self,
        cell: &Arc<Cell>,
        work: fn(&Cell, &Function) -> Result<T>,
    ) -> Result<T> {
        let (cell, function) = (cell.clone(), self.function.clone());
        tokio::task::spawn_blocking(move || work(&cell, &function)).await.map_err(Error::internal)?
    }
}

fn surround(cell: &Cell, function: &Function) -> Result<(Environment, Option<TempDir>)> {
    let files = layout::lay_out(function, &cell.setup.scratch_directory)?;
    let path = files.as_ref().map(|files| files.path().into());
    let environment = Environment::new(&function.env, &function.secrets, path)
        .and_then(|environment| environment.granting(&function.directories));
    Ok((environment.map_err(Error::internal)?, files))
}

struct Entry {
    version: Arc<Version>,
    last_use: Instant,
    may_have_stored: bool,
}

#[derive(Default)]
pub(super) struct Versions {
    by_number: HashMap<u64, Entry>,
    programs: HashMap<[u8; 32], Weak<OnceCell<Program>>>,
}

impl Versions {
    pub fn get(&mut self, function: &Arc<Function>, shelf: &Arc<Shelf>) -> Arc<Version> {
        let is_current =
            |entry: &&Entry| entry.version.function == *function && Arc::ptr_eq(&entry.version.shelf, shelf);
        let known =
            self.by_number.get(&function.version).filter(is_current).map(|entry| entry.version.clone());
        let version = known.unwrap_or_else(|| {
            let shared = self.programs.entry(function.component.hash).or_default();
            let program = shared.upgrade().unwrap_or_default();
            *shared = Arc::downgrade(&program);
            Arc::new(Version {
                function: function.clone(),
                shelf: shelf.clone(),
                program,
                environment: OnceCell::new(),
            })
        });
        let entry = Entry { version: version.clone(), last_use: Instant::now(), may_have_stored: true };
        self.by_number.insert(function.version, entry);
        version
    }

    /// Dropping the result removes files, so do that elsewhere.
    pub fn take(&mut self, is_wanted: impl Fn(&Function) -> bool) -> Vec<Arc<Version>> {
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
                entry.version.shelf.clear(*number);
            }
            idle < CODE_IDLE_TIME.max(idle_time)
        });
        self.programs.retain(|_, program| program.strong_count() > 0);
    }
}
