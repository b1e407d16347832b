//! The names of each mount call's flags, lowest bit first. They are the same on every architecture.

pub type Names = &'static [(u64, &'static str)];

/// Old programs put this in the upper half of `mount`'s flags, and the kernel discards it.
pub fn without_magic(flags: u64) -> u64 {
    if flags & libc::MS_MGC_MSK == libc::MS_MGC_VAL { flags & !libc::MS_MGC_MSK } else { flags }
}

macro_rules! from_libc {
    ($($name:ident)*) => {
        &[$((libc::$name as u64, stringify!($name))),*]
    };
}

pub const MOUNT: Names = from_libc!(
    MS_RDONLY MS_NOSUID MS_NODEV MS_NOEXEC MS_SYNCHRONOUS MS_REMOUNT MS_MANDLOCK MS_DIRSYNC MS_NOSYMFOLLOW MS_NOATIME
    MS_NODIRATIME MS_BIND MS_MOVE MS_REC MS_SILENT MS_POSIXACL MS_UNBINDABLE MS_PRIVATE MS_SLAVE MS_SHARED MS_RELATIME
    MS_KERNMOUNT MS_I_VERSION MS_STRICTATIME MS_LAZYTIME
);

pub const UMOUNT: Names = from_libc!(MNT_FORCE MNT_DETACH MNT_EXPIRE UMOUNT_NOFOLLOW);

pub const ATTRIBUTES: Names = from_libc!(
    MOUNT_ATTR_RDONLY MOUNT_ATTR_NOSUID MOUNT_ATTR_NODEV MOUNT_ATTR_NOEXEC MOUNT_ATTR_NOATIME MOUNT_ATTR_STRICTATIME
    MOUNT_ATTR_NODIRATIME MOUNT_ATTR_IDMAP MOUNT_ATTR_NOSYMFOLLOW
);

pub const SETATTR: Names = from_libc!(AT_SYMLINK_NOFOLLOW AT_NO_AUTOMOUNT AT_EMPTY_PATH AT_RECURSIVE);

pub const OPEN_TREE: Names =
    from_libc!(OPEN_TREE_CLONE AT_SYMLINK_NOFOLLOW AT_NO_AUTOMOUNT AT_EMPTY_PATH AT_RECURSIVE OPEN_TREE_CLOEXEC);

pub const FSOPEN: Names = &[(1, "FSOPEN_CLOEXEC")];

pub const FSMOUNT: Names = &[(1, "FSMOUNT_CLOEXEC")];

pub const FSPICK: Names =
    &[(1, "FSPICK_CLOEXEC"), (2, "FSPICK_SYMLINK_NOFOLLOW"), (4, "FSPICK_NO_AUTOMOUNT"), (8, "FSPICK_EMPTY_PATH")];

pub const MOVE_MOUNT: Names = &[
    (0x1, "MOVE_MOUNT_F_SYMLINKS"),
    (0x2, "MOVE_MOUNT_F_AUTOMOUNTS"),
    (0x4, "MOVE_MOUNT_F_EMPTY_PATH"),
    (0x10, "MOVE_MOUNT_T_SYMLINKS"),
    (0x20, "MOVE_MOUNT_T_AUTOMOUNTS"),
    (0x40, "MOVE_MOUNT_T_EMPTY_PATH"),
    (0x100, "MOVE_MOUNT_SET_GROUP"),
    (0x200, "MOVE_MOUNT_BENEATH"),
];

/// By number.
pub const FSCONFIG_COMMANDS: &[&str] = &[
    "FSCONFIG_SET_FLAG",
    "FSCONFIG_SET_STRING",
    "FSCONFIG_SET_BINARY",
    "FSCONFIG_SET_PATH",
    "FSCONFIG_SET_PATH_EMPTY",
    "FSCONFIG_SET_FD",
    "FSCONFIG_CMD_CREATE",
    "FSCONFIG_CMD_RECONFIGURE",
    "FSCONFIG_CMD_CREATE_EXCL",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_table_is_single_bits_in_rising_order() {
        for names in [MOUNT, UMOUNT, ATTRIBUTES, SETATTR, OPEN_TREE, FSPICK, MOVE_MOUNT] {
            assert!(names.iter().all(|(bit, _)| bit.is_power_of_two()), "{names:?}");
            assert!(names.is_sorted_by(|a, b| a.0 < b.0), "{names:?}");
        }
    }

    #[test]
    fn the_old_magic_number_names_no_flag() {
        assert_eq!([0xc0ed_1000, 0x4_0000].map(without_magic), [libc::MS_BIND, libc::MS_PRIVATE]);
    }
}
