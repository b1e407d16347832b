use tracelet_core::event::Event;
use tracelet_core::event::json::Word;
use tracelet_core::gadgets::opensnoop::{
    ERR, FD, FLAGS, FLAGS_RAW, FULL_PATH, GADGET, MODE, MODE_RAW, PATH, TRUNCATED,
};
use tracelet_records::process::{OPEN_PATH_LIMIT, Open};
use zerocopy::FromBytes as _;

use super::configure_paths;
use crate::gadgets::decode::{flag_names, limited, walked_path, write_process};
use crate::kernel::Hook;
use crate::probe_object;
use crate::tracer::{Implementation, plain_events};

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("opensnoop"),
    hooks: &[
        Hook::new("open_returned", &["do_sys_openat2"]),
        Hook::new("handle_opened", &["do_handle_open"]).optional(),
        Hook::new("ring_open_queued", &["io_openat_prep", "__io_openat_prep"]).optional(),
        Hook::new("ring_open2_queued", &["io_openat2_prep"]).optional(),
        Hook::new("ring_open_posted", &["io_req_complete_post"]).optional().only_with("io_kiocb.result"),
        Hook::new("ring_open_ended", &["io_openat2"]).optional(),
    ],
    decode: Some(decode),
    handler: &|_| Ok(plain_events(configure_paths)),
    ..Implementation::of(&GADGET)
};

/// The C library defines it as 0 on 64-bit machines, where the kernel sets it on every open.
const O_LARGEFILE: u64 = if cfg!(target_arch = "aarch64") { 0o400_000 } else { 0o100_000 };
/// Each of these flags is a bit of its own combined with an older flag.
const O_SYNC_BIT: u64 = (libc::O_SYNC & !libc::O_DSYNC) as u64;
const O_TMPFILE_BIT: u64 = (libc::O_TMPFILE & !libc::O_DIRECTORY) as u64;

const FLAG_NAMES: &[(u64, &str)] = &[
    (libc::O_CREAT as u64, "O_CREAT"),
    (libc::O_EXCL as u64, "O_EXCL"),
    (libc::O_NOCTTY as u64, "O_NOCTTY"),
    (libc::O_TRUNC as u64, "O_TRUNC"),
    (libc::O_APPEND as u64, "O_APPEND"),
    (libc::O_NONBLOCK as u64, "O_NONBLOCK"),
    (libc::O_DSYNC as u64, "O_DSYNC"),
    (libc::O_ASYNC as u64, "O_FASYNC"),
    (libc::O_DIRECT as u64, "O_DIRECT"),
    (libc::O_DIRECTORY as u64, "O_DIRECTORY"),
    (libc::O_NOFOLLOW as u64, "O_NOFOLLOW"),
    (libc::O_NOATIME as u64, "O_NOATIME"),
    (libc::O_CLOEXEC as u64, "O_CLOEXEC"),
    (O_SYNC_BIT, "O_SYNC"),
    (libc::O_PATH as u64, "O_PATH"),
    (O_TMPFILE_BIT, "O_TMPFILE"),
];

fn decode(record: &[u8], event: &mut Event<'_>) -> Option<()> {
    let (open, tail) = Open::read_from_prefix(record).ok()?;
    let (path, walked) = tail.split_at_checked(open.path_len.into())?;
    let (path, cut) = limited(path.strip_suffix(b"\0").unwrap_or(path), OPEN_PATH_LIMIT);
    write_process(&open.header, &open.process, event);
    if open.result >= 0 {
        event.put(FD, open.result);
    }
    event.put(ERR, open.result.min(0).unsigned_abs()).put_some(PATH, path);
    event.put_some(TRUNCATED, cut || open.path_unreadable != 0);
    if open.walk != 0 {
        event.put(FULL_PATH, walked_path(walked, open.walk == tracelet_records::WALK_CUT));
    }
    // The kernel has added O_LARGEFILE, whether or not the caller passed it.
    let flags = u64::from(open.flags) & !O_LARGEFILE;
    let access = ["O_RDONLY", "O_WRONLY", "O_RDWR", "O_RDWR"][flags as usize & 3];
    let named = if flags > 3 { FLAG_NAMES } else { &[] };
    event.list(FLAGS, [Word(access)].into_iter().chain(flag_names(flags, named))).put_some(FLAGS_RAW, flags);
    match open.mode {
        0 => event.put(MODE, Word("----------")),
        mode => event.put(MODE, &permissions(mode)[..]).put(MODE_RAW, mode),
    };
    Some(())
}

fn permissions(mode: u32) -> [u8; 10] {
    let mut text = *b"-rwxrwxrwx";
    for (bit, letter) in text.iter_mut().rev().take(9).enumerate() {
        if mode & (1 << bit) == 0 {
            *letter = b'-';
        }
    }
    text
}
