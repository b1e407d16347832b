//! Every open, seen on return: the path has been paged in by then, and nothing is kept between hooks.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::macros::map;
use aya_ebpf::maps::LruHashMap;
use tracelet_probes::memory::{From, Scratch, Tail, unbounded};
use tracelet_probes::path::{AT_FDCWD, WALK_ROOM, push_path, start_of};
use tracelet_probes::records::WALK_FROM_START;
use tracelet_probes::records::process::{OPEN_PATH_LIMIT, Open, PathSettings};
use tracelet_probes::select::{self, Origin};
use tracelet_probes::{
    Call, Object, Task, entry, exit, field, optional_field, prefilters, saved_arguments, seat_settings, stacks,
};

/// One byte more than is reported shows that the path was cut.
const PATH_ROOM: usize = OPEN_PATH_LIMIT + 2;
const EAGAIN: i32 = 11;
/// An absolute path is looked up from the descriptor too.
const RESOLVE_IN_ROOT: u64 = 0x10;

#[repr(C)]
#[derive(zerocopy::FromBytes)]
struct Record {
    open: Open,
    tail: [u8; PATH_ROOM + WALK_ROOM],
}

/// An io_uring open in progress.
#[repr(C)]
#[derive(zerocopy::FromBytes)]
struct Queued {
    path: [u8; PATH_ROOM],
    /// Set by `ring_open_posted`.
    has_result: u32,
    result: i32,
}

saved_arguments!();
seat_settings!(PathSettings);
prefilters!();
stacks!();

#[map]
static RECORD: Scratch<Record> = Scratch::with_slots(3);
#[map]
static QUEUING: Scratch<Queued> = Scratch::with_slots(2);
/// By request. The kernel frees the path before the open returns.
#[map]
static QUEUED: LruHashMap<usize, Queued> = LruHashMap::with_max_entries(1024, 0);

struct Attempt {
    call: Call,
    folder: i32,
    path: From,
    /// `struct open_how`, or null.
    how: Object,
    flags: u32,
    mode: u32,
    result: i32,
    /// Whether a result that is no error is a descriptor.
    has_descriptor: bool,
}

// long do_sys_openat2(int dfd, const char __user *filename, struct open_how *how)
// open, creat, openat and openat2 all end here, in 32-bit mode too.
#[exit]
fn open_returned(call: Call) {
    if let Some(origin) = select::current() {
        let (folder, path, how) = (call.arg(0), From::User(call.arg(1)), Object(call.arg(2)));
        let ((flags, mode), result) = (flags_and_mode(how, Object::load), call.result_after(3));
        report(origin, 0, Attempt { call, folder, path, how, flags, mode, result, has_descriptor: true }, false);
    }
}

// long do_handle_open(int mountdirfd, struct file_handle __user *ufh, int open_flag)
// A handle has no path, so the opened file's is always walked.
#[exit]
fn handle_opened(call: Call) {
    if let Some(origin) = select::current() {
        let attempt = Attempt {
            call,
            folder: AT_FDCWD,
            path: From::Kernel(c"".as_ptr() as usize),
            how: Object(0),
            has_descriptor: true,
            flags: call.arg(2),
            mode: 0,
            result: call.result_after(3),
        };
        report(origin, 1, attempt, true);
    }
}

// int io_openat_prep(struct io_kiocb *req, const struct io_uring_sqe *sqe), and io_openat2_prep
#[exit]
fn ring_open_queued(call: Call) {
    remember_path(call, 0);
}

#[exit]
fn ring_open2_queued(call: Call) {
    remember_path(call, 1);
}

#[inline(always)]
fn remember_path(call: Call, slot: u32) -> Option<()> {
    select::current()?;
    let (request, queued) = (Object(call.arg(0)), QUEUING.take(slot)?);
    let name = request.read_pointer(field!("io_open.filename")).read(field!("filename.name"));
    queued.has_result = 0;
    Tail::new(&mut queued.path).push_string::<PATH_ROOM>(From::Kernel(name));
    // Without the entry, the event is reported with its path marked unreadable.
    QUEUED.insert(request.0, &*queued, BPF_ANY.into()).ok()
}

// void io_req_complete_post(struct io_kiocb *req, s32 res, u32 cflags)
// Before Linux 5.19, a result that is posted at once is never stored in its request.
#[entry]
fn ring_open_posted(call: Call) {
    if let Some(queued) = QUEUED.get_ptr_mut(call.arg::<usize>(0)) {
        // SAFETY: a map value that only the request's task writes.
        unsafe { ((*queued).has_result, (*queued).result) = (1, call.arg(1)) };
    }
}

// int io_openat2(struct io_kiocb *req, unsigned int issue_flags)
#[exit]
fn ring_open_ended(call: Call) {
    let Some(origin) = select::current() else { return };
    // A worker thread will try again.
    if call.result_after::<i32>(2) == -EAGAIN {
        return;
    }
    let request = Object(call.arg(0));
    let how: Object = request.at(field!("io_open.how"));
    let (flags, mode) = flags_and_mode(how, Object::read);
    // SAFETY: a map value that only this task writes.
    let queued: Option<&Queued> = unsafe { QUEUED.get(request.0) };
    let result: i32 = match queued {
        Some(queued) if queued.has_result != 0 => queued.result,
        _ => request.read(field!("io_kiocb.cqe.res|io_kiocb.result")),
    };
    let path = From::Kernel(queued.map_or(0, |queued| queued.path.as_ptr() as usize));
    let folder: i32 = request.read(field!("io_open.dfd"));
    // A file that goes into one of the ring's own slots gets no descriptor.
    let has_descriptor: bool = optional_field!("io_open.file_slot").is_none_or(|slot| request.read::<u32>(slot) == 0);
    report(origin, 2, Attempt { call, folder, path, how, flags, mode, result, has_descriptor }, false);
    let _ = QUEUED.remove(request.0);
}

#[inline(always)]
fn flags_and_mode(how: Object, get: impl Fn(Object, u32) -> u64) -> (u32, u32) {
    (get(how, field!("open_how.flags")) as u32, get(how, field!("open_how.mode")) as u32)
}

#[inline(always)]
fn report(origin: Origin, slot: u32, attempt: Attempt, always_resolve: bool) -> Option<()> {
    let task = Task::current();
    let origin = WHERE.values(origin, [-i64::from(attempt.result.min(0))], [])?;
    let origin = WHERE.text(WHERE.process(origin, task)?, attempt.path)?;
    let record = RECORD.take(slot)?;
    let open = &mut record.open;
    open.header = stacks().header(origin, attempt.call);
    open.process = task.process();
    (open.flags, open.mode, open.result) = (attempt.flags, attempt.mode, attempt.result);
    let mut tail = Tail::new(&mut record.tail);
    open.path_unreadable = tail.push_string::<PATH_ROOM>(attempt.path).is_none().into();
    open.path_len = tail.used() as u16;
    let (short, mut walk): (usize, u8) = (tail.used(), 0);
    let resolves = |settings: &PathSettings| always_resolve || settings.resolve != 0;
    if SETTINGS.filter(origin, resolves).is_some()
        && let Some((path, from)) = where_to_walk_from(task, &attempt, if short > 1 { tail.first() } else { 0 })
    {
        walk = push_path(&mut tail, path) | unbounded(from.into()) as u8;
    }
    let (whole, walk): (usize, usize) = (unbounded(tail.used()), unbounded(walk.into()));
    origin.each(|seat| {
        let wants_path: bool = walk != 0 && SETTINGS.hold(seat, resolves);
        let (walk, len): (usize, usize) = if wants_path { (walk, whole) } else { (0, short) };
        record.open.walk = walk as u8;
        seat.submit_prefix(record, size_of::<Open>() + unbounded(len));
    });
    Some(())
}

/// The opened file, or else the start of a path that begins with `first_byte`.
#[inline(always)]
fn where_to_walk_from(task: Task, attempt: &Attempt, first_byte: u8) -> Option<(Object, u8)> {
    if attempt.result >= 0
        && attempt.has_descriptor
        && let Some(file) = task.file(attempt.result as u32)
    {
        return Some((file.at(field!("file.f_path")), 0));
    }
    let is_confined: bool = attempt.how.read::<u64>(field!("open_how.resolve")) & RESOLVE_IN_ROOT != 0;
    let start: Object = start_of(task, attempt.folder, first_byte == b'/' && !is_confined)?;
    (first_byte != 0).then_some((start, WALK_FROM_START))
}
