//! Lists the files that the selected tasks have open.
#![no_std]
#![no_main]

use aya_ebpf::macros::map;
use tracelet_probes::memory::Tail;
use tracelet_probes::path::{WALK_ROOM, push_path};
use tracelet_probes::records::process::OpenFile;
use tracelet_probes::slots::Slots;
use tracelet_probes::task::FileVisit;
use tracelet_probes::{Object, Task, field, select};

#[repr(C)]
struct Record {
    file: OpenFile,
    path: [u8; WALK_ROOM],
}

#[map]
static RECORD: Slots<Record> = Slots::new();

#[unsafe(link_section = "iter/task_file")]
#[unsafe(no_mangle)]
extern "C" fn list_files(visit: &FileVisit) -> i32 {
    list(visit);
    0
}

#[inline(always)]
fn list(visit: &FileVisit) -> Option<()> {
    let (task, file): (Task, Object) = (Task(visit.task.non_null()?), visit.file.non_null()?);
    let origin = select::task(task)?;
    let mut claimed = RECORD.claim()?;
    let Record { file: open, path } = &mut *claimed;
    (open.header, open.process) = (origin.header(task), task.process());
    let (inode, entry) = (file.read_pointer(field!("file.f_inode")), file.read_pointer(field!("file.f_path.dentry")));
    (open.inode, open.size) = (inode.read(field!("inode.i_ino")), inode.read(field!("inode.i_size")));
    open.mode = inode.read(field!("inode.i_mode"));
    open.magic = inode.read_pointer(field!("inode.i_sb")).read(field!("super_block.s_magic"));
    (open.offset, open.flags) = (file.read(field!("file.f_pos")), file.read(field!("file.f_flags")));
    open.descriptor = visit.descriptor as u32;
    // A root is in no hash table either.
    let is_unhashed: bool = entry.read_pointer(field!("dentry.d_hash.pprev")).is_null();
    open.is_deleted = (is_unhashed && entry.read_pointer(field!("dentry.d_parent")) != entry).into();
    let mut tail = Tail::new(path);
    open.walk = push_path(&mut tail, file.at(field!("file.f_path")));
    let len: usize = tail.used();
    open.path_len = len as u16;
    visit.meta.write_prefix(&*claimed, size_of::<OpenFile>() + len);
    Some(())
}
