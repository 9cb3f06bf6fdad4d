//! Reading and writing a project's files, with errors that name them.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::embedded::Tree;
use crate::{Code, Error, Result};

/// The file that marks a folder as a project.
pub const MANIFEST: &str = "warpbox-guest.toml";

const MAX_TEXT_BYTES: u64 = 64 << 20;

pub fn io_error(doing: &str, path: &Path, error: &io::Error) -> Error {
    let code = match error.kind() {
        io::ErrorKind::NotFound => Code::NotFound,
        io::ErrorKind::PermissionDenied => Code::AccessDenied,
        io::ErrorKind::IsADirectory | io::ErrorKind::NotADirectory => Code::InvalidArgument,
        _ => Code::Other,
    };
    code.because(format!("cannot {doing} {path:?}: {error}"))
}

/// Text as editors and shells save it: UTF-8, or UTF-16 with a byte-order mark.
pub fn decode_text(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    text.into_owned()
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| io_error("read", path, &error))
}

/// The same text however it was saved: each line ends with `\n`, and the last is not blank.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| io_error("read", path, &error))?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        return Err(Code::QuotaExceeded.because(format!("{path:?} is larger than 64 MiB")));
    }
    Ok(normalize_text(&bytes))
}

/// Decodes text, and normalizes its line ends as [`read_text`] does.
pub fn normalize_text(bytes: &[u8]) -> String {
    decode_text(bytes).trim_end().replace("\r\n", "\n").replace('\r', "\n") + "\n"
}

/// Replaces a file in one step, and makes its folder. One that is already right keeps its time of
/// change, by which compilers judge.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let bytes = bytes.as_ref();
    if std::fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    let draft = path.with_added_extension("warpbox-draft");
    let replace = || {
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder)?;
        }
        std::fs::write(&draft, bytes)?;
        std::fs::rename(&draft, path)
    };
    replace().map_err(|error| {
        let _ = std::fs::remove_file(&draft);
        io_error("write", path, &error)
    })
}

/// Makes one of Warpbox's own folders hold these files, and no others.
pub fn mirror(folder: &Path, tree: &Tree) -> Result<()> {
    for entry in WalkDir::new(folder).follow_root_links(false).min_depth(1).into_iter().flatten() {
        if !entry.file_type().is_dir() && !tree.contains_key(&relative(folder, entry.path())) {
            std::fs::remove_file(entry.path()).map_err(|error| io_error("remove", entry.path(), &error))?;
        }
    }
    for (path, bytes) in tree {
        write(&folder.join(path), bytes)?;
    }
    Ok(())
}

/// The way from a folder to something in it, with `/` between the parts.
pub fn relative(folder: &Path, path: &Path) -> String {
    let parts = path.strip_prefix(folder).unwrap_or(path).iter().map(|part| part.to_string_lossy());
    parts.collect::<Vec<_>>().join("/")
}

/// The user's own files with one of these extensions, in order.
pub fn sources(root: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let has =
        |path: &Path, name| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(name));
    Ok(user_files(root)?.into_iter().filter(|path| extensions.iter().any(|name| has(path, name))).collect())
}

/// The files in a folder, in order, without those that are hidden, built or installed.
pub fn user_files(root: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(|entry| entry.depth() == 0 || is_users(entry)) {
        let entry = match entry {
            Ok(entry) => entry,
            // A link that leads nowhere, or in a circle, holds no source.
            Err(error) if error.path().is_some_and(Path::is_symlink) => continue,
            Err(error) => return Err(Code::Other.because(format!("cannot list the project: {error}"))),
        };
        if entry.file_type().is_file() {
            found.push(entry.into_path());
        }
    }
    Ok(found)
}

fn is_users(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_foreign = || {
        ["build", "target", "node_modules", "vendor"].contains(&&*name)
            || ["pyvenv.cfg", "conda-meta", MANIFEST].iter().any(|mark| entry.path().join(mark).exists())
    };
    !(name.starts_with('.') || entry.file_type().is_dir() && is_foreign())
}
