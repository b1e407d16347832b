//! The description of `opensnoop`.

use super::{Gadget, PATHS};
use crate::event::{Field, common};
use crate::parameters::Parameter;

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "opensnoop",
    summary: "Files as they are opened, failed attempts included.",
    notes: "It sees `open`, `creat`, `openat`, `openat2`, `open_by_handle_at` and io_uring, from 32-bit programs too. \
        `flags` and `mode` are as the kernel took them: it ignores the mode unless a file may be created. \
        `O_LARGEFILE`, which it adds to every 64-bit open, is left out.",
    parameters: &[Parameter::flag(PATHS, "Also report `fullPath`")],
    fields: &[
        common::PID,
        common::COMM,
        Field::new("fd", "The new descriptor; absent on failure").column(3),
        Field::new("err", "0, or the errno as a positive number").column(3),
        Field::new("path", "As passed to the call, up to 254 bytes").column(48),
        Field::new("truncated", "Set when `path` was cut or could not be read"),
        Field::new("fullPath", "The opened file, from the container's root. Always given for `open_by_handle_at`"),
        Field::new("flags", "Names such as `O_RDONLY` and `O_CLOEXEC`"),
        Field::new("flagsRaw", "The flags as a number"),
        Field::new("mode", "Such as `-rw-r--r--`"),
        Field::new("modeRaw", "The mode as a number"),
        common::TID,
        common::UID,
        common::GID,
        common::MOUNT_NAMESPACE,
    ],
    ..Gadget::EVENTS
};
