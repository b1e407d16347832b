use tracelet_core::event::json::Object;
use tracelet_core::gadgets::tcpretrans::GADGET;
use tracelet_records::network::Retransmission;
use zerocopy::FromBytes as _;

use super::endpoint::write_ends;
use super::tcp;
use crate::kernel::Hook;
use crate::probe_object;
use crate::tracer::Implementation;

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("tcpretrans"),
    hooks: &[
        Hook::new("segment_resent", &["tcp_retransmit_skb"]),
        Hook::new("synack_resent", &["tcp_retransmit_synack"]),
    ],
    format: Some(format),
    ..Implementation::of(&GADGET)
};

fn format(record: &[u8], object: &mut Object<'_>) -> Option<()> {
    let segment = Retransmission::read_from_bytes(record).ok()?;
    write_ends(&segment.ends, object);
    object.put("state", tcp::state_name(segment.state.into())).put("bytes", segment.bytes);
    tcp::write_flags(segment.tcp_flags, object);
    Some(())
}
