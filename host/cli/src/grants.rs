//! The values of `--dir` and `--env`.

use std::path::Path;

/// `HOST[::GUEST]`
pub fn directory(text: &str) -> (&Path, &str) {
    let (host, guest) = text.split_once("::").unwrap_or((text, text));
    (Path::new(host), guest)
}

/// `NAME=VALUE`, or `NAME` for the host's own variable if it has one.
pub fn variable(text: &str) -> Option<(String, String)> {
    match text.split_once('=') {
        Some((name, value)) => Some((name.into(), value.into())),
        None => Some((text.into(), std::env::var(text).ok()?)),
    }
}
