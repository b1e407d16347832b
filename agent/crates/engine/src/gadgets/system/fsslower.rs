use anyhow::Context as _;
use tracelet_core::event::json::Object;
use tracelet_core::gadgets::fsslower::{FILESYSTEM, FILESYSTEMS, GADGET, MIN_LATENCY};
use tracelet_core::parameters::Params;
use tracelet_core::text::until_nul;
use tracelet_records::system::{SlowFileCall, SlowFileSettings};
use zerocopy::FromBytes as _;

use crate::gadgets::decode::write_process;
use crate::kernel::{Hook, Probe};
use crate::tracer::{Implementation, plain_events};
use crate::{probe_object, syscall_wrappers};

pub static IMPLEMENTATION: Implementation = Implementation {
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
    handler: &|_| Ok(plain_events(configure)),
    ..Implementation::of(&GADGET)
};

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
