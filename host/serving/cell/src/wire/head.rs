//! The heads of requests and responses, as plain data.

use http::header::HOST;
use http::{Request, Response, request, response};
use serde::{Deserialize, Serialize};
use warpbox_body::Headers;

#[derive(Serialize, Deserialize)]
pub struct RequestHead {
    method: String,
    scheme: String,
    authority: String,
    path: String,
    headers: Headers,
}

impl RequestHead {
    pub fn of(parts: &request::Parts) -> Self {
        let host = || parts.headers.get(HOST)?.to_str().ok().filter(|host| !host.is_empty());
        let authority = parts.uri.authority().map(|authority| authority.as_str()).or_else(host);
        Self {
            method: parts.method.as_str().into(),
            scheme: parts.uri.scheme_str().unwrap_or("http").into(),
            authority: authority.unwrap_or("localhost").into(),
            path: parts.uri.path_and_query().map_or("/", |path| path.as_str()).into(),
            headers: Headers::of(&parts.headers),
        }
    }

    pub fn with_body<B>(self, body: B) -> http::Result<Request<B>> {
        let uri =
            http::Uri::builder().scheme(&*self.scheme).authority(self.authority).path_and_query(self.path);
        let mut request = Request::builder().method(&*self.method).uri(uri.build()?).body(body)?;
        *request.headers_mut() = self.headers.into_map()?;
        Ok(request)
    }
}

#[derive(Serialize, Deserialize)]
pub struct ResponseHead {
    status: u16,
    headers: Headers,
}

impl ResponseHead {
    pub fn of(parts: &response::Parts) -> Self {
        Self { status: parts.status.as_u16(), headers: Headers::of(&parts.headers) }
    }

    pub fn with_body<B>(self, body: B) -> http::Result<Response<B>> {
        let mut response = Response::builder().status(self.status).body(body)?;
        *response.headers_mut() = self.headers.into_map()?;
        Ok(response)
    }
}
