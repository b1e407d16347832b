//! One process as the resolver knows it: what lies at each of its addresses.

use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracelet_core::containers::Container;
use tracelet_records::stack::{Image, Rule};

use super::library::{KnownFile, Library, unnamed};
use super::python::{Python, Runtime};
use crate::symbols::perf_map::{self, PerfMap};
use crate::symbols::process::{self, Mapping};

/// How soon its mappings are read again for an address outside them. The pause doubles while that does not help.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How often its perf map is looked at.
const PERF_MAP_PAUSE: Duration = Duration::from_millis(200);
pub const PERF_MAP_BYTES: usize = 2 << 20;

pub struct Process {
    pub container: Arc<Container>,
    pub image: Image,
    /// In order of address, each with its file once that is known.
    mappings: Vec<(Mapping, Weak<KnownFile>)>,
    /// False if it had ended before they could be read, so that some may be missing.
    pub has_all_mappings: bool,
    read: Instant,
    pause: Duration,
    pub used: Instant,
    pub python: Option<Python>,
    perf_map: Option<PerfMap>,
    perf_map_read: Option<Instant>,
}

pub enum Code {
    /// In a file that has been read, at this address of its own.
    InFile(Rc<KnownFile>, u64),
    /// What a runtime has compiled. Each runtime keeps frame pointers, or can be told to.
    Compiled,
    /// In a file that could not be opened. This is all the name that it has.
    Unread(String),
    Unmapped,
}

impl Code {
    /// `None` where the file's description has to be followed. The flag says whether the rule is sure to stay.
    pub fn rule(&self) -> Option<(Rule, bool)> {
        match self {
            Self::InFile(file, address) => Some((file.site(file.module.as_ref()?, *address).rule?, true)),
            Self::Compiled => Some((Rule::FRAME_POINTER, true)),
            Self::Unread(_) | Self::Unmapped => Some((Rule::FRAME_POINTER, false)),
        }
    }
}

impl Process {
    pub fn look_at(container: &Arc<Container>, image: Image, now: Instant) -> Self {
        let mut new = Self {
            container: Arc::clone(container),
            image,
            mappings: Vec::new(),
            has_all_mappings: false,
            read: now,
            pause: Duration::ZERO,
            used: now,
            python: None,
            perf_map: None,
            perf_map_read: None,
        };
        new.read_mappings();
        new
    }

    /// For one that had ended before its mappings could be read.
    pub fn fall_back_on(&mut self, known: Option<Vec<Mapping>>) {
        if self.mappings.is_empty() {
            self.mappings.extend(known.into_iter().flatten().map(|mapping| (mapping, Weak::new())));
        }
    }

    fn read_mappings(&mut self) {
        self.read = Instant::now();
        if let Some(mappings) = process::mappings(&self.image) {
            self.mappings = mappings.into_iter().map(|mapping| (mapping, Weak::new())).collect();
            self.has_all_mappings = true;
        }
    }

    pub fn bytes(&self) -> usize {
        let paths: usize = self.mappings.iter().map(|(mapping, _)| mapping.path.as_os_str().len()).sum();
        let runtimes: usize =
            self.python.as_ref().map_or(0, Python::bytes) + self.perf_map.as_ref().map_or(0, PerfMap::bytes);
        size_of::<(Image, Self)>() + size_of_val(&*self.mappings) + paths + runtimes
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        let index: usize = self.mappings.partition_point(|(mapping, _)| mapping.addresses.end <= address);
        self.mappings.get(index).filter(|(mapping, _)| mapping.addresses.contains(&address)).map(|_| index)
    }

    fn file(&mut self, index: usize, library: &mut Library) -> Option<Rc<KnownFile>> {
        let (mapping, known) = self.mappings.get_mut(index)?;
        let file: Rc<KnownFile> =
            known.upgrade().or_else(|| library.open(&self.container, self.image.local_pid, mapping))?;
        *known = Rc::downgrade(&file);
        Some(file)
    }

    pub fn code_at(&mut self, address: u64, library: &mut Library) -> Code {
        if self.index_of(address).is_none() && self.has_all_mappings && self.read.elapsed() >= self.pause {
            self.read_mappings();
            let has_helped: bool = self.index_of(address).is_some();
            self.pause = if has_helped { Duration::ZERO } else { self.pause * 2 }.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
        let Some(index) = self.index_of(address) else { return Code::Unmapped };
        let (file, (mapping, _)) = (self.file(index, library), &self.mappings[index]);
        let into: u64 = address - mapping.addresses.start;
        let Some(file) = file else {
            let offset: u64 = mapping.offset.unwrap_or(0).wrapping_add(into);
            return if mapping.inode == 0 {
                Code::Compiled
            } else {
                Code::Unread(unnamed(&mapping.file_name(), offset))
            };
        };
        let own_address = file.module.as_ref().and_then(|module| {
            module.elf.address_of(mapping.offset.or_else(|| Some(module.elf.code()?.offset))?.checked_add(into)?)
        });
        // .NET compiles into a file in memory.
        own_address.map_or(Code::Compiled, |own_address| Code::InFile(file, own_address))
    }

    /// `None` unless it has a Python interpreter that is set up.
    pub fn find_python(&mut self, library: &mut Library) -> Option<Python> {
        (0..self.mappings.len()).find_map(|index| {
            let path: &[u8] = self.mappings[index].0.path.file_name()?.as_encoded_bytes();
            let file: Rc<KnownFile> = Runtime::may_be_in(path).then(|| self.file(index, library))??;
            let (module, (mapping, _)) = (file.module.as_ref()?, &self.mappings[index]);
            let runtime: &Runtime = file.python.get_or_init(|| Runtime::find(module)).as_ref()?;
            Python::of(runtime, module.elf.bias(&mapping.addresses, mapping.offset?)?, &process::memory(&self.image)?)
        })
    }

    /// The name of compiled code. The error is what a user can do about a perf map that is missing.
    pub fn compiled_name(&mut self, address: u64, has_room: bool) -> Result<Option<String>, &'static str> {
        if self.perf_map_read.is_none_or(|read| read.elapsed() >= PERF_MAP_PAUSE) {
            self.perf_map_read = Some(Instant::now());
            if has_room && self.perf_map.as_ref().is_none_or(PerfMap::is_deleted) {
                self.perf_map = PerfMap::open(&self.image).or(self.perf_map.take());
            }
            if let Some(map) = &mut self.perf_map {
                map.refresh(if has_room { PERF_MAP_BYTES } else { map.bytes() });
            }
        }
        match &self.perf_map {
            Some(map) => Ok(map.name(address)),
            None => {
                self.mappings.iter().find_map(|(it, _)| perf_map::advice_for(&it.file_name())).map_or(Ok(None), Err)
            }
        }
    }
}
