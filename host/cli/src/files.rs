//! Reading and writing users' files and streams, with errors that name them.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

pub use warpbox_project::io_error;
use warpbox_runtime::Result;

use crate::{logging, terminal};

/// Reads a file whose size `check` accepts. A regular file is refused before any of it is read, and
/// a pipe as soon as it has given too much.
pub fn read(path: &Path, check: impl Fn(u64) -> Result<()>) -> Result<Vec<u8>> {
    let failed = |error| io_error("read", path, &error);
    let file = File::open(path).map_err(failed)?;
    check(file.metadata().map_err(failed)?.len())?;
    let mut bytes = Vec::new();
    while (&file).take(1 << 20).read_to_end(&mut bytes).map_err(failed)? > 0 {
        check(bytes.len() as u64)?;
    }
    Ok(bytes)
}

/// The same for text, as editors and shells save it: UTF-8 or UTF-16, with or without a mark.
pub fn read_text(path: &Path, check: impl Fn(u64) -> Result<()>) -> Result<String> {
    Ok(warpbox_project::decode_text(&read(path, check)?))
}

pub fn write(path: &Path, parts: &[&[u8]]) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = File::create(path)?;
        for part in parts {
            file.write_all(part)?;
        }
        Ok(())
    };
    write().map_err(|error| io_error("write", path, &error))
}

/// Writes text to standard output, with nothing in it that could steer a terminal.
pub fn print(text: &str) -> Result<()> {
    print_raw(&terminal::plain_lines(text))
}

/// For our own escape sequences. A reader that has seen enough is no failure.
pub fn print_raw(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(io_error("write", Path::new("standard output"), &error))
        }
        _ => Ok(()),
    }
}

/// Writes a message to standard error, as plain as [`print`] does.
pub fn complain(message: &impl std::fmt::Display) {
    logging::write(terminal::plain_lines(&format!("{message}\n")));
}
