use anyhow::Context as _;
use tracelet_core::event::Event;
use tracelet_core::event::common::PID;
use tracelet_core::gadgets::PATHS;
use tracelet_core::gadgets::fsslower::{
    BYTES, ERR, FILE, FILESYSTEM, FILESYSTEMS, FULL_PATH, GADGET, LATENCY, MIN_LATENCY, OFFSET, OP,
};
use tracelet_core::parameters::Params;
use tracelet_core::text::until_nul;
use tracelet_records::system::{SlowFileCall, SlowFileChoice, SlowFileSettings};
use zerocopy::FromBytes as _;

use crate::gadgets::decode::{appended_path, write_process};
use crate::kernel::{Hook, Probe};
use crate::tracer::{Implementation, Testable, plain_events};
use crate::{probe_object, syscall_wrappers};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("fsslower"),
    // Each exit hook is attached before its entry hook, so that no call is noted whose return would be missed.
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
    decode: Some(&decode),
    testable: Testable { numbers: &[LATENCY.field(), ERR.field()], process: Some(PID.field()), ..Testable::NOTHING },
    handler: &|_| Ok(plain_events(configure)),
    ..Implementation::of(&GADGET)
};

fn configure(probe: &mut Probe, params: &Params) -> anyhow::Result<()> {
    let chosen = FILESYSTEMS.iter().find(|(name, _)| Some(*name) == params.text(FILESYSTEM.key));
    let wanted = SlowFileSettings {
        magic: chosen.context("missing filesystem")?.1,
        nanoseconds: u64::from(params.number::<u32>(MIN_LATENCY)) * 1_000_000,
    };
    probe.write_settings(SlowFileChoice { wanted, resolve: params.flag(PATHS).into() })
}

fn decode(record: &[u8], event: &mut Event<'_>) -> Option<()> {
    let (call, tail) = SlowFileCall::read_from_prefix(record).ok()?;
    let operation = u8::try_from(call.operation).ok()?;
    write_process(&call.header, &call.process, event);
    event.put(OP, &[operation][..]);
    match operation {
        b'R' | b'W' => event.put(BYTES, call.result.max(0)).put(OFFSET, call.offset),
        _ => event.put_some(BYTES, call.length).put_some(OFFSET, call.offset),
    };
    let name: &[u8] = until_nul(tail);
    event.put(LATENCY, call.latency / 1000).put_some(FILE, name);
    if let Some(path) = tail.get(name.len() + 1..).and_then(appended_path) {
        event.put(FULL_PATH, path);
    }
    event.put(ERR, call.result.min(0).unsigned_abs());
    Some(())
}
