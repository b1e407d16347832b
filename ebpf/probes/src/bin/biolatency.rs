//! Sorts block requests into buckets by the time from their issue to their completion.
#![no_std]
#![no_main]

use aya_ebpf::macros::map;
use tracelet_probes::memory::{Scratch, at_most};
use tracelet_probes::records::summary::{Actor, LATENCY_BUCKETS, Latencies, LatencySettings, Slot, WHOLE_NODE};
use tracelet_probes::summary::{block, table};
use tracelet_probes::{Call, Object, select, settings, tracepoint};

/// The counter that follows the buckets.
const LOST: usize = LATENCY_BUCKETS;

settings!(LatencySettings);
// Preallocated: one interrupt can complete more requests than the kernel keeps spare entries for.
tracelet_probes::tables!(Slot, Latencies, 2048, 0);
tracelet_probes::block_requests!();

/// Never written.
#[map]
static ZEROES: Scratch<Latencies> = Scratch::with_slots(1);

// block_getrq(struct bio *bio)
#[tracepoint(in_task)]
fn latency_queued(call: Call) {
    if SETTINGS.get().whole_node == 0 {
        REQUESTS.note_cause(call);
    }
}

// block_rq_issue(struct request *rq)
#[tracepoint(in_task)]
fn latency_issued(call: Call) {
    let request = block::issued(call);
    match measured_for(request) {
        Some(cgroup) if !REQUESTS.follow(request, cgroup, Actor::default()) => count(cgroup, LOST),
        Some(_) => {}
        None => REQUESTS.ignore(request),
    }
}

// block_rq_complete(struct request *rq, blk_status_t error, unsigned int nr_bytes)
#[tracepoint]
fn latency_done(call: Call) {
    if let Some((started, microseconds)) = REQUESTS.complete(Object(call.arg(0)), call.arg(2)) {
        count(started.cgroup, at_most(log2(microseconds), LATENCY_BUCKETS - 1));
    }
}

#[inline(always)]
fn measured_for(request: Object) -> Option<u64> {
    let settings = SETTINGS.get();
    if settings.major != 0 && block::numbers(block::disk(request)) != (settings.major, settings.minor) {
        return None;
    }
    if settings.whole_node != 0 {
        Some(WHOLE_NODE)
    } else {
        REQUESTS.cause_of(request).map(|(origin, _)| origin.cgroup)
    }
}

/// 0 for 0.
#[inline(always)]
fn log2(value: u64) -> usize {
    (value | 1).ilog2() as usize
}

#[inline(always)]
fn count(cgroup: u64, counter: usize) {
    let origin = select::cgroup(cgroup);
    if origin.is_none() && cgroup != WHOLE_NODE {
        return;
    }
    let table = table_for(origin.is_none_or(|origin| origin.decided));
    match (table::row(table, &slot(cgroup), || ZEROES.take(0)), origin) {
        (Some(counters), _) => counters.add(at_most(counter, LOST), 1),
        (None, Some(origin)) => origin.count_lost(),
        // The node's row is alone in the table.
        (None, None) => {}
    }
}
