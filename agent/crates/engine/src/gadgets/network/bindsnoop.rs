use tracelet_core::event::Event;
use tracelet_core::event::common::PID;
use tracelet_core::event::json::Word;
use tracelet_core::event::network::NETWORK_NAMESPACE;
use tracelet_core::gadgets::bindsnoop::{
    ADDR, GADGET, IF, IFINDEX, IGNORE_ERRORS, ONLY_PID, OPTS, PORT, PORTS, PROTO, RET,
};
use tracelet_core::parameters::Params;
use tracelet_core::text::until_nul;
use tracelet_records::network::{Bind, BindSettings};
use zerocopy::FromBytes as _;

use super::endpoint::{address, port_bits};
use crate::gadgets::decode::write_process;
use crate::kernel::{Hook, Probe};
use crate::probe_object;
use crate::tracer::{Implementation, Testable, plain_events};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("bindsnoop"),
    hooks: &[Hook::new("bound4", &["inet_bind"]), Hook::new("bound6", &["inet6_bind"]).optional()],
    decode: Some(&decode),
    testable: Testable {
        numbers: &[RET.field(), PORT.field()],
        addresses: &[ADDR.field()],
        process: Some(PID.field()),
        ..Testable::NOTHING
    },
    handler: &|_| Ok(plain_events(configure)),
    ..Implementation::of(&GADGET)
};

fn configure(probe: &mut Probe, params: &Params) -> anyhow::Result<()> {
    let has_ports: bool = params.list(PORTS).next().is_some();
    let hidden_ports = port_bits(params.list(PORTS)).map(|byte| if has_ports { !byte } else { 0 });
    let ignore_errors = params.flag(IGNORE_ERRORS).into();
    probe.write_settings(BindSettings { pid: params.number(ONLY_PID), ignore_errors, hidden_ports })
}

fn decode(record: &[u8], event: &mut Event<'_>) -> Option<()> {
    let bind = Bind::read_from_bytes(record).ok()?;
    let mut options = *b"rRNTF";
    for (letter, _) in options.iter_mut().zip(bind.options).filter(|(_, set)| *set == 0) {
        *letter = b'.';
    }
    write_process(&bind.header, &bind.process, event);
    event
        .put(PROTO, Word(protocol_name(bind.protocol)))
        .put(ADDR, address(bind.ends.local))
        .put(PORT, bind.ends.local_port)
        .put(OPTS, &options[..])
        .put_some(IF, until_nul(&bind.device_name))
        .put_some(IFINDEX, bind.device_index)
        .put(RET, bind.result)
        .put_some(NETWORK_NAMESPACE, bind.ends.namespace);
    Some(())
}

fn protocol_name(protocol: u16) -> &'static str {
    match protocol {
        0 => "IP",
        1 => "ICMP",
        2 => "IGMP",
        4 => "IPIP",
        6 => "TCP",
        8 => "EGP",
        12 => "PUP",
        17 => "UDP",
        22 => "IDP",
        29 => "TP",
        33 => "DCCP",
        41 => "IPV6",
        46 => "RSVP",
        47 => "GRE",
        50 => "ESP",
        51 => "AH",
        58 => "ICMPV6",
        92 => "MTP",
        94 => "BEETPH",
        98 => "ENCAP",
        103 => "PIM",
        108 => "COMP",
        132 => "SCTP",
        136 => "UDPLITE",
        137 => "MPLS",
        143 => "ETHERNET",
        255 => "RAW",
        262 => "MPTCP",
        _ => "UNKNOWN",
    }
}
