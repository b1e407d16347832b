//! The system calls whose waits can be told apart, by their numbers on each architecture.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syscall {
    /// Its first argument is a descriptor, as is that of the next two.
    Receive,
    Send,
    Epoll,
    Poll,
    Futex,
    /// It locks a file, or needs the lock on the address space.
    Lock,
    /// It is idle even where the kernel says that it waits for I/O, or cannot be interrupted.
    Idle,
    Other,
}

#[cfg(bpf_target_arch = "x86_64")]
#[inline(always)]
pub fn kind_of(number: i32) -> Syscall {
    match number {
        // read, readv, recvfrom, recvmsg, recvmmsg
        0 | 19 | 45 | 47 | 299 => Syscall::Receive,
        // write, writev, sendfile, connect, sendto, sendmsg, sendmmsg
        1 | 20 | 40 | 42 | 44 | 46 | 307 => Syscall::Send,
        232 | 281 | 441 => Syscall::Epoll,
        7 | 271 => Syscall::Poll,
        202 => Syscall::Futex,
        // mmap, mprotect, munmap, brk, mremap, madvise, fcntl, flock
        9..=12 | 25 | 28 | 72 | 73 => Syscall::Lock,
        // clone, vfork, io_uring_enter, clone3
        56 | 58 | 426 | 435 => Syscall::Idle,
        _ => Syscall::Other,
    }
}

#[cfg(bpf_target_arch = "aarch64")]
#[inline(always)]
pub fn kind_of(number: i32) -> Syscall {
    match number {
        63 | 65 | 207 | 212 | 243 => Syscall::Receive,
        64 | 66 | 71 | 203 | 206 | 211 | 269 => Syscall::Send,
        22 | 441 => Syscall::Epoll,
        73 => Syscall::Poll,
        98 => Syscall::Futex,
        214..=216 | 222 | 226 | 233 | 25 | 32 => Syscall::Lock,
        220 | 426 | 435 => Syscall::Idle,
        _ => Syscall::Other,
    }
}
