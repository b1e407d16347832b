//! What the implementations of the tops share.

mod counting;

#[cfg(any(test, feature = "fuzzing"))]
pub use counting::replay;
pub use counting::{Counted, handler, write_actor};
use tracelet_core::event::Event;
use tracelet_core::gadgets::Gadget;
use tracelet_core::output::Document;
use tracelet_core::output::top::MAX_ROWS;
use tracelet_core::parameters::Params;

use crate::output::{Intervals, Output};
use crate::tracer::Implementation;

/// The base of a top's implementation. Its memory covers an interval's rows, a copy of them to sort, and the rows of
/// undecided cgroups.
pub const fn implementation(gadget: &'static Gadget) -> Implementation {
    Implementation { handler_bytes: 24 << 20, saved_bytes: 12 << 20, ..Implementation::of(gadget) }
}

/// Writes an interval of rows that are in order, each of which is one sample.
pub fn write_rows<T>(
    rows: &[T],
    describe: impl Fn(&T, &mut Event<'_>),
    intervals: &mut Intervals,
    params: &Params,
    output: &mut Output,
) {
    let sieve = output.row_sieve();
    let kept: Vec<&T> = rows.iter().filter(|row| sieve.keeps(|event| describe(row, event))).collect();
    let shown = kept.iter().take(params.number(MAX_ROWS));
    let documents: Vec<(Document, u64)> = shown.map(|row| (sieve.document(|event| describe(row, event)), 1)).collect();
    intervals.write(documents.into_iter(), kept.len() as u64, params, output);
}
