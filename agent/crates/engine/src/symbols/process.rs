//! Which file lies where in a process's memory.

use std::ffi::OsStr;
use std::fs;
use std::fs::File;
use std::io::{BufRead as _, BufReader, Read as _};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;
use std::sync::Arc;

use tracelet_records::summary::Image;

/// How much of a process's list of mappings is read, and how many with code are kept.
const LIST_BYTES: u64 = 16 << 20;
const MAX_MAPPINGS: usize = 1024;
/// The longest path that is kept; a longer one is not needed to open a live process's file.
const PATH_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub addresses: Range<u64>,
    /// The file offset of the first address. `None` for a program's code, where the file itself says it.
    pub offset: Option<u64>,
    /// 0 for what the kernel provides, such as `[vdso]`.
    pub inode: u64,
    pub path: Arc<Path>,
}

/// The executable mappings, if the process still has this address space.
pub fn mappings(image: &Image) -> Option<Vec<Mapping>> {
    let list = File::open(format!("/proc/{}/maps", image.local_pid)).ok()?;
    let lines = BufReader::new(list.take(LIST_BYTES)).split(b'\n').map_while(Result::ok);
    let mappings = lines.filter_map(|line| mapping(&line)).take(MAX_MAPPINGS).collect();
    // The address space is checked after the read, so that an exec in between is noticed.
    let (code_start, stack_start) = layout(&fs::read(format!("/proc/{}/stat", image.local_pid)).ok()?)?;
    ((code_start, stack_start) == (image.code_start, image.stack_start)).then_some(mappings)
}

/// Fields 26 and 28 of /proc/PID/stat. The second field is a name that may hold anything.
pub fn layout(stat: &[u8]) -> Option<(u64, u64)> {
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let field = |number: usize| after_name.split_ascii_whitespace().nth(number - 3)?.parse().ok();
    field(26).zip(field(28))
}

/// `55d0-55e0 r-xp 00002000 fe:01 1234    /bin/app`
pub fn mapping(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let (addresses, _) = (text()?, text().filter(|permissions| permissions.contains('x'))?);
    let (offset, _device, inode) = (text()?, text()?, text()?);
    let path = Some(fields.next()?.trim_ascii_start()).filter(|path| !path.is_empty())?;
    let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
    let hex = |number| u64::from_str_radix(number, 16).ok();
    let (start, end) = addresses.split_once('-')?;
    Some(Mapping {
        addresses: hex(start)?..hex(end)?,
        offset: Some(hex(offset)?),
        inode: inode.parse().ok()?,
        path: Path::new(OsStr::from_bytes(path.get(path.len().saturating_sub(PATH_BYTES)..)?)).into(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_code_with_a_name_is_a_mapping() {
        let path = Path::new("/opt/my app").into();
        let expected = Mapping { addresses: 0x1000..0x3000, offset: Some(0x2000), inode: 77, path };
        assert_eq!(mapping(b"1000-3000 r-xp 00002000 fe:01 77      /opt/my app (deleted)"), Some(expected));
        assert_eq!(mapping(b"1000-3000 rw-p 00002000 fe:01 77      /opt/data"), None);
        assert_eq!(mapping(b"1000-3000 rwxp 00000000 00:00 0 "), None);
    }

    #[test]
    fn a_tasks_name_cannot_shift_the_fields() {
        let fields: Vec<String> = (3..=30).map(|number| number.to_string()).collect();
        assert_eq!(layout(format!("1 (a) 1 2 (b) {}", fields.join(" ")).as_bytes()), Some((26, 28)));
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn any_file_name_is_kept_as_it_is(name in prop::collection::vec(any::<u8>(), 0..40)) {
            let path = [b"/", &name[..]].concat();
            let found = mapping(&[b"1-2 r-xp 0 0:0 5   ", &path[..]].concat()).unwrap();
            prop_assert_eq!(found.path.as_os_str().as_bytes(), path);
        }
    }
}
