//! The description of `process-collector`.

use super::Gadget;
use crate::event::{Field, common};
use crate::parameters::Parameter;

/// The key of the parameter `show-threads`.
pub const SHOW_THREADS: &str = "show-threads";

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "process-collector",
    summary: "The processes that are running now.",
    parameters: &[Parameter::flag(SHOW_THREADS, "One item for each thread")],
    fields: &[
        common::PID,
        common::TID.column(7),
        Field::new("ppid", "The parent process").column(7),
        common::UID.column(6),
        common::COMM,
        common::GID,
        common::MOUNT_NAMESPACE,
    ],
    ..Gadget::SNAPSHOT
};
