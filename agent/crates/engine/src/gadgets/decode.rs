//! Pieces of records that several gadgets share.

use tracelet_core::event::Event;
use tracelet_core::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, TID, UID};
use tracelet_core::event::json::Word;
use tracelet_core::text::until_nul;
use tracelet_records::{Header, Process, WALK_CUT};

/// The magic number of the file system of eventfds, epolls and their like.
pub const ANONYMOUS_FILES: u64 = 0x0904_1934;

/// Writes `mountnsid`, `pid`, `tid`, `comm`, `uid` and `gid`.
#[inline]
pub fn write_process(header: &Header, process: &Process, event: &mut Event<'_>) {
    event
        .put_some(MOUNT_NAMESPACE, header.mount_namespace_id())
        .put_some(PID, process.pid)
        .put_some(TID, process.tid)
        .put_some(COMM, until_nul(&process.comm))
        .put(UID, process.uid)
        .put(GID, process.gid);
}

/// The names of the flags that are set, in the table's order.
pub fn flag_names(bits: u64, table: &[(u64, &'static str)]) -> impl Iterator<Item = Word<'static>> {
    table.iter().filter(move |(mask, _)| bits & mask == *mask).map(|(_, name)| Word(name))
}

/// A path from the components that a probe walked, innermost first. One that was cut starts with `...`.
pub fn walked_path(components: &[u8], cut: bool) -> Vec<u8> {
    let mut path = Vec::from(if cut { &b"..."[..] } else { b"" });
    for component in
        components.rsplit(|&byte| byte == 0).filter(|component| !component.is_empty() && *component != b"/")
    {
        path.push(b'/');
        path.extend_from_slice(component);
    }
    if path.is_empty() { b"/".into() } else { path }
}

/// The same for components that are followed by how their walk ended. `None` if there was no walk.
pub fn appended_path(appendix: &[u8]) -> Option<Vec<u8>> {
    let (walk, components) = appendix.split_last().filter(|(walk, _)| **walk != 0)?;
    Some(walked_path(components, walk & WALK_CUT != 0))
}

/// As `/proc` names a socket, a pipe or an anonymous file, which have no path. `magic` is that of its file system.
pub fn pathless_name(magic: u64, inode: u64, components: &[u8]) -> Option<Vec<u8>> {
    match magic {
        0x534f_434b => Some(format!("socket:[{inode}]").into()),
        0x5049_5045 => Some(format!("pipe:[{inode}]").into()),
        ANONYMOUS_FILES => Some([b"anon_inode:", until_nul(components)].concat()),
        _ => None,
    }
}

/// Where `given` leads from the folder `start`. A `..` after one of its own names stays, since that may be a link.
pub fn path_from(mut start: Vec<u8>, given: &[u8]) -> Vec<u8> {
    let mut is_at_start: bool = true;
    for name in given.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b".")) {
        match start.iter().rposition(|&byte| byte == b'/') {
            Some(slash) if name == b".." && is_at_start => start.truncate(slash.max(1)),
            _ => {
                start.extend((start != b"/").then_some(b'/').iter().chain(name));
                is_at_start = false;
            }
        }
    }
    start
}

/// `text` within `limit` bytes, and whether that cut it.
#[inline]
pub fn limited(text: &[u8], limit: usize) -> (&[u8], bool) {
    (text.get(..limit).unwrap_or(text), text.len() > limit)
}

/// The name of a syscall of this machine's architecture, or of its 32-bit mode.
pub fn syscall_name(number: i64, is_32_bit: bool) -> Option<&'static str> {
    #[cfg(target_arch = "aarch64")]
    use syscalls::{aarch64 as native, arm as compat};
    #[cfg(not(target_arch = "aarch64"))]
    use syscalls::{x86 as compat, x86_64 as native};
    let number = usize::try_from(number).ok().filter(|&number| number <= i32::MAX as usize)?;
    if is_32_bit {
        compat::Sysno::new(number).map(|call| call.name())
    } else {
        // The crate gives arm64's call the name of the C function.
        native::Sysno::new(number).map(|call| if call.name() == "fstatat" { "newfstatat" } else { call.name() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_given_path_is_joined_to_its_start() {
        for (start, given, whole) in [
            ("/etc", "nope", "/etc/nope"),
            ("/", "/etc//./a/", "/etc/a"),
            ("/etc/ssl", "../../../var/x", "/var/x"),
            ("/etc", "link/../x", "/etc/link/../x"),
            ("/etc", "", "/etc"),
            (".../a", "../../b", ".../../b"),
        ] {
            assert_eq!(path_from(start.into(), given.as_bytes()), whole.as_bytes(), "{start} {given}");
        }
    }

    #[test]
    fn walked_components_are_put_back_in_order() {
        assert_eq!(walked_path(b"passwd\0etc\0", false), b"/etc/passwd");
        assert_eq!(walked_path(b"c\0b\0", true), b".../b/c");
        assert_eq!(walked_path(b"", false), b"/");
    }
}
