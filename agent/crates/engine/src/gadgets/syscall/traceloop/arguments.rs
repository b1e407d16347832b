//! What the kernel makes of a syscall's argument, where that reads differently from the register's number.

use tracelet_core::gadgets::sigsnoop::signal_name;

use crate::gadgets::open_flags;

type Names = &'static [(u64, &'static str)];

/// Each is an `int`, so the upper half of its register means nothing.
const SIGNED: &str = "fd oldfd newfd fildes epfd ufd pidfd in_fd out_fd fd_in fd_out wd pid pgid tgid upid timeout \
    timeout_msecs niceval which_clock backlog error_code user group ruid euid suid rgid egid sgid";
/// Each is a `long`.
const OFFSETS: &str = "offset off pos length";

macro_rules! names {
    ($($name:ident)*) => {
        &[$((libc::$name as u32 as u64, stringify!($name))),*]
    };
}

const AT: Names = names!(AT_SYMLINK_NOFOLLOW AT_SYMLINK_FOLLOW AT_NO_AUTOMOUNT AT_EMPTY_PATH);
const ACCESS: Names = names!(R_OK W_OK X_OK);
const PROTECTION: Names = names!(PROT_READ PROT_WRITE PROT_EXEC);
const MAPPING: Names = names!(MAP_SHARED MAP_PRIVATE MAP_FIXED MAP_ANONYMOUS MAP_GROWSDOWN MAP_DENYWRITE MAP_LOCKED
    MAP_NORESERVE MAP_POPULATE MAP_STACK MAP_HUGETLB MAP_FIXED_NOREPLACE);
const MESSAGE: Names = names!(MSG_OOB MSG_PEEK MSG_TRUNC MSG_DONTWAIT MSG_WAITALL MSG_ERRQUEUE MSG_NOSIGNAL MSG_MORE
    MSG_FASTOPEN MSG_CMSG_CLOEXEC);
const CLONE: Names = names!(CLONE_VM CLONE_FS CLONE_FILES CLONE_SIGHAND CLONE_PIDFD CLONE_VFORK CLONE_PARENT
    CLONE_THREAD CLONE_NEWNS CLONE_SYSVSEM CLONE_SETTLS CLONE_PARENT_SETTID CLONE_CHILD_CLEARTID CLONE_CHILD_SETTID
    CLONE_NEWCGROUP CLONE_NEWUTS CLONE_NEWIPC CLONE_NEWUSER CLONE_NEWPID CLONE_NEWNET);
const SOCKET_FLAGS: Names = names!(SOCK_NONBLOCK SOCK_CLOEXEC);
const SOCKET_TYPES: Names = names!(SOCK_STREAM SOCK_DGRAM SOCK_RAW SOCK_SEQPACKET);
const FAMILIES: Names = names!(AF_UNIX AF_INET AF_INET6 AF_NETLINK AF_PACKET AF_VSOCK);
const FUTEX_FLAGS: Names = names!(FUTEX_PRIVATE_FLAG FUTEX_CLOCK_REALTIME);
const FUTEX_OPERATIONS: Names = names!(FUTEX_WAIT FUTEX_WAKE FUTEX_REQUEUE FUTEX_CMP_REQUEUE FUTEX_WAKE_OP
    FUTEX_LOCK_PI FUTEX_UNLOCK_PI FUTEX_WAIT_BITSET FUTEX_WAKE_BITSET);
const FCNTL: Names = names!(F_DUPFD F_GETFD F_SETFD F_GETFL F_SETFL F_GETLK F_SETLK F_SETLKW F_DUPFD_CLOEXEC);

/// `name` is the parameter's, as the signatures have it.
pub fn decoded(syscall: &str, name: &str, register: u64, is_32_bit: bool) -> Option<String> {
    let (int, bits): (i32, u64) = (register as i32, (register as u32).into());
    let is_among = |names: &str| names.split_whitespace().any(|one| one == name);
    let text: String = match (syscall, name) {
        (_, "dfd" | "olddfd" | "newdfd") | ("execveat", "fd") if int == libc::AT_FDCWD => "AT_FDCWD".into(),
        ("open" | "openat", "flags") => {
            let access: Vec<&str> = open_flags::names(bits & 3).map(|word| word.0).collect();
            joined(access.concat(), open_flags::as_passed(bits) & !3, open_flags::FLAG_NAMES)
        }
        ("dup3" | "pipe2", "flags") => flags(bits, open_flags::FLAG_NAMES),
        ("access" | "faccessat" | "faccessat2", "mode") if bits == 0 => "F_OK".into(),
        ("access" | "faccessat" | "faccessat2", "mode") => flags(bits, ACCESS),
        ("fallocate", "mode") => return None,
        (_, "mode") | ("umask", _) if bits != 0 => format!("0{:o}", bits as u16),
        ("unlinkat", "flag") => flags(bits, names!(AT_REMOVEDIR)),
        ("faccessat2", "flags") => flags(bits, names!(AT_SYMLINK_NOFOLLOW AT_EACCESS AT_EMPTY_PATH)),
        (_, "flag") | ("execveat" | "linkat" | "statx" | "utimensat", "flags") => flags(bits, AT),
        (_, "prot") if bits == 0 => "PROT_NONE".into(),
        (_, "prot") => flags(bits, PROTECTION),
        ("mmap", "flags") => flags(bits, MAPPING),
        ("sendto" | "sendmsg" | "sendmmsg" | "recvfrom" | "recvmsg" | "recvmmsg", "flags") => flags(bits, MESSAGE),
        (_, "clone_flags" | "unshare_flags") | ("setns", "flags") => {
            joined(signal_name(int & 0xff).unwrap_or_default(), bits & !0xff, CLONE)
        }
        ("socket" | "socketpair", "family") => one_of(bits, FAMILIES)?,
        ("socket" | "socketpair", "type") => joined(one_of(bits & 15, SOCKET_TYPES)?, bits & !15, SOCKET_FLAGS),
        ("accept4", "flags") => flags(bits, SOCKET_FLAGS),
        ("futex", "op") => joined(one_of(bits & 127, FUTEX_OPERATIONS)?, bits & !127, FUTEX_FLAGS),
        ("fcntl", "cmd") => one_of(bits, FCNTL)?,
        ("lseek", "whence") => one_of(bits, names!(SEEK_SET SEEK_CUR SEEK_END SEEK_DATA SEEK_HOLE))?,
        ("epoll_ctl", "op") => one_of(bits, names!(EPOLL_CTL_ADD EPOLL_CTL_DEL EPOLL_CTL_MOD))?,
        ("rt_sigprocmask", "how") => one_of(bits, names!(SIG_BLOCK SIG_UNBLOCK SIG_SETMASK))?,
        ("shutdown", "how") => one_of(bits, names!(SHUT_RD SHUT_WR SHUT_RDWR))?,
        ("wait4" | "waitid", "options") => flags(bits, names!(WNOHANG WUNTRACED WEXITED WCONTINUED WNOWAIT)),
        (_, "sig") if syscall != "rseq" => signal_name(int)?,
        _ if is_among(SIGNED) || name.ends_with("dfd") || (is_32_bit && is_among(OFFSETS)) => int.to_string(),
        _ if is_among(OFFSETS) => register.cast_signed().to_string(),
        _ => return None,
    };
    (!text.is_empty() && text != register.to_string()).then_some(text)
}

fn one_of(number: u64, names: Names) -> Option<String> {
    names.iter().find(|(own, _)| *own == number).map(|(_, name)| (*name).into())
}

fn flags(bits: u64, names: Names) -> String {
    joined(String::new(), bits, names)
}

/// Bits without a name come last, in hex.
fn joined(first: String, bits: u64, names: Names) -> String {
    let set = names.iter().filter(|(mask, _)| bits & mask == *mask);
    let unnamed: u64 = set.clone().fold(bits, |rest, (mask, _)| rest & !mask);
    let parts = [first].into_iter().chain(set.map(|(_, name)| (*name).into()));
    let parts = parts.chain((unnamed != 0).then(|| format!("{unnamed:#x}"))).filter(|part| !part.is_empty());
    parts.collect::<Vec<String>>().join("|")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argument_reads_as_in_the_manual() {
        for (syscall, name, register, text) in [
            ("openat", "dfd", 4_294_967_196, "AT_FDCWD"),
            ("openat", "dfd", -100_i64 as u64, "AT_FDCWD"),
            ("openat", "flags", 524_288, "O_RDONLY|O_CLOEXEC"),
            ("openat", "flags", 0x1000_0041, "O_WRONLY|O_CREAT|0x10000000"),
            ("mkdir", "mode", 0o755, "0755"),
            ("mmap", "fd", u64::from(u32::MAX), "-1"),
            ("lseek", "offset", -5_i64 as u64, "-5"),
            ("kill", "sig", 37, "SIGRTMIN+3"),
            ("socket", "type", 0x80001, "SOCK_STREAM|SOCK_CLOEXEC"),
            ("futex", "op", 128, "FUTEX_WAIT|FUTEX_PRIVATE_FLAG"),
        ] {
            assert_eq!(decoded(syscall, name, register, false).as_deref(), Some(text));
        }
    }

    #[test]
    fn a_number_that_means_itself_is_not_repeated() {
        for (syscall, name, register) in [("read", "fd", 3), ("read", "count", u64::MAX), ("recvfrom", "flags", 0)] {
            assert_eq!(decoded(syscall, name, register, false), None);
        }
    }
}
