//! Counts reads and writes by thread and file, as they return.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use tracelet_probes::memory::{From, Scratch, Tail, unbounded};
use tracelet_probes::path::{WALK_ROOM, push_path};
use tracelet_probes::records::WALK_CUT;
use tracelet_probes::records::summary::{FileChoice, FileKey, FileTraffic, NAME_ROOM};
use tracelet_probes::select::Origin;
use tracelet_probes::summary::table::Counters;
use tracelet_probes::summary::{actor, table};
use tracelet_probes::{Call, Object, Task, exit, field, saved_arguments, seat_settings, select, syscall};

const S_IFMT: u16 = 0o170_000;
const S_IFREG: u16 = 0o100_000;
const READ: usize = 0;
const WRITE: usize = 1;

#[repr(C)]
#[derive(zerocopy::FromBytes)]
struct NewRow {
    /// Its counters are never written.
    row: FileTraffic,
    /// A name and a walked path, of which the row takes the start.
    names: [u8; NAME_ROOM + WALK_ROOM],
}

/// One call's part in one file.
#[derive(Clone, Copy)]
struct Transfer {
    file: Object,
    direction: usize,
    asked: u64,
    moved: u64,
}

saved_arguments!();
seat_settings!(FileChoice);
tracelet_probes::tables!(FileKey, FileTraffic, 16_384, BPF_F_NO_PREALLOC);

#[map]
static NEW_ROW: Scratch<NewRow> = Scratch::with_slots(7);

/// `ssize_t vfs_<call>(struct file *file, ...)`, with how many parameters it has, and which is its size. What the
/// vector calls ask for is spread over up to 1,024 pieces in user memory, so their result stands for it.
macro_rules! transfers {
    ($($slot:literal $program:ident: $direction:ident, $parameters:literal, $size:expr;)*) => {$(
        #[exit]
        fn $program(call: Call) {
            let Some(origin) = select::current() else { return };
            let moved: u64 = call.result_after::<i64>($parameters).max(0) as u64;
            let asked: u64 = $size.map_or(moved, |size: usize| call.arg(size));
            count::<true>(origin, $slot, Transfer { file: call.arg(0), direction: $direction, asked, moved });
        }
    )*};
}

transfers! {
    0 file_read: READ, 4, Some(2);
    1 file_write: WRITE, 4, Some(2);
    2 file_readv: READ, 5, None;
    3 file_writev: WRITE, 5, None;
}

/// `long __<arch>_sys_<call>(const struct pt_regs *regs)`, with the places of the descriptors that it reads and writes.
/// Below the syscall, the routes differ with each kernel and overlap.
macro_rules! copies {
    ($($slot:literal $program:ident: $from:literal, $to:literal;)*) => {$(
        #[exit(result_only)]
        fn $program(call: Call) {
            if let moved @ 1.. = call.result_after::<i64>(1)
                && let Some(origin) = select::current()
            {
                count_copied(origin, $slot, READ, $from, moved as u64);
                count_copied(origin.unknown(), $slot, WRITE, $to, moved as u64);
            }
        }
    )*};
}

copies! {
    4 file_sent: 1, 0;
    5 file_spliced: 0, 2;
    6 file_copied: 0, 2;
}

#[inline(always)]
fn count_copied(origin: Origin, scratch_slot: u32, direction: usize, place: usize, moved: u64) {
    let descriptor = syscall::argument(syscall::registers(), place, false) as u32;
    if let Some(file) = Task::current().file(descriptor) {
        count::<false>(origin, scratch_slot, Transfer { file, direction, asked: moved, moved });
    }
}

/// `IS_TYPED` says whether the verifier knows the file's type, which allows plain loads.
#[inline(always)]
fn count<const IS_TYPED: bool>(mut origin: Origin, scratch_slot: u32, transfer: Transfer) {
    #[inline(always)]
    fn get<const IS_TYPED: bool, T: zerocopy::FromBytes>(object: Object, offset: u32) -> T {
        if IS_TYPED { object.load(offset) } else { object.read(offset) }
    }

    let Transfer { file, direction, asked, moved } = transfer;
    let inode = Object(get::<IS_TYPED, _>(file, field!("file.f_inode")));
    let mode: u16 = get::<IS_TYPED, _>(inode, field!("inode.i_mode"));
    if mode & S_IFMT != S_IFREG {
        let Some(interested) = SETTINGS.filter(origin, |choice| choice.wanted.all_files != 0) else { return };
        origin = interested;
    }
    let task = Task::current();
    let entry = Object(get::<IS_TYPED, _>(file, field!("file.f_path.dentry")));
    let mut key = FileKey {
        slot: Default::default(),
        inode: get::<IS_TYPED, _>(inode, field!("inode.i_ino")),
        device: get::<IS_TYPED, _>(
            Object(get::<IS_TYPED, _>(inode, field!("inode.i_sb"))),
            field!("super_block.s_dev"),
        ),
        tid: task.tid(),
        name_hash: get::<IS_TYPED, u32>(entry, field!("dentry.d_name.hash")).into(),
    };
    let add = |counters: Counters<FileTraffic>| {
        counters.add(direction, moved);
        counters.add(direction + 2, 1);
        counters.add(direction + 4, asked);
    };
    let without_row: Option<Origin> = origin.only(|seat| {
        key.slot = table::slot(seat);
        table::existing_row(table_of(seat), &key).map(add).is_none()
    });
    // Outside any loop, because the verifier is slow to check a read of the task, and would do so in each turn.
    let Some(origin) = without_row else { return };
    let Some(NewRow { row, names }) = NEW_ROW.take(scratch_slot) else { return };
    row.usage.actor = actor(task);
    // A failed read leaves the name empty.
    let mut tail = Tail::new(names);
    tail.push_string::<NAME_ROOM>(From::Kernel(entry.read(field!("dentry.d_name.name"))));
    let (resolves, mut len) = (|choice: &FileChoice| choice.resolve != 0, 0);
    if SETTINGS.filter(origin, resolves).is_some() {
        let is_cut: bool = push_path(&mut tail, file.at(field!("file.f_path"))) == WALK_CUT;
        len = tail.used() + if is_cut { WALK_ROOM } else { 0 };
    }
    let (len, start): (usize, From) = (unbounded(len), From::Kernel(names.as_ptr() as usize));
    Tail::new(&mut row.usage.name).push_bytes::<NAME_ROOM>(start, NAME_ROOM);
    origin.each(|seat| {
        key.slot = table::slot(seat);
        row.usage.mode = u64::from(mode) | if SETTINGS.hold(seat, resolves) { (len as u64) << 32 } else { 0 };
        table::new_row(table_of(seat), &key, row).map_or_else(|| seat.count_lost(), add);
    });
}
