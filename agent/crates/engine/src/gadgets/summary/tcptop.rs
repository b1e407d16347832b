use tracelet_core::event::json::Object;
use tracelet_core::gadgets::tcptop::{FAMILY, GADGET, ONLY_PID};
use tracelet_core::parameters::Params;
use tracelet_records::summary::{Traffic, TrafficKey, TrafficSettings};

use super::table::Tally;
use super::top;
use super::top::Counted;
use crate::gadgets::endpoint;
use crate::kernel::{Hook, Probe};
use crate::probe_object;
use crate::tracer::Implementation;

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("tcptop"),
    hooks: &[
        Hook::new("tcptop_sent", &["tcp_sendmsg"]),
        Hook::new("tcptop_page", &["tcp_sendpage"]).optional(),
        Hook::new("tcptop_read", &["tcp_recvmsg"]),
        Hook::new("tcptop_spliced", &["tcp_splice_read"]),
    ],
    handler: &top::handler::<Traffic>,
    ..top::implementation(&GADGET)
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
        probe.write_settings(TrafficSettings { pid: params.number(ONLY_PID), ip_version: params.number(FAMILY) })
    }
}
