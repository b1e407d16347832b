//! The description of `mountsnoop`.

use super::{Gadget, PATHS};
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};
use crate::parameters::Parameter;

crate::fields! {
    FIELDS:
    PID;
    COMM;
    OPERATION: Text = "operation",
        "`mount`, `umount`, `fsopen`, `fsconfig`, `fsmount`, `fspick`, `move_mount`, `open_tree` or \
        `mount_setattr`", column(13), keyword();
    RET: Errno = "ret", "0, or a negative errno", column(4);
    FS: Text = "fs", "The type of filesystem", column(8);
    SOURCE: Text = "source", "As passed to the call, up to 511 bytes like the other strings", column(20);
    TARGET: Text = "target", "The mount point", column(24);
    FULL_PATH: Text = "fullPath", "`target`, or the `source` of `open_tree`, as a path from the container's root",
        needs(PATHS);
    DATA: Text = "data", "The options; for `fsconfig`, `key` or `key=value`";
    TRUNCATED: Flag = "truncated", "Set when a string was cut or could not be read";
    FLAGS: List = "flags", "The kernel's names for this call's flags, lowest bit first", column(24), keyword();
    FLAGS_RAW: Integer = "flagsRaw", "The flags as a number";
    COMMAND: Text = "command", "What `fsconfig` was asked to do, such as `FSCONFIG_CMD_CREATE`";
    ATTRIBUTES: List = "attributes", "What `fsmount` or `mount_setattr` sets, such as `MOUNT_ATTR_RDONLY`";
    CLEARED_ATTRIBUTES: List = "clearedAttributes", "What `mount_setattr` clears";
    FD: Integer = "fd", "The descriptor that the call returned";
    FROM_FD: Integer = "fromFd", "The descriptor that was its first argument";
    LATENCY: Nanoseconds = "latency", "In nanoseconds";
    TID;
    UID;
    GID;
    MOUNT_NAMESPACE;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "mountsnoop",
    summary: "Mounts and unmounts, failed attempts included.",
    notes: "Newer programs mount in steps: `fsopen`, `fsconfig`, `fsmount` and `move_mount`. Each step is an event, \
        and the `fd` of one is the `fromFd` of the next. From 32-bit x86 programs, only `mount` and `umount2` are \
        seen. `data` is shown as it was passed, so without `redact` it includes any password among a mount's options.",
    parameters: &[Parameter::flag(PATHS, "Also report `fullPath`")],
    fields: FIELDS,
    ..Gadget::EVENTS
};
