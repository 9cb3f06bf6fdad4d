//! Keeping tenants apart in a browser, which trusts all pages of one origin alike.
//!
//! A response is confined by the node that its client called, so it does not matter where the function ran.

use http::header::{CONTENT_SECURITY_POLICY, Entry, SET_COOKIE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::cookie;

/// Without `allow-same-origin`, each page gets an origin that matches no other.
const SANDBOX: &str = "sandbox allow-scripts allow-forms allow-modals allow-downloads allow-pointer-lock \
    allow-popups allow-popups-to-escape-sandbox";

const CLEAR_SITE_DATA: HeaderName = HeaderName::from_static("clear-site-data");

/// A browser applies these to the whole origin or host, and not just to the response that has them.
const ORIGIN_WIDE: &[&str] = &[
    "accept-ch",
    "accept-ch-lifetime",
    "alt-svc",
    "clear-site-data",
    "critical-ch",
    "expect-ct",
    "nel",
    "origin-agent-cluster",
    "public-key-pins",
    "public-key-pins-report-only",
    "report-to",
    "service-worker-allowed",
    "set-login",
    "shared-storage-write",
    "strict-transport-security",
    "use-as-dictionary",
];

/// These reach past a tenant's own host name too. The first three can cover a whole domain, and the rest
/// have a proxy in front answer with some other resource.
const SERVER_WIDE: &[&str] = &[
    "sec-session-registration",
    "secure-session-registration",
    "set-cookie2",
    "x-accel-redirect",
    "x-lighttpd-send-file",
    "x-sendfile",
];

/// Who else is served at the origin that a call came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The server has one app, and no other tenant.
    Exclusive,
    /// The tenant's own host name, beside other tenants' names in one domain.
    TenantHost,
    /// All tenants, each under a path.
    Shared,
}

impl Origin {
    /// Changes a function's response so that it affects no other tenant. `prefix` is the function's path, as
    /// its client sees it. Returns whether a `__Host-` cookie had to be dropped.
    pub fn confine(self, prefix: &str, headers: &mut HeaderMap) -> bool {
        match self {
            Self::Exclusive => false,
            Self::TenantHost => {
                remove(headers, SERVER_WIDE);
                rewrite(headers, SET_COOKIE, |line| Some(cookie::without_domain(line)));
                rewrite(headers, CLEAR_SITE_DATA, sparing_cookies);
                false
            }
            Self::Shared => {
                let has_host_cookie =
                    headers.get_all(SET_COOKIE).iter().any(|line| cookie::needs_whole_host(line.as_bytes()));
                remove(headers, SERVER_WIDE);
                remove(headers, ORIGIN_WIDE);
                rewrite(headers, SET_COOKIE, |line| cookie::within(prefix, line));
                rewrite(headers, WWW_AUTHENTICATE, |line| Some(own_realm(prefix, line)));
                // A browser enforces every policy, so the function's own cannot loosen this one.
                headers.append(CONTENT_SECURITY_POLICY, HeaderValue::from_static(SANDBOX));
                has_host_cookie
            }
        }
    }
}

fn remove(headers: &mut HeaderMap, names: &[&str]) {
    for name in names {
        headers.remove(*name);
    }
}

/// Replaces each line of a header, or drops it.
fn rewrite(headers: &mut HeaderMap, name: HeaderName, change: impl Fn(&[u8]) -> Option<Vec<u8>>) {
    let Entry::Occupied(entry) = headers.entry(&name) else { return };
    let changed: Vec<Vec<u8>> = entry.iter().filter_map(|line| change(line.as_bytes())).collect();
    headers.remove(&name);
    for line in changed.into_iter().filter_map(|line| HeaderValue::try_from(line).ok()) {
        headers.append(&name, line);
    }
}

/// `Clear-Site-Data` clears cookies in the whole registrable domain, and all else in one origin.
fn sparing_cookies(line: &[u8]) -> Option<Vec<u8>> {
    const OF_ONE_ORIGIN: [&str; 3] = ["\"cache\"", "\"storage\"", "\"executionContexts\""];
    let asked: Vec<&str> = str::from_utf8(line).ok()?.split(',').map(str::trim).collect();
    let is_asked = |kind: &&str| asked.contains(kind) || asked.contains(&"\"*\"");
    let kept: Vec<&str> = OF_ONE_ORIGIN.into_iter().filter(is_asked).collect();
    (!kept.is_empty()).then(|| kept.join(", ").into())
}

/// A browser sends a remembered password to any path of the origin that names the same realm.
fn own_realm(prefix: &str, line: &[u8]) -> Vec<u8> {
    let mut words = line.split(|byte| *byte == b',' || byte.is_ascii_whitespace());
    if words.any(|word| word.eq_ignore_ascii_case(b"basic")) {
        return format!("Basic realm=\"{prefix}\", charset=\"UTF-8\"").into();
    }
    line.into()
}
