//! The description of `fsslower`.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Gadget, PATHS};
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};
use crate::parameters::{Kind, Parameter, Refusal, accept_duration};

/// The key of the parameter `minlatency`.
pub const MIN_LATENCY: &str = "minlatency";

/// The parameter that chooses the type of file system.
pub const FILESYSTEM: Parameter = Parameter::new("filesystem", Kind::Choice(&NAMES), "The type to watch; required")
    .refusal(Refusal::Custom(|value| format!("failed to create tracer: {value} is not a supported filesystem")));

/// With the magic number of its superblocks.
pub const FILESYSTEMS: [(&str, u64); 9] = [
    ("btrfs", 0x9123_683e),
    ("ceph", 0x00c3_6400),
    ("ext4", 0xef53),
    ("fuse", 0x6573_5546),
    ("nfs", 0x6969),
    ("ntfs3", 0x7366_746e),
    ("tmpfs", 0x0102_1994),
    ("xfs", 0x5846_5342),
    ("zfs", 0x2fc1_2fc1),
];

const NAMES: [&str; FILESYSTEMS.len()] = {
    let mut names = [""; FILESYSTEMS.len()];
    let mut index = 0;
    while index < names.len() {
        names[index] = FILESYSTEMS[index].0;
        index += 1;
    }
    names
};

crate::fields! {
    FIELDS:
    PID;
    COMM;
    OP: Text = "op", "`R` read, `W` write, `O` open, `F` fsync or `S` statfs", column(2),
        one_of(&["R|read", "W|write", "O|open", "F|fsync", "S|statfs"]);
    BYTES: Bytes = "bytes", "How many were read or written; for fsync, the length of a partial range", column(9);
    OFFSET: Integer = "offset", "Where in the file the call began; for an append, where it wrote", column(10);
    LATENCY: Microseconds = "latency", "In microseconds", column(9);
    FILE: Text = "file", "The last component of the path", column(32);
    FULL_PATH: Text = "fullPath", "The whole path, from the container's root", needs(PATHS);
    ERR: Errno = "err", "0, or the errno as a positive number";
    TID;
    UID;
    GID;
    MOUNT_NAMESPACE;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "fsslower",
    summary: "Reads, writes, opens, syncs and statfs calls that were slow, on one type of filesystem.",
    notes: "Calls are timed in the kernel's VFS layer, so the filesystem's module need not be loaded, and `filesystem` \
        can be edited while the Trace runs. A container's own files count as the filesystem beneath their overlay. \
        `ext4` includes ext2 and ext3. An open is timed from when its path has been resolved. Mapped files, \
        asynchronous I/O, `sendfile` and `splice` are not covered. The kernel does not report the end of a call that \
        was waiting while a tracer, another Trace included, attached to or left the same function.",
    parameters: &[
        FILESYSTEM,
        Parameter::new(
            MIN_LATENCY,
            Kind::Custom {
                values: "whole milliseconds, such as 5, 5ms or 1s",
                accept: |value| accept_duration(value, Duration::from_millis(1), 0..=u32::MAX.into()),
            },
            "Only calls that are slower than this",
        )
        .default("10")
        .refusal(Refusal::Named(MIN_LATENCY)),
        Parameter::flag(PATHS, "Also report `fullPath`"),
    ],
    precheck: Some(require_filesystem),
    fields: FIELDS,
    ..Gadget::EVENTS
};

fn require_filesystem(given: Option<&BTreeMap<String, String>>) -> Result<(), String> {
    let has_key = given.ok_or("missing parameters")?.keys().any(|key| FILESYSTEM.is_called(key));
    if has_key { Ok(()) } else { Err("missing filesystem".into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_parameters_are_refused_in_the_words_of_the_api() {
        let error = |given: &[(&str, &str)]| {
            let given = given.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
            GADGET.parse_parameters(Some(&given)).unwrap_err()
        };
        assert_eq!(GADGET.parse_parameters(None).unwrap_err(), "missing parameters");
        assert_eq!(error(&[("minlatency", "1")]), "missing filesystem");
        assert_eq!(error(&[("filesystem", "fat")]), r#"failed to create tracer: "fat" is not a supported filesystem"#);
        assert_eq!(error(&[("filesystem", "xfs"), ("minlatency", "-1")]), r#""-1" is not valid for minlatency"#);
    }
}
