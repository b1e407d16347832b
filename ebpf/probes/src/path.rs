//! Walks a `struct path` up to the root of its mount namespace. `bpf_d_path` is allowed in too few hooks.

use tracelet_records::{WALK_CUT, WALK_WHOLE, WALKED_PATH_BYTES};

use crate::memory::{From, Tail, unbounded};
use crate::{Object, field};

const MAX_STEPS: usize = 32;
const NAME_ROOM: usize = 256;
/// What a [`Tail`] needs for one walk.
pub const WALK_ROOM: usize = WALKED_PATH_BYTES + NAME_ROOM;

/// Appends the components, innermost first, and says how the walk ended.
#[inline(always)]
pub fn push_path<const N: usize>(tail: &mut Tail<'_, N>, path: Object) -> u8 {
    let start = tail.used();
    let mut entry = path.read_pointer(field!("path.dentry"));
    let mut mount = path.read_pointer(field!("path.mnt")).container(field!("mount.mnt"));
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
