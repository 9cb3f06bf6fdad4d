//! Who the client is, and what it asked for. Anyone can write headers that claim to say so. They are
//! believed only from a listed proxy, and the function gets one true value of each.

use std::net::{IpAddr, SocketAddr};

use http::header::{FORWARDED, HOST};
use http::request::Parts;
use http::uri::{Authority, Scheme};
use http::{HeaderMap, HeaderName, HeaderValue};
use ipnet::IpNet;

use crate::error::{Failure, Outcome};

const FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const PREFIX: HeaderName = HeaderName::from_static("x-forwarded-prefix");
const REAL_IP: HeaderName = HeaderName::from_static("x-real-ip");
/// A prefix goes into cookies' paths, and browsers ignore a path of over 1,024 bytes.
const MAX_PREFIX: usize = 512;

/// A request as its client sent it, before any proxy.
pub struct Source {
    pub client: IpAddr,
    pub scheme: Scheme,
    pub host: Authority,
    /// Where a proxy has put the server's root. It is empty, or has a slash at its start and none at its end.
    pub base: String,
    is_proxied: bool,
}

/// The host that a request names, whatever a proxy says of an earlier one.
pub fn named_host(head: &Parts) -> Outcome<Option<Authority>> {
    let in_uri = head.uri.authority().map(|authority| authority.as_str().as_bytes());
    let Some(bytes) = in_uri.or(head.headers.get(HOST).map(HeaderValue::as_bytes)) else { return Ok(None) };
    host(bytes).map(Some).ok_or_else(|| Failure::invalid("the `Host` header is not a host and port"))
}

fn host(bytes: &[u8]) -> Option<Authority> {
    Authority::try_from(bytes).ok().filter(|_| !bytes.contains(&b'@'))
}

impl Source {
    /// As the connection shows it.
    pub fn direct(peer: IpAddr, scheme: Scheme, host: Authority) -> Self {
        Self { client: peer.to_canonical(), scheme, host, base: String::new(), is_proxied: false }
    }

    /// Takes in what the peer says, if it is one of `proxies`.
    pub fn believing(mut self, proxies: &[IpNet], headers: &HeaderMap) -> Self {
        let is_proxy = |address: IpAddr| proxies.iter().any(|network| network.contains(&address));
        if !is_proxy(self.client) {
            return self;
        }
        self.is_proxied = true;
        // Each proxy appends the address that it saw, so all before the last stranger is that stranger's word.
        let is_standard = !headers.contains_key(FOR);
        for hop in items(headers, if is_standard { FORWARDED } else { FOR }).into_iter().rev() {
            if is_standard {
                self.note_url(parameter(hop, "proto"), parameter(hop, "host"));
            }
            let node = if is_standard { parameter(hop, "for") } else { Some(hop) };
            let Some(address) = node.and_then(address) else { break };
            self.client = address;
            if !is_proxy(address) {
                break;
            }
        }
        self.note_url(items(headers, PROTO).pop(), items(headers, FORWARDED_HOST).pop());
        if let Some(base) = items(headers, PREFIX).pop().and_then(base) {
            self.base = base.into();
        }
        self
    }

    fn note_url(&mut self, scheme: Option<&[u8]>, named: Option<&[u8]>) {
        match scheme.map(<[u8]>::to_ascii_lowercase).as_deref() {
            Some(b"https") => self.scheme = Scheme::HTTPS,
            Some(b"http") => self.scheme = Scheme::HTTP,
            _ => {}
        }
        if let Some(named) = named.and_then(host) {
            self.host = named;
        }
    }

    /// Replaces what the headers claim. `prefix` is all of the client's path that the function does not see.
    pub fn write(&self, prefix: &str, headers: &mut HeaderMap) -> Outcome<()> {
        let is_false = |name: &&HeaderName| {
            // WSGI and CGI read an underscore as a hyphen, and a proxy does not.
            let is_disguised = name.as_str().contains('_') && is_claim(&name.as_str().replace('_', "-"));
            is_disguised || (!self.is_proxied && is_claim(name.as_str()))
        };
        let false_names: Vec<HeaderName> = headers.keys().filter(is_false).cloned().collect();
        for name in false_names {
            headers.remove(name);
        }
        let value = |text: &str| HeaderValue::from_str(text).map_err(Failure::internal);
        let client = value(&self.client.to_string())?;
        if headers.contains_key(FORWARDED) {
            headers.insert(FORWARDED, value(&self.standard_form())?);
        }
        if headers.contains_key(REAL_IP) {
            headers.insert(REAL_IP, client.clone());
        }
        headers.insert(FOR, client);
        headers.insert(PROTO, value(self.scheme.as_str())?);
        headers.insert(FORWARDED_HOST, value(self.host.as_str())?);
        headers.insert(PREFIX, value(prefix)?);
        Ok(())
    }

    /// As an element of `Forwarded` (RFC 7239).
    fn standard_form(&self) -> String {
        let node = match self.client {
            IpAddr::V4(address) => address.to_string(),
            IpAddr::V6(address) => format!("\"[{address}]\""),
        };
        format!("for={node};proto={};host=\"{}\"", self.scheme, self.host)
    }
}

fn is_claim(name: &str) -> bool {
    name.starts_with("x-forwarded") || name == FORWARDED || name == REAL_IP
}

/// The items of a list, over all its lines. They are bytes, so that a client's bad text in a line cannot
/// hide what a proxy appended to it.
fn items(headers: &HeaderMap, name: HeaderName) -> Vec<&[u8]> {
    let lines = headers.get_all(name).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b',')).map(<[u8]>::trim_ascii).collect()
}

/// From an element of `Forwarded`.
fn parameter<'a>(element: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut pairs = str::from_utf8(element).ok()?.split(';').filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
    Some(value.trim().trim_matches('"').as_bytes())
}

/// Some proxies add the port.
fn address(node: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(node).ok()?;
    let with_port = text.parse::<SocketAddr>().map(|address| address.ip());
    let address = with_port.or_else(|_| text.trim_matches(['[', ']']).parse()).ok()?;
    Some(address.to_canonical())
}

/// Only a plain path will do, since it goes into cookies and redirects.
fn base(bytes: &[u8]) -> Option<&str> {
    let text = str::from_utf8(bytes).ok()?.trim_end_matches('/');
    let is_plain = |segment: &str| {
        !matches!(segment, "" | "." | "..")
            && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~%".contains(&byte))
    };
    (text.len() <= MAX_PREFIX && text.strip_prefix('/')?.split('/').all(is_plain)).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn behind_proxy(name: &'static str, value: &[u8]) -> Source {
        let headers = HeaderMap::from_iter([(HeaderName::from_static(name), value.try_into().unwrap())]);
        let peer = "::ffff:10.0.0.1".parse().unwrap();
        Source::direct(peer, Scheme::HTTP, Authority::from_static("inner"))
            .believing(&["10.0.0.0/8".parse().unwrap()], &headers)
    }

    #[test]
    fn the_client_is_the_last_address_that_is_no_proxy() {
        for (chain, client) in [
            (&b"192.0.2.1"[..], "192.0.2.1"),
            (b"192.0.2.9, 192.0.2.1, 10.0.0.2", "192.0.2.1"),
            (b"\xff\"junk, 192.0.2.1:5000", "192.0.2.1"),
            (b"[2001:db8::1]:80", "2001:db8::1"),
            (b"192.0.2.9, unknown, 10.0.0.2", "10.0.0.2"),
            (b"", "10.0.0.1"),
        ] {
            assert_eq!(behind_proxy("x-forwarded-for", chain).client.to_string(), client);
        }
    }

    #[test]
    fn the_standard_header_is_read_as_far_as_proxies_wrote_it() {
        let chain = b"for=192.0.2.9;host=forged, For=\"[2001:db8::1]\";proto=https;host=outer, for=10.0.0.2";
        let expected = "for=\"[2001:db8::1]\";proto=https;host=\"outer\"";
        assert_eq!(behind_proxy("forwarded", chain).standard_form(), expected);
    }

    #[test]
    fn a_prefix_is_a_plain_path_or_nothing() {
        assert_eq!(behind_proxy("x-forwarded-prefix", b"/gpu/v1/").base, "/gpu/v1");
        for wrong in ["/", "gpu", "//elsewhere", "/; a=", "/a/..", "/a\"b"] {
            assert_eq!(behind_proxy("x-forwarded-prefix", wrong.as_bytes()).base, "", "{wrong}");
        }
    }
}
