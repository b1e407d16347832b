use tracelet_records::network::{Bind, BindSettings};
use zerocopy::FromBytes as _;

use super::endpoint::{self, address};
use crate::gadgets::decode::{self, write_process};
use crate::gadgets::parameters::{Kind, Refusal, split_list};
use crate::gadgets::{Field, Gadget, Parameter, Params, plain_events};
use crate::kernel::{Hook, Probe};
use crate::output::json::{Object, Word};
use crate::probe_object;
use crate::text::{quoted, until_nul};

const PID: &str = "pid";
const PORTS: &str = "ports";
const IGNORE_ERRORS: &str = "ignore_errors";

pub static GADGET: Gadget = Gadget {
    name: "bindsnoop",
    summary: "IPv4 and IPv6 sockets as they are bound, failed attempts included.",
    notes: "A bind to port 0 shows the port that the kernel chose. A failed bind shows the address and port that \
        were asked for.",
    parameters: &[
        Parameter::new(PID, Kind::Integer { min: 0, max: i32::MAX as i64 }, "Only this process; 0 stands for all")
            .default("0")
            .refusal(Refusal::Named("PID")),
        Parameter::new(
            PORTS,
            Kind::Custom { values: "ports from 0 to 65535, joined by commas", accept: accept_ports },
            "Only these ports",
        ),
        Parameter::flag(IGNORE_ERRORS, "Leave out failed binds").refusal(Refusal::Named("ignore")),
    ],
    fields: &[
        decode::PID,
        decode::COMM,
        Field::new("proto", "Such as `TCP` or `UDP`").column(5),
        Field::new("addr", "Local address").column(15),
        Field::new("port", "Local port").column(5),
        Field::new(
            "opts",
            "`rRNTF`, with `.` for each that is off: reuse port, reuse address, bind without port, transparent, free bind",
        )
        .column(5),
        Field::new("if", "The device that the socket is bound to, if any").column(6),
        Field::new("ret", "0, or a negative errno").column(4),
        Field::new("ifindex", "That device's index"),
        decode::TID,
        decode::UID,
        decode::GID,
        decode::MOUNT_NAMESPACE,
        endpoint::NETWORK_NAMESPACE,
    ],
    object: probe_object!("bindsnoop"),
    hooks: &[Hook::new("bound4", &["inet_bind"]), Hook::new("bound6", &["inet6_bind"]).optional()],
    format: Some(format),
    recorder: |_| Ok(plain_events(configure)),
    ..Gadget::EVENTS
};

fn accept_ports(value: &str) -> Result<String, String> {
    let accept = |item: &str| match item.parse::<u16>() {
        Ok(port) => Ok(port.to_string()),
        Err(_) => Err(format!("{} is not valid for port", quoted(item))),
    };
    Ok(split_list(value).map(accept).collect::<Result<Vec<_>, _>>()?.join(","))
}

fn configure(probe: &mut Probe, params: &Params) -> anyhow::Result<()> {
    let ports: Vec<u16> = params.list(PORTS).filter_map(|port| port.parse().ok()).collect();
    let mut hidden_ports = [if ports.is_empty() { 0 } else { u8::MAX }; _];
    for port in ports {
        if let Some(byte) = hidden_ports.get_mut(usize::from(port / 8)) {
            *byte &= !(1 << (port % 8));
        }
    }
    let ignore_errors = params.flag(IGNORE_ERRORS).into();
    probe.write_settings(BindSettings { pid: params.number(PID), ignore_errors, hidden_ports })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invalid_values_get_the_trace_apis_messages() {
        let error = |key: &str, value: &str| GADGET.parse_parameters(Some(&[(key.into(), value.into())].into()));
        assert_eq!(error("ports", "80, 65536").unwrap_err(), r#""65536" is not valid for port"#);
        assert_eq!(error("pid", "x").unwrap_err(), r#""x" is not valid for PID"#);
        assert_eq!(error("ignore_errors", "maybe").unwrap_err(), r#""maybe" is not valid for ignore"#);
    }
}
