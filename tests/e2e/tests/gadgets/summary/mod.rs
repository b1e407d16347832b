//! The gadgets that aggregate in the kernel.

mod disks;
mod profile;
mod tops;

use tracelet_e2e::*;

/// The rows of all intervals of a top that belong to the task named `comm`.
fn rows(trace: &Trace, comm: &str) -> Vec<Value> {
    trace.rows().into_iter().filter(|row| row["comm"] == comm).collect()
}

/// The sum of each of `fields` over the rows that include `which`.
fn sums<const N: usize>(rows: &[Value], which: Value, fields: [&str; N]) -> [u64; N] {
    fields.map(|field| rows.iter().filter(|row| includes(row, &which)).map(|row| row[field].as_u64().unwrap()).sum())
}

/// A Trace without a filter, in a namespace that has no pods.
fn stranger(gadget: &str, node: &Node, namespace: &Namespace) -> Trace {
    Trace::of(gadget).on(node).in_namespace(&namespace.name).start()
}

#[track_caller]
fn assert_saw_nothing(stranger: &Trace, output: &str) {
    assert_eq!(stranger.stop()["events"]["seen"].as_u64().unwrap_or_default(), 0);
    assert!(stranger.output().lines().all(|line| line == output), "{}", stranger.output());
}
