//! The description of `offcpu`.

use super::{Gadget, Shape};
use crate::event::common::{COMM, PID};
use crate::output::profile::{BUILD_IDS, KERNEL_STACK, STATE, USER_STACK};
use crate::output::{Merge, profile};

crate::fields! {
    FIELDS:
    PID;
    COMM;
    STATE;
    COUNT: Microseconds = "count", "Microseconds for which threads were blocked with these stacks", column(7);
    USER_STACK;
    KERNEL_STACK;
    BUILD_IDS;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "offcpu",
    summary: "Where threads wait: the time for which they are blocked, by stack.",
    notes: profile::notes!(
        "A wait lasts from when a thread blocks until it is woken, so it leaves out the wait for a CPU. A thread that \
        blocked before the Trace counts from the Trace's start, even if it never wakes. `state` is [what the wait was for](slowness.md#what-each-state-means), and \
        in a flame graph the frame after the task's name. Each wait counts as one sample."
    ),
    shape: Shape::Stacks,
    parameters: &[profile::FORMAT_PARAMETER],
    fields: FIELDS,
    merge: Merge::Profile,
    ..Gadget::EVENTS
};
