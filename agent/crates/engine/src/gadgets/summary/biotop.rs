use tracelet_core::event::{Event, Key, class};
use tracelet_core::gadgets::biotop::{BYTES, COLUMNS, DISK, GADGET, MAJOR, MINOR, OPS, US, WRITE};
use tracelet_core::output::top::Columns;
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
    // The hooks are attached from a request's end backwards, so that no request is followed whose end could be missed.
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
    const COLUMNS: &Columns = &COLUMNS;
    const COUNTERS: &[Key<class::Integer>] = &[OPS, BYTES, US];

    fn counters(&self) -> &[u64] {
        &self.counters
    }

    fn counters_mut(&mut self) -> &mut [u64] {
        &mut self.counters
    }

    fn describe(&self, key: &DiskKey, event: &mut Event<'_>) {
        top::write_actor(&self.actor, event);
        event.put(WRITE, key.write != 0).put(MAJOR, key.major).put(MINOR, key.minor);
        event.put_some(DISK, until_nul(&self.disk));
    }
}
