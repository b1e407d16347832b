//! The TCP segments of what begins like a TLS ClientHello. The agent parses them.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use tracelet_probes::network::{PacketProbe, Slots, Traffic};
use tracelet_probes::records::network::{Address, HELLO_BYTES, PAYLOAD_BYTES, TCP};

const HANDSHAKE: u8 = 22;
const CLIENT_HELLO: u8 = 1;
/// The header of the message, and that of its first record.
const HEADER_BYTES: u32 = 9;
/// Room for the headers of further records.
const SLACK_BYTES: u32 = 80;

#[repr(C)]
struct Flow {
    cgroup: u64,
    peer: Address,
    ports: [u16; 2],
    outgoing: u32,
}

#[map]
static SLOTS: Slots<PAYLOAD_BYTES> = Slots::new();
/// The sequence number and the length of each hello that did not fit its first segment.
#[map]
static SPLIT: LruHashMap<Flow, [u32; 2]> = LruHashMap::with_max_entries(2048, 0);

tracelet_probes::packet_programs!(Hellos);

struct Hellos;

impl PacketProbe for Hellos {
    #[inline(always)]
    fn inspect(traffic: &Traffic) -> Option<()> {
        let (headers, len): (_, u32) = (&traffic.headers, traffic.payload_len());
        if headers.protocol != TCP || len == 0 {
            return None;
        }
        let (peer, ports) = (headers.ends.remote, [headers.ends.local_port, headers.ends.remote_port]);
        let flow = Flow { cgroup: traffic.origin.cgroup, peer, ports, outgoing: traffic.outgoing.into() };
        // A record's type, version and length, then its message's type and length. The top byte of the last tells a
        // hello from an encrypted handshake message that starts with 1 by chance.
        if let Some([HANDSHAKE, 3, 0..=4, _, _, CLIENT_HELLO, 0, high, low]) = traffic.payload_start::<[u8; 9]>() {
            let whole: u32 = HEADER_BYTES + (u32::from(high) << 8 | u32::from(low));
            if len < whole {
                let extent: [u32; 2] = [headers.sequence, (whole + SLACK_BYTES).min(HELLO_BYTES)];
                // Without the entry, the agent counts the hello as incomplete.
                let _ = SPLIT.insert(&flow, extent, BPF_ANY.into());
            }
        } else {
            // SAFETY: copied at once.
            let [start, len]: [u32; 2] = *unsafe { SPLIT.get(&flow) }?;
            (headers.sequence.wrapping_sub(start) < len).then_some(())?;
        }
        traffic.submit(traffic.origin, &SLOTS);
        Some(())
    }
}
