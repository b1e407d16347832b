//! From an address to its mapping, file and function. It remembers processes and files for a while, so
//! that the last samples of one that has ended still get their names.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracelet_records::summary::Image;

use super::demangle::demangle;
use super::elf::Symbols;
use super::process::Mapping;
use super::{Names, Request, UNKNOWN, files, process};

/// How long a process or a file is kept after its latest sample.
const IDLE: Duration = Duration::from_secs(30);
/// How often a process is read again for an address outside its known mappings.
const REREAD_PERIOD: Duration = Duration::from_secs(1);
const PROCESSES_BYTES: usize = 4 << 20;
const MAX_FILES: usize = 256;
/// The memory for the function tables of all files, and for that of one file, which is enough for 700,000 functions.
const TABLES_BYTES: usize = 24 << 20;
const TABLE_BYTES: usize = 8 << 20;
/// For the names in one answer.
const ANSWER_BYTES: usize = 4 << 20;

struct Process {
    mappings: Vec<Mapping>,
    read: Instant,
    used: Instant,
}

impl Process {
    fn bytes(&self) -> usize {
        let paths = self.mappings.iter().map(|mapping| mapping.path.as_os_str().len());
        size_of::<(Image, Self)>() + size_of_val(&*self.mappings) + paths.sum::<usize>()
    }

    fn mapping(&self, address: u64) -> Option<&Mapping> {
        self.mappings.iter().find(|mapping| mapping.addresses.contains(&address))
    }
}

/// Containers share no entry, so none can supply another's names.
#[derive(Clone, PartialEq, Eq, Hash)]
struct FileKey {
    container: String,
    inode: u64,
    path: Arc<Path>,
}

struct KnownFile {
    /// `None` if it has none.
    symbols: Option<Symbols>,
    used: Instant,
}

/// What is remembered for the length of one answer.
#[derive(Default)]
struct Batch {
    /// By function; `None` stands for the rest of the file.
    names: HashMap<(FileKey, Option<u32>), Arc<str>>,
    bytes: usize,
    unopened: HashSet<(FileKey, u64)>,
}

#[derive(Default)]
pub struct Resolver {
    processes: HashMap<Image, Process>,
    processes_bytes: usize,
    files: HashMap<FileKey, KnownFile>,
}

impl Resolver {
    pub fn name(&mut self, requests: &[Request]) -> Names {
        // All mappings are read first, since processes may end while files are being read.
        requests.iter().for_each(|request| self.look_at_process(request));
        let (mut batch, unknown) = (Batch::default(), Arc::<str>::from(UNKNOWN));
        let mut name = |request: &Request, address: u64| {
            self.frame(request, address, &mut batch).unwrap_or_else(|| Arc::clone(&unknown))
        };
        requests.iter().map(|request| request.addresses.iter().map(|&at| name(request, at)).collect()).collect()
    }

    pub fn close_files_of(&mut self, container_id: &str) {
        self.files.retain(|key, _| key.container != container_id);
    }

    pub fn forget_idle(&mut self) {
        self.files.retain(|_, file| file.used.elapsed() < IDLE);
        let is_crowded = self.processes_bytes >= PROCESSES_BYTES;
        self.processes.retain(|_, process| process.used.elapsed() < if is_crowded { REREAD_PERIOD } else { IDLE });
        self.processes_bytes = self.processes.values().map(Process::bytes).sum();
    }

    fn look_at_process(&mut self, request: &Request) {
        let now = Instant::now();
        if let Some(known) = self.processes.get_mut(&request.image) {
            known.used = now;
            if now - known.read < REREAD_PERIOD || request.addresses.iter().all(|&at| known.mapping(at).is_some()) {
                return;
            }
            known.read = now;
        }
        if request.addresses.is_empty() || self.processes_bytes >= PROCESSES_BYTES {
            return;
        }
        let mappings = match process::mappings(&request.image) {
            Some(mappings) => mappings,
            None if self.processes.contains_key(&request.image) => return,
            None => Vec::new(),
        };
        let process = Process { mappings, read: now, used: now };
        self.processes_bytes += process.bytes();
        self.processes_bytes -= self.processes.insert(request.image, process).as_ref().map_or(0, Process::bytes);
    }

    fn mapping(&self, request: &Request, address: u64) -> Option<Mapping> {
        let listed = self.processes.get(&request.image).and_then(|process| process.mapping(address));
        listed.cloned().or_else(|| {
            // The probe itself has noted where the program lies.
            let Image { code_start, code_end, program_inode: inode, .. } = request.image;
            let path = request.program.as_deref().filter(|_| (code_start..code_end).contains(&address))?;
            Some(Mapping { addresses: code_start..code_end, offset: None, inode, path: path.into() })
        })
    }

    fn frame(&mut self, request: &Request, address: u64, batch: &mut Batch) -> Option<Arc<str>> {
        let mapping = self.mapping(request, address)?;
        let key = FileKey { container: request.container.id.clone(), inode: mapping.inode, path: mapping.path.clone() };
        let found = self.symbols(&key, request, &mapping, batch).and_then(|symbols| {
            let offset =
                mapping.offset.unwrap_or(symbols.code_offset).checked_add(address - mapping.addresses.start)?;
            Some((symbols, symbols.function_at(offset)?))
        });
        let key = (key, found.map(|(_, function)| function.start));
        if let Some(name) = batch.names.get(&key) {
            return Some(Arc::clone(name));
        }
        if batch.bytes >= ANSWER_BYTES {
            return None;
        }
        let name: Arc<str> = match found.and_then(|(symbols, function)| symbols.name(function)) {
            Some(symbol) => demangle(&symbol).into(),
            None => format!("[{}]", mapping.path.file_name()?.to_string_lossy().trim_matches(['[', ']'])).into(),
        };
        batch.bytes += name.len() + size_of_val(&key) + key.0.container.len();
        batch.names.insert(key, Arc::clone(&name));
        Some(name)
    }

    /// When there is no room, a file waits until others are idle: to evict those in use would have
    /// them read again and again.
    fn symbols(&mut self, key: &FileKey, request: &Request, mapping: &Mapping, batch: &mut Batch) -> Option<&Symbols> {
        if !self.files.contains_key(key) {
            let attempt = (key.clone(), request.image.local_pid);
            if mapping.inode == 0 || self.files.len() >= MAX_FILES || batch.unopened.contains(&attempt) {
                return None;
            }
            let taken: usize = self.files.values().flat_map(|file| &file.symbols).map(Symbols::bytes).sum();
            let mapped = || mapping.offset.and_then(|_| files::of_process(request.image.local_pid, mapping));
            let open = || mapped().or_else(|| files::of_container(&request.container.cgroup_folder, mapping));
            let Some(file) = (taken + TABLE_BYTES <= TABLES_BYTES).then(open).flatten() else {
                batch.unopened.insert(attempt);
                return None;
            };
            self.files
                .insert(key.clone(), KnownFile { symbols: Symbols::read(file, TABLE_BYTES), used: Instant::now() });
        }
        let file = self.files.get_mut(key)?;
        file.used = Instant::now();
        file.symbols.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::MetadataExt as _;

    use tracelet_core::containers::Container;

    use super::*;

    /// A container whose one process is this one.
    fn container(folder: &Path) -> Arc<Container> {
        fs::write(folder.join("cgroup.procs"), format!("{}\n", std::process::id())).unwrap();
        Arc::new(Container { id: "own".into(), cgroup_folder: folder.into(), ..Container::default() })
    }

    fn names(resolver: &mut Resolver, request: &Request) -> Vec<String> {
        resolver.name(std::slice::from_ref(request)).concat().iter().map(|name| name.to_string()).collect()
    }

    #[test]
    fn a_function_of_this_process_gets_its_name() {
        let folder = tempfile::tempdir().unwrap();
        let (code_start, stack_start) = process::layout(&fs::read("/proc/self/stat").unwrap()).unwrap();
        let image = Image { code_start, stack_start, local_pid: std::process::id().into(), ..Image::default() };
        let addresses = vec![(container as *const ()).addr() as u64 + 1, 8];
        let request = Request { container: container(folder.path()), image, program: None, addresses };
        assert_eq!(names(&mut Resolver::default(), &request), [concat!(module_path!(), "::container"), UNKNOWN]);
    }

    #[test]
    fn an_ended_process_gets_its_programs_names_until_the_file_is_closed() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().canonicalize().unwrap().join("app");
        fs::write(&program, super::super::samples::with_symbols()).unwrap();
        let program_inode = program.metadata().unwrap().ino();
        let image = Image { code_start: 0x7000, code_end: 0x8000, program_inode, ..Image::default() };
        let (container, addresses) = (container(folder.path()), vec![0x7201, 0x7500, 0x9000]);
        let request = Request { container, image, program: Some(program.clone()), addresses };

        let mut resolver = Resolver::default();
        assert_eq!(names(&mut resolver, &request), ["second", "[app]", UNKNOWN]);
        fs::remove_file(program).unwrap();
        assert_eq!(names(&mut resolver, &request)[0], "second");
        resolver.close_files_of("own");
        assert_eq!(names(&mut resolver, &request)[0], "[app]");
    }
}
