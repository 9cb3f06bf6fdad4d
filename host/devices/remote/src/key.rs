//! The secret that a lender and its borrowers share, and its file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use warpbox_device::{Code, Error, Result};

const LEAST_BYTES: usize = 32;
const MOST_BYTES: u64 = 4096;

#[derive(Clone)]
pub struct Key(pub(crate) [u8; 32]);

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Code::Other.because(format!("no random bytes: {error}")))?;
    Ok(bytes)
}

fn unusable(verb: &str, path: &Path, error: &io::Error) -> Error {
    let (code, advice) = match error.kind() {
        io::ErrorKind::NotFound if verb == "read" => (Code::NotFound, "; copy it from the lender"),
        io::ErrorKind::NotFound => (Code::NotFound, "; make its folder first"),
        io::ErrorKind::PermissionDenied => (Code::AccessDenied, ""),
        _ => (Code::InvalidArgument, ""),
    };
    code.because(format!("cannot {verb} the key file {path:?}: {error}{advice}"))
}

impl Key {
    /// Any 32 bytes or more will do. A byte-order mark and the space around them do not count.
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| unusable("read", path, &error))?;
        let secret = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        if secret.len() < LEAST_BYTES || bytes.len() as u64 > MOST_BYTES {
            return Err(Code::AccessDenied.because(format!(
                "{path:?} does not hold a key, which has {LEAST_BYTES} to {MOST_BYTES} bytes; \
                 `warpbox lend` makes one if its `--key-file` does not exist"
            )));
        }
        Ok(Self(blake3::derive_key("warpbox remote key 1", secret)))
    }

    /// Makes the file if there is none, for its owner's eyes only. Returns whether it did.
    pub fn create(path: &Path) -> Result<bool> {
        if path.symlink_metadata().is_ok() {
            return Ok(false);
        }
        let text = hex::encode(random::<32>()?) + "\n";
        let create = || {
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
            let mut file = tempfile::NamedTempFile::new_in(folder.unwrap_or(Path::new(".")))?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist_noclobber(path).map_err(|failure| failure.error)
        };
        match create() {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            made => made.map(|_| true).map_err(|error| unusable("make", path, &error)),
        }
    }
}

/// What tells one borrower from the others that have its key, from run to run.
pub(crate) struct Identity([u8; 32]);

impl Identity {
    /// With no directory to keep it in, it lasts for this process.
    pub fn open(directory: Option<&Path>, key: &Key) -> Result<Self> {
        let path = directory.map(|directory| directory.join("borrower.key"));
        let kept = path.and_then(|path| Key::create(&path).and_then(|_| Key::read(&path)).ok());
        let secret = kept.map_or_else(random, |kept| Ok(kept.0))?;
        Ok(Self(blake3::keyed_hash(&secret, &key.0).into()))
    }

    /// Nobody else can work this out, even with the parts.
    pub fn name(&self, parts: &[&[u8]]) -> [u8; 16] {
        let mut hasher = blake3::Hasher::new_keyed(&self.0);
        let mut name = [0; 16];
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        hasher.finalize_xof().fill(&mut name);
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_survives_the_ways_that_text_is_saved() {
        let folder = tempfile::tempdir().unwrap();
        let first = folder.path().join("first");
        let second = folder.path().join("second");
        assert!(Key::create(&first).unwrap() && !Key::create(&first).unwrap());
        let text = std::fs::read_to_string(&first).unwrap();
        let text = text.trim();
        for saved in [text.into(), format!("\u{feff}{text}\r\n\r\n"), format!("\n  {text}\t\n")] {
            std::fs::write(&second, saved).unwrap();
            assert_eq!(Key::read(&second).unwrap().0, Key::read(&first).unwrap().0);
        }
        for saved in ["\n".repeat(40), "password".into(), text.repeat(100)] {
            std::fs::write(&second, saved).unwrap();
            assert!(Key::read(&second).err().unwrap().message().contains("does not hold a key"));
        }
    }
}
