//! A function's files, as `--file` and a project's `files` name them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use warpbox_cell::Function;
use warpbox_runtime::{Code, Result};

use super::refused;
use crate::files;

/// Files on this machine, by the path that the guest opens.
pub type FileList = BTreeMap<String, PathBuf>;

/// A file or a whole directory, and the guest's path for it.
pub struct Source {
    pub host: PathBuf,
    /// Relative, with no `.` in it.
    pub guest: PathBuf,
}

impl Source {
    /// `text` is `HOST[::GUEST]`, with HOST from `folder`.
    pub fn parse(text: &str, folder: &Path) -> Self {
        let (host, guest) = match text.split_once("::") {
            Some((host, guest)) => (host, Path::new(guest)),
            None => (text, Path::new(Path::new(text).file_name().unwrap_or_default())),
        };
        // Joined to the folder, an empty path would stand for all of it.
        let host = if host.is_empty() { PathBuf::new() } else { folder.join(host) };
        Self { host, guest: guest.iter().filter(|part| *part != "/" && *part != ".").collect() }
    }

    /// Returns how many files it has.
    pub fn add_to(&self, list: &mut FileList) -> Result<usize> {
        let mut count = 0;
        for entry in walkdir::WalkDir::new(&self.host).follow_links(true) {
            let entry = entry.map_err(|error| {
                let path = error.path().unwrap_or(&self.host).to_owned();
                let cause =
                    error.into_io_error().unwrap_or_else(|| std::io::Error::other("its links form a loop"));
                files::io_error("read", &path, &cause)
            })?;
            if entry.file_type().is_dir() {
                continue;
            }
            let file = entry.path();
            let invalid = |why: &str| Code::InvalidArgument.because(format!("cannot deploy {file:?}: {why}"));
            if !entry.file_type().is_file() {
                return Err(invalid("it is not a regular file"));
            }
            let inside = self.guest.join(file.strip_prefix(&self.host).unwrap_or(Path::new("")));
            let parts: Option<Vec<&str>> = inside.iter().map(|part| part.to_str()).collect();
            let path = parts.ok_or_else(|| invalid("its name is not UTF-8; rename it"))?.join("/");
            if let Some(other) = list.insert(path.clone(), file.into()).filter(|other| other != file) {
                return Err(invalid(&format!(
                    "{other:?} is called {path:?} too; give one of them a name with `::`"
                )));
            }
            // A mistyped directory may hold millions.
            Function::check_file_count(list.len()).map_err(refused)?;
            count += 1;
        }
        Ok(count)
    }
}
