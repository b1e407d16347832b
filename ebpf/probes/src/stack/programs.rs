//! Where programs' files are, for a process that ends before the agent can look.

use aya_ebpf::bindings::BPF_ANY;
use aya_ebpf::maps::LruHashMap;
use tracelet_records::summary::{ProgramKey, ProgramPath};

use crate::memory::Tail;
use crate::path::push_path;
use crate::{Task, field};

/// Declare it with `#[map]`.
#[repr(transparent)]
pub struct Programs(LruHashMap<ProgramKey, ProgramPath>);

impl Programs {
    pub const fn empty() -> Self {
        Self(LruHashMap::with_max_entries(1024, 0))
    }

    #[inline(always)]
    pub fn note(&self, key: &ProgramKey, task: Task, room: Option<&mut ProgramPath>) {
        if key.inode != 0
            && self.0.get_ptr(key).is_none()
            && let Some(path) = room
        {
            let mut tail = Tail::new(&mut path.components);
            // A path that was cut leads to no file with this inode.
            push_path(&mut tail, task.executable().at(field!("file.f_path")));
            path.len = tail.used() as u64;
            let _ = self.0.insert(key, &*path, BPF_ANY.into());
        }
    }
}
