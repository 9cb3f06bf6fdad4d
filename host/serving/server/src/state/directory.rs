//! The private directory that holds the state, and the database in it.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use rusqlite::types::Type;
use serde::de::DeserializeOwned;
use warpbox_runtime::{Code, Error, Result};

use crate::files::cannot_write;

const FORMAT: u32 = 2;
pub const DATABASE: &str = "state.db";
const LOCK: &str = "lock";

pub struct Directory {
    pub root: PathBuf,
    /// The system lets go of it however the process ends.
    _lock: File,
}

impl Directory {
    pub fn open(path: &Path) -> Result<(Self, Connection)> {
        let failed = |error| cannot_write("keep the state in", path, &error, "state");
        fs::create_dir_all(path).map_err(failed)?;
        let root = path.canonicalize().map_err(failed)?;
        if !is_ours(&root).map_err(failed)? {
            let message = format!(
                "{path:?} holds other files than Warpbox's state; set `state` to a new or empty directory"
            );
            return Err(Code::InvalidArgument.because(message));
        }
        fs::set_permissions(&root, Permissions::from_mode(0o700)).map_err(failed)?;
        let lock = File::create(root.join(LOCK)).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Code::Other.because(format!(
                "another server is using {path:?}; stop it, or give this one a `state` of its own"
            )),
            TryLockError::Error(error) => failed(error),
        })?;
        let directory = Self { root, _lock: lock };
        let database = directory.database()?;
        directory.prepare().map_err(failed)?;
        Ok((directory, database))
    }

    pub fn blobs(&self) -> PathBuf {
        self.root.join("blobs")
    }

    /// For uploads under way.
    pub fn incoming(&self) -> PathBuf {
        self.root.join("incoming")
    }

    /// For the cells.
    pub fn scratch(&self) -> PathBuf {
        self.root.join("scratch")
    }

    fn prepare(&self) -> io::Result<()> {
        if self.incoming().exists() {
            fs::remove_dir_all(self.incoming())?;
        }
        fs::create_dir(self.incoming())?;
        fs::create_dir_all(self.blobs())?;
        sync(&self.root)?;
        // The parent may not be ours to read.
        if let Some(parent) = self.root.parent() {
            let _ = sync(parent);
        }
        Ok(())
    }

    fn database(&self) -> Result<Connection> {
        let damaged = |error| self.damaged(error);
        let mut database = Connection::open(self.root.join(DATABASE)).map_err(damaged)?;
        let format: u32 =
            database.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(damaged)?;
        if format > FORMAT {
            return Err(Code::Unsupported.because(format!(
                "the state in {:?} has format {format}, and this Warpbox reads up to {FORMAT}; run the newer Warpbox that wrote it",
                self.root
            )));
        }
        // With no database, every blob would look unused, and be removed.
        if format == 0 && fs::read_dir(self.blobs()).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(self.damaged("there are blobs, but the database is missing or empty"));
        }
        // A commit is on the disk when it returns, and removed secrets are overwritten.
        let settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;";
        database.execute_batch(settings).map_err(damaged)?;
        if format < FORMAT {
            migrate(&mut database, format).map_err(damaged)?;
        }
        Ok(database)
    }

    pub fn damaged(&self, why: impl std::fmt::Display) -> Error {
        let path = self.root.join(DATABASE);
        Code::Other.because(format!(
            "cannot use {path:?}: {why}. Check its disk, or restore the directory from a backup"
        ))
    }
}

/// Brings the tables from an older format, or from none, to the present one, all at once or not at all.
fn migrate(database: &mut Connection, format: u32) -> rusqlite::Result<()> {
    let transaction = database.transaction()?;
    if format == 0 {
        transaction.execute_batch(include_str!("schema.sql"))?;
    }
    transaction.execute_batch(include_str!("format-2.sql"))?;
    if format == 1 {
        transaction.execute("INSERT INTO residue VALUES (1)", [])?;
    }
    if transaction.table_exists(None, "cluster")? {
        transaction.execute_batch(
            "ALTER TABLE cluster ADD trail TEXT NOT NULL DEFAULT '';
             ALTER TABLE cluster ADD contact INTEGER NOT NULL DEFAULT 0;",
        )?;
    }
    transaction.pragma_update(None, "user_version", FORMAT)?;
    transaction.commit()
}

/// Whether it is new, or a server has been here. Anything else is someone's files.
fn is_ours(root: &Path) -> io::Result<bool> {
    let names = fs::read_dir(root)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    let has = |wanted| names.iter().any(|name| name == wanted);
    Ok(has(DATABASE)
        || (has(LOCK) && has("blobs"))
        || names.iter().all(|name| name == LOCK || name == "lost+found"))
}

/// Makes a directory's entries durable.
pub fn sync(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}

/// Reads a column of text that `parse` must accept.
pub fn parsed<T, E: ToString>(
    row: &rusqlite::Row<'_>,
    column: usize,
    parse: impl FnOnce(&str) -> std::result::Result<T, E>,
) -> rusqlite::Result<T> {
    let failed =
        |error: E| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.to_string().into());
    parse(&row.get::<_, String>(column)?).map_err(failed)
}

/// The parser's own words could quote a secret.
pub fn from_json<T: DeserializeOwned>(text: &str) -> std::result::Result<T, &'static str> {
    serde_json::from_str(text).map_err(|_| "this is not the JSON that belongs here")
}

pub fn to_json(value: &impl serde::Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}
