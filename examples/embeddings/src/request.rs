//! Finds the texts in a request, or says what is wrong with it.

use std::io::Read;

use serde::Deserialize;
use warpbox::http::{Body, HeaderMap, Method, Request, StatusCode, header};

const MOST_TEXTS: usize = 32;
const MOST_BYTES: usize = 1 << 20;

pub struct Refusal {
    pub status: StatusCode,
    pub reason: String,
}

impl Refusal {
    fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into() }
    }

    fn bad(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Several {
    texts: Vec<String>,
}

pub fn texts(request: Request<Body>) -> Result<Vec<String>, Refusal> {
    let (head, body) = request.into_parts();
    if head.method != Method::POST {
        return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "send the text in a POST"));
    }
    let text = read(body)?;
    if is_json(&head.headers) { several(&text) } else { Ok(vec![text]) }
}

fn read(body: Body) -> Result<String, Refusal> {
    let mut bytes = Vec::new();
    body.take(MOST_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Refusal::bad(format!("cannot read the body: {error}")))?;
    if bytes.len() > MOST_BYTES {
        let reason = format!("the body is over {MOST_BYTES} bytes; send shorter or fewer texts");
        return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, reason));
    }
    String::from_utf8(bytes).map_err(|error| Refusal::bad(format!("the body is not UTF-8: {error}")))
}

fn is_json(headers: &HeaderMap) -> bool {
    let kind = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json"))
}

fn several(json: &str) -> Result<Vec<String>, Refusal> {
    let Several { texts } = serde_json::from_str(json.trim_start_matches('\u{feff}'))
        .map_err(|error| Refusal::bad(format!(r#"{error}; send {{"texts": ["one", "another"]}}"#)))?;
    match texts.len() {
        0 => Err(Refusal::bad("`texts` is empty; send at least one")),
        1..=MOST_TEXTS => Ok(texts),
        count => Err(Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("there are {count} texts; send at most {MOST_TEXTS} at a time"),
        )),
    }
}
