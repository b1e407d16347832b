//! The description of `execsnoop`.

use super::{Gadget, PATHS};
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};
use crate::parameters::Parameter;

crate::fields! {
    FIELDS:
    PID;
    PPID: Integer = "ppid", "The parent process", column(7);
    COMM, help("Task name after the call"), column(15);
    RET: Errno = "ret", "0, or the errno as a negative number", column(3);
    ARGS: Arguments = "args",
        "The path given to the call, then `argv` from index 1: up to 20 items of 255 bytes", column(48);
    TRUNCATED: Flag = "truncated", "Set when there were more or longer items, or one could not be read";
    CWD: Text = "cwd", "The working directory", needs(PATHS);
    FULL_PATH: Text = "fullPath", "The first of `args` as a path from the root, also where the call failed", needs(PATHS);
    EXEPATH: Text = "exepath", "The program that runs after the call, with links resolved", needs(PATHS);
    PCOMM: Text = "pcomm", "The parent's name";
    PTID: Integer = "ptid", "The parent thread";
    LOGINUID: Integer = "loginuid", "Audit login id; 4294967295 when unset";
    SESSIONID: Integer = "sessionid", "Audit session";
    UPPERLAYER: Flag = "upperlayer", "Whether the program is in an overlayfs upper layer, so not from the image";
    PUPPERLAYER: Flag = "pupperlayer", "The same for the parent's program";
    TID;
    UID;
    GID;
    MOUNT_NAMESPACE;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "execsnoop",
    summary: "Programs as they are started, failed attempts included.",
    notes: "It sees `execve` and `execveat`, from 32-bit programs too. For a successful `execveat` relative to a \
        descriptor, the path is the kernel's form, `/dev/fd/<n>/<path>`. The timestamp of a successful call is taken \
        before the program is loaded; that of a failed one, as it returns.",
    parameters: &[Parameter::flag(PATHS, "Also report `cwd`, `fullPath` and `exepath`")],
    fields: FIELDS,
    ..Gadget::EVENTS
};
