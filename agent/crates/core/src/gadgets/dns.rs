//! The description of `dns`.

use super::{Gadget, PATHS, Scope};
use crate::event::{Field, common, network};
use crate::parameters::{Kind, Parameter};

/// The key of the parameter `timeout`.
pub const TIMEOUT: &str = "timeout";

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "dns",
    summary: "DNS queries and responses, over UDP and TCP, and the queries that got no response.",
    notes: "It reads ports 53 and 5353, for clients and servers alike. A query that has had no response after \
        `timeout`, or when the Trace stops, is reported a second time with `unanswered`; multicast DNS is exempt. \
        A response that arrives after its socket was closed is not seen. Up to 4,096 queries wait at one time.\n\n\
        Only the first 4 KiB of a message are read. A malformed one is counted as omitted.",
    scope: Scope::Pod,
    parameters: &[
        Parameter::flag(PATHS, "Also report `cwd` and `exepath`"),
        Parameter::new(TIMEOUT, Kind::Integer { min: 1, max: 300 }, "Seconds until a query counts as unanswered")
            .default("10"),
    ],
    fields: &[
        common::PID,
        common::COMM,
        Field::new("qr", "`Q` for a query, `R` for a response").column(2),
        Field::new("qtype", "The first question's type, such as `A` or `AAAA`").column(5),
        Field::new("name", "The first question's name, with a trailing dot").column(36),
        Field::new("rcode", "A response's code, such as `No Error` or `Non-Existent Domain`").column(19),
        Field::new("latency", "Nanoseconds since the query, on a response or an unanswered query").column(10),
        Field::new("unanswered", "Set when a query is reported again for want of a response").column(10),
        Field::new("addresses", "The IP addresses among the answers").column(15),
        Field::new("numAnswers", "How many answers the header announces"),
        Field::new("truncated", "Set when the server or the gadget left answers out"),
        Field::new("id", "The message id, as four hex digits"),
        Field::new("protocol", "`UDP` or `TCP`"),
        Field::new("nameserver", "The destination of a query, or the source of a response"),
        Field::new("srcIP", "The packet's source"),
        Field::new("srcPort", "Its source port"),
        Field::new("dstIP", "The packet's destination"),
        Field::new("dstPort", "Its destination port"),
        Field { column_width: None, ..network::PACKET_TYPE },
        Field::new("ppid", "The parent process"),
        Field::new("pcomm", "The parent's name"),
        Field::new("cwd", "The process's working directory, once it has sent, connected or bound under the Trace"),
        Field::new("exepath", "Its executable, likewise"),
        common::TID,
        common::UID,
        common::GID,
        common::MOUNT_NAMESPACE,
        network::NETWORK_NAMESPACE,
    ],
    start_failure: "Failed to start dns tracer",
    ..Gadget::EVENTS
};
