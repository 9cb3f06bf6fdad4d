//! Requests that a function sends. wasmtime would let them reach any address.
//!
//! A request must name a host on its tenant's allow-list. Whoever owns that name decides what it resolves
//! to, so the name is resolved once, its addresses are checked, and the connection goes to those alone.

mod address;
mod send;

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use http::uri::{Authority, Scheme};
use http::{Request, Response, Uri};
use tokio::time::timeout;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use self::send::Timeouts;
use super::log::{Log, Stream};
use crate::executor::Lane;

/// The most that a guest writes to a body at once. The host holds two such pieces for each body.
const PIECE_BYTES: usize = 64 << 10;

/// An entry of an allow-list.
#[derive(Clone, Debug)]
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
        let (host, port) = host_and_port(&authority).ok_or_else(wrong)?;
        let is_address = host.starts_with('[') || host.ends_with(|c: char| c.is_ascii_digit());
        if host.starts_with('.') || host.contains('*') || (is_address && !dot.is_empty()) {
            return Err(wrong());
        }
        Ok(Self { host: format!("{dot}{host}"), port })
    }
}

/// The host and port of an authority that has nothing else.
fn host_and_port(authority: &Authority) -> Option<(String, Option<u16>)> {
    let host = authority.host();
    let port = authority.port_u16();
    let spelled = port.map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
    (!host.is_empty() && spelled == authority.as_str()).then(|| (host.to_ascii_lowercase(), port))
}

fn usual_port(uri: &Uri) -> u16 {
    if uri.scheme() == Some(&Scheme::HTTPS) { 443 } else { 80 }
}

impl Destination {
    fn allows(&self, uri: &Uri) -> bool {
        let usual = usual_port(uri);
        uri.authority().and_then(host_and_port).is_some_and(|(host, port)| {
            let is_named =
                if self.host.starts_with('.') { host.ends_with(&self.host) } else { host == self.host };
            is_named && port.unwrap_or(usual) == self.port.unwrap_or(usual)
        })
    }

    /// Whether the entry itself names an address that `uri` resolved to.
    fn names(&self, uri: &Uri, address: SocketAddr) -> bool {
        let resolved = address.ip().to_canonical();
        let is_named = match self.host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(named) => named.to_canonical() == resolved,
            Err(_) => {
                resolved.is_loopback() && (self.host == "localhost" || self.host.ends_with(".localhost"))
            }
        };
        is_named && address.port() == self.port.unwrap_or(usual_port(uri))
    }
}

/// Whether a request to an allowed `uri` may go to an address that its host resolved to.
fn may_connect(allowed: &[Destination], uri: &Uri, address: SocketAddr) -> bool {
    address::is_public(address.ip()) || allowed.iter().any(|destination| destination.names(uri, address))
}

#[derive(Clone)]
pub(super) struct Outbound {
    pub allowed: Vec<Destination>,
    pub log: Log,
}

type Driver = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl Outbound {
    async fn send(
        self,
        lane: Lane,
        request: Request<WasiBody>,
        timeouts: Timeouts,
    ) -> Result<(Response<WasiBody>, Driver), Error> {
        let uri = request.uri().clone();
        let connect = async {
            let permit = lane.connection_permit().await;
            let addresses = self.resolve(&lane, &uri).await?;
            Ok::<_, Error>((permit, send::connect(&uri, &addresses).await?))
        };
        let (permit, transport) =
            timeout(timeouts.connect, connect).await.map_err(|_| Error::ConnectionTimeout)??;
        let (response, connection) = send::exchange(&lane, transport, request, &timeouts).await?;
        let driver = async move {
            // The guest hears of a failure from the response's body. wasmtime would only log it for the operator.
            let _ = connection.await;
            drop(permit);
            Ok(())
        };
        Ok((response, Box::new(driver)))
    }

    /// The addresses of the URI's host to which a request may go.
    async fn resolve(&self, lane: &Lane, uri: &Uri) -> Result<Vec<SocketAddr>, Error> {
        let host = uri.host().unwrap_or_default();
        let authority = format!("{host}:{}", uri.port_u16().unwrap_or(usual_port(uri)));
        // A lookup cannot be stopped, so it keeps its permit even if the request ends first.
        let permit = lane.lookup_permit().await;
        let lookup = tokio::task::spawn_blocking(move || {
            let found = authority.to_socket_addrs();
            drop(permit);
            found
        });
        let found = lookup.await.map_err(|error| Error::InternalError(Some(error.to_string())))?;
        let found = found.map_err(Error::Connect)?;
        let addresses: Vec<_> = found.filter(|address| may_connect(&self.allowed, uri, *address)).collect();
        if addresses.is_empty() {
            let notice = format!(
                "a request to {host} was denied, since it resolves to a loopback or private address; \
                 the operator can add that address to the tenant's allow-list\n"
            );
            self.log.write(Stream::Host, notice.as_bytes());
            return Err(Error::DestinationIpProhibited);
        }
        Ok(addresses)
    }
}

impl WasiHttpHooks for Outbound {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _outcome: Driver,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Driver), Error>> + Send> {
        if !self.allowed.iter().any(|destination| destination.allows(request.uri())) {
            let authority = request.uri().authority().map_or("", Authority::as_str);
            let host = authority.rsplit('@').next().unwrap_or_default();
            let notice = format!(
                "a request to {host} was denied; the operator can add it to the tenant's allow-list\n"
            );
            self.log.write(Stream::Host, notice.as_bytes());
            return Box::new(async { Err(Error::HttpRequestDenied) });
        }
        let Some(lane) = Lane::current() else {
            return Box::new(async {
                Err(Error::InternalError(Some("the function runs in no lane".into())))
            });
        };
        // TLS and HTTP take processor time, which is the tenant's.
        Box::new(lane.spawn(self.clone().send(lane.clone(), request, Timeouts::of(options))))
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
    fn a_name_leads_to_a_private_address_only_if_an_entry_names_that() {
        for (entries, address, is_allowed) in [
            ("a.test", "1.2.3.4:80", true),
            ("a.test", "127.0.0.1:80", false),
            ("*.test", "[::ffff:10.0.0.5]:80", false),
            ("a.test 10.0.0.5", "10.0.0.5:80", true),
            ("a.test 10.0.0.5", "[::ffff:10.0.0.5]:80", true),
            ("a.test 10.0.0.5", "10.0.0.6:80", false),
            ("a.test 10.0.0.5:81", "10.0.0.5:80", false),
            ("a.test [fd00::5]", "[fd00::5]:80", true),
            ("a.test localhost", "[::1]:80", true),
            ("a.test localhost", "10.0.0.5:80", false),
        ] {
            let allowed: Vec<Destination> = entries.split(' ').map(|entry| entry.parse().unwrap()).collect();
            let may = may_connect(&allowed, &Uri::from_static("http://a.test/"), address.parse().unwrap());
            assert_eq!(may, is_allowed, "{entries}: {address}");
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
