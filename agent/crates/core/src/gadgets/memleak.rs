//! The description of `memleak`.

use super::{Gadget, Shape};
use crate::event::common::{COMM, PID};
use crate::output::profile::{BUILD_IDS, KERNEL_STACK, USER_STACK};
use crate::output::{Merge, profile};
use crate::parameters::{Kind, Parameter};
use crate::units::parse_bytes;

/// The key of the parameter `sample`.
pub const SAMPLE: &str = "sample";

const SIZE: Kind = Kind::Custom {
    values: "a size from 1 byte to 1Gi, such as 512Ki",
    accept: |value| match parse_bytes(value)? {
        bytes @ 1..=0x4000_0000 => Ok(bytes.to_string()),
        _ => Err("expected 1 byte to 1Gi".into()),
    },
};

crate::fields! {
    FIELDS:
    PID;
    COMM;
    COUNT: Bytes = "count", "Bytes that these stacks have allocated and that are not freed, as estimated", column(7);
    USER_STACK;
    KERNEL_STACK;
    BUILD_IDS;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "memleak",
    summary: "Memory that was allocated during the run and is not freed at its end, by stack.",
    notes: profile::notes!(
        "It follows `malloc` and its relatives in glibc, musl and jemalloc, as a library or within a program that has its \
        symbols. It does not see the heaps of Go, Java or JavaScript, nor a process that has ended. An allocation of \
        `sample` bytes or more is always recorded, and counts as one sample; a smaller one by chance, and it then stands \
        for `sample` bytes.\n\n\
        **It slows every allocation,** in each container that runs the same image: see \
        [the cost](performance.md#stacks-and-waits). A new library is found within a second. On a kernel whose \
        return probes could make a seccomp filter kill the process, it refuses to start."
    ),
    shape: Shape::Stacks,
    parameters: &[
        Parameter::new(SAMPLE, SIZE, "One allocation is recorded in this many bytes, on average").default("16384"),
        profile::FORMAT_PARAMETER,
    ],
    fields: FIELDS,
    merge: Merge::Profile,
    ..Gadget::EVENTS
};
