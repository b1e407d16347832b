//! The files that a Trace has read, in bounded memory.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;
use tracelet_core::containers::Container;
use tracelet_records::stack::Rule;

use super::python::Runtime;
use super::remains::Remains;
use super::resolver::IDLE;
use crate::symbols::files;
use crate::symbols::module::{Module, Place};
use crate::symbols::process::Mapping;

const MAX_FILES: usize = 256;
/// The memory for the tables of all files, and for those of one file, which is enough for 500,000 functions.
const TABLES_BYTES: usize = 26 << 20;
const TABLE_BYTES: usize = 10 << 20;
/// Beyond it, all addresses are looked up anew.
const SITES_BYTES: usize = 4 << 20;
const SITE_OVERHEAD: usize = 96;

/// Containers share no entry, so none can supply another's names.
#[derive(Clone, PartialEq, Eq, Hash)]
struct FileKey {
    container: String,
    inode: u64,
    path: Arc<Path>,
}

/// What is known of one address in a file.
#[derive(Clone)]
pub struct Site {
    pub name: Arc<str>,
    /// Set if the name is only a file and an address.
    pub build_id: Option<Arc<str>>,
    pub rule: Option<Rule>,
}

pub struct KnownFile {
    /// `None` if it is not ELF.
    pub module: Option<Module>,
    pub python: OnceCell<Option<Runtime>>,
    name: String,
    sites: RefCell<FxHashMap<u64, Site>>,
    sites_bytes: Cell<usize>,
    was_used: Cell<bool>,
}

impl KnownFile {
    /// `address` is the file's own.
    pub fn site(&self, module: &Module, address: u64) -> Site {
        self.was_used.set(true);
        let mut sites = self.sites.borrow_mut();
        let look_up = || {
            let Place { name, rule } = module.place(address);
            let build_id = module.build_id.as_ref().filter(|_| name.is_err());
            let build_id: Option<Arc<str>> = build_id.map(|id| format!("{}:{id}", self.name).into());
            let name: String = name.unwrap_or_else(|function| unnamed(&self.name, function));
            let bytes: usize = SITE_OVERHEAD + name.len() + build_id.as_ref().map_or(0, |id| id.len());
            self.sites_bytes.update(|sum| sum + bytes);
            Site { name: name.into(), build_id, rule }
        };
        sites.entry(address).or_insert_with(look_up).clone()
    }
}

pub fn unnamed(file_name: &str, address: u64) -> String {
    format!("[{}+{address:#x}]", file_name.trim_matches(['[', ']']))
}

#[derive(Default)]
pub struct Library {
    /// Each with the time of its latest use.
    files: HashMap<FileKey, (Rc<KnownFile>, Instant)>,
    /// The processes through which a file could not be opened in the last second or so.
    unopened: HashSet<(FileKey, u32)>,
    /// By container id.
    pub remains: HashMap<String, Remains>,
}

impl Library {
    /// When there is no room, a file waits until others are idle: to evict those in use would have
    /// them read again and again.
    pub fn open(&mut self, container: &Container, pid: u32, mapping: &Mapping) -> Option<Rc<KnownFile>> {
        if mapping.inode == 0 && !mapping.is_vdso() {
            return None;
        }
        let owner: String = if mapping.is_vdso() { String::new() } else { container.id.clone() };
        let key = FileKey { container: owner, inode: mapping.inode, path: Arc::clone(&mapping.path) };
        if let Some((known, _)) = self.files.get(&key) {
            return Some(Rc::clone(known));
        }
        let attempt: (FileKey, u32) = (key.clone(), pid);
        if self.files.len() >= MAX_FILES || self.unopened.contains(&attempt) {
            return None;
        }
        let taken: usize = self.files.values().flat_map(|(file, _)| &file.module).map(Module::bytes).sum();
        let in_remains = || {
            let root: PathBuf = self.remains.get(&container.id)?.root()?;
            Some((files::within(&root, &mapping.path, Some(mapping.inode))?, Some(root)))
        };
        let search = || find(container, pid, mapping).or_else(in_remains);
        let Some((file, root)) = (taken + TABLE_BYTES <= TABLES_BYTES).then(search).flatten() else {
            self.unopened.insert(attempt);
            return None;
        };
        let known = Rc::new(KnownFile {
            module: Module::read(file, root.as_deref().zip(Some(&*mapping.path)), TABLE_BYTES),
            python: OnceCell::new(),
            name: mapping.file_name().trim_matches(['[', ']']).into(),
            sites: RefCell::default(),
            sites_bytes: Cell::new(0),
            was_used: Cell::new(false),
        });
        self.files.insert(key, (Rc::clone(&known), Instant::now()));
        Some(known)
    }

    pub fn close_files_of(&mut self, container_id: &str) {
        self.files.retain(|key, _| key.container != container_id);
        self.remains.remove(container_id);
    }

    pub fn forget_idle(&mut self, now: Instant) {
        self.unopened.clear();
        self.files.retain(|_, (file, used)| {
            *used = if file.was_used.take() { now } else { *used };
            now - *used < IDLE
        });
    }

    /// Call it between stacks.
    pub fn bound_sites(&self) {
        let files = || self.files.values().map(|(file, _)| file);
        if files().map(|file| file.sites_bytes.get()).sum::<usize>() > SITES_BYTES {
            files().for_each(|file| drop((file.sites.take(), file.sites_bytes.take())));
        }
    }
}

/// The file, and the root in which its debug file would be.
fn find(container: &Container, pid: u32, mapping: &Mapping) -> Option<(File, Option<PathBuf>)> {
    if mapping.is_vdso() {
        return Some((files::vdso()?, None));
    }
    let mapped =
        mapping.offset.and_then(|_| Some((files::of_process(pid, mapping)?, format!("/proc/{pid}/root").into())));
    let (file, root) = mapped.or_else(|| files::of_container(&container.cgroup_folder, mapping))?;
    Some((file, Some(root)))
}
