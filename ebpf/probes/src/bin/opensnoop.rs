//! Every open, seen on return: the path has been paged in by then, and nothing is kept between hooks.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::macros::{fexit, map};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::FExitContext;
use tracelet_probes::memory::{From, Scratch, Tail};
use tracelet_probes::path::{WALK_ROOM, push_path};
use tracelet_probes::records::process::{OPEN_PATH_LIMIT, Open, PathSettings};
use tracelet_probes::select::{self, Origin};
use tracelet_probes::{Object, Task, field, settings};

/// One byte more than is reported shows that the path was cut.
const PATH_ROOM: usize = OPEN_PATH_LIMIT + 2;
const EAGAIN: i32 = 11;

#[repr(C)]
#[derive(zerocopy::FromBytes)]
struct Record {
    open: Open,
    tail: [u8; PATH_ROOM + WALK_ROOM],
}

type QueuedPath = [u8; PATH_ROOM];

settings!(PathSettings);

#[map]
static RECORD: Scratch<Record> = Scratch::with_slots(3);
#[map]
static QUEUING: Scratch<QueuedPath> = Scratch::with_slots(2);
/// The paths of io_uring opens in progress, by request: the kernel frees each before it returns.
#[map]
static QUEUED: LruHashMap<usize, QueuedPath> = LruHashMap::with_max_entries(1024, 0);

struct Call {
    path: From,
    flags: u32,
    mode: u32,
    result: i32,
}

// long do_sys_openat2(int dfd, const char __user *filename, struct open_how *how)
// open, creat, openat and openat2 all end here, in 32-bit mode too.
#[fexit]
fn open_returned(context: FExitContext) {
    if let Some(origin) = select::current() {
        let (flags, mode) = flags_and_mode(Object(context.arg(2)), Object::load);
        report(origin, 0, Call { path: From::User(context.arg(1)), flags, mode, result: context.arg(3) }, false);
    }
}

// long do_handle_open(int mountdirfd, struct file_handle __user *ufh, int open_flag)
// A handle has no path, so the opened file's is always walked.
#[fexit]
fn handle_opened(context: FExitContext) {
    if let Some(origin) = select::current() {
        let call =
            Call { path: From::Kernel(c"".as_ptr() as usize), flags: context.arg(2), mode: 0, result: context.arg(3) };
        report(origin, 1, call, true);
    }
}

// int io_openat_prep(struct io_kiocb *req, const struct io_uring_sqe *sqe), and io_openat2_prep
// Not the entry of io_openat2: a function takes 38 programs, so two for each Trace would halve their number.
#[fexit]
fn ring_open_queued(context: FExitContext) {
    remember_path(&context, 0);
}

#[fexit]
fn ring_open2_queued(context: FExitContext) {
    remember_path(&context, 1);
}

#[inline(always)]
fn remember_path(context: &FExitContext, slot: u32) -> Option<()> {
    select::current()?;
    let (request, path) = (Object(context.arg(0)), QUEUING.take(slot)?);
    let name = request.read_pointer(field!("io_open.filename")).read(field!("filename.name"));
    Tail::new(path).push_string::<PATH_ROOM>(From::Kernel(name));
    // Without the entry, the event is reported with its path marked unreadable.
    QUEUED.insert(request.0, &*path, BPF_ANY.into()).ok()
}

// int io_openat2(struct io_kiocb *req, unsigned int issue_flags)
#[fexit]
fn ring_open_ended(context: FExitContext) {
    let Some(origin) = select::current() else { return };
    // A worker thread will try again.
    if context.arg::<i32>(2) == -EAGAIN {
        return;
    }
    let request = Object(context.arg(0));
    let (flags, mode) = flags_and_mode(request.at(field!("io_open.how")), Object::read);
    let path = From::Kernel(QUEUED.get_ptr(request.0).map_or(0, |path| path as usize));
    report(origin, 2, Call { path, flags, mode, result: request.read(field!("io_kiocb.cqe.res")) }, false);
    let _ = QUEUED.remove(request.0);
}

#[inline(always)]
fn flags_and_mode(how: Object, get: impl Fn(Object, u32) -> u64) -> (u32, u32) {
    (get(how, field!("open_how.flags")) as u32, get(how, field!("open_how.mode")) as u32)
}

#[inline(always)]
fn report(origin: Origin, slot: u32, call: Call, always_resolve: bool) -> Option<()> {
    let task = Task::current();
    let record = RECORD.take(slot)?;
    let open = &mut record.open;
    open.header = origin.header(task);
    open.process = task.process();
    (open.flags, open.mode, open.result) = (call.flags, call.mode, call.result);
    let mut tail = Tail::new(&mut record.tail);
    open.path_unreadable = tail.push_string::<PATH_ROOM>(call.path).is_none().into();
    open.path_len = tail.used() as u16;
    open.walk = 0;
    if (always_resolve || SETTINGS.get().resolve != 0)
        && call.result >= 0
        && let Some(file) = task.file(call.result as u32)
    {
        open.walk = push_path(&mut tail, file.at(field!("file.f_path")));
    }
    let len = size_of::<Open>() + tail.used();
    origin.submit_prefix(record, len);
    Some(())
}
