//! Packets as a pod may send them: through the probes' header parser, and as DNS and TLS.

use std::sync::Arc;

use tracelet_records::headers;
use tracelet_records::network::{DNS_PORT, Ends, PACKET_HOST, PACKET_OUTGOING, Packet, TCP, UDP};
use zerocopy::{FromZeros as _, IntoBytes as _};

use super::{assert_sound, input, pick, roomy_output};
use crate::gadgets::network::{dns, snisnoop};
use crate::output::Source;
use crate::tracer::Handler;

/// Its kind, how far its sequence number is off, how much of it was not captured, and the rest.
type Segment<'a> = (u8, i8, u8, &'a [u8]);

/// Reads `data` as packets.
pub fn check(data: &[u8]) {
    check_headers(data);
    let Some(segments) = input::<Vec<Segment<'_>>>(data) else { return };
    feed(&mut dns::Dns::default(), &segments);
    feed(&mut snisnoop::Hellos::default(), &segments);
}

fn check_headers(packet: &[u8]) {
    let Some(found) = headers::parse(packet) else { return };
    let ports = [found.ends.local_port, found.ends.remote_port].map(u16::to_be_bytes).concat();
    assert!([TCP, UDP].contains(&found.protocol) && [4, 6].contains(&(packet[0] >> 4)));
    assert!(packet.windows(4).any(|window| window == ports));
}

fn feed(handler: &mut dyn Handler, segments: &[Segment<'_>]) {
    let (source, mut output, mut next) = (Source::new(Arc::default()), roomy_output(), u32::MAX - 40);
    for &(kind, offset, uncaptured, payload) in segments {
        let packet = Packet {
            // 0 marks the record that has a process's paths.
            protocol: pick(&[UDP, TCP, TCP, 0], kind),
            packet_type: pick(&[PACKET_OUTGOING, PACKET_HOST], kind >> 2),
            ends: Ends { local_port: (kind >> 6).into(), remote_port: DNS_PORT, ..Ends::default() },
            sequence: next.wrapping_add_signed(offset.into()),
            length: payload.len() as u32 + u32::from(uncaptured),
            ..Packet::new_zeroed()
        };
        next = packet.sequence.wrapping_add(packet.length);
        handler.record(&source, &packet.header, &[packet.as_bytes(), payload].concat(), &mut output);
    }
    assert_sound(&output.report());
}
