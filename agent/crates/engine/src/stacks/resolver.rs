//! From a request to its names. It remembers processes and files for a while, so that the last samples of one that has
//! ended still get their names.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use tracelet_core::containers::Container;
use tracelet_records::stack::{Image, PythonFrame};

use super::library::{Library, Site};
use super::process::{Code, PERF_MAP_BYTES, Process};
use super::python::Runtime;
use super::remains::Remains;
use super::teacher::Teacher;
use super::unwind::Unwinder;
use super::{Request, Rest, UserStack};
use crate::symbols::cfi::{PLACES, Registers};
use crate::symbols::elf::read_one;
use crate::symbols::process::Mapping;
use crate::symbols::{UNKNOWN, files, process};

/// How long a process or a file is kept after its latest sample, and a process while there are too many.
pub const IDLE: Duration = Duration::from_secs(30);
const CROWDED_IDLE: Duration = Duration::from_secs(1);
/// For processes' mappings, perf maps and Python names.
const PROCESSES_BYTES: usize = 10 << 20;
/// How many of a container's processes are looked at before any has a stack.
const MET_PROCESSES: usize = 64;

#[derive(Default)]
pub struct Resolver {
    pub teacher: Teacher,
    processes: HashMap<Image, Process>,
    processes_bytes: usize,
    library: Library,
    swept: Option<Instant>,
}

impl Resolver {
    /// Also gives warnings.
    pub fn name(&mut self, requests: &[Request]) -> (Vec<UserStack>, BTreeSet<String>) {
        // All mappings are read first, since processes may end while files are being read.
        let now = Instant::now();
        for request in requests.iter().filter(|request| !request.addresses.is_empty()) {
            let remains: Option<&Remains> = self.library.remains.get(&request.container.id);
            let earlier: Option<Vec<Mapping>> =
                remains.and_then(|it| it.mappings(request.image.space())).map(Vec::from);
            if let Some(process) = self.look_at(&request.container, request.image, now) {
                process.fall_back_on(earlier.or_else(|| Some(vec![request.program_mapping()?])));
            }
        }
        let mut advice: BTreeSet<&str> = BTreeSet::new();
        let nameless = |request: &Request| UserStack::nameless(request.addresses.len());
        let stacks: Vec<UserStack> =
            requests.iter().map(|it| self.name_one(it, &mut advice).unwrap_or_else(|| nameless(it))).collect();
        let warning = |advice: &str| format!("Compiled code has no names without a perf map: {advice}");
        (stacks, advice.into_iter().map(warning).collect())
    }

    pub fn meet(&mut self, container: &Arc<Container>) {
        for pid in files::processes(&container.cgroup_folder).take(MET_PROCESSES) {
            let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
            if program.file_name().is_some_and(|name| Runtime::may_be_in(name.as_encoded_bytes()))
                && let Some(image) = process::image_of(pid)
                && let Some(python) = Process::look_at(container, image, Instant::now()).find_python(&mut self.library)
            {
                self.teacher.introduce(image.space(), python.interpreter);
            }
        }
    }

    pub fn remember(&mut self, container: &Container) {
        self.library.remains.entry(container.id.clone()).or_default().refresh(container);
    }

    pub fn remember_only(&mut self, container_ids: &FxHashSet<String>) {
        self.library.remains.retain(|id, _| container_ids.contains(id));
    }

    pub fn close_files_of(&mut self, container_id: &str) {
        self.library.close_files_of(container_id);
        self.processes.retain(|_, process| process.container.id != container_id);
    }

    /// It is called after each answer, and an event's answer is a single stack.
    pub fn forget_idle(&mut self) {
        let now = Instant::now();
        if self.swept.is_some_and(|swept| now - swept < CROWDED_IDLE) {
            return;
        }
        self.swept = Some(now);
        self.library.forget_idle(now);
        let idle: Duration = if self.processes_bytes >= PROCESSES_BYTES { CROWDED_IDLE } else { IDLE };
        self.processes.retain(|_, process| now - process.used < idle);
        self.processes_bytes = self.processes.values().map(Process::bytes).sum();
    }

    fn look_at(&mut self, container: &Arc<Container>, image: Image, now: Instant) -> Option<&mut Process> {
        let process: &mut Process = match self.processes.entry(image) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(_) if self.processes_bytes >= PROCESSES_BYTES => return None,
            Entry::Vacant(room) => {
                let new: &mut Process = room.insert(Process::look_at(container, image, now));
                self.processes_bytes += new.bytes();
                new
            }
        };
        process.used = now;
        Some(process)
    }

    fn name_one(&mut self, request: &Request, advice: &mut BTreeSet<&'static str>) -> Option<UserStack> {
        let Self { processes, library, teacher, processes_bytes, .. } = self;
        let process: &mut Process = processes.get_mut(&request.image)?;
        let (bytes_before, has_room) = (process.bytes(), *processes_bytes + PERF_MAP_BYTES <= PROCESSES_BYTES);
        library.bound_sites();
        if process.python.is_none() {
            process.python = process.find_python(library);
            process.python.iter().for_each(|python| teacher.introduce(request.image.space(), python.interpreter));
        }
        let (addresses, python_frames) = complete(request, Unwinder { process, library, teacher });
        let mut codes: Vec<Code> = addresses.iter().map(|&address| process.code_at(address, library)).collect();
        // Where code keeps no frame pointers and has no description either, what follows it is no frame.
        while process.has_all_mappings && matches!(codes[..], [_, .., Code::Unmapped]) {
            codes.pop();
        }
        let mut stack = UserStack::default();
        for (code, &address) in codes.into_iter().zip(&addresses) {
            let name: Option<Arc<str>> = match code {
                Code::InFile(file, own) => file.module.as_ref().map(|module| {
                    let Site { name, build_id, .. } = file.site(module, own);
                    stack.build_ids.extend(build_id.filter(|id| !stack.build_ids.contains(id)));
                    name
                }),
                Code::Compiled => process
                    .compiled_name(address, has_room)
                    .map_err(|it| advice.insert(it))
                    .ok()
                    .flatten()
                    .map(Arc::from),
                Code::Unread(name) => Some(name.into()),
                Code::Unmapped => None,
            };
            stack.frames.push(name.unwrap_or_else(|| UNKNOWN.into()));
        }
        if let Some(python) = &mut process.python {
            stack.frames = python.interleave(&request.image, &addresses, stack.frames, &python_frames, has_room);
        }
        *processes_bytes = (*processes_bytes + process.bytes()).saturating_sub(bytes_before);
        Some(stack)
    }
}

/// All of a request's addresses, and its Python frames.
fn complete(request: &Request, mut unwinder: Unwinder<'_>) -> (Vec<u64>, Vec<PythonFrame>) {
    let mut addresses: Vec<u64> = request.addresses.clone();
    match &request.rest {
        Rest::Nothing => {}
        Rest::Snapshot(snapshot) => {
            let frame = Registers {
                cursor: snapshot.end.cursor,
                all: (addresses.len() == 1).then_some(&snapshot.end.registers),
            };
            unwinder.extend(&mut addresses, frame, &|address| snapshot.pages.word(address));
        }
        Rest::Live { registers, thread_pointer } => {
            let Some(memory) = process::memory(&request.image) else { return (addresses, Vec::new()) };
            let frame = Registers { cursor: PLACES.cursor(registers), all: Some(registers) };
            unwinder.extend(&mut addresses, frame, &|address| read_one(&memory, address).unwrap_or(0));
            let python = unwinder.process.python.as_ref().and_then(|python| python.frames_of(&memory, *thread_pointer));
            return (addresses, python.unwrap_or_default());
        }
    }
    (addresses, request.python.clone())
}
