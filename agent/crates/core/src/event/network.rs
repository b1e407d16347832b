//! The fields that the network gadgets share.

crate::fields! {
    pub FIELDS:
    IP_VERSION: Integer = "ipversion", "4 or 6; 4 also for IPv4 traffic of an IPv6 socket";
    SRC_ADDR: Address = "src"."addr", "Local address", column(15);
    SRC_PORT: Integer = "src"."port", "Local port", column(5);
    DST_ADDR: Address = "dst"."addr", "Remote address", column(15);
    DST_PORT: Integer = "dst"."port", "Remote port", column(5);
    NETWORK_NAMESPACE: Integer = "netnsid", "Inode number of the network namespace";
    PACKET_TYPE: Text = "pktType",
        "`OUTGOING`, or for an incoming packet `HOST`, `BROADCAST` or `MULTICAST`", column(8), keyword();
    TCP_FLAGS: List = "tcpflags", "The segment's flags, such as `SYN` and `ACK`", column(11), keyword();
    SRC: Group = "src", "The local end, or a packet's source";
    DST: Group = "dst", "The remote end, or a packet's destination";
    SRC_VERSION: Integer = "src"."version", "4 or 6";
    DST_VERSION: Integer = "dst"."version", "4 or 6";
}
