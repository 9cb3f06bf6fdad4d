//! Why an operation is refused.

use warpbox_device::Code;
pub(crate) use warpbox_device::{Error, Result};

/// An error's detail `kind`, by which an SDK chooses one of NumPy's exceptions.
#[derive(Clone, Copy, Debug)]
pub enum ErrorKind {
    Axis,
    Index,
    Type,
    Overflow,
    Linalg,
    Traced,
}

impl ErrorKind {
    pub fn because(self, message: impl Into<String>) -> Error {
        invalid(message).with("kind", format!("{self:?}").to_lowercase())
    }
}

/// A mistake of no particular kind.
pub fn invalid(message: impl Into<String>) -> Error {
    Code::InvalidArgument.because(message)
}
