//! What `std::net` lacks: a socket that is not yet bound or connected, and options.

use std::io::{Error, Result};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

/// Of any type; `TcpStream` serves to read, write and close it.
pub struct Socket(pub TcpStream);

type AddressCall = unsafe extern "C" fn(i32, *const libc::sockaddr, libc::socklen_t) -> i32;

pub fn checked(result: i32) -> Result<i32> {
    if result < 0 { Err(Error::last_os_error()) } else { Ok(result) }
}

impl Socket {
    pub fn new(like: SocketAddr, kind: i32) -> Result<Self> {
        Self::of_protocol(like, kind, 0)
    }

    pub fn of_protocol(like: SocketAddr, kind: i32, protocol: i32) -> Result<Self> {
        let family = if like.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { TcpStream::from_raw_fd(checked(libc::socket(family, kind, protocol))?) }))
    }

    pub fn set<T>(&self, level: i32, option: i32, value: &T) -> Result<()> {
        set_option(&self.0, level, option, value)
    }

    /// `call` is `bind` or `connect`.
    pub fn with_address(&self, call: AddressCall, address: SocketAddr) -> Result<()> {
        let mut raw = Vec::from((if address.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 } as u16).to_ne_bytes());
        raw.extend(address.port().to_be_bytes());
        match address {
            SocketAddr::V4(address) => raw.extend(address.ip().octets()),
            SocketAddr::V6(address) => raw.extend([0; 4].into_iter().chain(address.ip().octets())),
        }
        raw.resize(size_of::<libc::sockaddr_in6>(), 0);
        // SAFETY: the kernel copies `raw.len()` bytes.
        checked(unsafe { call(self.0.as_raw_fd(), raw.as_ptr().cast(), raw.len() as u32) }).map(drop)
    }

    /// Waits until the kernel's figures for this connection satisfy `wanted`.
    pub fn wait_for(&self, wanted: impl Fn(&libc::tcp_info) -> bool) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(60);
        while Instant::now() < deadline {
            // SAFETY: zeroes are a valid `tcp_info`, and the kernel writes at most `len` bytes.
            let info = unsafe {
                let (mut info, mut len) = (mem::zeroed::<libc::tcp_info>(), size_of::<libc::tcp_info>() as u32);
                let target = (&raw mut info).cast();
                checked(libc::getsockopt(self.0.as_raw_fd(), libc::SOL_TCP, libc::TCP_INFO, target, &mut len))?;
                info
            };
            if wanted(&info) {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(50));
        }
        Err(std::io::ErrorKind::TimedOut.into())
    }
}

fn set_option<T>(socket: &impl AsRawFd, level: i32, option: i32, value: &T) -> Result<()> {
    let (value, len) = (ptr::from_ref(value).cast(), size_of::<T>() as u32);
    // SAFETY: `value` has `len` bytes.
    checked(unsafe { libc::setsockopt(socket.as_raw_fd(), level, option, value, len) }).map(drop)
}

/// Has the kernel drop every packet for this socket, or none.
pub fn set_deaf(socket: &impl AsRawFd, deaf: bool) -> Result<()> {
    let kept_bytes = if deaf { 0 } else { u32::MAX };
    let mut only = libc::sock_filter { code: libc::BPF_RET as u16, jt: 0, jf: 0, k: kept_bytes };
    set_option(socket, libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, &libc::sock_fprog { len: 1, filter: &raw mut only })
}
