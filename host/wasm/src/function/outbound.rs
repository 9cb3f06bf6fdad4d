//! Requests that a function sends. wasmtime would let them reach any address.

use std::str::FromStr;

use http::Uri;
use http::uri::{Authority, Scheme};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks, default_hooks};

use super::log::{Log, Stream};

/// The most that a guest writes to a body at once. The host holds two such pieces for each body.
const PIECE_BYTES: usize = 64 << 10;

/// An entry of an allow-list.
#[derive(Debug)]
pub struct Destination {
    /// In lower case. It starts with a dot if it stands for every name that ends so.
    host: String,
    /// `None` stands for the scheme's usual port.
    port: Option<u16>,
}

impl FromStr for Destination {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong =
            || format!("{text:?} is not a host such as example.com, example.com:8080 or *.example.com");
        let (dot, name) = text.strip_prefix("*.").map_or(("", text), |name| (".", name));
        let authority: Authority = name.parse().map_err(|_| wrong())?;
        let (host, port) = plain(&authority).ok_or_else(wrong)?;
        let is_address = host.starts_with('[') || host.ends_with(|c: char| c.is_ascii_digit());
        if host.starts_with('.') || host.contains('*') || (is_address && !dot.is_empty()) {
            return Err(wrong());
        }
        Ok(Self { host: format!("{dot}{host}"), port })
    }
}

/// The host and port of an authority that has nothing else.
fn plain(authority: &Authority) -> Option<(String, Option<u16>)> {
    let (host, port) = (authority.host(), authority.port_u16());
    let spelled = port.map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
    (!host.is_empty() && spelled == authority.as_str()).then(|| (host.to_ascii_lowercase(), port))
}

impl Destination {
    fn allows(&self, uri: &Uri) -> bool {
        let usual = if uri.scheme() == Some(&Scheme::HTTPS) { 443 } else { 80 };
        uri.authority().and_then(plain).is_some_and(|(host, port)| {
            let is_named =
                if self.host.starts_with('.') { host.ends_with(&self.host) } else { host == self.host };
            is_named && port.unwrap_or(usual) == self.port.unwrap_or(usual)
        })
    }
}

pub(super) struct Outbound {
    pub allowed: Vec<Destination>,
    pub log: Log,
}

type Driver = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl WasiHttpHooks for Outbound {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        outcome: Driver,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Driver), Error>> + Send> {
        if self.allowed.iter().any(|destination| destination.allows(request.uri())) {
            return default_hooks().send_request(request, options, outcome);
        }
        let authority = request.uri().authority().map_or("", Authority::as_str);
        let host = authority.rsplit('@').next().unwrap_or_default();
        let notice =
            format!("a request to {host} was denied; the operator can add it to the tenant's allow-list\n");
        self.log.write(Stream::Host, notice.as_bytes());
        Box::new(async { Err(Error::HttpRequestDenied) })
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        PIECE_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_hosts_and_ports_are_allowed() {
        for (entry, uri, is_allowed) in [
            ("a.test", "http://a.test/x", true),
            ("A.test", "https://a.TEST:443/", true),
            ("a.test", "http://a.test:8080/", false),
            ("a.test", "http://a.test:99999/", false),
            ("a.test", "http://b.a.test/", false),
            ("a.test", "http://a.test.b.test/", false),
            ("a.test", "http://a.test@b.test/", false),
            ("a.test", "http://b.test@a.test/", false),
            ("a.test:8080", "http://a.test:8080/", true),
            ("a.test:8080", "http://a.test/", false),
            ("*.a.test", "https://c.b.a.test/", true),
            ("*.a.test", "https://a.test/", false),
            ("*.a.test", "https://ba.test/", false),
            ("[::1]:81", "http://[::1]:81/", true),
        ] {
            let destination: Destination = entry.parse().unwrap();
            assert_eq!(destination.allows(&uri.parse().unwrap()), is_allowed, "{entry} {uri}");
        }
    }

    #[test]
    fn an_entry_that_is_not_a_host_is_refused() {
        for entry in
            ["", "*", "*.", ".test", "*.1", "a.*.test", "https://a.test", "a.test/x", "a.test:", "u@a.test"]
        {
            assert!(entry.parse::<Destination>().is_err(), "{entry}");
        }
    }
}
