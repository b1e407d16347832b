//! The ends of a socket, as events show them.

use std::net::{IpAddr, Ipv6Addr};

use tracelet_core::event::Event;
use tracelet_core::event::network::{
    DST, DST_ADDR, DST_PORT, DST_VERSION, IP_VERSION, NETWORK_NAMESPACE, SRC, SRC_ADDR, SRC_PORT, SRC_VERSION,
};
use tracelet_records::network::{Address, Ends, mapped};

/// A probe's address, which holds an IPv4 one in its IPv6-mapped form.
pub fn address(words: Address) -> IpAddr {
    let bytes: [u8; 16] = zerocopy::transmute!(words);
    Ipv6Addr::from(bytes).to_canonical()
}

/// The reverse of [`address`].
pub fn words(address: IpAddr) -> Address {
    match address {
        IpAddr::V4(address) => mapped(address.to_bits().to_be()),
        IpAddr::V6(address) => zerocopy::transmute!(address.octets()),
    }
}

/// A bit for each port, which is set for these.
pub(crate) fn port_bits<'a>(ports: impl Iterator<Item = &'a str>) -> [u8; 8192] {
    let mut bits: [u8; 8192] = [0; _];
    for port in ports.filter_map(|port| port.parse::<u16>().ok()) {
        bits[usize::from(port / 8)] |= 1 << (port % 8);
    }
    bits
}

/// 4 or 6.
pub fn version(address: IpAddr) -> u8 {
    if address.is_ipv4() { 4 } else { 6 }
}

/// Writes `ipversion`, `src` (the local end), `dst` and `netnsid`.
pub fn write_ends(ends: &Ends, event: &mut Event<'_>) {
    event.put(IP_VERSION, version(address(ends.local)));
    for (group, address_key, version_key, port_key, words, port) in [
        (SRC, SRC_ADDR, SRC_VERSION, SRC_PORT, ends.local, ends.local_port),
        (DST, DST_ADDR, DST_VERSION, DST_PORT, ends.remote, ends.remote_port),
    ] {
        let address: IpAddr = address(words);
        event.group(group, |end| {
            end.put(address_key, address).put(version_key, version(address)).put(port_key, port);
        });
    }
    event.put_some(NETWORK_NAMESPACE, ends.namespace);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_of_both_versions_survive_the_probes_form() {
        for text in ["10.1.2.3", "0.0.0.0", "fd00::1", "::", "::1"] {
            assert_eq!(address(words(text.parse().unwrap())).to_string(), text);
        }
    }
}
