//! The IP and transport headers of a packet, as far as a probe needs them to decide on it.
//!
//! It runs in probes, and is here so that tests can run it too.

use zerocopy::FromBytes;

use crate::network::{Address, Ends, TCP, UDP, mapped};

const IPV6_HEADER_BYTES: u32 = 40;
const UDP_HEADER_BYTES: u32 = 8;
const FRAGMENT_OFFSET: u32 = 0x1fff;
/// Hop-by-hop options, routing and destination options, which share one layout.
const IPV6_EXTENSIONS: [u8; 3] = [0, 43, 60];

/// A packet from its IP header on.
pub trait Bytes: Copy {
    fn get<T: FromBytes>(self, offset: u32) -> Option<T>;
}

impl Bytes for &[u8] {
    fn get<T: FromBytes>(self, offset: u32) -> Option<T> {
        T::read_from_prefix(self.split_at_checked(offset as usize)?.1).ok().map(|(value, _)| value)
    }
}

pub struct Headers {
    /// The source is `local`. The namespace is not filled.
    pub ends: Ends,
    pub protocol: u8,
    pub tcp_flags: u8,
    pub sequence: u32,
    pub acknowledged: u32,
    pub payload_offset: u32,
}

/// What the IP header says.
pub struct Datagram {
    pub source: Address,
    pub destination: Address,
    pub protocol: u8,
    /// Where the protocol's own header is. Only the first fragment has one.
    pub offset: Option<u32>,
}

#[inline(always)]
pub fn datagram(packet: impl Bytes) -> Option<Datagram> {
    let ip: [u32; 5] = packet.get(0)?;
    let first = u32::from_be(ip[0]) >> 24;
    match first >> 4 {
        4 => Some(Datagram {
            source: mapped(ip[3]),
            destination: mapped(ip[4]),
            protocol: (u32::from_be(ip[2]) >> 16) as u8,
            offset: (u32::from_be(ip[1]) & FRAGMENT_OFFSET == 0).then_some((first & 15) * 4),
        }),
        6 => {
            let (protocol, offset) = skip_extensions(packet, (u32::from_be(ip[1]) >> 8) as u8)?;
            let [source, destination] = packet.get(8)?;
            Some(Datagram { source, destination, protocol, offset: Some(offset) })
        }
        _ => None,
    }
}

/// `None` for anything but TCP and UDP.
#[inline(always)]
pub fn parse(packet: impl Bytes) -> Option<Headers> {
    let Datagram { source: local, destination: remote, protocol, offset } = datagram(packet)?;
    let offset: u32 = offset?;
    let (ports, [sequence, acknowledged], tcp_flags, header_bytes) = match protocol {
        TCP => {
            let [ports, sequence, acknowledged, control]: [u32; 4] = packet.get(offset)?;
            let control = u32::from_be(control);
            (ports, [u32::from_be(sequence), u32::from_be(acknowledged)], (control >> 16) as u8, (control >> 28) * 4)
        }
        UDP => (packet.get(offset)?, [0; 2], 0, UDP_HEADER_BYTES),
        _ => return None,
    };
    let ports = u32::from_be(ports);
    let ends = Ends { local, remote, local_port: (ports >> 16) as u16, remote_port: ports as u16, namespace: 0 };
    Some(Headers { ends, protocol, tcp_flags, sequence, acknowledged, payload_offset: offset + header_bytes })
}

#[inline(always)]
#[expect(clippy::manual_contains, reason = "`contains` on bytes calls `memchr`")]
fn skip_extensions(packet: impl Bytes, mut protocol: u8) -> Option<(u8, u32)> {
    let mut offset = IPV6_HEADER_BYTES;
    for _ in 0..IPV6_EXTENSIONS.len() {
        if !IPV6_EXTENSIONS.iter().any(|&extension| extension == protocol) {
            break;
        }
        let [next, length]: [u8; 2] = packet.get(offset)?;
        (protocol, offset) = (next, offset + (u32::from(length) + 1) * 8);
    }
    Some((protocol, offset))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TCP_HEADER: [u8; 20] = [0x30, 0x39, 0, 80, 0, 0, 1, 2, 0, 0, 0, 0, 0x80, 0x12, 0, 0, 0, 0, 0, 0];

    /// With one word of options.
    fn ipv4(fragment_offset: u8) -> [u8; 44] {
        let mut packet = [0; 44];
        packet[..20].copy_from_slice(&[
            0x46,
            0,
            0,
            44,
            0,
            0,
            0,
            fragment_offset,
            64,
            TCP,
            0,
            0,
            10,
            0,
            0,
            1,
            10,
            0,
            0,
            2,
        ]);
        packet[24..].copy_from_slice(&TCP_HEADER);
        packet
    }

    #[test]
    fn options_of_ip_and_tcp_move_the_payload() {
        let Headers { ends, protocol, tcp_flags, sequence, payload_offset, .. } = parse(&ipv4(0)[..]).unwrap();
        assert_eq!((ends.local_port, ends.remote_port), (12_345, 80));
        assert_eq!(ends.remote, mapped(u32::from_ne_bytes([10, 0, 0, 2])));
        assert_eq!((protocol, tcp_flags, sequence, payload_offset), (TCP, 0x12, 258, 24 + 32));
    }

    #[test]
    fn a_later_fragment_and_a_cut_header_have_no_ports() {
        assert!(parse(&ipv4(1)[..]).is_none());
        assert!((0..40).all(|cut| parse(&ipv4(0)[..cut]).is_none()));
    }

    #[test]
    fn extension_headers_of_ipv6_are_skipped() {
        let mut packet = [0; 64];
        (packet[0], packet[6]) = (0x60, 60);
        packet[40..42].copy_from_slice(&[UDP, 1]);
        packet[56..60].copy_from_slice(&[0, 53, 0, 54]);
        let Headers { ends, protocol, payload_offset, .. } = parse(&packet[..]).unwrap();
        assert_eq!((ends.local_port, ends.remote_port, protocol, payload_offset), (53, 54, UDP, 64));
    }
}
