use tracelet_core::event::Event;
use tracelet_core::event::json::Word;
use tracelet_core::gadgets::Operation;
use tracelet_core::gadgets::file_collector::{DELETED, FD, FILE_TYPE, FLAGS, GADGET, INODE, OFFSET, PATH, SIZE};
use tracelet_records::WALK_CUT;
use tracelet_records::process::OpenFile;
use zerocopy::FromBytes as _;

use crate::gadgets::decode::{ANONYMOUS_FILES, pathless_name, walked_path, write_process};
use crate::gadgets::open_flags;
use crate::gadgets::snapshot::Snapshot;
use crate::kernel::Hook;
use crate::probe_object;
use crate::tracer::{Context, Handler, Implementation};

const PROGRAM: &str = "list_files";

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("file_collector"),
    hooks: &[Hook::new(PROGRAM, &["task_file"])],
    handler: &|_| Ok(Box::new(Collector)),
    ..Implementation::of(&GADGET)
};

struct Collector;

impl Handler for Collector {
    fn operate(&mut self, _: Operation, context: &mut Context<'_>) -> anyhow::Result<()> {
        let listing: Vec<u8> = context.probe.iterate(PROGRAM)?;
        let mut snapshot = Snapshot::sized_for(context.output);
        for (file, walked) in files(&listing) {
            let Some(source) = context.attribute_now(file.header.cgroup, 1) else { continue };
            snapshot.add(source, |event| write_file(&file, walked, event));
        }
        snapshot.write(context.output);
        Ok(())
    }
}

/// Each with its walked path.
fn files(mut listing: &[u8]) -> impl Iterator<Item = (OpenFile, &[u8])> {
    std::iter::from_fn(move || {
        let (file, rest) = OpenFile::read_from_prefix(listing).ok()?;
        let walked: &[u8];
        (walked, listing) = rest.split_at_checked(file.path_len.into())?;
        Some((file, walked))
    })
}

fn write_file(file: &OpenFile, walked: &[u8], event: &mut Event<'_>) {
    let kind: &str = match u32::from(file.mode) & libc::S_IFMT {
        _ if u64::from(file.magic) == ANONYMOUS_FILES => "other",
        libc::S_IFREG => "regular",
        libc::S_IFDIR => "directory",
        libc::S_IFSOCK => "socket",
        libc::S_IFIFO => "pipe",
        libc::S_IFCHR => "char",
        libc::S_IFBLK => "block",
        libc::S_IFLNK => "link",
        _ => "other",
    };
    let path: Vec<u8> = pathless_name(file.magic.into(), file.inode, walked)
        .unwrap_or_else(|| walked_path(walked, file.walk & WALK_CUT != 0));
    write_process(&file.header, &file.process, event);
    event.put(FD, file.descriptor).put(FILE_TYPE, Word(kind)).put(PATH, path).put_some(DELETED, file.is_deleted != 0);
    event.put(SIZE, file.size).put(OFFSET, file.offset).put(INODE, file.inode);
    event.list(FLAGS, open_flags::names(open_flags::as_passed(file.flags.into())));
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], source: &crate::output::Source, output: &mut crate::output::Output) {
    let mut snapshot = Snapshot::sized_for(output);
    for (file, walked) in records.iter().flat_map(|record| files(record)) {
        snapshot.add(source, |event| write_file(&file, walked, event));
    }
    snapshot.write(output);
}
