//! Sorts block requests into buckets by the time from their issue to their completion.
#![no_std]
#![no_main]

use aya_ebpf::macros::map;
use tracelet_probes::memory::{Scratch, at_most, unbounded};
use tracelet_probes::records::summary::{LATENCY_BUCKETS, Latencies, LatencySettings, Slot, WHOLE_NODE};
use tracelet_probes::seat::{Origin, Seat};
use tracelet_probes::summary::block::Caused;
use tracelet_probes::summary::{block, table};
use tracelet_probes::{Call, Object, seat_settings, select, tracepoint};

/// The counter that follows the buckets.
const LOST: usize = LATENCY_BUCKETS;

seat_settings!(LatencySettings);
// Preallocated: one interrupt can complete more requests than the kernel keeps spare entries for.
tracelet_probes::tables!(Slot, Latencies, 2048, 0);
tracelet_probes::block_requests!();

/// Never written.
#[map]
static ZEROES: Scratch<Latencies> = Scratch::with_slots(1);

// block_getrq(struct bio *bio)
#[tracepoint(in_task)]
fn latency_queued(call: Call) {
    REQUESTS.note_cause(call, false);
}

// block_rq_issue(struct request *rq)
#[tracepoint(in_task)]
fn latency_issued(call: Call) {
    let request = block::issued(call);
    let cause: Option<Caused> = REQUESTS.cause_of(request);
    let watchers_of_node = || SETTINGS.filter(select::everyone()?, |settings| settings.whole_node != 0);
    match cause.or_else(|| watchers_of_node().map(Caused::anonymously)) {
        Some(cause) if !REQUESTS.follow(request, cause) => count(request, cause.origin.cgroup, LOST),
        Some(_) => {}
        None => REQUESTS.ignore(request),
    }
}

// block_rq_complete(struct request *rq, blk_status_t error, unsigned int nr_bytes)
#[tracepoint]
fn latency_done(call: Call) {
    let request = Object(call.arg(0));
    if let Some((started, microseconds)) = REQUESTS.complete(request, call.arg(2)) {
        count(request, started.cgroup, at_most(log2(microseconds), LATENCY_BUCKETS - 1));
    }
}

/// 0 for 0.
#[inline(always)]
fn log2(value: u64) -> usize {
    (value | 1).ilog2() as usize
}

#[inline(always)]
fn count(request: Object, cgroup: u64, counter: usize) {
    let Some(everyone) = select::everyone() else { return };
    let origin: Origin = select::lookup(cgroup).unwrap_or(everyone.emptied());
    let disk: (u32, u32) = block::numbers(block::disk(request));
    let counter: usize = unbounded(counter);
    let Some(zeroes) = ZEROES.take(0) else { return };
    let counted_in = |mut seat: Seat| -> Option<Seat> {
        let settings: &LatencySettings = SETTINGS.of(seat)?;
        if settings.major != 0 && disk != (settings.major, settings.minor) {
            return None;
        }
        seat.cgroup = WHOLE_NODE;
        if settings.whole_node != 0 { Some(seat) } else { origin.for_trace_of(seat) }
    };
    everyone.each(|seat| {
        let Some(seat) = counted_in(seat) else { return };
        match table::row(table_of(seat), &table::slot(seat), zeroes) {
            Some(counters) => counters.add(at_most(counter, LOST), 1),
            None => seat.count_lost(),
        }
    });
}
