//! Counts reads and writes by thread and file.
#![no_std]
#![no_main]

#[path = "../summary/actor.rs"]
mod actor;
#[path = "../summary/table.rs"]
mod table;

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::macros::{fentry, fexit, map};
use aya_ebpf::programs::{FEntryContext, FExitContext};
use tracelet_probes::memory::{From, Scratch, Tail};
use tracelet_probes::records::summary::{FileKey, FileSettings, FileUse, NAME_ROOM};
use tracelet_probes::{Object, Task, field, select, settings};

const S_IFMT: u16 = 0o170_000;
const S_IFREG: u16 = 0o100_000;
const READ: usize = 0;
const WRITE: usize = 1;

settings!(FileSettings);
table::tables!(FileKey, FileUse, 16_384, BPF_F_NO_PREALLOC);

/// Its counters are never written.
#[map]
static NEW_ROW: Scratch<FileUse> = Scratch::with_slots(4);

// ssize_t vfs_read(struct file *file, char __user *buf, size_t count, loff_t *pos)
#[fentry]
fn file_read(context: FEntryContext) {
    count(0, READ, Object(context.arg(0)), context.arg(2));
}

// ssize_t vfs_write(struct file *file, const char __user *buf, size_t count, loff_t *pos)
#[fentry]
fn file_write(context: FEntryContext) {
    count(1, WRITE, Object(context.arg(0)), context.arg(2));
}

// ssize_t vfs_readv(struct file *file, const struct iovec __user *vec, unsigned long vlen, loff_t *pos, rwf_t flags)
// What these two ask for is spread over up to 1,024 pieces in user memory, so their result counts instead.
#[fexit]
fn file_readv(context: FExitContext) {
    count(2, READ, Object(context.arg(0)), context.arg::<i64>(5).max(0) as u64);
}

#[fexit]
fn file_writev(context: FExitContext) {
    count(3, WRITE, Object(context.arg(0)), context.arg::<i64>(5).max(0) as u64);
}

#[inline(always)]
fn count(scratch_slot: u32, direction: usize, file: Object, bytes: u64) {
    let Some(origin) = select::current() else { return };
    let inode = file.follow(field!("file.f_inode"));
    let mode: u16 = inode.load(field!("inode.i_mode"));
    if mode & S_IFMT != S_IFREG && SETTINGS.get().all_files == 0 {
        return;
    }
    let task = Task::current();
    let entry = file.follow(field!("file.f_path.dentry"));
    let key = FileKey {
        slot: table::slot(origin.cgroup),
        inode: inode.load(field!("inode.i_ino")),
        device: inode.follow(field!("inode.i_sb")).load(field!("super_block.s_dev")),
        tid: task.tid(),
        name_hash: entry.load::<u32>(field!("dentry.d_name.hash")).into(),
    };
    let begin = || {
        let row = NEW_ROW.take(scratch_slot)?;
        (row.actor, row.mode) = (actor::actor(task), mode.into());
        // A failed read leaves the name empty.
        Tail::new(&mut row.name).push_string::<NAME_ROOM>(From::Kernel(entry.read(field!("dentry.d_name.name"))));
        Some(row)
    };
    match table::row(table_for(origin.decided), &key, begin) {
        Some(counters) => {
            counters.add(direction, 1);
            counters.add(direction + 2, bytes);
        }
        None => origin.count_lost(),
    }
}
