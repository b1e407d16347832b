use tracelet_records::network::Retransmission;
use zerocopy::FromBytes as _;

use super::endpoint::{self, write_ends};
use super::tcp;
use crate::gadgets::{Field, Gadget, Scope};
use crate::kernel::Hook;
use crate::output::json::Object;
use crate::probe_object;

pub static GADGET: Gadget = Gadget {
    name: "tcpretrans",
    summary: "TCP segments that are sent again, SYNs and SYN-ACKs included.",
    notes: "The kernel does this with no process involved, so events name the container that created the socket. \
        `tcpflags` are those that the segment was queued with.",
    scope: Scope::Pod,
    fields: &[
        endpoint::SRC_ADDR,
        endpoint::SRC_PORT,
        endpoint::DST_ADDR,
        endpoint::DST_PORT,
        Field::new("state", "The connection's state, such as `SYN_SENT` or `ESTABLISHED`").column(11),
        tcp::FLAGS,
        Field::new("bytes", "The size of the segment's payload").column(5),
        endpoint::IP_VERSION,
        endpoint::NETWORK_NAMESPACE,
    ],
    object: probe_object!("tcpretrans"),
    hooks: &[
        Hook::new("segment_resent", &["tcp_retransmit_skb"]),
        Hook::new("synack_resent", &["tcp_retransmit_synack"]),
    ],
    format: Some(format),
    ..Gadget::EVENTS
};

fn format(record: &[u8], object: &mut Object<'_>) -> Option<()> {
    let segment = Retransmission::read_from_bytes(record).ok()?;
    write_ends(&segment.ends, object);
    object.put("state", tcp::state_name(segment.state.into())).put("bytes", segment.bytes);
    tcp::write_flags(segment.tcp_flags, object);
    Some(())
}
