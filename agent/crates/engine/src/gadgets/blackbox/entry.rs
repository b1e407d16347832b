//! One line of a container's history, made from a record.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use tracelet_core::gadgets::sigsnoop::signal_name;
use tracelet_core::text::{lossless, until_nul};
use tracelet_records::blackbox::{Happening, TEXT_BYTES, flag, kind};
use tracelet_records::network::Address;
use zerocopy::FromBytes as _;

use crate::gadgets::decode::syscall_name;
use crate::gadgets::endpoint::address;
use crate::gadgets::system::{audit_seccomp, capabilities};

pub const NO_ANSWER: &str = "no answer";

/// Where loaders, C libraries and runtimes look for files that they can do without.
const OPTIONAL_FOLDERS: [&str; 12] = [
    "/proc/",
    "/sys/",
    "/dev/tty",
    "/etc/ld",
    "/etc/selinux/",
    "/etc/gcrypt/",
    "/etc/gnutls/",
    "/run/systemd/",
    "/var/lib/sss/",
    "/usr/lib/locale/",
    "/usr/share/locale",
    "/usr/share/zoneinfo/",
];
const OPTIONAL_ENDINGS: [&str; 18] = [
    "/etc/nsswitch.conf",
    "/etc/host.conf",
    "/etc/gai.conf",
    "/etc/hosts",
    "/etc/services",
    "/etc/localtime",
    "/etc/timezone",
    "/etc/passwd",
    "/etc/group",
    "/openssl.cnf",
    "/package.json",
    "pyvenv.cfg",
    "pybuilddir.txt",
    "gconv-modules.cache",
    "._pth",
    ".pyc",
    ".mo",
    // Python looks for the source of `<string>` as it prints a traceback.
    ">",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Exec,
    FailedExec,
    Exit,
    Signal,
    Open,
    Capability,
    Syscall,
    Connect,
    Dns,
    Oom,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exec | Self::FailedExec => "exec",
            Self::Exit => "exit",
            Self::Signal => "signal",
            Self::Open => "open",
            Self::Capability => "capability",
            Self::Syscall => "syscall",
            Self::Connect => "connect",
            Self::Dns => "dns",
            Self::Oom => "oom",
        }
    }
}

/// Times are since boot. The process and `fold` are those of its latest occurrence.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    pub subject: String,
    pub result: String,
    pub pid: u32,
    pub comm: String,
    /// Whether the runtime started that process.
    pub is_of_root: bool,
    pub first: u64,
    pub last: u64,
    pub count: u64,
    /// The key under which the probe counts further repeats.
    pub fold: [u64; 2],
    /// Set for a failure that libraries take in their stride, or that a later attempt has made good.
    pub is_harmless: bool,
}

impl Entry {
    pub fn new(happening: &Happening, kind: Kind, subject: String, result: String) -> Self {
        let Happening { header, process, fold, count, flags, .. } = *happening;
        Self {
            is_harmless: kind == Kind::Open && is_optional(&subject, &result),
            kind,
            subject,
            result,
            pid: process.pid,
            comm: lossless(until_nul(&process.comm)),
            is_of_root: flags & flag::ROOT != 0,
            first: header.time,
            last: header.time,
            count,
            fold: [header.cgroup, fold],
        }
    }

    /// `None` for a record that is no line by itself. A tenant is not told who is outside its container.
    pub fn of(happening: &Happening, tail: &[u8], is_tenant: bool) -> Option<Self> {
        let Happening { code, amount, flags, .. } = *happening;
        let (kind, subject, result): (Kind, String, String) = match happening.kind {
            kind::EXEC if code == 0 => (Kind::Exec, command_line(tail, flags & flag::CUT != 0), String::new()),
            kind::EXEC => (Kind::FailedExec, text(tail), errno_name(code)),
            kind::EXIT => (Kind::Exit, String::new(), Status(code).to_string()),
            kind::SIGNAL => (Kind::Signal, sender(tail, flags, is_tenant), signal(code)),
            kind::OPEN => (Kind::Open, text(tail), errno_name(code)),
            kind::CAPABILITY => (Kind::Capability, format!("CAP_{}", capabilities::name(code)), "denied".into()),
            kind::SYSCALL => {
                let action: &str = Some(audit_seccomp::action_name(code.cast_unsigned())).filter(|it| *it != "log")?;
                let name: Option<&str> = syscall_name(amount.cast_signed(), flags & flag::COMPAT != 0);
                (Kind::Syscall, name.map_or_else(|| format!("syscall{amount}"), String::from), action.into())
            }
            kind::CONNECT => {
                let remote = SocketAddr::new(address(Address::read_from_prefix(tail).ok()?.0), amount as u16);
                (Kind::Connect, remote.to_string(), if code == 0 { NO_ANSWER.into() } else { errno_name(code) })
            }
            kind::OOM => (Kind::Oom, String::new(), "killed".into()),
            _ => return None,
        };
        Some(Self::new(happening, kind, subject, result))
    }

    pub fn is_repeated_by(&self, other: &Self) -> bool {
        let is_about_process: bool = matches!(self.kind, Kind::Exit | Kind::Signal | Kind::Oom);
        (self.kind, &self.subject, &self.result) == (other.kind, &other.subject, &other.result)
            && (!is_about_process || self.comm == other.comm)
    }

    pub fn fold_in(&mut self, repeat: Self) {
        let (first, last) = (self.first.min(repeat.first), self.last.max(repeat.last));
        *self = Self { first, last, count: self.count.saturating_add(repeat.count), ..repeat };
    }

    /// Whether a dynamic loader may have been looking for a library.
    pub fn is_for_library(&self) -> bool {
        self.kind == Kind::Open && is_library(&self.subject)
    }
}

/// How a process has ended, as `wait` gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status(pub i32);

impl Status {
    pub fn signal(self) -> Option<i32> {
        libc::WIFSIGNALED(self.0).then(|| libc::WTERMSIG(self.0))
    }

    /// As a shell or a runtime gives it.
    pub fn exit_code(self) -> i32 {
        self.signal().map_or(libc::WEXITSTATUS(self.0), |signal| 128 + signal)
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.signal().map_or_else(|| format!("code {}", self.exit_code()), signal))
    }
}

pub fn signal(number: i32) -> String {
    signal_name(number).unwrap_or_else(|| format!("signal {number}"))
}

fn errno_name(errno: i32) -> String {
    syscalls::Errno::new(errno).name().map_or_else(|| format!("errno {errno}"), String::from)
}

/// Escapes make text longer, so it is cut again.
pub fn text(bytes: &[u8]) -> String {
    let mut text: String = lossless(bytes);
    text.truncate(text.floor_char_boundary(TEXT_BYTES));
    text
}

/// An item that was cut is left out, since half of a secret may not be known for one.
fn command_line(items: &[u8], is_cut: bool) -> String {
    let whole = items.split_inclusive(|&byte| byte == 0).filter_map(|item| item.strip_suffix(b"\0"));
    let (mut words, mut room): (Vec<String>, usize) = (Vec::new(), TEXT_BYTES + 1);
    let mut is_cut: bool = is_cut;
    for word in whole.map(lossless) {
        let Some(left) = room.checked_sub(word.len() + 1) else {
            is_cut = true;
            break;
        };
        room = left;
        words.push(word);
    }
    words.extend(is_cut.then(|| "...".into()));
    words.join(" ")
}

fn sender(name: &[u8], flags: u16, is_tenant: bool) -> String {
    let name: String = lossless(until_nul(name));
    match (flags & flag::BY_KERNEL != 0, flags & flag::FROM_OUTSIDE != 0) {
        (true, _) => "from the kernel".into(),
        (_, true) if is_tenant => "from outside the container".into(),
        (_, true) => format!("from {name}, outside the container"),
        (_, false) => format!("from {name}"),
    }
}

fn is_library(path: &str) -> bool {
    !path.starts_with("/etc/")
        && path.rsplit('/').next().is_some_and(|name| name.ends_with(".so") || name.contains(".so."))
}

fn is_optional(path: &str, result: &str) -> bool {
    matches!(result, "ENOENT" | "ENOTDIR" | "ENXIO")
        && (is_library(path)
            || OPTIONAL_FOLDERS.iter().any(|folder| path.starts_with(folder))
            || OPTIONAL_ENDINGS.iter().any(|ending| path.ends_with(ending)))
}
