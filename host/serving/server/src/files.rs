//! The files that an operator writes: keys, passwords, credentials and certificates.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use warpbox_runtime::{Code, Error, Result};

/// Room for every public authority's certificate, many times over.
const MAX_SIZE: u64 = 4 << 20;

/// The same text however it was saved or pasted: lines with no space around them, and none blank.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| cannot("read", path, &error))? as u64 > MAX_SIZE {
        return Err(
            Code::InvalidArgument.because(format!("{path:?} is too large to hold keys or certificates"))
        );
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let lines = text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty());
    Ok(lines.collect::<Vec<_>>().join("\n"))
}

/// A key, a password or a token. No error quotes the file.
pub fn read_secret(path: &Path) -> Result<String> {
    let secret = Some(read_text(path)?).filter(|text| !text.is_empty() && !text.contains('\n'));
    secret.ok_or_else(|| {
        Code::InvalidArgument.because(format!("{path:?} must hold the secret alone, on one line"))
    })
}

/// For a file that the server needs in order to start.
pub fn cannot(doing: &str, path: &Path, error: &io::Error) -> Error {
    let code = match error.kind() {
        io::ErrorKind::NotFound => Code::NotFound,
        io::ErrorKind::PermissionDenied => Code::AccessDenied,
        _ => Code::Other,
    };
    code.because(format!("cannot {doing} {path:?}: {error}"))
}

/// The same for a place to write, which the configuration's `setting` can move.
pub fn cannot_write(doing: &str, path: &Path, error: &io::Error, setting: &str) -> Error {
    let error = cannot(doing, path, error);
    let remedy = format!("set `{setting}` in the configuration to a place where this user can write");
    error.code().because(format!("{}; {remedy}", error.message()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_the_same_however_it_was_saved() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |bytes: &[u8]| std::fs::write(&file, bytes).map(|()| read_secret(file.path())).unwrap();
        let wide: Vec<_> = "\u{feff}a é\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in
            ["a é", "\u{feff}a é\r\n\r\n", "\n  a é\t\r"].map(str::as_bytes).into_iter().chain([&*wide])
        {
            assert_eq!(read(bytes).unwrap(), "a é");
        }
        for text in ["", "\u{feff}\r\n", "hush\rmore"] {
            let error = read(text.as_bytes()).unwrap_err().to_string();
            assert!(error.contains("on one line") && !error.contains("hush"), "{error}");
        }
    }
}
