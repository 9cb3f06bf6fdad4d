//! The wording of refusals.

pub(crate) use warpbox_device::{Code, Error, Result};
pub(crate) use warpbox_tensor::invalid;

const MAX_EXCERPT_CHARACTERS: usize = 80;

/// A name from a model, short and escaped, so that it stays text in a message or on a terminal.
pub fn excerpt(name: &str) -> String {
    let start: String = name.chars().take(MAX_EXCERPT_CHARACTERS).collect();
    let ending = if start.len() < name.len() { "..." } else { "" };
    format!("{}{ending}", start.escape_debug())
}

/// For a file that cannot be read as a model at all.
pub(crate) fn malformed(why: impl std::fmt::Display) -> Error {
    invalid(format!("this is not a valid ONNX model: {why}; export or download it again"))
        .with("kind", "encoding")
}

/// For a model past one of our fixed limits.
pub(crate) fn too_large(what: impl std::fmt::Display) -> Error {
    Code::QuotaExceeded
        .because(format!("this model {what}, which is the limit; export a simpler one"))
        .with("limit", "model")
}
