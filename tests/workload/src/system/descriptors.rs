//! What is done with descriptors, for the gadgets that are declared.

use std::ffi::CString;
use std::fs::{self, File};
use std::mem;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

use anyhow::Result;

use super::call;

/// A control message with two descriptors.
#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    descriptors: [i32; 2],
}

/// Sends itself a file and a socket in one message, and prints what must be reported of their arrival.
pub fn pass(path: &str) -> Result<()> {
    let (file, (sender, receiver)) = (File::open(path)?, UnixDatagram::pair()?);
    // SAFETY: zeroes are valid for both.
    let (mut rights, mut message): (Rights, libc::msghdr) = unsafe { mem::zeroed() };
    (rights.header.cmsg_level, rights.header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
    (rights.header.cmsg_len, rights.descriptors) = (size_of::<Rights>(), [file.as_raw_fd(), sender.as_raw_fd()]);
    (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), size_of::<Rights>());
    call!(SYS_sendmsg, sender.as_raw_fd(), &raw const message, 0)?;
    call!(SYS_recvmsg, receiver.as_raw_fd(), &raw mut message, 0)?;
    // SAFETY: a valid place, which the kernel has written.
    for descriptor in unsafe { (&raw const rights.descriptors).read_volatile() } {
        let name = fs::read_link(format!("/proc/self/fd/{descriptor}"))?;
        println!(r#"expect {{"probe":"received","file":{name:?},"fd":{descriptor}}}"#);
    }
    Ok(())
}

/// Creates a file in a folder that it watches through both inotify and fanotify.
pub fn watch(folder: &str, name: &str) -> Result<()> {
    let (path, watcher) = (CString::new(folder)?, call!(SYS_inotify_init1, 0)?);
    call!(SYS_inotify_add_watch, watcher, path.as_ptr(), libc::IN_CREATE)?;
    let (group, events) = (call!(SYS_fanotify_init, 0, 0)?, libc::FAN_CLOSE_WRITE | libc::FAN_EVENT_ON_CHILD);
    call!(SYS_fanotify_mark, group, libc::FAN_MARK_ADD, events, libc::AT_FDCWD, path.as_ptr())?;
    Ok(fs::write(format!("{folder}/{name}"), "")?)
}

/// Opens a name, or whatever is at an address in hexadecimal, from a descriptor that is not open.
pub fn open_at(name: &str) -> Result<()> {
    let text = CString::new(name)?;
    drop(call!(SYS_openat, 99, usize::from_str_radix(name, 16).unwrap_or(text.as_ptr() as usize), 0));
    Ok(())
}
