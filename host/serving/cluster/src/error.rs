//! Why something could not be done in the cluster.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// An option, or a file that one names, is wrong.
    Invalid,
    /// NATS and this node do not accept each other.
    Denied,
    /// NATS did not answer. Nothing was changed, and trying again may work.
    Unreachable,
    /// Another change came first. Nothing was changed.
    Overtaken,
    /// A change was sent, and no answer came. It is made whole or not at all.
    Unconfirmed,
    /// JetStream has no room. Nothing was changed.
    Full,
    /// What NATS holds is not what this node can follow.
    Foreign,
    /// NATS has lost changes that this node has, and has taken others in their place.
    Forked,
    Other,
}

impl ErrorKind {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl Error {
    pub(crate) fn unanswered(cause: impl fmt::Display) -> Self {
        ErrorKind::Unreachable.because(format!("JetStream is not available ({cause})"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
