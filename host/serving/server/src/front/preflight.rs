//! A browser's question, before a call from another origin, whether it may make that call.
//!
//! A preflight carries no key, so a private function cannot answer it. The server allows whatever it asks,
//! which is safe because a browser never adds a key by itself, as it does a cookie. Every path with no
//! public function gets the same answer, so it tells nothing of what exists.

use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::request::Parts;
use http::{HeaderValue, Method, Response};
use warpbox_cell::Body;

use crate::reply;

/// How long a browser may keep the answer, in seconds. A function that becomes public then decides itself.
const MAX_AGE: &str = "600";

/// None if the request is no preflight.
pub fn answer(request: &Parts) -> Option<Response<Body>> {
    if request.method != Method::OPTIONS {
        return None;
    }
    let mut response = reply::empty();
    let headers = response.headers_mut();
    headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, request.headers.get(ORIGIN)?.clone());
    headers.insert(ACCESS_CONTROL_ALLOW_METHODS, request.headers.get(ACCESS_CONTROL_REQUEST_METHOD)?.clone());
    for names in request.headers.get_all(ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.append(ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static(MAX_AGE));
    let varying = "origin, access-control-request-method, access-control-request-headers";
    headers.insert(VARY, HeaderValue::from_static(varying));
    Some(response)
}
