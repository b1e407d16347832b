use tracelet_records::summary::{Traffic, TrafficKey, TrafficSettings};

use super::table::Tally;
use super::top::{self, Columns, Counted};
use crate::gadgets::network::endpoint;
use crate::gadgets::parameters::{Kind, Refusal};
use crate::gadgets::{Field, Gadget, Parameter, Params, decode};
use crate::kernel::{Hook, Probe};
use crate::output::json::Object;
use crate::probe_object;

const PID: &str = "pid";
const FAMILY: &str = "family";

const COLUMNS: Columns = Columns {
    fields: &[
        decode::PID,
        decode::COMM,
        endpoint::SRC_ADDR,
        endpoint::SRC_PORT,
        endpoint::DST_ADDR,
        endpoint::DST_PORT,
        Field::new("sent", "Bytes offered for sending").column(10),
        Field::new("received", "Bytes read").column(10),
        Field::new("accepted", "The part of `sent` that the kernel took"),
        Field::new("sends", "Calls that offered bytes"),
        Field::new("receives", "Calls that read some"),
        endpoint::IP_VERSION,
        endpoint::NETWORK_NAMESPACE,
        decode::MOUNT_NAMESPACE,
    ],
    aliases: &[("ip", "ipversion"), ("recv", "received"), ("src.version", "ipversion"), ("dst.version", "ipversion")],
    default_order: "-sent,-received",
    sample_fields: &["sends", "receives"],
};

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
        Parameter::new(PID, Kind::Integer { min: 0, max: i32::MAX as i64 }, "Only this process; 0 for all")
            .default("0")
            .refusal(Refusal::QuotedKey),
        Parameter::new(FAMILY, Kind::Choice(&["4", "6"]), "Only this IP version").refusal(Refusal::QuotedKey),
    ],
    fields: COLUMNS.fields,
    object: probe_object!("tcptop"),
    hooks: &[
        Hook::new("tcptop_sent", &["tcp_sendmsg"]),
        Hook::new("tcptop_page", &["tcp_sendpage"]).optional(),
        Hook::new("tcptop_read", &["tcp_recvmsg"]),
        Hook::new("tcptop_spliced", &["tcp_splice_read"]),
    ],
    recorder: top::recorder::<Traffic>,
    merge: |outputs, params, budget| top::merge(&COLUMNS, outputs, params, budget),
    ..top::BASE
};

impl Tally for Traffic {
    type Key = TrafficKey;

    fn samples(&self) -> u64 {
        self.counters[0].saturating_add(self.counters[1])
    }
}

impl Counted for Traffic {
    const COUNTERS: &[&str] = &["sends", "receives", "sent", "received", "accepted"];

    fn counters(&self) -> &[u64] {
        &self.counters
    }

    fn counters_mut(&mut self) -> &mut [u64] {
        &mut self.counters
    }

    fn describe(&self, key: &TrafficKey, object: &mut Object<'_>) {
        top::write_actor(&self.actor, object);
        endpoint::write_ends(&key.ends, object);
    }

    fn configure(probe: &mut Probe, params: &Params) -> anyhow::Result<()> {
        probe.write_settings(TrafficSettings { pid: params.number(PID), ip_version: params.number(FAMILY) })
    }
}
