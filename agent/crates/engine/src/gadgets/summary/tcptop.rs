use tracelet_core::event::{Event, Key, class};
use tracelet_core::gadgets::tcptop::{ACCEPTED, COLUMNS, FAMILY, GADGET, ONLY_PID, RECEIVED, RECEIVES, SENDS, SENT};
use tracelet_core::output::top::Columns;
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
        Hook::new("mptcp_sent", &["mptcp_sendmsg"]).optional(),
        Hook::new("mptcp_read", &["mptcp_recvmsg"]).optional(),
        Hook::new("mptcp_spliced", &["mptcp_splice_read"]).optional(),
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
    const COLUMNS: &Columns = &COLUMNS;
    const COUNTERS: &[Key<class::Integer>] = &[SENDS, RECEIVES, SENT, RECEIVED, ACCEPTED];

    fn counters(&self) -> &[u64] {
        &self.counters
    }

    fn counters_mut(&mut self) -> &mut [u64] {
        &mut self.counters
    }

    fn describe(&self, key: &TrafficKey, event: &mut Event<'_>) {
        top::write_actor(&self.actor, event);
        endpoint::write_ends(&key.ends, event);
    }

    fn configure(probe: &mut Probe, params: &Params) -> anyhow::Result<()> {
        probe.write_settings(TrafficSettings { pid: params.number(ONLY_PID), ip_version: params.number(FAMILY) })
    }
}
