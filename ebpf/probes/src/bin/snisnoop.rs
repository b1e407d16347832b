//! TCP segments that begin like a TLS ClientHello. The agent parses them.
#![no_std]
#![no_main]

#[path = "../network/owners.rs"]
mod owners;
#[path = "../network/socket.rs"]
mod socket;
#[path = "../network/traffic.rs"]
mod traffic;

use aya_ebpf::macros::map;
use tracelet_probes::records::network::{PAYLOAD_BYTES, TCP};
use tracelet_probes::select::Origin;
use traffic::{Slots, Traffic};

const HANDSHAKE: u8 = 22;
const CLIENT_HELLO: u8 = 1;

tracelet_probes::saved_arguments!();

#[map]
static SLOTS: Slots<PAYLOAD_BYTES> = Slots::new();

#[inline(always)]
fn inspect(traffic: &Traffic) -> Option<()> {
    if traffic.headers.protocol != TCP {
        return None;
    }
    // A record's type, version and length, then its message's type and the top byte of that one's length.
    // The last tells a hello from an encrypted handshake message that starts with 1 by chance.
    let start: [u8; 7] = traffic.payload_start()?;
    matches!(start, [HANDSHAKE, 3, 0..=4, _, _, CLIENT_HELLO, 0]).then(|| traffic.submit(&SLOTS))
}

#[inline(always)]
fn follows(_local_port: u16, _remote_port: u16) -> bool {
    true
}

#[inline(always)]
fn owner_noted(_: Origin, _slot: u32) {}
