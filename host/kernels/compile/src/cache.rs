//! Compiled code on disk, by content.
//!
//! An entry is [`MAGIC`], a BLAKE3 hash of the payload keyed by the entry's name, and the payload.
//! One that is damaged, or of another version, is a miss. The entries are run as native code, so a
//! directory that other users could write to is not used.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::Job;
use crate::trim::{self, trim};

/// The last byte is the format's version.
const MAGIC: &[u8; 8] = b"warpbox\x01";
const HEADER_BYTES: usize = MAGIC.len() + blake3::OUT_LEN;
/// Past this, entries are removed, at the cost of the owner with the most, so no tenant can push out another's.
const MAX_BYTES: u64 = 4 << 30;
/// About how much is written between two trims, each of which lists every entry. It is small beside [`MAX_BYTES`].
const BYTES_BETWEEN_TRIMS: u64 = 16 << 20;
/// The least that a file takes on most disks.
const BLOCK_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(blake3::Hash);

impl Key {
    /// `parts` must hold all that the result depends on.
    pub fn new(parts: &[&[u8]]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        Self(hasher.finalize())
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Cache {
    directory: Option<PathBuf>,
}

impl Cache {
    /// `$WARPBOX_CACHE_DIR`, or else `warpbox` in the user's cache directory.
    pub fn default_directory() -> Option<PathBuf> {
        let from = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let caches = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
        let shared = || from("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(caches)));
        from("WARPBOX_CACHE_DIR").or_else(|| Some(shared()?.join("warpbox")))
    }

    /// A cache that cannot be used keeps nothing, and says so in the log.
    pub fn open(directory: Option<&Path>) -> Self {
        let entries = directory.map(|directory| directory.join("compiled"));
        let usable = |directory: &PathBuf| {
            let made = make_private(directory).and_then(|()| make_private(&trim::marks_beside(directory)));
            made.inspect_err(|error| {
                tracing::warn!("not caching compiled code in {}: {error}", directory.display())
            })
            .is_ok()
        };
        Self { directory: entries.filter(usable) }
    }

    pub fn directory(&self) -> Option<&Path> {
        self.directory.as_deref()
    }

    /// The current [`Job`] holds the memory of an entry that is read. If it may not, it is stopped, so `build` must
    /// fail for a job that is.
    pub fn get_or_build<E>(
        &self,
        key: Key,
        build: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        let Some(directory) = &self.directory else { return build() };
        let job = Job::current();
        let name = key.0.to_hex();
        let path = directory.join(name.as_str());
        let mark = || match job.owner().name() {
            "" => Ok(()),
            owner => trim::mark(directory, &name, owner),
        };
        if let Some(payload) = read(&path, key, &job) {
            tracing::debug!("cache hit: {}", path.display());
            // Without the mark it is only removed sooner.
            let _ = mark();
            return Ok(payload);
        }
        let payload = build()?;
        // Trimming lists every entry, so a write's chance of it is in proportion to its size. The draw is random,
        // since a guest could choose its keys to avoid it.
        let is_due =
            RandomState::new().hash_one(key) % BYTES_BETWEEN_TRIMS < (payload.len() as u64).max(BLOCK_BYTES);
        let store = || -> io::Result<()> {
            write(directory, &path, key, &payload)?;
            mark()?;
            if is_due {
                trim(directory, MAX_BYTES)?;
            }
            Ok(())
        };
        if let Err(error) = store() {
            tracing::warn!("cannot write to the cache in {}: {error}", directory.display());
        }
        Ok(payload)
    }
}

#[cfg(unix)]
fn make_private(directory: &Path) -> io::Result<()> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let metadata = fs::metadata(directory)?;
    if metadata.mode() & 0o022 != 0 || metadata.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("other users can write to it; make it yours alone, with mode 700"));
    }
    Ok(())
}

#[cfg(not(unix))]
fn make_private(directory: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)
}

fn header(key: Key, payload: &[u8]) -> Vec<u8> {
    [&MAGIC[..], blake3::keyed_hash(key.0.as_bytes(), payload).as_bytes()].concat()
}

fn read(path: &Path, key: Key, job: &Job) -> Option<Vec<u8>> {
    job.hold(fs::metadata(path).ok()?.len()).ok()?;
    let mut bytes = fs::read(path).ok()?;
    if bytes.split_at_checked(HEADER_BYTES).is_none_or(|(found, payload)| found != header(key, payload)) {
        tracing::warn!("rebuilding the damaged cache entry {}", path.display());
        return None;
    }
    let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    bytes.drain(..HEADER_BYTES);
    Some(bytes)
}

fn write(directory: &Path, path: &Path, key: Key, payload: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(&header(key, payload))?;
    file.write_all(payload)?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn fetch(cache: &Cache, name: &str, fresh: &str) -> String {
        let built = cache.get_or_build(Key::new(&[name.as_bytes()]), || Ok::<_, ()>(fresh.into()));
        String::from_utf8(built.unwrap()).unwrap()
    }

    fn path(cache: &Cache, name: &str) -> PathBuf {
        cache.directory().unwrap().join(Key::new(&[name.as_bytes()]).0.to_hex().as_str())
    }

    #[test]
    fn any_damage_or_a_swapped_entry_is_rebuilt() {
        let directory = tempfile::tempdir().unwrap();
        let cache = Cache::open(Some(directory.path()));
        assert_eq!(
            [fetch(&cache, "a", "one"), fetch(&cache, "a", "two"), fetch(&cache, "b", "bee")],
            ["one", "one", "bee"]
        );
        let good = fs::read(path(&cache, "a")).unwrap();
        let flipped = (0..good.len()).map(|at| [&good[..at], &[!good[at]], &good[at + 1..]].concat());
        let cut = (0..good.len()).map(|length| good[..length].to_vec());
        for bad in flipped.chain(cut).chain([fs::read(path(&cache, "b")).unwrap()]) {
            fs::write(path(&cache, "a"), bad).unwrap();
            assert_eq!([fetch(&cache, "a", "new"), fetch(&cache, "a", "newer")], ["new", "new"]);
        }
    }

    #[test]
    fn trimming_keeps_what_was_used_last() {
        let directory = tempfile::tempdir().unwrap();
        let cache = Cache::open(Some(directory.path()));
        for (age, name) in [(30, "a"), (20, "b"), (10, "c")] {
            fetch(&cache, name, "x");
            File::open(path(&cache, name))
                .unwrap()
                .set_modified(SystemTime::now() - Duration::from_secs(age))
                .unwrap();
        }
        fetch(&cache, "a", "x");
        trim(cache.directory().unwrap(), 2 * (HEADER_BYTES as u64 + 1)).unwrap();
        assert_eq!(["a", "b", "c"].map(|name| path(&cache, name).exists()), [true, false, true]);
    }

    #[cfg(unix)]
    #[test]
    fn a_directory_that_others_can_write_is_not_used() {
        use std::os::unix::fs::PermissionsExt;
        let directory = tempfile::tempdir().unwrap();
        let entries = Cache::open(Some(directory.path())).directory.unwrap();
        fs::set_permissions(entries, fs::Permissions::from_mode(0o777)).unwrap();
        let cache = Cache::open(Some(directory.path()));
        assert_eq!([fetch(&cache, "a", "one"), fetch(&cache, "a", "two")], ["one", "two"]);
    }
}
