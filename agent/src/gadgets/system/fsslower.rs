use std::collections::BTreeMap;

use anyhow::Context as _;
use tracelet_records::system::{SlowFileCall, SlowFileSettings};
use zerocopy::FromBytes as _;

use crate::gadgets::decode::{self, write_process};
use crate::gadgets::parameters::{Kind, Refusal};
use crate::gadgets::{Field, Gadget, Parameter, Params, plain_events};
use crate::kernel::{Hook, Probe};
use crate::output::json::Object;
use crate::text::until_nul;
use crate::{probe_object, syscall_wrappers};

const MIN_LATENCY: &str = "minlatency";
const FILESYSTEM: Parameter = Parameter::new("filesystem", Kind::Choice(&NAMES), "The type to watch; required")
    .refusal(Refusal::Custom(|value| format!("failed to create tracer: {value} is not a supported filesystem")));

/// With the magic number of its superblocks.
const FILESYSTEMS: [(&str, u64); 9] = [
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
            Kind::Integer { min: 0, max: u32::MAX as i64 },
            "Only calls slower than this many milliseconds",
        )
        .default("10")
        .refusal(Refusal::Named(MIN_LATENCY)),
    ],
    precheck: Some(require_filesystem),
    fields: &[
        decode::PID,
        decode::COMM,
        Field::new("op", "`R` read, `W` write, `O` open, `F` fsync or `S` statfs").column(2),
        Field::new("bytes", "How many were read or written; for fsync, the length of a partial range").column(9),
        Field::new("offset", "Where in the file the call began").column(10),
        Field::new("latency", "In microseconds").column(9),
        Field::new("file", "The last component of the path").column(32),
        Field::new("err", "0, or the errno as a positive number"),
        decode::TID,
        decode::UID,
        decode::GID,
        decode::MOUNT_NAMESPACE,
    ],
    object: probe_object!("fsslower"),
    // Each end comes before its beginning, so that no call is noted that would not be taken up.
    hooks: &[
        Hook::new("read_ended", &["vfs_read"]),
        Hook::new("read_began", &["vfs_read"]),
        Hook::new("readv_ended", &["vfs_readv"]),
        Hook::new("readv_began", &["vfs_readv"]),
        Hook::new("iter_read_ended", &["vfs_iter_read"]),
        Hook::new("iter_read_began", &["vfs_iter_read"]),
        Hook::new("write_ended", &["vfs_write"]),
        Hook::new("write_began", &["vfs_write"]),
        Hook::new("writev_ended", &["vfs_writev"]),
        Hook::new("writev_began", &["vfs_writev"]),
        Hook::new("iter_write_ended", &["vfs_iter_write"]),
        Hook::new("iter_write_began", &["vfs_iter_write"]),
        Hook::new("open_ended", &["do_dentry_open"]),
        Hook::new("open_began", &["do_dentry_open"]),
        Hook::new("sync_ended", &["vfs_fsync_range"]),
        Hook::new("sync_began", &["vfs_fsync_range"]),
        Hook::new("fsync_ended", syscall_wrappers!("fsync")),
        Hook::new("fsync_began", syscall_wrappers!("fsync")),
        Hook::new("datasync_ended", syscall_wrappers!("fdatasync")),
        Hook::new("datasync_began", syscall_wrappers!("fdatasync")),
        Hook::new("statfs_ended", &["statfs_by_dentry"]).or(&Hook::new("path_stat_ended", &["vfs_statfs"])),
        Hook::new("statfs_began", &["statfs_by_dentry"]).or(&Hook::new("path_stat_began", &["vfs_statfs"])),
    ],
    format: Some(format),
    recorder: |_| Ok(plain_events(configure)),
    ..Gadget::EVENTS
};

fn require_filesystem(given: Option<&BTreeMap<String, String>>) -> Result<(), String> {
    let has_key = given.ok_or("missing parameters")?.keys().any(|key| FILESYSTEM.is_called(key));
    if has_key { Ok(()) } else { Err("missing filesystem".into()) }
}

fn configure(probe: &mut Probe, params: &Params) -> anyhow::Result<()> {
    let chosen = FILESYSTEMS.iter().find(|(name, _)| Some(*name) == params.text(FILESYSTEM.key));
    probe.write_settings(SlowFileSettings {
        magic: chosen.context("missing filesystem")?.1,
        nanoseconds: u64::from(params.number::<u32>(MIN_LATENCY)) * 1_000_000,
    })
}

fn format(record: &[u8], object: &mut Object<'_>) -> Option<()> {
    let (call, name) = SlowFileCall::read_from_prefix(record).ok()?;
    let operation = u8::try_from(call.operation).ok()?;
    write_process(&call.header, &call.process, object);
    object.put("op", &[operation][..]);
    match operation {
        b'R' | b'W' => object.put("bytes", call.result.max(0)).put("offset", call.offset),
        _ => object.put_some("bytes", call.length).put_some("offset", call.offset),
    };
    object.put("latency", call.latency / 1000).put_some("file", until_nul(name));
    object.put("err", call.result.min(0).unsigned_abs());
    Some(())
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
