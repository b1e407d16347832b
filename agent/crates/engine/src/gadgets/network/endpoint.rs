//! The ends of a socket, as events show them.

use std::net::{IpAddr, Ipv6Addr};

use tracelet_core::event::json::Object;
use tracelet_records::network::{Address, Ends, mapped};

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

pub fn version(address: IpAddr) -> u8 {
    if address.is_ipv4() { 4 } else { 6 }
}

/// Writes `ipversion`, `src` (the local end), `dst` and `netnsid`.
pub fn write_ends(ends: &Ends, object: &mut Object<'_>) {
    object.put("ipversion", version(address(ends.local)));
    for (key, words, port) in [("src", ends.local, ends.local_port), ("dst", ends.remote, ends.remote_port)] {
        let address = address(words);
        object.object(key, |end| {
            end.put("addr", address).put("version", version(address)).put("port", port);
        });
    }
    object.put_some("netnsid", ends.namespace);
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
