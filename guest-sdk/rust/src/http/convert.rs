//! Between the types of `wasi:http` and those of the `http` crate.

use http::header::{CONTENT_LENGTH, HeaderMap, HeaderName};
use http::{Request, Response, StatusCode};
use wasip2::http::types::{
    Fields, HeaderError, IncomingRequest, IncomingResponse, Method, OutgoingRequest, OutgoingResponse, Scheme,
};

use super::{Body, Result};

const METHODS: [(Method, &str); 9] = [
    (Method::Get, "GET"),
    (Method::Head, "HEAD"),
    (Method::Post, "POST"),
    (Method::Put, "PUT"),
    (Method::Delete, "DELETE"),
    (Method::Connect, "CONNECT"),
    (Method::Options, "OPTIONS"),
    (Method::Trace, "TRACE"),
    (Method::Patch, "PATCH"),
];

fn method_name(method: &Method) -> &str {
    let is_same = |(known, _): &(Method, _)| std::mem::discriminant(known) == std::mem::discriminant(method);
    match method {
        Method::Other(name) => name,
        _ => METHODS.into_iter().find(is_same).map_or("", |(_, name)| name),
    }
}

fn header_map(fields: &Fields) -> Result<HeaderMap> {
    let parse = |(name, value): (String, Vec<u8>)| Ok((HeaderName::try_from(name)?, value.try_into()?));
    fields.entries().into_iter().map(parse).collect()
}

/// Headers that belong to the connection are the host's to set, and are left out.
fn fields(mut headers: HeaderMap, length: Option<usize>) -> Result<Fields> {
    if let Some(length) = length {
        headers.entry(CONTENT_LENGTH).or_insert(length.into());
    }
    let fields = Fields::new();
    for (name, value) in &headers {
        match fields.append(name.as_str(), value.as_bytes()) {
            Ok(()) | Err(HeaderError::Forbidden) => {}
            Err(error) => return Err(format!("cannot set the header `{name}`: {error}").into()),
        }
    }
    Ok(fields)
}

pub(super) fn incoming_request(request: &IncomingRequest) -> Result<Request<Body>> {
    let scheme = if matches!(request.scheme(), Some(Scheme::Https)) { "https" } else { "http" };
    let uri = http::Uri::builder()
        .scheme(scheme)
        .authority(request.authority().unwrap_or_else(|| "localhost".into()))
        .path_and_query(request.path_with_query().unwrap_or_else(|| "/".into()));
    let body = Body::incoming(request.consume().expect("nothing else takes the body"));
    let mut converted =
        Request::builder().method(method_name(&request.method())).uri(uri.build()?).body(body)?;
    *converted.headers_mut() = header_map(&request.headers())?;
    Ok(converted)
}

pub(super) fn incoming_response(response: &IncomingResponse) -> Result<Response<Body>> {
    let mut converted =
        Response::new(Body::incoming(response.consume().expect("nothing else takes the body")));
    *converted.status_mut() = response.status().try_into()?;
    *converted.headers_mut() = header_map(&response.headers())?;
    Ok(converted)
}

pub(super) fn outgoing_response(response: Response<impl Into<Body>>) -> Result<(OutgoingResponse, Body)> {
    let (parts, body) = response.map(Into::<Body>::into).into_parts();
    let has_body = !matches!(parts.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
    let length = if has_body { body.known_length() } else { None };
    let head = OutgoingResponse::new(fields(parts.headers, length)?);
    head.set_status_code(parts.status.as_u16()).map_err(|()| "the host refuses that status")?;
    Ok((head, body))
}

pub(super) fn outgoing_request(request: Request<impl Into<Body>>) -> Result<(OutgoingRequest, Body)> {
    let (parts, body) = request.map(Into::<Body>::into).into_parts();
    let uri = &parts.uri;
    let wrong = || format!("`{uri}` is not a whole address, such as https://example.com/path");
    let scheme = match uri.scheme_str() {
        Some("http") => Scheme::Http,
        Some("https") => Scheme::Https,
        _ => return Err(wrong().into()),
    };
    let known = METHODS.into_iter().find(|(_, name)| *name == parts.method);
    let method = known.map_or_else(|| Method::Other(parts.method.to_string()), |(method, _)| method);
    let head = OutgoingRequest::new(fields(parts.headers, body.known_length())?);
    head.set_method(&method)
        .and_then(|()| head.set_scheme(Some(&scheme)))
        .and_then(|()| head.set_authority(uri.authority().map(|authority| authority.as_str())))
        .and_then(|()| head.set_path_with_query(uri.path_and_query().map(|path| path.as_str())))
        .map_err(|()| wrong())?;
    Ok((head, body))
}
