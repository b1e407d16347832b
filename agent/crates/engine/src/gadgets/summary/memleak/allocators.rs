//! The functions of the allocators that are followed.

use std::collections::BTreeMap;

use crate::gadgets::uprobes::{Point, Target};
use crate::symbols::elf::Elf;

pub static TARGET: Target = Target {
    name: "allocators",
    libraries: &["libc.so", "libc-", "ld-musl-", "libjemalloc"],
    paths: &[],
    in_programs: true,
    points: &|elf| Ok(points(elf)),
    // Each takes up to 30 descriptors.
    max_files: 16,
};

pub const ALLOCATED: &str = "allocated";
pub const FREE: &str = "in_free";
const MALLOC: &str = "in_malloc";
const MEMALIGN: &str = "in_memalign";
const REALLOC: &str = "in_realloc";
/// Each function, and the program for its signature.
const STANDARD: [(&str, &str); 7] = [
    ("malloc", MALLOC),
    ("free", FREE),
    ("calloc", "in_calloc"),
    ("realloc", REALLOC),
    ("posix_memalign", "in_posix_memalign"),
    ("aligned_alloc", MEMALIGN),
    ("memalign", MEMALIGN),
];
/// The first tells jemalloc. Its `new` and `delete` do not call `malloc` and `free`.
const JEMALLOC: [(&str, &str); 10] = [
    ("mallocx", MALLOC),
    ("rallocx", REALLOC),
    ("dallocx", FREE),
    ("sdallocx", FREE),
    ("_Znwm", MALLOC),
    ("_Znam", MALLOC),
    ("_ZdlPv", FREE),
    ("_ZdaPv", FREE),
    ("_ZdlPvm", FREE),
    ("_ZdaPvm", FREE),
];
/// Under which Redis and Rust build jemalloc into a program.
const PREFIXES: [&str; 3] = ["", "je_", "_rjem_"];

/// Frees come first, and a function's return before its entry, so that nothing is begun whose end would be missed.
fn points(elf: &Elf) -> Vec<Point> {
    let (frees, others): (Vec<_>, Vec<_>) = programs_for(elf).into_iter().partition(|(_, program)| *program == FREE);
    let entry = |(offset, program): (u64, &'static str)| Point { offset, program, on_return: false };
    let both = |function: (u64, &'static str)| {
        [Point { program: ALLOCATED, on_return: true, ..entry(function) }, entry(function)]
    };
    frees.into_iter().map(entry).chain(others.into_iter().flat_map(both)).collect()
}

/// By offset, since several names may share one.
fn programs_for(elf: &Elf) -> BTreeMap<u64, &'static str> {
    let all = || STANDARD.iter().chain(&JEMALLOC);
    let names: Vec<String> =
        PREFIXES.iter().flat_map(|prefix| all().map(move |(name, _)| format!("{prefix}{name}"))).collect();
    let addresses: Vec<Option<u64>> = elf.find_all(&Vec::from_iter(names.iter().map(String::as_str)));
    let mut programs: BTreeMap<u64, &str> = BTreeMap::new();
    for family in addresses.chunks(all().count()).filter(|family| family[0].is_some() && family[1].is_some()) {
        let used: usize = if family[STANDARD.len()].is_some() { family.len() } else { STANDARD.len() };
        let place = |(address, (_, program)): (&Option<u64>, &(&str, &'static str))| {
            let offset: u64 = elf.offset_of((*address)?)?;
            elf.address_of(offset).map(|_| (offset, *program))
        };
        programs.extend(family.iter().zip(all()).take(used).filter_map(place));
    }
    programs
}
