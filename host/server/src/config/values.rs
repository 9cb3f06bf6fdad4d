//! Values as flags, the configuration file and the admin API spell them.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

const MAX_COUNT: usize = 1 << 24;
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

pub fn size(text: &str) -> Result<u64, String> {
    let size = text.parse::<bytesize::ByteSize>().map(|size| size.as_u64());
    size.map_err(|_| "expected a size such as 512MiB or 4GiB".into())
}

pub fn time(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).ok().filter(|time| !time.is_zero() && *time <= YEAR);
    time.ok_or_else(|| "expected a time such as 500ms, 2s or 5m, above zero and of at most a year".into())
}

pub fn count(text: &str, least: usize) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| (least..=MAX_COUNT).contains(count));
    count.ok_or_else(|| format!("expected a whole number from {least} to {MAX_COUNT}"))
}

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

/// What one cell runs on: one of `run`'s devices, or several joined by `+`.
pub fn devices(text: &str) -> Result<String, String> {
    text.split('+').try_for_each(|one| one.parse::<warpbox_runtime::DeviceChoice>().map(drop))?;
    Ok(text.into())
}

pub fn destination(text: &str) -> Result<String, String> {
    warpbox_cell::Tenant::check_outbound(text).map(|()| text.into())
}
