//! Responses that the server makes itself.

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use serde::Serialize;
use warpbox_cell::Body;

pub const JSON: &str = "application/json";

pub fn bytes(status: StatusCode, kind: &'static str, bytes: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Full::new(bytes.into()).map_err(Into::into).boxed_unsync());
    *response.status_mut() = status;
    for (name, value) in
        [(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")]
    {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub fn json(status: StatusCode, value: &impl Serialize) -> Response<Body> {
    // The API's types have only text for keys, so this cannot fail.
    bytes(status, JSON, serde_json::to_string(value).unwrap_or_default() + "\n")
}

pub fn empty() -> Response<Body> {
    let mut response = Response::<Body>::default();
    *response.status_mut() = StatusCode::NO_CONTENT;
    response
}
