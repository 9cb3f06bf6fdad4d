//! Why a request was refused, as its client is told.

use std::{fmt, io};

use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, Response, StatusCode};
use warpbox_cell::{Body, BoxError, ErrorKind};
use warpbox_runtime::{Code, Error};

use crate::api::{Problem, Refusal};
use crate::reply;

pub type Outcome<T> = Result<T, Failure>;

/// An error of the WIT, with the HTTP status that goes with it.
#[derive(Clone, Debug)]
pub struct Failure {
    pub status: StatusCode,
    pub error: Error,
    pub kind: FailureKind,
    /// What went wrong in the server. It is for the operator, and clients do not get it.
    pub private_cause: Option<String>,
}

/// What the server itself needs to know of a failure, beyond what its client is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    Ordinary,
    /// A change failed only because another node's came first, so it can be worked out again.
    Overtaken,
    /// The front door stopped a call for a reason of its own, which the call's cell does not know.
    CutOff,
}

impl Failure {
    pub fn new(status: StatusCode, code: Code, message: impl Into<String>) -> Self {
        Self { status, error: code.because(message), kind: FailureKind::Ordinary, private_cause: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, Code::InvalidArgument, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, Code::NotFound, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, Code::InvalidArgument, message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, Code::AccessDenied, message)
    }

    pub fn over_quota(status: StatusCode, message: impl Into<String>) -> Self {
        Self::new(status, Code::QuotaExceeded, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, Code::Other, message)
    }

    /// Why a body ended early.
    pub fn of_body(error: &BoxError) -> Self {
        if let Some(error) = error.downcast_ref::<warpbox_cell::Error>() {
            return error.clone().into();
        }
        match error.downcast_ref::<Self>() {
            Some(failure) => Self { status: StatusCode::BAD_GATEWAY, ..failure.clone() },
            None => Self::new(StatusCode::BAD_GATEWAY, Code::Other, "the response broke off"),
        }
    }

    pub fn cut_off(self) -> Self {
        Self { kind: FailureKind::CutOff, ..self }
    }

    /// NATS has a change that this node could not write down.
    pub fn unmirrored(cause: impl ToString) -> Self {
        let message =
            "the cluster has made the change, but this node cannot write to its own disk. Tell the operator";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, Code::Other, message).caused_by(cause)
    }

    /// Whether a change surely was refused. After any other failure it may have been made.
    pub fn is_refusal(&self) -> bool {
        self.status.is_client_error() || self.status == StatusCode::INSUFFICIENT_STORAGE
    }

    /// Whether a change failed only because another node's came first.
    pub fn was_overtaken(&self) -> bool {
        self.kind == FailureKind::Overtaken
    }

    /// The server's own fault.
    pub fn internal(cause: impl ToString) -> Self {
        let message = "the server failed; its log has the cause, under this request's id";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, Code::Other, message).caused_by(cause)
    }

    fn disk_full(cause: impl ToString) -> Self {
        let message =
            "the server cannot write to its disk, which may be full; nothing was changed. Tell the operator";
        Self::new(StatusCode::INSUFFICIENT_STORAGE, Code::Other, message).caused_by(cause)
    }

    pub fn caused_by(self, cause: impl ToString) -> Self {
        Self { private_cause: Some(cause.to_string()), ..self }
    }

    /// What the server's log says of it.
    pub fn cause(&self) -> &str {
        self.private_cause.as_deref().unwrap_or(self.error.message())
    }

    pub fn refusal(&self) -> Refusal {
        Refusal {
            error: Problem { code: self.error.code().name().into(), message: self.error.message().into() },
        }
    }

    pub fn response(&self) -> Response<Body> {
        self.response_with(&self.refusal())
    }

    /// For a client of the Open Inference Protocol, whose `error` must be a string.
    pub fn inference_response(&self) -> Response<Body> {
        self.response_with(
            &serde_json::json!({"error": self.error.message(), "code": self.error.code().name()}),
        )
    }

    fn response_with(&self, body: &impl serde::Serialize) -> Response<Body> {
        let mut response = reply::json(self.status, body);
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Failure {}

impl From<warpbox_cell::Error> for Failure {
    fn from(error: warpbox_cell::Error) -> Self {
        match error.kind {
            ErrorKind::Internal => Self::internal(error.message),
            // A 503 invites a retry, and this call may have run in part.
            ErrorKind::Cancelled => Self::new(StatusCode::BAD_GATEWAY, Code::Cancelled, error.message),
            _ => {
                let failure = Self::new(error.status(), error.wit_code(), error.message);
                Self { error: failure.error.worded_for_tenant(), ..failure }
            }
        }
    }
}

impl From<warpbox_cluster::Error> for Failure {
    fn from(error: warpbox_cluster::Error) -> Self {
        use warpbox_cluster::ErrorKind::{Foreign, Forked, Full, Overtaken, Unconfirmed, Unreachable};
        let refusal = Self::unavailable(format!(
            "the cluster cannot take changes now, so nothing was changed: {error}"
        ));
        match error.kind {
            Unreachable | Foreign | Forked => refusal,
            Overtaken => Self { kind: FailureKind::Overtaken, ..refusal },
            Full => {
                let message = "the cluster's storage has no room, so nothing was changed. Tell the operator";
                Self::new(StatusCode::INSUFFICIENT_STORAGE, Code::Other, message).caused_by(error)
            }
            Unconfirmed => {
                let message = format!(
                    "the change was not confirmed: {error}. It is made whole or not at all, so look before you try again"
                );
                Self::new(StatusCode::GATEWAY_TIMEOUT, Code::TimedOut, message)
            }
            _ => Self::internal(error),
        }
    }
}

impl From<warpbox_cluster::Problem> for Failure {
    fn from(warpbox_cluster::Problem { status, code, message, cause }: warpbox_cluster::Problem) -> Self {
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
        Self { private_cause: cause, ..Self::new(status, Code::named(&code), message) }
    }
}

impl From<Failure> for warpbox_cluster::Problem {
    fn from(failure: Failure) -> Self {
        Self {
            status: failure.status.as_u16(),
            code: failure.error.code().name().into(),
            message: failure.error.message().into(),
            cause: failure.private_cause,
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match error.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => Self::disk_full(error),
            _ => Self::internal(error),
        }
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ffi::{SQLITE_FULL, SQLITE_IOERR_WRITE};
        match error.sqlite_error().map(|error| error.extended_code.get()) {
            Some(SQLITE_FULL | SQLITE_IOERR_WRITE) => Self::disk_full(error),
            _ => Self::internal(error),
        }
    }
}
