//! TCP segments that begin like a TLS ClientHello. The agent parses them.
#![no_std]
#![no_main]

use aya_ebpf::macros::map;
use tracelet_probes::records::network::{PAYLOAD_BYTES, TCP};

use tracelet_probes::network::{PacketProbe, Slots, Traffic};

const HANDSHAKE: u8 = 22;
const CLIENT_HELLO: u8 = 1;

#[map]
static SLOTS: Slots<PAYLOAD_BYTES> = Slots::new();

tracelet_probes::packet_programs!(Hellos);

struct Hellos;

impl PacketProbe for Hellos {
    #[inline(always)]
    fn inspect(traffic: &Traffic) -> Option<()> {
        if traffic.headers.protocol != TCP {
            return None;
        }
        // A record's type, version and length, then its message's type and the top byte of that one's length.
        // The last tells a hello from an encrypted handshake message that starts with 1 by chance.
        let start: [u8; 7] = traffic.payload_start()?;
        matches!(start, [HANDSHAKE, 3, 0..=4, _, _, CLIENT_HELLO, 0]).then(|| traffic.submit(traffic.origin, &SLOTS))
    }
}
