use tracelet_core::event::Event;
use tracelet_core::event::common::PID;
use tracelet_core::event::json::Word;
use tracelet_core::gadgets::opensnoop::{
    ERR, FD, FLAGS, FLAGS_RAW, FULL_PATH, GADGET, MODE, MODE_RAW, PATH, TRUNCATED,
};
use tracelet_records::process::{OPEN_PATH_LIMIT, Open};
use tracelet_records::{WALK_CUT, WALK_FROM_START};
use zerocopy::FromBytes as _;

use super::configure_paths;
use crate::gadgets::decode::{limited, path_from, walked_path, write_process};
use crate::gadgets::open_flags;
use crate::kernel::Hook;
use crate::probe_object;
use crate::tracer::{Implementation, Testable, plain_events};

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
    decode: Some(&decode),
    testable: Testable {
        numbers: &[ERR.field()],
        process: Some(PID.field()),
        text: Some(PATH.field()),
        ..Testable::NOTHING
    },
    handler: &|_| Ok(plain_events(configure_paths)),
    ..Implementation::of(&GADGET)
};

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
        let walked: Vec<u8> = walked_path(walked, open.walk & WALK_CUT != 0);
        event.put(FULL_PATH, if open.walk & WALK_FROM_START != 0 { path_from(walked, path) } else { walked });
    }
    let flags: u64 = open_flags::as_passed(open.flags.into());
    event.list(FLAGS, open_flags::names(flags)).put_some(FLAGS_RAW, flags);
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
