//! The description of `mountsnoop`.

use super::Gadget;
use crate::event::{Field, common};

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "mountsnoop",
    summary: "Mounts and unmounts, failed attempts included.",
    notes: "Newer programs mount in steps: `fsopen`, `fsconfig`, `fsmount` and `move_mount`. Each step is an event, \
        and the `fd` of one is the `fromFd` of the next. From 32-bit x86 programs, only `mount` and `umount2` are \
        seen. `data` is shown as it was passed, so it includes any password among a mount's options.",
    fields: &[
        common::PID,
        common::COMM,
        Field::new(
            "operation",
            "`mount`, `umount`, `fsopen`, `fsconfig`, `fsmount`, `fspick`, `move_mount`, `open_tree` or `mount_setattr`",
        )
        .column(13),
        Field::new("ret", "0, or a negative errno").column(4),
        Field::new("fs", "The type of filesystem").column(8),
        Field::new("source", "As passed to the call, up to 511 bytes like the other strings").column(20),
        Field::new("target", "The mount point").column(24),
        Field::new("data", "The options; for `fsconfig`, `key` or `key=value`"),
        Field::new("truncated", "Set when a string was cut or could not be read"),
        Field::new("flags", "The kernel's names for this call's flags, lowest bit first").column(24),
        Field::new("flagsRaw", "The flags as a number"),
        Field::new("command", "What `fsconfig` was asked to do, such as `FSCONFIG_CMD_CREATE`"),
        Field::new("attributes", "What `fsmount` or `mount_setattr` sets, such as `MOUNT_ATTR_RDONLY`"),
        Field::new("clearedAttributes", "What `mount_setattr` clears"),
        Field::new("fd", "The descriptor that the call returned"),
        Field::new("fromFd", "The descriptor that was its first argument"),
        Field::new("latency", "In nanoseconds"),
        common::TID,
        common::UID,
        common::GID,
        common::MOUNT_NAMESPACE,
    ],
    ..Gadget::EVENTS
};
