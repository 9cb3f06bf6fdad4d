//! Errors, as the protocol sends them.

use serde_json::json;
use warpbox::ErrorCode;
use warpbox::http::header::{ALLOW, HeaderValue};
use warpbox::http::{Response, StatusCode};

use crate::response;

pub type Result<T> = std::result::Result<T, Refusal>;

pub struct Refusal {
    status: StatusCode,
    /// The WIT's `error-code`.
    code: &'static str,
    message: String,
    allowed_methods: Option<&'static str>,
}

impl Refusal {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), allowed_methods: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid-argument", message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not-found", message)
    }

    pub fn wrong_method(allowed: &'static str) -> Self {
        let message = format!("this route takes {allowed}");
        Self {
            allowed_methods: Some(allowed),
            ..Self::new(StatusCode::METHOD_NOT_ALLOWED, "unsupported", message)
        }
    }

    pub fn of_host(error: &warpbox::Error, status: StatusCode) -> Self {
        Self::new(status, error.code().name(), error.message())
    }

    /// The same, about one input.
    pub fn of_input(self, name: &str) -> Self {
        Self { message: format!("the input {name:?}: {}", self.message), ..self }
    }

    pub fn into_response(self) -> Response<Vec<u8>> {
        if self.status.is_server_error() {
            eprintln!("error[{}]: {}", self.code, self.message);
        }
        let body = json!({"error": self.message, "code": self.code});
        let mut response = response::json(body.to_string().into_bytes());
        *response.status_mut() = self.status;
        if let Some(methods) = self.allowed_methods {
            response.headers_mut().insert(ALLOW, HeaderValue::from_static(methods));
        }
        response
    }
}

/// For a failure of the model's run.
impl From<warpbox::Error> for Refusal {
    fn from(error: warpbox::Error) -> Self {
        let status = match error.code() {
            ErrorCode::InvalidArgument | ErrorCode::NotFound | ErrorCode::Unsupported => {
                StatusCode::BAD_REQUEST
            }
            ErrorCode::QuotaExceeded => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorCode::OutOfMemory => StatusCode::SERVICE_UNAVAILABLE,
            ErrorCode::TimedOut => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::of_host(&error, status)
    }
}
