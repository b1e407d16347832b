//! The description of `dns`.

use std::time::Duration;

use super::bindsnoop::PORT_LIST;
use super::{Gadget, PATHS, Scope};
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};
use crate::event::network::{NETWORK_NAMESPACE, PACKET_TYPE};
use crate::parameters::{Kind, Parameter, accept_duration};

/// The key of the parameter `timeout`.
pub const TIMEOUT: &str = "timeout";

/// The key of the parameter `ports`.
pub const PORTS: &str = "ports";

/// In the order of their numbers, each with its mnemonic after `|`.
pub const RESPONSE_CODES: &[&str] = &[
    "No Error|NOERROR",
    "Format Error|FORMERR",
    "Server Failure|SERVFAIL",
    "Non-Existent Domain|NXDOMAIN",
    "Not Implemented|NOTIMP",
    "Query Refused|REFUSED",
    "Name Exists|YXDOMAIN",
    "RR Set Exists|YXRRSET",
    "RR Set Does Not Exist|NXRRSET",
    "Not Authoritative|NOTAUTH",
    "Not In Zone|NOTZONE",
];

crate::fields! {
    FIELDS:
    PID;
    COMM;
    QR: Text = "qr", "`Q` for a query, `R` for a response", column(2), one_of(&["Q|query", "R|response"]);
    QTYPE: Text = "qtype", "The first question's type, such as `A` or `AAAA`", column(5), keyword();
    NAME: Text = "name", "The first question's name, with a trailing dot", column(36), domain();
    RCODE: Text = "rcode", "A response's code, such as `No Error` or `Non-Existent Domain`", column(19),
        one_of(RESPONSE_CODES);
    LATENCY: Nanoseconds = "latency", "Nanoseconds since the query, on a response or an unanswered query", column(10);
    UNANSWERED: Flag = "unanswered", "Set when a query is reported again for want of a response", column(10);
    ADDRESSES: Addresses = "addresses", "The IP addresses among the answers", column(15);
    NUM_ANSWERS: Integer = "numAnswers", "How many answers the header announces";
    TRUNCATED: Flag = "truncated", "Set when the server or the gadget left answers out";
    ID: Text = "id", "The message id, as four hex digits", keyword();
    PROTOCOL: Text = "protocol", "`UDP` or `TCP`", keyword();
    NAMESERVER: Address = "nameserver", "The destination of a query, or the source of a response";
    SRC_IP: Address = "srcIP", "The packet's source";
    SRC_PORT: Integer = "srcPort", "Its source port";
    DST_IP: Address = "dstIP", "The packet's destination";
    DST_PORT: Integer = "dstPort", "Its destination port";
    PACKET_TYPE, wide_only();
    PPID: Integer = "ppid", "The parent process";
    PCOMM: Text = "pcomm", "The parent's name";
    CWD: Text = "cwd", "The process's working directory, once it has sent, connected or bound under the Trace",
        needs(PATHS);
    EXEPATH: Text = "exepath", "Its executable, likewise", needs(PATHS);
    TID;
    UID;
    GID;
    MOUNT_NAMESPACE;
    NETWORK_NAMESPACE;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "dns",
    summary: "DNS queries and responses, over UDP and TCP, and the queries that got no response.",
    notes: "It follows clients and servers alike. A query that has had no response after \
        `timeout`, or when the Trace stops, is reported a second time with `unanswered`; one to a multicast address is exempt. \
        A response that arrives after its socket was closed is not seen. Up to 4,096 queries wait at one time.\n\n\
        Only the first 4 KiB of a message are read. A malformed one is counted as omitted.",
    scope: Scope::Pod,
    parameters: &[
        Parameter::flag(PATHS, "Also report `cwd` and `exepath`"),
        Parameter::new(PORTS, PORT_LIST, "The servers' ports").default("53,5353"),
        Parameter::new(
            TIMEOUT,
            Kind::Custom {
                values: "whole seconds from 1 to 300, such as 5 or 5s",
                accept: |value| accept_duration(value, Duration::from_secs(1), 1..=300),
            },
            "The time until a query counts as unanswered",
        )
        .default("10"),
    ],
    fields: FIELDS,
    start_failure: "Failed to start dns tracer",
    ..Gadget::EVENTS
};
