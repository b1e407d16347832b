//! Counts completed block requests by process, disk and direction.
#![no_std]
#![no_main]

#[path = "../summary/actor.rs"]
mod actor;
#[path = "../summary/block.rs"]
mod block;
#[path = "../summary/table.rs"]
mod table;

use tracelet_probes::records::summary::{DiskKey, DiskUse};
use tracelet_probes::{Call, Object, field, select, tracepoint};

// Preallocated: one interrupt can complete more requests than the kernel keeps spare entries for.
table::tables!(DiskKey, DiskUse, 4096, 0);

// block_getrq(struct bio *bio)
#[tracepoint(in_task)]
fn biotop_queued(call: Call) {
    block::note_cause(call);
}

// block_rq_issue(struct request *rq)
#[tracepoint(in_task)]
fn biotop_issued(call: Call) {
    let request = block::issued(call);
    match block::cause_of(request) {
        Some((origin, actor)) if !block::follow(request, origin.cgroup, actor) => origin.count_lost(),
        Some(_) => {}
        None => block::ignore(request),
    }
}

// block_rq_complete(struct request *rq, blk_status_t error, unsigned int nr_bytes)
#[tracepoint]
fn biotop_done(call: Call) {
    let request = Object(call.arg(0));
    let Some((flight, microseconds)) = block::land(request, call.arg(2)) else { return };
    let Some(origin) = select::cgroup(flight.cgroup) else { return };
    let disk = block::disk(request);
    let (major, minor) = block::numbers(disk);
    // Operations that change the disk have odd numbers.
    let write = request.load::<u32>(field!("request.cmd_flags")) & 1;
    let key = DiskKey { slot: table::slot(origin.cgroup), pid: flight.actor.pid, major, minor, write };
    let begin =
        || Some(DiskUse { counters: [0; 3], actor: flight.actor, disk: disk.read(field!("gendisk.disk_name")) });
    match table::row(table_for(origin.decided), &key, begin) {
        Some(counters) => {
            counters.add(0, 1);
            counters.add(1, flight.bytes);
            counters.add(2, microseconds);
        }
        None => origin.count_lost(),
    }
}
