//! HTTP clients: one that behaves, and a bare socket for all that do not.

use std::io::{Read, Write};
use std::net::TcpStream;

use http::{HeaderMap, Request};
use serde_json::Value;
use ureq::Agent;

use super::PATIENCE;

#[derive(Clone)]
pub struct Client {
    agent: Agent,
    url: String,
    key: Option<String>,
    /// The tenant that it acts for, if any. Its function is called `f`.
    pub tenant: String,
}

fn agent(idle_connections: usize) -> Agent {
    let config =
        Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(PATIENCE));
    config
        .max_idle_connections(idle_connections)
        .max_idle_connections_per_host(idle_connections)
        .build()
        .into()
}

impl Client {
    pub fn new(url: &str) -> Self {
        Self { agent: agent(0), url: url.into(), key: None, tenant: String::new() }
    }

    pub fn with_key(&self, key: Option<&str>) -> Self {
        Self { key: key.map(String::from), ..self.clone() }
    }

    /// The same client at another address: a restarted server, or another node.
    pub fn at(&self, url: &str) -> Self {
        Self { url: url.into(), ..self.clone() }
    }

    pub fn keeping_alive(&self) -> Self {
        Self { agent: agent(1), ..self.clone() }
    }

    pub fn key(&self) -> &str {
        self.key.as_deref().unwrap_or_default()
    }

    pub fn attempt(&self, method: &str, path: &str, body: &[u8]) -> Result<Reply, ureq::Error> {
        self.exchange(method, path, body).and_then(|(reply, ending)| ending.map(|()| reply))
    }

    /// The reply, and whether its body came whole.
    pub fn exchange(
        &self,
        method: &str,
        path: &str,
        body: &[u8],
    ) -> Result<(Reply, Result<(), ureq::Error>), ureq::Error> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        if let Some(key) = &self.key {
            request = request.header("authorization", format!("Bearer {key}"));
        }
        let response = if body.is_empty() {
            self.agent.run(request.body(())?)
        } else {
            self.agent.run(request.body(body)?)
        };
        let (head, mut body) = response?.into_parts();
        let bytes = body.with_config().limit(1 << 30).read_to_vec();
        let text = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default()).into();
        Ok((Reply { status: head.status.as_u16(), headers: head.headers, text }, bytes.map(drop)))
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Reply {
        self.attempt(method, path, body.as_ref()).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "")
    }

    /// The path of a route of its function.
    pub fn route(&self, route: &str) -> String {
        if self.tenant.is_empty() { format!("/{route}") } else { format!("/{}/f/{route}", self.tenant) }
    }

    /// A route of the test function, such as `check?seed=1`.
    #[track_caller]
    pub fn call(&self, route: &str) -> Reply {
        self.get(&self.route(route))
    }

    pub fn connect(&self) -> Raw {
        let stream = TcpStream::connect(self.url.split_once("://").unwrap().1).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Raw(stream)
    }

    /// Sends a request's head, with some more lines of headers, and waits for nothing.
    pub fn open(&self, method: &str, path: &str, headers: &str) -> Raw {
        let key = self.key.as_ref().map(|key| format!("authorization: Bearer {key}\r\n")).unwrap_or_default();
        let mut raw = self.connect();
        raw.write(format!(
            "{method} {path} HTTP/1.1\r\nhost: test\r\nconnection: close\r\n{key}{headers}\r\n"
        ));
        raw
    }

    /// Starts a call of a route, and waits for nothing.
    pub fn begin(&self, route: &str) -> Raw {
        self.open("GET", &self.route(route), "")
    }
}

/// A connection on which the test writes HTTP by hand. Dropping it closes it.
pub struct Raw(pub TcpStream);

impl Raw {
    #[track_caller]
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).unwrap();
    }

    /// Leaves with a TCP reset, which the server gets even while it reads nothing.
    pub fn reset(self) {
        tokio::net::TcpSocket::from_std_stream(self.0).set_zero_linger().unwrap();
    }

    /// All that comes until the server closes the connection.
    #[track_caller]
    pub fn rest(mut self) -> String {
        let mut bytes = Vec::new();
        self.0.read_to_end(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes).into()
    }

    /// A chunked body is left as it came.
    #[track_caller]
    pub fn reply(self) -> Reply {
        let whole = self.rest();
        let (head, text) = whole.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no response: {whole:?}"));
        let headers = head.lines().filter_map(|line| line.split_once(": "));
        let headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        Reply { status: head[9..12].parse().unwrap(), headers, text: text.into() }
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status / 100, 2, "{self:#?}");
        self.text
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// Asserts that the server itself refused the request, with this status, this code and these words.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str, words: &str) -> Self {
        let error = serde_json::from_str::<Value>(&self.text).unwrap_or_default()["error"].take();
        let says = error["message"].as_str().is_some_and(|message| message.contains(words));
        assert!(
            self.status == status && error["code"] == code && says,
            "expected {status}, {code} and `{words}`: {self:#?}"
        );
        assert_eq!(self.header("retry-after").is_empty(), !matches!(status, 429 | 503), "{self:#?}");
        self
    }

    /// Asserts that the function ran, met an error with these words, and answered with it.
    #[track_caller]
    pub fn met(self, words: &str) -> Self {
        assert!(
            self.status == 500 && !self.text.starts_with('{') && self.text.contains(words),
            "expected `{words}`: {self:#?}"
        );
        self
    }
}
