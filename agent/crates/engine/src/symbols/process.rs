//! Which file lies where in a process's memory.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs;
use std::fs::File;
use std::io::{BufRead as _, BufReader, Read as _};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;
use std::sync::Arc;

use tracelet_records::stack::Image;

/// How much of a process's list of mappings is read, and how many with code are kept.
const LIST_BYTES: u64 = 16 << 20;
const MAX_MAPPINGS: usize = 4096;
/// The longest path that is kept; a longer one is not needed to open a live process's file.
const PATH_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub addresses: Range<u64>,
    /// The file offset of the first address. `None` for a program's code, where the file itself says it.
    pub offset: Option<u64>,
    /// 0 for what has no file, such as `[vdso]` or a compiler's output.
    pub inode: u64,
    /// Empty for memory without a name.
    pub path: Arc<Path>,
}

impl Mapping {
    pub fn is_vdso(&self) -> bool {
        self.inode == 0 && self.path.as_os_str() == "[vdso]"
    }

    pub fn file_name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }
}

/// The executable mappings in the order of their addresses, if the process still has this address space.
pub fn mappings(image: &Image) -> Option<Vec<Mapping>> {
    let list = File::open(format!("/proc/{}/maps", image.local_pid)).ok()?;
    let lines = BufReader::new(list.take(LIST_BYTES)).split(b'\n').map_while(Result::ok);
    let mappings = lines.filter_map(|line| mapping(&line)).take(MAX_MAPPINGS).collect();
    // The address space is checked after the read, so that an exec in between is noticed.
    is_current(image).then_some(mappings)
}

/// The memory of a process that still has this address space. The file stays with it, whatever becomes of the id.
pub fn memory(image: &Image) -> Option<File> {
    File::open(format!("/proc/{}/mem", image.local_pid)).ok().filter(|_| is_current(image))
}

pub fn is_current(image: &Image) -> bool {
    layout_of(image.local_pid) == Some([image.code_start, image.code_end, image.stack_start])
}

/// A process's address space as a probe would describe it, but for its program's inode.
pub fn image_of(local_pid: u32) -> Option<Image> {
    let [code_start, code_end, stack_start] = layout_of(local_pid)?;
    let mount_namespace: u32 = fs::metadata(format!("/proc/{local_pid}/ns/mnt")).ok()?.ino().try_into().ok()?;
    Some(Image { code_start, code_end, stack_start, program_inode: 0, local_pid, mount_namespace })
}

/// Its id as its container sees it.
pub fn own_id(local_pid: u32) -> Option<u32> {
    let status: Vec<u8> = fs::read(format!("/proc/{local_pid}/status")).ok()?;
    let ids: &[u8] = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"NSpid:"))?;
    str::from_utf8(ids).ok()?.split_ascii_whitespace().next_back()?.parse().ok()
}

fn layout_of(local_pid: u32) -> Option<[u64; 3]> {
    stat_fields(&fs::read(format!("/proc/{local_pid}/stat")).ok()?, [26, 27, 28])
}

/// Numbers from /proc/PID/stat. The second field is a name that may hold anything.
pub fn stat_fields<const N: usize>(stat: &[u8], numbers: [usize; N]) -> Option<[u64; N]> {
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let fields: Vec<&str> = after_name.split_ascii_whitespace().collect();
    let values: Option<Vec<u64>> = numbers.iter().map(|number| fields.get(number - 3)?.parse().ok()).collect();
    values?.try_into().ok()
}

/// `55d0-55e0 r-xp 00002000 fe:01 1234    /bin/app`
pub fn mapping(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let (addresses, _) = (text()?, text().filter(|permissions| permissions.contains('x'))?);
    let (offset, _device, inode) = (text()?, text()?, text()?);
    let path = fields.next().unwrap_or_default().trim_ascii_start();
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
    fn only_code_is_a_mapping() {
        let path = Path::new("/opt/my app").into();
        let expected = Mapping { addresses: 0x1000..0x3000, offset: Some(0x2000), inode: 77, path };
        assert_eq!(mapping(b"1000-3000 r-xp 00002000 fe:01 77      /opt/my app (deleted)"), Some(expected));
        assert_eq!(mapping(b"1000-3000 rw-p 00002000 fe:01 77      /opt/data"), None);
        assert_eq!(mapping(b"1000-3000 rwxp 00000000 00:00 0 ").unwrap().file_name(), "");
    }

    #[test]
    fn a_tasks_name_cannot_shift_the_fields() {
        let fields: Vec<String> = (3..=30).map(|number| number.to_string()).collect();
        assert_eq!(stat_fields(format!("1 (a) 1 2 (b) {}", fields.join(" ")).as_bytes(), [26, 28]), Some([26, 28]));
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
