//! What the implementations of the tops share.

mod counting;

#[cfg(any(test, feature = "fuzzing"))]
pub use counting::replay;
pub use counting::{Counted, handler, write_actor};
use tracelet_core::gadgets::Gadget;

use crate::tracer::Implementation;

/// The base of a top's implementation. Its memory covers an interval's rows, a copy of them to sort, and the rows of
/// undecided cgroups.
pub const fn implementation(gadget: &'static Gadget) -> Implementation {
    Implementation { handler_bytes: 24 << 20, saved_bytes: 12 << 20, ..Implementation::of(gadget) }
}
