//! Lists the processes that hold BPF programs. The kernel keeps the run times itself.
#![no_std]
#![no_main]

use tracelet_probes::records::summary::Holder;
use tracelet_probes::task::FileVisit;
use tracelet_probes::{Object, Task, field};

const ANON_INODE_FS_MAGIC: u64 = 0x0904_1934;
const PROGRAM: u64 = u64::from_ne_bytes(*b"bpf-prog");
/// The kernel has both spellings.
const LINKS: [u64; 2] = [u64::from_ne_bytes(*b"bpf-link"), u64::from_ne_bytes(*b"bpf_link")];

#[unsafe(link_section = "iter/task_file")]
#[unsafe(no_mangle)]
extern "C" fn list_holders(visit: &FileVisit) -> i32 {
    if let Some(task) = visit.task.non_null().map(Task)
        && let Some(program) = visit.file.non_null().and_then(program_behind)
    {
        let id = program.read_pointer(field!("bpf_prog.aux")).read(field!("bpf_prog_aux.id"));
        let holder = Holder { program: id, pid: task.pid(), comm: task.leader().process().comm };
        visit.meta.write(&holder);
    }
    0
}

/// Only the kernel names the files of this file system.
#[inline(always)]
fn program_behind(file: Object) -> Option<Object> {
    let entry = file.follow(field!("file.f_path.dentry"));
    if entry.follow(field!("dentry.d_sb")).load::<u64>(field!("super_block.s_magic")) != ANON_INODE_FS_MAGIC {
        return None;
    }
    let name: u64 = entry.read_pointer(field!("dentry.d_name.name")).read(0);
    let private = file.read_pointer(field!("file.private_data"));
    if name == PROGRAM {
        Some(private)
    } else if name == LINKS[0] || name == LINKS[1] {
        private.read_pointer(field!("bpf_link.prog")).non_null()
    } else {
        None
    }
}
