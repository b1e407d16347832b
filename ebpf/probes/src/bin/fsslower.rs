//! Slow file calls, timed in the VFS layer. The filesystem is told by its superblock's magic number, so
//! no module has to be loaded. Overlayfs calls this layer again for the file beneath, which then matches.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use tracelet_probes::memory::{From, Scratch, Tail, now};
use tracelet_probes::path::{Appendix, WALK_ROOM};
use tracelet_probes::records::system::{FILE_NAME_ROOM, SlowFileCall, SlowFileChoice};
use tracelet_probes::select::Origin;
use tracelet_probes::{
    Call, Object, Task, entry, exit, field, parameter_count, prefilters, saved_arguments, seat_settings, select,
    stacks, syscall,
};

const S_IFMT: u16 = 0o170_000;
const S_IFREG: u16 = 0o100_000;
const S_IFDIR: u16 = 0o040_000;
const STATFS: u8 = b'S';

#[repr(C)]
#[derive(zerocopy::FromBytes)]
struct Record {
    call: SlowFileCall,
    tail: [u8; FILE_NAME_ROOM + WALK_ROOM + 1],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Began {
    time: u64,
    /// The file or directory entry that the call was given.
    subject: Object,
    entry: Object,
    offset: i64,
    length: u64,
    magic: u64,
}

saved_arguments!();
seat_settings!(SlowFileChoice);
prefilters!();
stacks!();

/// By thread and operation: a synchronous write has an fsync inside it. Where a call passes through two
/// hooks, the inner one replaces the entry and takes it, so the call is reported once.
#[map]
static BEGAN: HashMap<[u32; 2], Began> = HashMap::with_max_entries(4096, 0);
#[map]
static RECORD: Scratch<Record> = Scratch::with_slots(12);

/// `ssize_t vfs_<call>(struct file *file, ...)`, with the place of its `loff_t *pos`.
macro_rules! transfers {
    ($($slot:literal $began:ident $ended:ident: $operation:literal, $position:literal;)*) => {$(
        #[entry]
        fn $began(call: Call) {
            let position = || (call.arg::<Object>($position).read(0), 0);
            file_call_began($operation, Object(call.arg(0)), Object::load, position);
        }

        #[exit]
        fn $ended(call: Call) {
            // Only the kernel knows where an append has written, which it shows by the position after it.
            let offset = |moved: i64| (moved > 0).then(|| call.arg::<Object>($position).read::<i64>(0) - moved);
            ended(call, $slot, $operation, || Object(call.arg(0)), || call.result(), offset);
        }
    )*};
}

transfers! {
    0 read_began read_ended: b'R', 3;
    1 readv_began readv_ended: b'R', 3;
    2 iter_read_began iter_read_ended: b'R', 2;
    3 write_began write_ended: b'W', 3;
    4 writev_began writev_ended: b'W', 3;
    5 iter_write_began iter_write_ended: b'W', 2;
}

// int do_dentry_open(struct file *f, int (*open)(...)). Before Linux 6.10, the inode came between the two.
#[entry]
fn open_began(call: Call) {
    let file = Object(call.arg(0));
    let entry = file.follow(field!("file.f_path.dentry"));
    let inode = match parameter_count!("do_dentry_open") {
        Some(3) => Object(call.arg(1)),
        _ => entry.follow(field!("dentry.d_inode")),
    };
    if let Some(watchers) = watchers_of(inode, Object::load) {
        began(watchers, b'O', file, entry, (0, 0));
    }
}

#[exit]
fn open_ended(call: Call) {
    ended(call, 6, b'O', || Object(call.arg(0)), || status(call), |_| None);
}

// int vfs_fsync_range(struct file *file, loff_t start, loff_t end, int datasync)
#[entry]
fn sync_began(call: Call) {
    let (start, end): (i64, i64) = (call.arg(1), call.arg(2));
    // The end is inclusive, and the largest offset stands for the end of the file.
    let length = if end == i64::MAX { 0 } else { end.wrapping_sub(start).wrapping_add(1) as u64 };
    file_call_began(b'F', Object(call.arg(0)), Object::load, || (start, length));
}

#[exit]
fn sync_ended(call: Call) {
    ended(call, 7, b'F', || Object(call.arg(0)), || status(call), |_| None);
}

/// `long __<arch>_sys_<call>(const struct pt_regs *regs)`, into which compilers inline `vfs_fsync_range`.
macro_rules! sync_calls {
    ($($slot:literal $began:ident $ended:ident;)*) => {$(
        #[entry]
        fn $began(call: Call) {
            if select::current_cgroup().is_some() {
                file_call_began(b'F', synced_file(Object(call.arg(0))), Object::read, || (0, 0));
            }
        }

        #[exit]
        fn $ended(call: Call) {
            ended(call, $slot, b'F', || synced_file(Object(call.arg(0))), || status(call), |_| None);
        }
    )*};
}

sync_calls! {
    8 fsync_began fsync_ended;
    9 datasync_began datasync_ended;
}

// int statfs_by_dentry(struct dentry *dentry, struct kstatfs *buf)
#[entry]
fn statfs_began(call: Call) {
    statfs_of(Object(call.arg(0)));
}

#[exit]
fn statfs_ended(call: Call) {
    ended(call, 10, STATFS, || Object(call.arg(0)), || status(call), |_| None);
}

// int vfs_statfs(const struct path *path, struct kstatfs *buf), where the former is inlined
#[entry]
fn path_stat_began(call: Call) {
    statfs_of(call.arg::<Object>(0).follow(field!("path.dentry")));
}

#[exit]
fn path_stat_ended(call: Call) {
    ended(call, 11, STATFS, || call.arg::<Object>(0).follow(field!("path.dentry")), || status(call), |_| None);
}

#[inline(always)]
fn statfs_of(entry: Object) {
    if let Some(origin) = select::current()
        && let Some(watchers) = Watchers::among(origin, entry.follow(field!("dentry.d_sb")), Object::load)
    {
        began(watchers, STATFS, entry, entry, (0, 0));
    }
}

#[inline(always)]
fn synced_file(registers: Object) -> Object {
    let task = Task::current();
    task.file(syscall::argument(registers, 0, syscall::is_32_bit(task)) as u32).unwrap_or(Object(0))
}

#[inline(always)]
fn status(call: Call) -> i64 {
    call.result::<i32>().into()
}

/// The Traces that follow a filesystem, and its magic number.
#[derive(Clone, Copy)]
struct Watchers(Origin, u64);

impl Watchers {
    #[inline(always)]
    fn among(origin: Origin, superblock: Object, get: impl Fn(Object, u32) -> usize) -> Option<Self> {
        let magic = get(superblock, field!("super_block.s_magic")) as u64;
        Some(Self(SETTINGS.filter(origin, |settings| settings.wanted.magic == magic)?, magic))
    }
}

/// A pipe or a device may have its name on the filesystem, but its waits are not the filesystem's.
#[inline(always)]
fn watchers_of(inode: Object, get: impl Fn(Object, u32) -> usize + Copy) -> Option<Watchers> {
    let watchers = Watchers::among(select::current()?, Object(get(inode, field!("inode.i_sb"))), get)?;
    matches!(inode.read::<u16>(field!("inode.i_mode")) & S_IFMT, S_IFREG | S_IFDIR).then_some(watchers)
}

#[inline(always)]
fn file_call_began(
    operation: u8,
    file: Object,
    get: impl Fn(Object, u32) -> usize + Copy,
    range: impl FnOnce() -> (i64, u64),
) {
    if let Some(watchers) = watchers_of(Object(get(file, field!("file.f_inode"))), get) {
        began(watchers, operation, file, Object(get(file, field!("file.f_path.dentry"))), range());
    }
}

#[inline(always)]
fn began(Watchers(origin, magic): Watchers, operation: u8, subject: Object, entry: Object, range: (i64, u64)) {
    let began = Began { time: now(), subject, entry, offset: range.0, length: range.1, magic };
    if BEGAN.insert([Task::current().tid(), operation.into()], began, BPF_ANY.into()).is_err() {
        origin.count_lost();
    }
}

#[inline(always)]
fn ended(
    call: Call,
    slot: u32,
    operation: u8,
    subject: impl FnOnce() -> Object,
    result: impl FnOnce() -> i64,
    offset: impl FnOnce(i64) -> Option<i64>,
) -> Option<()> {
    let task = Task::current();
    let key = [task.tid(), operation.into()];
    // Before the selector, which may have changed during the call and would then leave the entry behind.
    // SAFETY: copied at once.
    let began = *unsafe { BEGAN.get(key) }?;
    if began.subject != subject() {
        return None;
    }
    let _ = BEGAN.remove(key);
    let latency = now().saturating_sub(began.time);
    let is_slow = |SlowFileChoice { wanted, .. }: &_| wanted.magic == began.magic && latency > wanted.nanoseconds;
    let (origin, result): (Origin, i64) = (SETTINGS.filter(select::current_cgroup()?, is_slow)?, result());
    let origin = WHERE.process(WHERE.values(origin, [(latency / 1000) as i64, -result.min(0)], [])?, task)?;
    let record = RECORD.take(slot)?;
    record.call.header = stacks().header(origin, call);
    record.call.process = task.process();
    let slow: &mut SlowFileCall = &mut record.call;
    (slow.latency, slow.length, slow.result, slow.operation) = (latency, began.length, result, operation.into());
    slow.offset = offset(result).filter(|offset| *offset >= 0).unwrap_or(began.offset);
    let mut tail = Tail::new(&mut record.tail);
    tail.push_string::<FILE_NAME_ROOM>(From::Kernel(began.entry.read(field!("dentry.d_name.name"))));
    // `statfs` is given a directory entry, but not the mount that it was reached through.
    let wanting = (operation != STATFS).then(|| SETTINGS.filter(origin, |settings| settings.resolve != 0)).flatten();
    let appendix = Appendix::push(&mut tail, origin, wanting, || Some(began.subject.at(field!("file.f_path"))));
    appendix.submit(origin, record, size_of::<SlowFileCall>());
    Some(())
}
