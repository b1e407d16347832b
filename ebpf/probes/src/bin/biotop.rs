//! Counts completed block requests by process, disk and direction.
#![no_std]
#![no_main]

#[path = "../summary/actor.rs"]
mod actor;
#[path = "../summary/block.rs"]
mod block;
#[path = "../summary/table.rs"]
mod table;

use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use tracelet_probes::records::summary::{DiskKey, DiskUse};
use tracelet_probes::{Object, field, select};

// Preallocated: one interrupt can complete more requests than the kernel keeps spare entries for.
table::tables!(DiskKey, DiskUse, 4096, 0);

// block_getrq(struct bio *bio)
#[btf_tracepoint]
fn biotop_queued(context: BtfTracePointContext) {
    block::note_cause(Object(context.arg(0)));
}

// block_rq_issue(struct request *rq)
#[btf_tracepoint]
fn biotop_issued(context: BtfTracePointContext) {
    let request = Object(context.arg(0));
    match block::cause_of(request) {
        Some((origin, actor)) if !block::follow(request, origin.cgroup, actor) => origin.count_lost(),
        Some(_) => {}
        None => block::ignore(request),
    }
}

// block_rq_complete(struct request *rq, blk_status_t error, unsigned int nr_bytes)
#[btf_tracepoint]
fn biotop_done(context: BtfTracePointContext) {
    let request = Object(context.arg(0));
    let Some((flight, microseconds)) = block::land(request, context.arg(2)) else { return };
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
