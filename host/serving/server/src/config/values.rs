//! Values as flags, the configuration file and the admin API spell them.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

use ipnet::IpNet;
pub use warpbox_cell::values::{count, size, size_within, time};

/// A port alone is on loopback.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let first = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    first.ok_or_else(|| {
        "expected an address such as 127.0.0.1:8080, 0.0.0.0:443 or [::1]:8080, or a port".into()
    })
}

/// An address, or a range of them.
pub fn network(text: &str) -> Result<IpNet, String> {
    let text = text.trim();
    let alone = text.parse::<IpAddr>().map(|address| address.to_canonical().into());
    alone
        .or_else(|_| text.parse())
        .map_err(|_| "expected an address such as 127.0.0.1 or ::1, or a range such as 10.0.0.0/8".into())
}

/// In lower case, and without the `*.` of a DNS record or a final dot.
pub fn domain(text: &str) -> Result<String, String> {
    let name = text.trim().trim_start_matches("*.").trim_matches('.').to_ascii_lowercase();
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let is_address = name.rsplit('.').next().is_some_and(|last| last.parse::<u64>().is_ok());
    if is_address || !name.split('.').all(is_label) {
        return Err("expected a domain such as fn.example.com, in ASCII, with no scheme, port or path".into());
    }
    Ok(name)
}

/// What one cell runs on: one of `run`'s devices, or several joined by `+`.
pub fn devices(text: &str) -> Result<String, String> {
    text.split('+').try_for_each(|one| one.parse::<warpbox_runtime::DeviceChoice>().map(drop))?;
    Ok(text.into())
}

pub fn destination(text: &str) -> Result<String, String> {
    warpbox_cell::Tenant::check_outbound(text).map(|()| text.into())
}
