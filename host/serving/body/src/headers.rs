//! Headers and trailers as plain data.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

/// Each name with its value. They are checked when they become a [`HeaderMap`] again.
#[derive(Serialize, Deserialize)]
pub struct Headers(Vec<(String, Bytes)>);

impl Headers {
    pub fn of(map: &HeaderMap) -> Self {
        let mut headers = Vec::with_capacity(map.len());
        for (name, value) in map {
            headers.push((name.as_str().to_owned(), Bytes::copy_from_slice(value.as_bytes())));
        }
        Self(headers)
    }

    pub fn into_map(self) -> http::Result<HeaderMap> {
        let mut map = HeaderMap::new();
        for (name, value) in self.0 {
            map.try_append(HeaderName::try_from(name)?, HeaderValue::from_maybe_shared(value)?)?;
        }
        Ok(map)
    }
}
