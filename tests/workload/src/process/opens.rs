//! Opens files under `/tmp/<tag>`, and closes each, so that every open that succeeds gives descriptor 3.

use std::ffi::CString;

use anyhow::{Result, ensure};

use super::{below_4_gib, ring, syscall_32};

const I386_OPEN: i32 = 5;

fn close(descriptor: impl Into<i64>) {
    // SAFETY: nothing else knows the descriptor, and a negative one is refused.
    unsafe { libc::close(descriptor.into() as i32) };
}

pub fn by_every_route(tag: &str) -> Result<()> {
    let path = |name: &[u8]| CString::new([b"/tmp/", tag.as_bytes(), b"/", name].concat());
    std::fs::create_dir(format!("/tmp/{tag}"))?;
    std::env::set_current_dir("/tmp")?;
    let how: [u64; 3] = [(libc::O_RDWR | libc::O_CREAT | libc::O_CLOEXEC) as u64, 0o600, 0];
    // SAFETY: each call gets C strings, and `how` has the layout of `struct open_how`.
    unsafe {
        close(libc::syscall(libc::SYS_creat, path(b"creat")?.as_ptr(), 0o640));
        close(libc::syscall(libc::SYS_open, path(b"missing")?.as_ptr(), libc::O_RDONLY));
        close(libc::openat(
            libc::AT_FDCWD,
            CString::new(format!("{tag}/creat"))?.as_ptr(),
            libc::O_WRONLY | libc::O_APPEND,
        ));
        close(libc::syscall(libc::SYS_openat2, libc::AT_FDCWD, path(b"openat2")?.as_ptr(), &how, size_of_val(&how)));
        close(libc::open(path(b"odd\"\n\xff")?.as_ptr(), libc::O_RDONLY));
        close(libc::open(path(&[b'x'; 250])?.as_ptr(), libc::O_RDONLY));
        close(syscall_32(I386_OPEN, [below_4_gib(path(b"creat")?.as_bytes()), libc::O_RDWR as u32, 0]));
    }
    ring::open(&path(b"ring")?, libc::O_WRONLY | libc::O_CREAT, 0o604)
}

/// Fails to open and to run `tag` in `/bin`, by a descriptor of that folder.
#[inline(never)]
pub fn relative(tag: &str) -> Result<()> {
    let (folder, name) = (std::fs::File::open("/bin")?, CString::new(tag)?);
    let (folder, none) = (std::os::fd::AsRawFd::as_raw_fd(&folder), [std::ptr::null::<u8>()]);
    // SAFETY: a C string, and lists that a null ends.
    unsafe {
        ensure!(libc::openat(folder, name.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC) < 0);
        ensure!(libc::syscall(libc::SYS_execveat, folder, name.as_ptr(), &none, &none, 0) < 0);
    }
    Ok(())
}

/// Needs privileges, and a file system with handles, which overlayfs is not by default.
pub fn by_handle(tag: &str) -> Result<()> {
    let path = format!("/dev/shm/{tag}");
    let file = std::fs::File::create(&path)?;
    // `struct file_handle`: its capacity, its type, then the bytes.
    let mut handle = [0_u32; 34];
    handle[0] = 128;
    let (name, mut mount) = (CString::new(path.as_str())?, 0);
    // SAFETY: valid pointers, and the handle says how large it is.
    let opened = unsafe {
        libc::syscall(libc::SYS_name_to_handle_at, libc::AT_FDCWD, name.as_ptr(), &mut handle, &mut mount, 0);
        libc::syscall(libc::SYS_open_by_handle_at, std::os::fd::AsRawFd::as_raw_fd(&file), &handle, libc::O_RDWR)
    };
    ensure!(opened >= 0, std::io::Error::last_os_error());
    Ok(std::fs::remove_file(path)?)
}
