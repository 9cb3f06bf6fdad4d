//! Why a function was refused, or gave no answer.

use std::fmt;

use http::StatusCode;
use serde::{Deserialize, Serialize};
use warpbox_runtime::Code;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The function, the request or an option is wrong in itself.
    Invalid,
    /// The function trapped, or returned with no response. Its log has the details.
    Failed,
    /// The function stopped after it reached its limit on memory.
    OutOfMemory,
    TimedOut,
    /// Its cell was lost. It may have run in part, and is never run again.
    DeviceLost,
    /// No cell can take it now. It has not run, so the caller may try again.
    Unavailable,
    /// It was stopped: the server shut down, or its tenant was removed.
    Cancelled,
    /// The host is at fault.
    Internal,
}

impl ErrorKind {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into() }
    }
}

/// The message holds none of a running guest's text, so it can be shown to whoever called.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl Error {
    pub(crate) fn internal(cause: impl fmt::Display) -> Self {
        ErrorKind::Internal.because(cause.to_string())
    }

    /// The WIT's `error-code` for it.
    pub fn wit_code(&self) -> Code {
        match self.kind {
            ErrorKind::Invalid => Code::InvalidArgument,
            ErrorKind::OutOfMemory => Code::QuotaExceeded,
            ErrorKind::TimedOut => Code::TimedOut,
            ErrorKind::DeviceLost => Code::DeviceLost,
            ErrorKind::Cancelled => Code::Cancelled,
            ErrorKind::Failed | ErrorKind::Unavailable | ErrorKind::Internal => Code::Other,
        }
    }

    /// The same, as the WIT spells it.
    pub fn code(&self) -> &'static str {
        self.wit_code().name()
    }

    pub fn status(&self) -> StatusCode {
        match self.kind {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::TimedOut => StatusCode::GATEWAY_TIMEOUT,
            ErrorKind::DeviceLost => StatusCode::BAD_GATEWAY,
            ErrorKind::Unavailable | ErrorKind::Cancelled => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Failed | ErrorKind::OutOfMemory | ErrorKind::Internal => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
        }
    }
}

/// For failures to set something up, which are the fault of what was asked for unless they are `other`.
impl From<warpbox_runtime::Error> for Error {
    fn from(error: warpbox_runtime::Error) -> Self {
        let kind = if error.code() == Code::Other { ErrorKind::Internal } else { ErrorKind::Invalid };
        let message = error.message().replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
        kind.because(message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error[{}]: {}", self.code(), self.message)
    }
}

impl std::error::Error for Error {}
