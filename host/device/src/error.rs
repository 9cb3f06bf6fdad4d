//! The error that guests see.

use std::fmt;
use std::sync::Arc;

use warpbox_ptx::{Diagnostic, Source, Verdict};

pub type Result<T> = std::result::Result<T, Error>;

/// The `error-code` of the WIT, which describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code {
    InvalidArgument,
    NotFound,
    CompileFailed,
    KernelRejected,
    KernelFault,
    TimedOut,
    QuotaExceeded,
    OutOfMemory,
    DeviceLost,
    Unsupported,
    AccessDenied,
    Cancelled,
    Other,
}

impl Code {
    /// As the WIT spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::InvalidArgument => "invalid-argument",
            Self::NotFound => "not-found",
            Self::CompileFailed => "compile-failed",
            Self::KernelRejected => "kernel-rejected",
            Self::KernelFault => "kernel-fault",
            Self::TimedOut => "timed-out",
            Self::QuotaExceeded => "quota-exceeded",
            Self::OutOfMemory => "out-of-memory",
            Self::DeviceLost => "device-lost",
            Self::Unsupported => "unsupported",
            Self::AccessDenied => "access-denied",
            Self::Cancelled => "cancelled",
            Self::Other => "other",
        }
    }

    /// The code that the WIT spells so. One that is not known is `other`.
    #[doc(hidden)]
    pub fn named(name: &str) -> Self {
        use Code::*;
        let codes = [
            InvalidArgument,
            NotFound,
            CompileFailed,
            KernelRejected,
            KernelFault,
            TimedOut,
            QuotaExceeded,
            OutOfMemory,
            DeviceLost,
            Unsupported,
            AccessDenied,
            Cancelled,
        ];
        codes.into_iter().find(|code| code.name() == name).unwrap_or(Other)
    }

    /// An error with this code.
    pub fn because(self, message: impl Into<String>) -> Error {
        Error(Arc::new(Inner { code: self, message: message.into(), details: Vec::new() }))
    }
}

/// A code, a message for people, and facts for programs. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Error(Arc<Inner>);

#[derive(Clone, Debug)]
struct Inner {
    code: Code,
    message: String,
    details: Vec<(&'static str, String)>,
}

impl Error {
    pub fn code(&self) -> Code {
        self.0.code
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn details(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.details.iter().map(|(name, value)| (*name, value.as_str()))
    }

    pub fn detail(&self, name: &str) -> Option<&str> {
        self.details().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    /// Adds a detail.
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        Arc::make_mut(&mut self.0).details.push((name, value.to_string()));
        self
    }

    #[doc(hidden)]
    pub fn from_diagnostic(diagnostic: &Diagnostic, source: &Source) -> Self {
        let code = match diagnostic.verdict() {
            Verdict::Invalid => Code::CompileFailed,
            Verdict::Rejected => Code::KernelRejected,
        };
        code.because(diagnostic.render(source)).with("ptx-line", diagnostic.line(source))
    }
}

/// Two errors are equal if one is a clone of the other: the same failure, not just the same words.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error[{}]: {}", self.code().name(), self.message())
    }
}

impl std::error::Error for Error {}
