//! The description of `process-collector`.

use super::Gadget;
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};
use crate::parameters::Parameter;

/// The key of the parameter `show-threads`.
pub const SHOW_THREADS: &str = "show-threads";

crate::fields! {
    FIELDS:
    PID;
    TID, column(7);
    PPID: Integer = "ppid", "The parent process", column(7);
    UID, column(6);
    COMM;
    GID;
    MOUNT_NAMESPACE;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "process-collector",
    summary: "The processes that are running now.",
    parameters: &[Parameter::flag(SHOW_THREADS, "One item for each thread")],
    fields: FIELDS,
    ..Gadget::SNAPSHOT
};
