use tracelet_core::event::Event;
use tracelet_core::event::network::{DST_ADDR, DST_PORT, SRC_ADDR, SRC_PORT};
use tracelet_core::gadgets::tcpretrans::{BYTES, GADGET, STATE};
use tracelet_records::network::Retransmission;
use zerocopy::FromBytes as _;

use super::endpoint::write_ends;
use super::tcp;
use crate::kernel::Hook;
use crate::probe_object;
use crate::tracer::{Implementation, Testable};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("tcpretrans"),
    hooks: &[
        Hook::new("segment_resent", &["tcp_retransmit_skb"]),
        Hook::new("synack_resent", &["tcp_retransmit_synack"]),
    ],
    decode: Some(&decode),
    testable: Testable {
        numbers: &[SRC_PORT.field(), DST_PORT.field(), BYTES.field()],
        addresses: &[SRC_ADDR.field(), DST_ADDR.field()],
        ..Testable::NOTHING
    },
    ..Implementation::of(&GADGET)
};

fn decode(record: &[u8], event: &mut Event<'_>) -> Option<()> {
    let segment = Retransmission::read_from_bytes(record).ok()?;
    write_ends(&segment.ends, event);
    event.put(STATE, tcp::state_name(segment.state.into())).put(BYTES, segment.bytes);
    tcp::write_flags(segment.tcp_flags, event);
    Some(())
}
