//! The IP and transport headers of a packet, as far as a probe needs them to decide on it.
#![allow(dead_code, reason = "each probe uses a part")]

use tracelet_probes::records::network::{Ends, TCP, UDP, mapped};
use zerocopy::FromBytes;

const IPV6_HEADER_BYTES: u32 = 40;
const UDP_HEADER_BYTES: u32 = 8;
const FRAGMENT_OFFSET: u32 = 0x1fff;
/// Hop-by-hop options, routing and destination options, which share one layout.
const IPV6_EXTENSIONS: [u8; 3] = [0, 43, 60];

/// A packet from its IP header on.
pub trait Bytes: Copy {
    fn get<T: FromBytes>(self, offset: u32) -> Option<T>;
}

pub struct Headers {
    /// The source is `local`. The namespace is not filled.
    pub ends: Ends,
    pub protocol: u8,
    pub tcp_flags: u8,
    pub sequence: u32,
    pub payload_offset: u32,
}

/// `None` for anything but TCP and UDP.
#[inline(always)]
pub fn parse(packet: impl Bytes) -> Option<Headers> {
    let ip: [u32; 5] = packet.get(0)?;
    let first = u32::from_be(ip[0]) >> 24;
    let (local, remote, protocol, offset) = match first >> 4 {
        4 if u32::from_be(ip[1]) & FRAGMENT_OFFSET == 0 => {
            (mapped(ip[3]), mapped(ip[4]), (u32::from_be(ip[2]) >> 16) as u8, (first & 15) * 4)
        }
        6 => {
            let (protocol, offset) = skip_extensions(packet, (u32::from_be(ip[1]) >> 8) as u8)?;
            let [source, destination] = packet.get(8)?;
            (source, destination, protocol, offset)
        }
        _ => return None,
    };
    let (ports, sequence, tcp_flags, header_bytes) = match protocol {
        TCP => {
            let [ports, sequence, _, control]: [u32; 4] = packet.get(offset)?;
            let control = u32::from_be(control);
            (ports, u32::from_be(sequence), (control >> 16) as u8, (control >> 28) * 4)
        }
        UDP => (packet.get(offset)?, 0, 0, UDP_HEADER_BYTES),
        _ => return None,
    };
    let ports = u32::from_be(ports);
    let ends = Ends { local, remote, local_port: (ports >> 16) as u16, remote_port: ports as u16, namespace: 0 };
    Some(Headers { ends, protocol, tcp_flags, sequence, payload_offset: offset + header_bytes })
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
