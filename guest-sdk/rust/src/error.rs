//! The interface's error, as a Rust error.

use std::fmt;

use crate::sys::compute;
pub use crate::sys::compute::ErrorCode;

pub type Result<T> = std::result::Result<T, Error>;

/// Why a call, or the work that it waited for, failed.
#[derive(Clone)]
pub struct Error(compute::Error);

impl Error {
    pub(crate) fn invalid(message: String) -> Self {
        Self(compute::Error { code: ErrorCode::InvalidArgument, message, details: Vec::new() })
    }

    /// Adds the detail `kind`, as the host's errors about arrays have.
    pub(crate) fn of_kind(mut self, kind: &str) -> Self {
        self.0.details.push(("kind".into(), kind.into()));
        self
    }

    pub fn code(&self) -> ErrorCode {
        self.0.code
    }

    /// For people: the cause and, where there is one, the remedy.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// For programs: a fact such as `kernel`, `argument` or `offset`.
    pub fn detail(&self, name: &str) -> Option<&str> {
        self.0.details.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

impl From<compute::Error> for Error {
    fn from(error: compute::Error) -> Self {
        Self(error)
    }
}

/// For a component that returns it to another.
impl From<Error> for compute::Error {
    fn from(error: Error) -> Self {
        error.0
    }
}

impl ErrorCode {
    /// As the WIT spells it, such as `not-found`.
    pub fn name(self) -> &'static str {
        match self {
            ErrorCode::InvalidArgument => "invalid-argument",
            ErrorCode::NotFound => "not-found",
            ErrorCode::CompileFailed => "compile-failed",
            ErrorCode::KernelRejected => "kernel-rejected",
            ErrorCode::KernelFault => "kernel-fault",
            ErrorCode::TimedOut => "timed-out",
            ErrorCode::QuotaExceeded => "quota-exceeded",
            ErrorCode::OutOfMemory => "out-of-memory",
            ErrorCode::DeviceLost => "device-lost",
            ErrorCode::Unsupported => "unsupported",
            ErrorCode::AccessDenied => "access-denied",
            ErrorCode::Cancelled => "cancelled",
            ErrorCode::Other => "other",
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error[{}]: {}", self.code().name(), self.message())
    }
}

/// The same as `Display`, since this is what `main` prints when it returns an error.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
