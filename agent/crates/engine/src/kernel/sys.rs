//! The commands of `bpf(2)` that aya offers only for maps declared in BTF, or for programs that it loaded itself.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd as _, AsRawFd as _, BorrowedFd, FromRawFd as _, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

use zerocopy::{Immutable, IntoBytes};

use super::maps::Definition;
use super::without_preemption;

const MAP_CREATE: u32 = 0;
const MAP_UPDATE_ELEM: u32 = 2;
const MAP_DELETE_ELEM: u32 = 3;
const OBJ_PIN: u32 = 6;
const OBJ_GET: u32 = 7;
const LINK_CREATE: u32 = 28;
const ITER_CREATE: u32 = 33;
const TRACE_ITER: u32 = 28;
/// With its NUL.
const NAME_BYTES: usize = 16;

/// `inner` is the pattern for the entries of a map of maps.
pub(super) fn create_map(definition: Definition, name: &str, inner: Option<BorrowedFd<'_>>) -> io::Result<OwnedFd> {
    let Definition { kind, key_bytes, value_bytes, entries, flags, .. } = definition;
    let mut short_name = [0_u8; NAME_BYTES];
    short_name.iter_mut().take(NAME_BYTES - 1).zip(name.bytes()).for_each(|(place, byte)| *place = byte);
    let [a, b, c, d]: [u32; 4] = zerocopy::transmute!(short_name);
    let (inner, numa_node): (u32, u32) = (inner.map_or(0, number), 0);
    // SAFETY: the attributes hold no pointer, and the command makes a descriptor.
    unsafe { open(MAP_CREATE, &[kind, key_bytes, value_bytes, entries, flags, inner, numa_node, a, b, c, d]) }
}

/// Sets an entry of an array of maps or of perf events, which then keeps that object alive.
pub(super) fn put_descriptor(map: BorrowedFd<'_>, index: u32, object: BorrowedFd<'_>) -> io::Result<()> {
    let value: u32 = number(object);
    let attributes: [u64; 3] = [number(map).into(), address(&index), address(&value)];
    // SAFETY: such an array's keys and values have four bytes.
    without_preemption(|| unsafe { call(MAP_UPDATE_ELEM, &attributes) }).map(drop)
}

pub(super) fn clear_descriptor(map: BorrowedFd<'_>, index: u32) -> io::Result<()> {
    // SAFETY: such an array's keys have four bytes.
    without_preemption(|| unsafe { call(MAP_DELETE_ELEM, &[number(map).into(), address(&index)]) }).map(drop)
}

pub(super) fn pin(object: BorrowedFd<'_>, path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string.
    unsafe { call(OBJ_PIN, &[path.as_ptr() as u64, number(object).into()]) }.map(drop)
}

pub(super) fn open_pinned(path: &Path) -> io::Result<OwnedFd> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string, and the command makes a descriptor.
    unsafe { open(OBJ_GET, &[path.as_ptr() as u64]) }
}

/// Reading the file runs an iterator program once.
pub(super) fn iterate(program: BorrowedFd<'_>) -> io::Result<File> {
    // SAFETY: the attributes hold no pointer, and each command makes a descriptor.
    unsafe {
        let link: OwnedFd = open(LINK_CREATE, &[number(program), 0, TRACE_ITER])?;
        Ok(open(ITER_CREATE, &[number(link.as_fd())])?.into())
    }
}

fn number(descriptor: BorrowedFd<'_>) -> u32 {
    descriptor.as_raw_fd().cast_unsigned()
}

fn address(value: &u32) -> u64 {
    std::ptr::from_ref(value) as u64
}

/// The kernel takes the attributes that are left out to be zero.
///
/// # Safety
/// Each pointer among `attributes` is valid for what `command` does with it.
unsafe fn call<T: IntoBytes + Immutable>(command: u32, attributes: &[T]) -> io::Result<libc::c_long> {
    let bytes: &[u8] = attributes.as_bytes();
    // SAFETY: the caller's promise. None of these commands writes to its attributes.
    match unsafe { libc::syscall(libc::SYS_bpf, command, bytes.as_ptr(), bytes.len()) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result),
    }
}

/// # Safety
/// As for [`call`], and the command's result is a new descriptor.
unsafe fn open<T: IntoBytes + Immutable>(command: u32, attributes: &[T]) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promise.
    unsafe { Ok(OwnedFd::from_raw_fd(call(command, attributes)? as RawFd)) }
}

pub fn attach_filter(program: BorrowedFd<'_>, socket: BorrowedFd<'_>) -> io::Result<()> {
    const SO_ATTACH_BPF: libc::c_int = 50;
    let (program, length): (libc::c_int, libc::socklen_t) = (program.as_raw_fd(), size_of::<libc::c_int>() as _);
    // SAFETY: the option's value is a descriptor, and has that length.
    let result: libc::c_int = unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, SO_ATTACH_BPF, (&raw const program).cast(), length)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
