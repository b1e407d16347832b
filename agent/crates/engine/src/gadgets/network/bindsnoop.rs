use tracelet_core::event::json::{Object, Word};
use tracelet_core::gadgets::bindsnoop::{GADGET, IGNORE_ERRORS, ONLY_PID, PORTS};
use tracelet_core::parameters::Params;
use tracelet_core::text::until_nul;
use tracelet_records::network::{Bind, BindSettings};
use zerocopy::FromBytes as _;

use super::endpoint::address;
use crate::gadgets::decode::write_process;
use crate::kernel::{Hook, Probe};
use crate::probe_object;
use crate::tracer::{Implementation, plain_events};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("bindsnoop"),
    hooks: &[Hook::new("bound4", &["inet_bind"]), Hook::new("bound6", &["inet6_bind"]).optional()],
    format: Some(format),
    handler: &|_| Ok(plain_events(configure)),
    ..Implementation::of(&GADGET)
};

fn configure(probe: &mut Probe, params: &Params) -> anyhow::Result<()> {
    let ports: Vec<u16> = params.list(PORTS).filter_map(|port| port.parse().ok()).collect();
    let mut hidden_ports = [if ports.is_empty() { 0 } else { u8::MAX }; _];
    for port in ports {
        if let Some(byte) = hidden_ports.get_mut(usize::from(port / 8)) {
            *byte &= !(1 << (port % 8));
        }
    }
    let ignore_errors = params.flag(IGNORE_ERRORS).into();
    probe.write_settings(BindSettings { pid: params.number(ONLY_PID), ignore_errors, hidden_ports })
}

fn format(record: &[u8], object: &mut Object<'_>) -> Option<()> {
    let bind = Bind::read_from_bytes(record).ok()?;
    let mut options = *b"rRNTF";
    for (letter, _) in options.iter_mut().zip(bind.options).filter(|(_, set)| *set == 0) {
        *letter = b'.';
    }
    write_process(&bind.header, &bind.process, object);
    object
        .put("proto", Word(protocol_name(bind.protocol)))
        .put("addr", address(bind.ends.local))
        .put("port", bind.ends.local_port)
        .put("opts", &options[..])
        .put_some("if", until_nul(&bind.device_name))
        .put_some("ifindex", bind.device_index)
        .put("ret", bind.result)
        .put_some("netnsid", bind.ends.namespace);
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
