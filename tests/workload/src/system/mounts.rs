use std::ffi::CString;

use anyhow::{Result, ensure};
use libc::AT_FDCWD;

use super::call;

const FSCONFIG_SET_STRING: u32 = 1;
const FSCONFIG_CMD_CREATE: u32 = 6;
const MOVE_MOUNT_F_EMPTY_PATH: u32 = 4;
const CLOEXEC: u32 = 1;

/// Mounts on `/tmp/<mark>` with the old calls and then the new, in a mount namespace that ends with it.
pub fn mount_both_ways(mark: &str) -> Result<()> {
    let folder = format!("/tmp/{mark}");
    std::fs::create_dir_all(&folder)?;
    let (folder, long) = (CString::new(folder)?, CString::new("x".repeat(600))?);
    let (target, tmpfs) = (folder.as_ptr(), c"tmpfs".as_ptr());
    call!(SYS_unshare, libc::CLONE_NEWNS)?;

    call!(SYS_mount, c"scratch".as_ptr(), target, tmpfs, libc::MS_NOSUID | libc::MS_NOATIME, c"size=1m".as_ptr())?;
    call!(SYS_mount, target, target, 0, libc::MS_BIND | libc::MS_REC, 0)?;
    call!(SYS_umount2, target, libc::MNT_DETACH)?;
    ensure!(call!(SYS_mount, long.as_ptr(), c"/absent".as_ptr(), tmpfs, 0, 0).is_err());

    let context = call!(SYS_fsopen, tmpfs, CLOEXEC)?;
    call!(SYS_fsconfig, context, FSCONFIG_SET_STRING, c"size".as_ptr(), c"2m".as_ptr(), 0)?;
    call!(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, 0, 0, 0)?;
    let mount = call!(SYS_fsmount, context, CLOEXEC, libc::MOUNT_ATTR_NODEV)?;
    call!(SYS_move_mount, mount, c"".as_ptr(), AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH)?;
    let attributes = [libc::MOUNT_ATTR_RDONLY, libc::MOUNT_ATTR_NODEV, 0, 0];
    let set =
        call!(SYS_mount_setattr, AT_FDCWD, target, libc::AT_RECURSIVE, attributes.as_ptr(), size_of_val(&attributes));
    // The call came with Linux 5.12.
    set.or_else(|error| if error.raw_os_error() == Some(libc::ENOSYS) { Ok(0) } else { Err(error) })?;
    call!(SYS_open_tree, AT_FDCWD, target, libc::OPEN_TREE_CLONE)?;
    call!(SYS_fspick, AT_FDCWD, target, CLOEXEC)?;
    println!("{context} {mount}");
    Ok(())
}
