//! The fields that the network gadgets share.

use super::Field;

pub const IP_VERSION: Field = Field::new("ipversion", "4 or 6; 4 also for IPv4 traffic of an IPv6 socket");

pub const SRC_ADDR: Field = Field::new("src.addr", "Local address").column(15);

pub const SRC_PORT: Field = Field::new("src.port", "Local port").column(5);

pub const DST_ADDR: Field = Field::new("dst.addr", "Remote address").column(15);

pub const DST_PORT: Field = Field::new("dst.port", "Remote port").column(5);

pub const NETWORK_NAMESPACE: Field = Field::new("netnsid", "Inode number of the network namespace");

pub const PACKET_TYPE: Field =
    Field::new("pktType", "`OUTGOING`, or for an incoming packet `HOST`, `BROADCAST` or `MULTICAST`").column(8);

pub const TCP_FLAGS: Field = Field::new("tcpflags", "The segment's flags, such as `SYN` and `ACK`").column(11);
