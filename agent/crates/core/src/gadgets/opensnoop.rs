//! The description of `opensnoop`.

use super::{Gadget, PATHS};
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};
use crate::parameters::Parameter;

crate::fields! {
    FIELDS:
    PID;
    COMM;
    FD: Integer = "fd", "The new descriptor; absent on failure", column(3);
    ERR: Errno = "err", "0, or the errno as a positive number", column(3);
    PATH: Text = "path", "As passed to the call, up to 254 bytes", column(48);
    TRUNCATED: Flag = "truncated", "Set when `path` was cut or could not be read";
    FULL_PATH: Text = "fullPath",
        "From the container's root: the opened file, or where a failed call looked. Always given for \
        `open_by_handle_at`", needs(PATHS);
    FLAGS: List = "flags", "Names such as `O_RDONLY` and `O_CLOEXEC`", keyword();
    FLAGS_RAW: Integer = "flagsRaw", "The flags as a number";
    MODE: Text = "mode", "Such as `-rw-r--r--`";
    MODE_RAW: Integer = "modeRaw", "The mode as a number";
    TID;
    UID;
    GID;
    MOUNT_NAMESPACE;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "opensnoop",
    summary: "Files as they are opened, failed attempts included.",
    notes: "It sees `open`, `creat`, `openat`, `openat2`, `open_by_handle_at` and io_uring, from 32-bit programs too. \
        `flags` and `mode` are as the kernel took them: it ignores the mode unless a file may be created. \
        `O_LARGEFILE`, which it adds to every 64-bit open, is left out.",
    parameters: &[Parameter::flag(PATHS, "Also report `fullPath`")],
    fields: FIELDS,
    ..Gadget::EVENTS
};
