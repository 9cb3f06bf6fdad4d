//! The files that a guest may load, and the reading of them.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, File, Metadata};
use warpbox_runtime::{Buffer, Code, Error, Key, Result};

/// File times are this coarse, so a file that changed more recently could change again unnoticed.
const CLOCK_STEP: Duration = Duration::from_millis(20);

/// The BLAKE3 hash of each file in a directory, by its path from there.
pub type FileHashes = HashMap<String, [u8; 32]>;

/// The directories in which `store.load-file` finds files, and models are found. No path or link leads out of them.
#[derive(Clone, Default)]
pub struct Directories {
    roots: Vec<Arc<Root>>,
}

struct Root {
    /// The segments of the guest's name for it.
    name: Vec<String>,
    directory: Dir,
    /// Set if its files never change.
    hashes: Option<FileHashes>,
}

/// As in WASI's C library, `/a`, `./a` and `a` are the same path.
fn segments(path: &str) -> Vec<&str> {
    path.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect()
}

impl Directories {
    /// Adds the directory `host`, which the guest calls `guest`.
    pub fn grant(&mut self, host: impl AsRef<Path>, guest: &str) -> io::Result<()> {
        self.add(host.as_ref(), guest, None)
    }

    /// One directory, as the guest's root, in which nothing ever changes.
    pub(crate) fn fixed(host: &Path, hashes: FileHashes) -> io::Result<Self> {
        let mut directories = Self::default();
        directories.add(host, "/", Some(hashes))?;
        Ok(directories)
    }

    fn add(&mut self, host: &Path, guest: &str, hashes: Option<FileHashes>) -> io::Result<()> {
        let directory = Dir::open_ambient_dir(host, cap_std::ambient_authority())?;
        let name = segments(guest).into_iter().map(String::from).collect();
        self.roots.push(Arc::new(Root { name, directory, hashes }));
        Ok(())
    }

    pub(super) fn find(&self, path: &str) -> Result<GrantedFile> {
        let wanted = segments(path);
        let holds = |root: &&Arc<Root>| wanted.get(..root.name.len()).is_some_and(|start| root.name == start);
        let root =
            self.roots.iter().filter(holds).max_by_key(|root| root.name.len()).ok_or_else(|| denied(path))?;
        Ok(GrantedFile {
            root: root.clone(),
            inner: wanted[root.name.len()..].join("/"),
            name: wanted.join("/"),
        })
    }
}

/// Differs whenever the file's bytes may.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stamp {
    size: u64,
    modified: Option<SystemTime>,
    identity: [i128; 3],
}

#[cfg(unix)]
fn identity(metadata: &Metadata) -> [i128; 3] {
    use cap_std::fs::MetadataExt;
    [metadata.ino().into(), metadata.ctime().into(), metadata.ctime_nsec().into()]
}

#[cfg(not(unix))]
fn identity(_: &Metadata) -> [i128; 3] {
    [0; 3]
}

/// A path inside a granted directory.
#[derive(Clone)]
pub(super) struct GrantedFile {
    root: Arc<Root>,
    inner: String,
    name: String,
}

impl GrantedFile {
    pub fn name(&self) -> String {
        self.name.clone()
    }

    /// `None` for a file that never changes.
    pub async fn stamp(&self) -> Result<Option<Stamp>> {
        if self.root.hashes.is_some() {
            return Ok(None);
        }
        let found = self.clone();
        let look = move || {
            let metadata = found.metadata()?;
            let modified = metadata.modified().ok().map(|time| time.into_std());
            if let Some(age) = modified.and_then(|time| time.elapsed().ok()) {
                std::thread::sleep(CLOCK_STEP.saturating_sub(age));
            }
            Ok(Some(Stamp { size: metadata.len(), modified, identity: identity(&metadata) }))
        };
        in_background(look).await
    }

    /// The same for the same deployed bytes. For a file that may change, it is the same only for that file as it is now.
    pub async fn content_key(&self) -> Result<Key> {
        let Some(hashes) = &self.root.hashes else {
            return Ok(Key::new(&[
                b"stamp",
                format!("{:?} {:?}", self.name, self.stamp().await?).as_bytes(),
            ]));
        };
        let hash =
            hashes.get(&self.inner).ok_or_else(|| unreadable(&self.name, &io::ErrorKind::NotFound.into()))?;
        Ok(Key::new(&[b"hash", hash]))
    }

    /// It may block.
    pub fn open(&self) -> Result<File> {
        self.metadata()?;
        self.root.directory.open(&self.inner).map_err(|error| unreadable(&self.name, &error))
    }

    /// The length of the part that starts at `offset`: `size`, or else all the rest.
    pub async fn measure(&self, offset: u64, size: Option<u64>) -> Result<u64> {
        let found = self.clone();
        in_background(move || {
            let length = found.metadata()?.len();
            let rest = length.checked_sub(offset);
            let Some(size) = size.or(rest).filter(|size| rest.is_some_and(|rest| *size <= rest)) else {
                let message = format!(
                    "{:?} has {length} bytes, so it ends before {} bytes at offset {offset} do",
                    found.name,
                    size.unwrap_or(0)
                );
                return Err(Code::InvalidArgument
                    .because(message)
                    .with("offset", offset)
                    .with("length", length));
            };
            Ok(size)
        })
        .await
    }

    /// Queues a write of the whole buffer, from so far into the file.
    pub async fn copy_to(&self, buffer: &Buffer, start: u64) -> Result<()> {
        let found = self.clone();
        let read = move |offset: u64, piece: &mut [u8]| {
            let mut file = found.open()?;
            let read = file.seek(SeekFrom::Start(start + offset)).and_then(|_| file.read_exact(piece));
            read.map_err(|error| unreadable(&found.name, &error))
        };
        buffer.write_stored(read).await
    }

    /// Of a plain file only, since opening a pipe could wait for ever.
    fn metadata(&self) -> Result<Metadata> {
        let path = if self.inner.is_empty() { "." } else { &self.inner };
        let metadata = self.root.directory.metadata(path).map_err(|error| unreadable(&self.name, &error))?;
        if !metadata.is_file() {
            return Err(Code::InvalidArgument.because(format!("{:?} is not a plain file", self.name)));
        }
        Ok(metadata)
    }
}

async fn in_background<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    wasmtime_wasi::runtime::spawn_blocking(work).await
}

fn denied(path: &str) -> Error {
    Code::AccessDenied.because(format!(
        "{path:?} is not among the files that this guest may read; deploy it with the function, or grant its directory with `--dir`"
    ))
}

fn unreadable(path: &str, error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::PermissionDenied => denied(path),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
            Code::NotFound.because(format!("there is no file {path:?}"))
        }
        io::ErrorKind::InvalidInput | io::ErrorKind::InvalidFilename => {
            Code::InvalidArgument.because(format!("{path:?} is not a file's path: {error}"))
        }
        _ => Code::Other.because(format!("cannot read {path:?}: {error}")),
    }
}
