//! The heads of requests and responses, as plain data.

use bytes::Bytes;
use http::header::{HOST, HeaderMap, HeaderName, HeaderValue};
use http::{Request, Response, request, response};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Headers(Vec<(String, Bytes)>);

impl From<&HeaderMap> for Headers {
    fn from(map: &HeaderMap) -> Self {
        Self(
            map.iter()
                .map(|(name, value)| (name.as_str().into(), value.as_bytes().to_vec().into()))
                .collect(),
        )
    }
}

impl TryFrom<Headers> for HeaderMap {
    type Error = http::Error;

    fn try_from(Headers(headers): Headers) -> http::Result<Self> {
        let mut map = Self::new();
        for (name, value) in headers {
            map.try_append(HeaderName::try_from(name)?, HeaderValue::from_maybe_shared(value)?)?;
        }
        Ok(map)
    }
}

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
            headers: (&parts.headers).into(),
        }
    }

    pub fn with_body<B>(self, body: B) -> http::Result<Request<B>> {
        let uri =
            http::Uri::builder().scheme(&*self.scheme).authority(self.authority).path_and_query(self.path);
        let mut request = Request::builder().method(&*self.method).uri(uri.build()?).body(body)?;
        *request.headers_mut() = self.headers.try_into()?;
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
        Self { status: parts.status.as_u16(), headers: (&parts.headers).into() }
    }

    pub fn with_body<B>(self, body: B) -> http::Result<Response<B>> {
        let mut response = Response::builder().status(self.status).body(body)?;
        *response.headers_mut() = self.headers.try_into()?;
        Ok(response)
    }
}
