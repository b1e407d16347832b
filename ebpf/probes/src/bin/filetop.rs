//! Counts reads and writes by thread and file.
#![no_std]
#![no_main]

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::map;
use tracelet_probes::memory::{From, Scratch, Tail};
use tracelet_probes::records::summary::{FileKey, FileSettings, FileUse, NAME_ROOM};
use tracelet_probes::select::Origin;
use tracelet_probes::summary::table::Counters;
use tracelet_probes::summary::{actor, table};
use tracelet_probes::{Call, Object, Task, entry, exit, field, saved_arguments, seat_settings, select};

const S_IFMT: u16 = 0o170_000;
const S_IFREG: u16 = 0o100_000;
const READ: usize = 0;
const WRITE: usize = 1;

saved_arguments!();
seat_settings!(FileSettings);
tracelet_probes::tables!(FileKey, FileUse, 16_384, BPF_F_NO_PREALLOC);

/// Its counters are never written.
#[map]
static NEW_ROW: Scratch<FileUse> = Scratch::with_slots(4);

// ssize_t vfs_read(struct file *file, char __user *buf, size_t count, loff_t *pos)
#[entry]
fn file_read(call: Call) {
    count(0, READ, Object(call.arg(0)), call.arg(2));
}

// ssize_t vfs_write(struct file *file, const char __user *buf, size_t count, loff_t *pos)
#[entry]
fn file_write(call: Call) {
    count(1, WRITE, Object(call.arg(0)), call.arg(2));
}

// ssize_t vfs_readv(struct file *file, const struct iovec __user *vec, unsigned long vlen, loff_t *pos, rwf_t flags)
// What these two ask for is spread over up to 1,024 pieces in user memory, so their result counts instead.
#[exit]
fn file_readv(call: Call) {
    count(2, READ, Object(call.arg(0)), call.result_after::<i64>(5).max(0) as u64);
}

#[exit]
fn file_writev(call: Call) {
    count(3, WRITE, Object(call.arg(0)), call.result_after::<i64>(5).max(0) as u64);
}

#[inline(always)]
fn count(scratch_slot: u32, direction: usize, file: Object, bytes: u64) {
    let Some(mut origin) = select::current() else { return };
    let inode = file.follow(field!("file.f_inode"));
    let mode: u16 = inode.load(field!("inode.i_mode"));
    if mode & S_IFMT != S_IFREG {
        let Some(interested) = SETTINGS.filter(origin, |settings| settings.all_files != 0) else { return };
        origin = interested;
    }
    let task = Task::current();
    let entry = file.follow(field!("file.f_path.dentry"));
    let mut key = FileKey {
        slot: Default::default(),
        inode: inode.load(field!("inode.i_ino")),
        device: inode.follow(field!("inode.i_sb")).load(field!("super_block.s_dev")),
        tid: task.tid(),
        name_hash: entry.load::<u32>(field!("dentry.d_name.hash")).into(),
    };
    let add = |counters: Counters<FileUse>| {
        counters.add(direction, 1);
        counters.add(direction + 2, bytes);
    };
    let without_row: Option<Origin> = origin.only(|seat| {
        key.slot = table::slot(seat);
        table::existing_row(table_of(seat), &key).map(add).is_none()
    });
    // Outside any loop, because the verifier is slow to check a read of the task, and would do so in each turn.
    let Some(origin) = without_row else { return };
    let Some(blank) = NEW_ROW.take(scratch_slot) else { return };
    (blank.actor, blank.mode) = (actor(task), mode.into());
    // A failed read leaves the name empty.
    Tail::new(&mut blank.name).push_string::<NAME_ROOM>(From::Kernel(entry.read(field!("dentry.d_name.name"))));
    origin.each(|seat| {
        key.slot = table::slot(seat);
        table::new_row(table_of(seat), &key, blank).map_or_else(|| seat.count_lost(), add);
    });
}
