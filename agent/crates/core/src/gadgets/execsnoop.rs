//! The description of `execsnoop`.

use super::{Gadget, PATHS};
use crate::event::{Field, common};
use crate::parameters::Parameter;

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "execsnoop",
    summary: "Programs as they are started, failed attempts included.",
    notes: "It sees `execve` and `execveat`, from 32-bit programs too. For a successful `execveat` relative to a \
        descriptor, the path is the kernel's form, `/dev/fd/<n>/<path>`. The timestamp of a successful call is taken \
        before the program is loaded; that of a failed one, as it returns.",
    parameters: &[Parameter::flag(PATHS, "Also report `cwd` and `exepath`")],
    fields: &[
        common::PID,
        Field::new("ppid", "The parent process").column(7),
        Field::new("comm", "Task name after the call").column(15),
        Field::new("ret", "0, or the errno as a negative number").column(3),
        Field::new("args", "The path given to the call, then `argv` from index 1: up to 20 items of 255 bytes")
            .column(48),
        Field::new("truncated", "Set when there were more or longer items, or one could not be read"),
        Field::new("cwd", "The working directory"),
        Field::new("exepath", "The program that runs after the call, with links resolved"),
        Field::new("pcomm", "The parent's name"),
        Field::new("ptid", "The parent thread"),
        Field::new("loginuid", "Audit login id; 4294967295 when unset"),
        Field::new("sessionid", "Audit session"),
        Field::new("upperlayer", "Whether the program is in an overlayfs upper layer, so not from the image"),
        Field::new("pupperlayer", "The same for the parent's program"),
        common::TID,
        common::UID,
        common::GID,
        common::MOUNT_NAMESPACE,
    ],
    ..Gadget::EVENTS
};
