//! The description of `tcptop`.

use super::{Gadget, Shape};
use crate::event::common::{COMM, MOUNT_NAMESPACE, PID};
use crate::event::network::{DST_ADDR, DST_PORT, IP_VERSION, NETWORK_NAMESPACE, SRC_ADDR, SRC_PORT};
use crate::output::top::Columns;
use crate::output::{Merge, top};
use crate::parameters::{Kind, Parameter, Refusal};

/// The key of the parameter `pid`.
pub const ONLY_PID: &str = "pid";

/// The key of the parameter `family`.
pub const FAMILY: &str = "family";

crate::fields! {
    FIELDS:
    PID;
    COMM;
    SRC_ADDR;
    SRC_PORT;
    DST_ADDR;
    DST_PORT;
    SENT: Bytes = "sent", "Bytes offered for sending", column(10);
    RECEIVED: Bytes = "received", "Bytes read", column(10);
    ACCEPTED: Bytes = "accepted", "The part of `sent` that the kernel took";
    SENDS: Integer = "sends", "Calls that offered bytes";
    RECEIVES: Integer = "receives", "Calls that read some";
    IP_VERSION;
    NETWORK_NAMESPACE;
    MOUNT_NAMESPACE;
}

/// What its rows can be sorted by.
pub const COLUMNS: Columns = Columns {
    fields: FIELDS,
    aliases: &[("ip", "ipversion"), ("recv", "received"), ("src.version", "ipversion"), ("dst.version", "ipversion")],
    default_order: "-sent,-received",
    sample_fields: &[SENDS.field(), RECEIVES.field()],
};

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "tcptop",
    summary: "The TCP connections that carry the most, by process.",
    notes: top::notes!(
        "A call counts in the interval in which it returns; MPTCP, `sendfile` and `splice` are included, peeking is not. \
        A non-blocking sender offers the same bytes again when the socket is full, so `accepted` is the measure of \
        its traffic. The kernel holds 32,768 rows a second; calls beyond them count as lost."
    ),
    parameters: &[
        top::interval(Refusal::QuotedKey),
        top::max_rows(Refusal::QuotedKey),
        top::sort_by(&COLUMNS, |value| COLUMNS.accept(value)),
        Parameter::new(ONLY_PID, Kind::Integer { min: 0, max: i32::MAX as i64 }, "Only this process; 0 for all")
            .default("0")
            .refusal(Refusal::QuotedKey),
        Parameter::new(FAMILY, Kind::Choice(&["4", "6"]), "Only this IP version").refusal(Refusal::QuotedKey),
    ],
    fields: FIELDS,
    merge: Merge::Top(&COLUMNS),
    shape: Shape::Top,
    ..Gadget::EVENTS
};
