//! Walks a `struct path` up to the root of its mount namespace. `bpf_d_path` is allowed in too few hooks.

use tracelet_records::{WALK_CUT, WALK_WHOLE, WALKED_PATH_BYTES};

use crate::memory::{From, Tail, unbounded};
use crate::seat::Origin;
use crate::{Object, Task, field};

const MAX_STEPS: usize = 32;
const NAME_ROOM: usize = 256;
/// What a [`Tail`] needs for one walk.
pub const WALK_ROOM: usize = WALKED_PATH_BYTES + NAME_ROOM;
pub const AT_FDCWD: i32 = -100;

/// The `struct path` from which the kernel looks up a path that was given with this descriptor.
#[inline(always)]
pub fn start_of(task: Task, descriptor: i32, is_absolute: bool) -> Option<Object> {
    match (is_absolute, descriptor) {
        (true, _) => Some(task.0.read_pointer(field!("task_struct.fs")).at(field!("fs_struct.root"))),
        (_, AT_FDCWD) => Some(task.working_directory()),
        _ => Some(task.file(descriptor as u32)?.at(field!("file.f_path"))),
    }
}

/// A path at the end of a record, which only some Traces get.
#[derive(Clone, Copy)]
pub struct Appendix {
    wanting: Origin,
    /// The tail's length without it, and with it.
    lens: [usize; 2],
}

impl Appendix {
    /// Appends the walked path and how its walk ended, if any Trace is `wanting` it.
    #[inline(always)]
    pub fn push<const N: usize>(
        tail: &mut Tail<'_, N>,
        origin: Origin,
        wanting: Option<Origin>,
        path: impl FnOnce() -> Option<Object>,
    ) -> Self {
        let short: usize = tail.used();
        if wanting.is_some()
            && let Some(path) = path()
        {
            let walk: u8 = push_path(tail, path);
            tail.push_byte(walk);
        }
        Self { wanting: wanting.unwrap_or(origin.emptied()), lens: [short, unbounded(tail.used())] }
    }

    /// `fixed_bytes` precede the tail in `record`.
    #[inline(always)]
    pub fn submit<T>(self, origin: Origin, record: &T, fixed_bytes: usize) {
        let (wanting, [short, whole]) = (self.wanting.unknown(), self.lens);
        origin.each(|seat| {
            let len: usize = if wanting.for_trace_of(seat).is_some() { whole } else { short };
            seat.submit_prefix(record, fixed_bytes + unbounded(len));
        });
    }
}

/// Appends the components, innermost first, and says how the walk ended.
#[inline(always)]
pub fn push_path<const N: usize>(tail: &mut Tail<'_, N>, path: Object) -> u8 {
    push_entry(tail, path.read_pointer(field!("path.dentry")), path.read_pointer(field!("path.mnt")))
}

/// The same for a `struct dentry` in a `struct vfsmount`. Without one, the walk ends at the root of its file system.
#[inline(always)]
pub fn push_entry<const N: usize>(tail: &mut Tail<'_, N>, mut entry: Object, mount: Object) -> u8 {
    let start: usize = tail.used_unbounded();
    let mut mount: Object = mount.container(field!("mount.mnt"));
    for _ in 0..MAX_STEPS {
        if entry == mount.read_pointer(field!("mount.mnt.mnt_root")) {
            let outer = mount.read_pointer(field!("mount.mnt_parent"));
            if outer == mount {
                return WALK_WHOLE;
            }
            entry = mount.read_pointer(field!("mount.mnt_mountpoint"));
            mount = outer;
            continue;
        }
        let name = entry.read(field!("dentry.d_name.name"));
        if unbounded(tail.used() - start) >= WALKED_PATH_BYTES
            || tail.push_string::<NAME_ROOM>(From::Kernel(name)).is_none()
        {
            return WALK_CUT;
        }
        let parent = entry.read_pointer(field!("dentry.d_parent"));
        // A file with no folder, such as a memfd.
        if parent == entry {
            return WALK_WHOLE;
        }
        entry = parent;
    }
    WALK_CUT
}
