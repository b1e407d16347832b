//! Whatever a process has in the place of CPython's structures, its stack has few and short names.

use tracelet_records::stack::PYTHON_FRAMES;

use super::damaged;
use crate::stacks::python::{lines, sample};
use crate::symbols::samples;

/// A name and a path of 200 characters each, and a line.
const NAME_BYTES: usize = 1024 + 32;

/// Reads `data` as a version, and as damage to a process's memory.
pub fn check(data: &[u8]) {
    let Some((choice, rest)) = data.split_first() else { return };
    let minor: u8 = 9 + choice % 5;
    assert!(lines::line_offset(minor, rest, 40).unsigned_abs() >> 36 <= rest.len() as u64);
    let names: Vec<String> = sample::names(minor, &samples::file_with(&damaged(sample::memory(minor), rest)));
    assert!(names.len() <= PYTHON_FRAMES && names.iter().all(|name| name.len() <= NAME_BYTES));
}
