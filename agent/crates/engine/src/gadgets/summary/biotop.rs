use tracelet_core::event::json::Object;
use tracelet_core::gadgets::biotop::GADGET;
use tracelet_core::text::until_nul;
use tracelet_records::summary::{DiskKey, DiskUse};

use super::table::Tally;
use super::top;
use super::top::Counted;
use crate::kernel::Hook;
use crate::probe_object;
use crate::tracer::Implementation;

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("biotop"),
    // From the end backwards, so that no request is followed whose end could be missed.
    hooks: &[
        Hook::new("biotop_done", &["block_rq_complete"]),
        Hook::new("biotop_issued", &["block_rq_issue"]),
        Hook::new("biotop_queued", &["block_getrq"]),
    ],
    handler: &top::handler::<DiskUse>,
    ..top::implementation(&GADGET)
};

impl Tally for DiskUse {
    type Key = DiskKey;

    fn samples(&self) -> u64 {
        self.counters[0]
    }
}

impl Counted for DiskUse {
    const COUNTERS: &[&str] = &["ops", "bytes", "us"];

    fn counters(&self) -> &[u64] {
        &self.counters
    }

    fn counters_mut(&mut self) -> &mut [u64] {
        &mut self.counters
    }

    fn describe(&self, key: &DiskKey, object: &mut Object<'_>) {
        top::write_actor(&self.actor, object);
        object.put("write", key.write != 0).put("major", key.major).put("minor", key.minor);
        object.put_some("disk", until_nul(&self.disk));
    }
}
