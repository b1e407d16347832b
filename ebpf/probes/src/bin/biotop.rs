//! Counts completed block requests by process, disk and direction.
#![no_std]
#![no_main]

use tracelet_probes::records::summary::{DiskKey, DiskUse};
use tracelet_probes::summary::{block, table};
use tracelet_probes::{Call, Object, field, select, tracepoint};

// Preallocated: one interrupt can complete more requests than the kernel keeps spare entries for.
tracelet_probes::tables!(DiskKey, DiskUse, 4096, 0);
tracelet_probes::block_requests!();

// block_getrq(struct bio *bio)
#[tracepoint(in_task)]
fn biotop_queued(call: Call) {
    REQUESTS.note_cause(call, true);
}

// block_rq_issue(struct request *rq)
#[tracepoint(in_task)]
fn biotop_issued(call: Call) {
    let request = block::issued(call);
    match REQUESTS.cause_of(request) {
        Some(cause) if !REQUESTS.follow(request, cause) => cause.origin.count_lost(),
        Some(_) => {}
        None => REQUESTS.ignore(request),
    }
}

// block_rq_complete(struct request *rq, blk_status_t error, unsigned int nr_bytes)
#[tracepoint]
fn biotop_done(call: Call) {
    let request = Object(call.arg(0));
    let Some((started, microseconds)) = REQUESTS.complete(request, call.arg(2)) else { return };
    let Some(origin) = select::cgroup(started.cgroup) else { return };
    let disk = block::disk(request);
    let (major, minor) = block::numbers(disk);
    // Operations that change the disk have odd numbers.
    let write = request.load::<u32>(field!("request.cmd_flags")) & 1;
    let mut key = DiskKey { slot: Default::default(), pid: started.actor.pid, major, minor, write };
    let blank = DiskUse { counters: [0; 3], actor: started.actor, disk: disk.read(field!("gendisk.disk_name")) };
    origin.each(|seat| {
        key.slot = table::slot(seat);
        match table::row(table_of(seat), &key, &blank) {
            Some(counters) => {
                counters.add(0, 1);
                counters.add(1, started.bytes);
                counters.add(2, microseconds);
            }
            None => seat.count_lost(),
        }
    });
}
