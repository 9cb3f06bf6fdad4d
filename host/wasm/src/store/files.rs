//! The files that a guest may load, and the reading of them.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, File, Metadata};
use warpbox_runtime::{Buffer, Code, Error, Result};

/// A file is read so much at a time, which is the most that a device takes in one transfer.
const PIECE_BYTES: u64 = 8 << 20;
/// File times are this coarse, so a file that changed more recently could change again unnoticed.
const CLOCK_STEP: Duration = Duration::from_millis(20);

/// The directories in which `store.load-file` finds files. No path or link leads out of them.
#[derive(Clone, Default)]
pub struct Directories {
    roots: Vec<Arc<Root>>,
}

struct Root {
    /// The segments of the guest's name for it.
    name: Vec<String>,
    directory: Dir,
    /// Whether its files never change.
    is_fixed: bool,
}

/// As in WASI's C library, `/a`, `./a` and `a` are the same path.
fn segments(path: &str) -> Vec<&str> {
    path.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect()
}

impl Directories {
    /// Adds the directory `host`, which the guest calls `guest`.
    pub fn grant(&mut self, host: impl AsRef<Path>, guest: &str) -> io::Result<()> {
        self.add(host.as_ref(), guest, false)
    }

    /// One directory, as the guest's root, in which nothing ever changes.
    pub(crate) fn fixed(host: &Path) -> io::Result<Self> {
        let mut directories = Self::default();
        directories.add(host, "/", true)?;
        Ok(directories)
    }

    fn add(&mut self, host: &Path, guest: &str, is_fixed: bool) -> io::Result<()> {
        let directory = Dir::open_ambient_dir(host, cap_std::ambient_authority())?;
        let name = segments(guest).into_iter().map(String::from).collect();
        self.roots.push(Arc::new(Root { name, directory, is_fixed }));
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
#[derive(Clone, Copy, PartialEq)]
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
        if self.root.is_fixed {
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

    pub async fn open(&self, offset: u64, size: Option<u64>) -> Result<FileRange> {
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
            let mut file =
                found.root.directory.open(&found.inner).map_err(|error| unreadable(&found.name, &error))?;
            file.seek(SeekFrom::Start(offset)).map_err(|error| unreadable(&found.name, &error))?;
            Ok(FileRange { file: Arc::new(file), name: found.name, size })
        })
        .await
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

/// The next `size` bytes of an open file.
pub(super) struct FileRange {
    file: Arc<File>,
    name: String,
    pub size: u64,
}

impl FileRange {
    pub async fn copy_to(&self, buffer: &Buffer) -> Result<()> {
        let mut piece = Vec::new();
        for offset in (0..self.size).step_by(PIECE_BYTES as usize) {
            piece.resize(PIECE_BYTES.min(self.size - offset) as usize, 0);
            let file = self.file.clone();
            let read = in_background(move || Ok((&*file).read_exact(&mut piece).map(|()| piece))).await?;
            piece = read.map_err(|error| unreadable(&self.name, &error))?;
            buffer.write_stored(offset, &piece).await?;
        }
        Ok(())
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
