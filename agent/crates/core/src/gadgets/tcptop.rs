//! The description of `tcptop`.

use super::{Gadget, Shape};
use crate::event::{Field, common, network};
use crate::output::top;
use crate::output::top::Columns;
use crate::parameters::{Kind, Parameter, Refusal};

/// The key of the parameter `pid`.
pub const ONLY_PID: &str = "pid";

/// The key of the parameter `family`.
pub const FAMILY: &str = "family";

pub const COLUMNS: Columns = Columns {
    fields: &[
        common::PID,
        common::COMM,
        network::SRC_ADDR,
        network::SRC_PORT,
        network::DST_ADDR,
        network::DST_PORT,
        Field::new("sent", "Bytes offered for sending").column(10),
        Field::new("received", "Bytes read").column(10),
        Field::new("accepted", "The part of `sent` that the kernel took"),
        Field::new("sends", "Calls that offered bytes"),
        Field::new("receives", "Calls that read some"),
        network::IP_VERSION,
        network::NETWORK_NAMESPACE,
        common::MOUNT_NAMESPACE,
    ],
    aliases: &[("ip", "ipversion"), ("recv", "received"), ("src.version", "ipversion"), ("dst.version", "ipversion")],
    default_order: "-sent,-received",
    sample_fields: &["sends", "receives"],
};

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "tcptop",
    summary: "The TCP connections that carry the most, by process.",
    notes: top::notes!(
        "A call counts in the interval in which it returns; `sendfile` and `splice` are included, peeking is not. \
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
    fields: COLUMNS.fields,
    merge: |outputs, params, budget| top::merge(&COLUMNS, outputs, params, budget),
    shape: Shape::Top,
    ..Gadget::EVENTS
};
