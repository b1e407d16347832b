//! CPython's frames: finding the interpreter in a process, and naming the frames that the probe has noted.

mod layout;
pub(crate) mod lines;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod sample;

use std::cell::LazyCell;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use layout::Layout;
use rustc_hash::FxHashMap;
use tracelet_records::stack::{
    Image, Interpreter, PYTHON_FRAMES, PYTHON_THREADS, PythonFrame, THREAD_RECORD_BYTES, USER_FRAMES,
};

use crate::symbols::elf::{read_bytes, read_one};
use crate::symbols::module::Module;
use crate::symbols::process;

/// For a frame whose code was gone before it could be read.
const UNKNOWN_CODE: &str = "[python]";
const NAME_CHARACTERS: u64 = 200;
const PATH_CHARACTERS: u64 = 1024;
const LINE_TABLE_BYTES: u64 = 1 << 20;
/// Beyond it, a process's frames are named anew.
const NAMES_BYTES: usize = 1 << 20;
const NAME_OVERHEAD: usize = 64;

/// The interpreter in a file, with the file's own addresses.
pub struct Runtime {
    layout: Layout,
    state: u64,
    code_type: u64,
    /// The function that runs Python code.
    evaluation: Vec<Range<u64>>,
}

impl Runtime {
    pub fn may_be_in(file_name: &[u8]) -> bool {
        file_name.strip_prefix(b"lib").unwrap_or(file_name).starts_with(b"python")
    }

    pub fn find(module: &Module) -> Option<Self> {
        let names =
            ["_PyRuntime", "PyCode_Type", "_PyEval_EvalFrameDefault", "Py_Version", "Py_NewRef", "PyFrame_GetCode"];
        let [state, code_type, evaluation, version, since_10, since_9] = module.elf.find_all(&names).try_into().ok()?;
        let minor: u8 = match version {
            Some(version) => (read_one::<u32>(&module.elf.file, module.elf.offset_of(version)?)? >> 16) as u8,
            None => since_10.map(|_| 10).or(since_9.map(|_| 9))?,
        };
        let hot = module.describe(evaluation?)?;
        let evaluation: Vec<Range<u64>> = hot.cold_part(&module.elf).into_iter().chain([hot.code]).collect();
        Some(Self { layout: Layout::of(minor)?, state: state?, code_type: code_type?, evaluation })
    }
}

/// The interpreter in a process.
pub struct Python {
    pub interpreter: Interpreter,
    layout: Layout,
    code_type: u64,
    evaluation: Vec<Range<u64>>,
    names: FxHashMap<PythonFrame, Arc<str>>,
    names_bytes: usize,
}

impl Python {
    /// `bias` is how far the process has moved the file's addresses.
    pub fn of(runtime: &Runtime, bias: u64, memory: &File) -> Option<Self> {
        let moved = |address: u64| address.wrapping_add(bias);
        let layout: Layout = runtime.layout.completed(read_one(memory, moved(runtime.state))?)?;
        let main: u64 = member(memory, moved(runtime.state), layout.main_interpreter).filter(|&main| main != 0)?;
        Some(Self {
            interpreter: Interpreter { threads: main.checked_add(layout.threads)?, ..layout.frames },
            layout,
            code_type: moved(runtime.code_type),
            evaluation: runtime.evaluation.iter().map(|code| moved(code.start)..moved(code.end)).collect(),
            names: FxHashMap::default(),
            names_bytes: 0,
        })
    }

    pub fn bytes(&self) -> usize {
        self.names_bytes
    }

    /// The frames of a blocked thread, as the probe notes those of a running one.
    pub fn frames_of(&self, memory: &File, thread_pointer: u64) -> Option<Vec<PythonFrame>> {
        let at: &Interpreter = &self.interpreter;
        let follow = |object: u64, offset: u16| member(memory, object, offset.into()).filter(|&next: &u64| next != 0);
        let is_own = |&thread: &u64| {
            follow(thread, at.thread_id).is_some_and(|id| thread_pointer.wrapping_sub(id) < THREAD_RECORD_BYTES)
        };
        let threads = std::iter::successors(follow(at.threads, 0), |&thread| follow(thread, at.next_thread));
        let first: u64 = follow(threads.take(PYTHON_THREADS).find(is_own)?, at.thread_frame)?;
        let first: Option<u64> = if at.has_cframe == 0 { Some(first) } else { follow(first, at.cframe_frame) };
        let note = |frame: u64| {
            let code: u64 = follow(frame, at.code)?;
            Some(PythonFrame {
                code,
                position: member(memory, frame, at.position.into())?,
                first_line: member(memory, code, at.code_first_line.into())?,
                marker: member::<u8>(memory, frame, at.marker.into())?.into(),
            })
        };
        Some(
            std::iter::successors(first, |&frame| follow(frame, at.previous))
                .take(PYTHON_FRAMES)
                .map_while(note)
                .collect(),
        )
    }

    /// Puts the Python frames in the place of the native calls that run them.
    pub fn interleave(
        &mut self,
        image: &Image,
        addresses: &[u64],
        native: Vec<Arc<str>>,
        frames: &[PythonFrame],
        may_remember: bool,
    ) -> Vec<Arc<str>> {
        let (layout, memory) = (self.layout, LazyCell::new(|| process::memory(image)));
        let mut calls: Vec<Vec<Arc<str>>> = Vec::new();
        for call in frames.split_inclusive(|frame| layout.role(frame.marker).1) {
            let shown = call.iter().filter(|frame| layout.role(frame.marker).0);
            calls.push(shown.map(|&frame| self.name(frame, &memory, may_remember)).collect());
        }
        let evaluates = |address: &u64| self.evaluation.iter().any(|code| code.contains(address));
        // The innermost call may have no frame yet. Where either list was cut, only their starts can be matched.
        let is_whole: bool = frames.len() < PYTHON_FRAMES && addresses.len() < USER_FRAMES;
        let spare: usize = addresses.iter().filter(|it| evaluates(it)).count().saturating_sub(calls.len());
        let mut calls = std::iter::repeat_n(Vec::new(), if is_whole { spare } else { 0 }).chain(calls);
        let mut all: Vec<Arc<str>> = Vec::new();
        for (name, address) in native.into_iter().zip(addresses) {
            let call = evaluates(address).then(|| calls.next()).flatten().filter(|call| !call.is_empty());
            match call {
                Some(call) => all.extend(call),
                None => all.push(name),
            }
        }
        all.extend(calls.flatten());
        all
    }

    fn name(
        &mut self,
        frame: PythonFrame,
        memory: &LazyCell<Option<File>, impl FnOnce() -> Option<File>>,
        may_remember: bool,
    ) -> Arc<str> {
        if let Some(known) = self.names.get(&frame) {
            return Arc::clone(known);
        }
        let Some(name) = memory.as_ref().and_then(|memory| self.read_name(frame, memory)) else {
            return UNKNOWN_CODE.into();
        };
        if self.names_bytes > NAMES_BYTES {
            (self.names, self.names_bytes) = Default::default();
        }
        let name: Arc<str> = name.into();
        if may_remember {
            self.names_bytes += name.len() + NAME_OVERHEAD;
            self.names.insert(frame, Arc::clone(&name));
        }
        name
    }

    /// `Cart.total (shop/cart.py:12)`
    fn read_name(
        &self,
        PythonFrame { code, position, first_line: noted_line, .. }: PythonFrame,
        memory: &File,
    ) -> Option<String> {
        let layout: &Layout = &self.layout;
        let first_line: u32 = member(memory, code, layout.frames.code_first_line.into())?;
        if member(memory, code, layout::TYPE) != Some(self.code_type) || first_line as u16 != noted_line {
            return None;
        }
        let name: String = self.text(memory, member(memory, code, layout.name)?, NAME_CHARACTERS)?;
        let path: String = self.text(memory, member(memory, code, layout.file)?, PATH_CHARACTERS)?;
        let table: u64 = member(memory, code, layout.lines)?;
        let len: u64 = member::<u64>(memory, table, layout::LENGTH)?.min(LINE_TABLE_BYTES);
        let table: Vec<u8> = read_bytes(memory, table.checked_add(layout::BYTES_CONTENT)?, len)?;
        let offset: u32 = match layout.minor {
            ..=9 => position,
            10 => position.wrapping_mul(2),
            11.. => position.wrapping_sub(code.wrapping_add(layout.instructions) as u32),
        };
        // A frame that has not begun is one instruction before its start.
        let later: i64 = if offset.cast_signed() < 0 { 0 } else { lines::line_offset(layout.minor, &table, offset) };
        Some(format!("{name} ({}:{})", short_path(&path), i64::from(first_line) + later))
    }

    fn text(&self, memory: &File, string: u64, most: u64) -> Option<String> {
        let state: u8 = member(memory, string, layout::STRING_STATE)?;
        let (width, is_compact, is_ascii) = (usize::from(state >> 2 & 7), state & 32 != 0, state & 64 != 0);
        if !is_compact || ![1, 2, 4].contains(&width) {
            return None;
        }
        let len: u64 = member::<u64>(memory, string, layout::LENGTH)?.min(most);
        let bytes: Vec<u8> =
            read_bytes(memory, string.checked_add(self.layout.text[usize::from(!is_ascii)])?, len * width as u64)?;
        let character =
            |unit: &[u8]| char::from_u32(unit.iter().rev().fold(0, |sum, &byte| sum << 8 | u32::from(byte)));
        Some(bytes.chunks(width).map(|unit| character(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
    }
}

fn member<T: object::Pod>(memory: &File, object: u64, offset: u64) -> Option<T> {
    read_one(memory, object.checked_add(offset)?)
}

/// An installed module's path from where it is imported, and no more than the end of any other.
fn short_path(path: &str) -> &str {
    let of_package = path.rsplit_once("-packages/").map(|(_, rest)| rest);
    let of_library = || Some(path.rsplit_once("/lib/python3.")?.1.split_once('/')?.1);
    let path: &str = of_package.or_else(of_library).unwrap_or(path);
    path.get(path.ceil_char_boundary(path.len().saturating_sub(NAME_CHARACTERS as usize))..).unwrap_or(path)
}
