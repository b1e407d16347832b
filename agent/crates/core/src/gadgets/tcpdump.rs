//! The description of `tcpdump`.

use std::net::IpAddr;

use ipnet::IpNet;

use super::bindsnoop::PORT_LIST;
use super::{Gadget, HOST, Scope};
use crate::event::network::{DST_ADDR, DST_PORT, IP_VERSION, PACKET_TYPE, SRC_ADDR, SRC_PORT, TCP_FLAGS};
use crate::messages::at_most;
use crate::parameters::{Kind, Parameter, accept_size, split_list};

/// The key of the parameter `port`.
pub const PORT: &str = "port";

/// The key of the parameter `protocol`.
pub const PROTOCOL: &str = "protocol";

/// The key of the parameter `snaplen`.
pub const SNAPLEN: &str = "snaplen";

/// How many addresses and networks `host` may name.
pub const MAX_HOSTS: usize = 8;

/// The protocols that have a name, and their numbers in an IP header.
pub const PROTOCOLS: [(&str, u8); 5] = [("TCP", 6), ("UDP", 17), ("ICMP", 1), ("ICMP", 58), ("SCTP", 132)];

crate::fields! {
    FIELDS:
    PACKET_TYPE, help("`OUTGOING`, or `HOST` for an incoming packet");
    PROTO: Text = "proto", "`TCP`, `UDP`, `ICMP` (of either version), `SCTP`, or another protocol's number", column(5), keyword();
    SRC_ADDR, help("The packet's source"), column(15);
    SRC_PORT, help("Its source port"), column(5);
    DST_ADDR, help("The packet's destination"), column(15);
    DST_PORT, help("Its destination port"), column(5);
    BYTES: Bytes = "bytes", "Its size, from the IP header on", column(6);
    TCP_FLAGS;
    IP_VERSION, help("4 or 6");
    DATA: Text = "data", "What was captured of it, in Base64", keyword();
}

/// One item of `host`.
pub fn network(text: &str) -> Option<IpNet> {
    let address = || text.trim_matches(['[', ']']).parse::<IpAddr>().ok().map(|it| it.to_canonical().into());
    text.parse().ok().or_else(address)
}

fn accept_hosts(value: &str) -> Result<String, String> {
    let networks: Vec<String> =
        split_list(value).map(|item| Some(network(item)?.to_string())).collect::<Option<_>>().ok_or("")?;
    at_most("addresses in host", networks.len(), MAX_HOSTS).map(|()| networks.join(","))
}

fn accept_protocols(value: &str) -> Result<String, String> {
    let known = |item: &str| PROTOCOLS.iter().find(|(name, _)| name.eq_ignore_ascii_case(item)).map(|(name, _)| *name);
    Ok(split_list(value).map(known).collect::<Option<Vec<&str>>>().ok_or("")?.join(","))
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "tcpdump",
    summary: "A pod's IP packets; `-o pcap` writes them for Wireshark.",
    notes: "A packet is captured if it passes each filter that is given. Here `host` is one of those, and not the common \
        parameter. [Requests](requests.md#packets) says which packets are seen.",
    scope: Scope::Pod,
    parameters: &[
        Parameter::new(PORT, PORT_LIST, "Only TCP and UDP from or to these ports"),
        Parameter::new(
            HOST,
            Kind::Custom { values: "up to 8 IP addresses or networks, joined by commas", accept: accept_hosts },
            "Only packets from or to these",
        ),
        Parameter::new(
            PROTOCOL,
            Kind::Custom { values: "tcp, udp, icmp or sctp, joined by commas", accept: accept_protocols },
            "Only these protocols",
        ),
        Parameter::new(
            SNAPLEN,
            Kind::Custom { values: "a size from 128 to 64Ki", accept: |value| accept_size(value, 128..=64 << 10) },
            "How much of each packet is captured",
        )
        .default("65536"),
    ],
    fields: FIELDS,
    has_stacks: false,
    ..Gadget::EVENTS
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gadgets::params;

    #[test]
    fn filters_are_read_as_people_type_them_and_host_does_not_mean_the_node() {
        let given = [("Host", " 10.0.0.1, [FD00::1] ,10.1.0.0/16"), ("protocol", "tcp, Icmp"), ("snaplen", "1 KiB")];
        let typed = params(&GADGET, &given).unwrap();
        let values = [HOST, PROTOCOL, SNAPLEN].map(|key| typed.text(key).unwrap());
        assert_eq!(values, ["10.0.0.1/32,fd00::1/128,10.1.0.0/16", "TCP,ICMP", "1024"]);
        assert!(!GADGET.query(&typed).unwrap().has_host);
        for wrong in [("host", "true"), ("host", "db.shop"), ("protocol", "http"), ("snaplen", "0")] {
            assert!(params(&GADGET, &[wrong]).unwrap_err().contains("expected"), "{wrong:?}");
        }
    }
}
