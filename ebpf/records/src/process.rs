//! Records of the gadgets that follow processes and their files.

use crate::{Header, Process};

/// The longest path that `opensnoop` reports.
pub const OPEN_PATH_LIMIT: usize = 254;
/// How many items `execsnoop` reports, the path included, and how long each may be.
pub const EXEC_ITEMS: usize = 20;
pub const EXEC_ITEM_LIMIT: usize = 255;

crate::shared! {
    pub struct PathSettings {
        /// Whether to resolve paths, which takes a walk up the file tree.
        pub resolve: u64,
    }

    /// Followed by the path as given (one byte over the limit if it was cut), then the walked path.
    pub struct Open {
        pub header: Header,
        pub process: Process,
        pub flags: u32,
        pub mode: u32,
        /// A descriptor, or a negative errno.
        pub result: i32,
        pub path_len: u16,
        pub path_unreadable: u8,
        pub walk: u8,
    }

    /// Followed by the items, each ended by a NUL (one byte over the limit if it was cut),
    /// then the walked working directory, then the walked executable. For a call relative to a descriptor, that
    /// one's walked path and a byte that says how that walk ended are last, after a NUL more.
    pub struct Exec {
        pub header: Header,
        pub process: Process,
        pub parent: Process,
        pub result: i32,
        pub login_uid: u32,
        pub session: u32,
        pub items_len: u16,
        pub cwd_len: u16,
        pub upper_layer: u8,
        pub parent_upper_layer: u8,
        /// More items followed, or one could not be read.
        pub incomplete: u8,
        pub cwd_walk: u8,
        pub exe_walk: u8,
        pub padding: [u8; 3],
    }

    pub struct LiveTask {
        pub header: Header,
        pub process: Process,
        pub parent_pid: u64,
    }

    /// Followed by the walked path.
    pub struct OpenFile {
        pub header: Header,
        pub process: Process,
        pub inode: u64,
        pub size: u64,
        pub offset: u64,
        /// That of its file system, which tells a pipe or a socket without a path.
        pub magic: u32,
        pub descriptor: u32,
        pub flags: u32,
        pub mode: u16,
        pub path_len: u16,
        pub walk: u8,
        pub is_deleted: u8,
        pub padding: [u8; 6],
    }
}
