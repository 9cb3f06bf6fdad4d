//! Which addresses are on the public internet, by IANA's registries of special-purpose addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// False for an address that may lead to this machine, to its network or to its cloud's own services.
pub(super) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_special = matches!(
        address.octets(),
        // "This network", which Linux takes for this machine.
        [0, ..]
            // Behind a carrier's NAT, and in many clouds and VPNs.
            | [100, 64..=127, ..]
            // Azure's platform services, which are in no registry.
            | [168, 63, 129, 16]
            // Protocol assignments, and 6to4 relays.
            | [192, 0, 0, _]
            | [192, 88, 99, _]
            // Benchmarking.
            | [198, 18..=19, ..]
            // Multicast, reserved and broadcast.
            | [224..=255, ..]
    );
    !(is_special
        || address.is_loopback()
        || address.is_private()
        || address.is_link_local()
        || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let embedded = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they hold.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => is_public_v4(embedded(high, low)),
        // Protocol assignments, Teredo among them, and documentation.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => false,
        // Global unicast. Loopback, unique local, link-local and multicast all lie outside it.
        [0x2000..=0x3fff, ..] => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_private_address_is_public() {
        let private = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.127.255.255 127.0.0.1 127.9.9.9 169.254.1.1 \
            172.16.0.1 172.31.255.255 192.0.0.1 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255";
        let public = "1.2.3.4 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255";
        for (list, expected) in [(private, false), (public, true)] {
            for text in list.split_whitespace() {
                let bits = text.parse::<Ipv4Addr>().unwrap().to_bits();
                let by_6to4 = format!("2002:{:x}:{:x}::1", bits >> 16, bits & 0xffff);
                for spelling in [text.into(), format!("::ffff:{text}"), format!("64:ff9b::{text}"), by_6to4] {
                    assert_eq!(is_public(spelling.parse().unwrap()), expected, "{spelling}");
                }
            }
        }
        for text in
            ":: ::1 ::10.0.0.1 64:ff9b:1::1 2001::1 2001:db8::1 fc00::1 fd00::1 fe80::1 fec0::1 ff02::1"
                .split(' ')
        {
            assert!(!is_public(text.parse().unwrap()), "{text}");
        }
        assert!(is_public("2600::1".parse().unwrap()));
    }
}
