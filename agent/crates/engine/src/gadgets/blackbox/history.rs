//! A container's bounded history, in which noise pushes out only its like.

use std::cmp::Reverse;
use std::hash::BuildHasher as _;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::entry::{Entry, Kind};

/// How far two entries are compared to tell whether they are of one family.
const TRAITS: usize = 5;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History(Vec<Entry>);

impl History {
    pub fn add(&mut self, entry: Entry) {
        if let Some(earlier) = self.0.iter_mut().find(|earlier| earlier.is_repeated_by(&entry)) {
            return earlier.fold_in(entry);
        }
        let kind: Kind = self.0.push_mut(entry).kind;
        if self.0.iter().filter(|entry| entry.kind == kind).count() > places(kind)
            && let Some(index) = self.most_dispensable(kind)
        {
            self.0.swap_remove(index);
        }
    }

    /// The oldest of the largest family, and a harmless one before any other.
    fn most_dispensable(&self, kind: Kind) -> Option<usize> {
        let mut family: Vec<(usize, &Entry)> = self.0.iter().enumerate().filter(|(_, it)| it.kind == kind).collect();
        family.sort_unstable_by_key(|(_, entry)| entry.last);
        if let Some((index, _)) = family.iter().find(|(_, entry)| entry.is_harmless) {
            return Some(*index);
        }
        let mut family: Vec<(usize, [u64; TRAITS])> =
            family.into_iter().map(|(at, entry)| (at, traits(entry))).collect();
        for level in 0..TRAITS {
            let size = |value: &u64| family.iter().filter(|(_, traits)| traits[level] == *value).count();
            let commonest: u64 = family.iter().map(|(_, traits)| traits[level]).min_by_key(|it| Reverse(size(it)))?;
            family.retain(|(_, traits)| traits[level] == commonest);
        }
        family.first().map(|(index, _)| *index)
    }

    /// A connection to this port has been made, so the attempts that failed no longer explain anything.
    pub fn forgive_port(&mut self, port: u64) {
        let ending: String = format!(":{port}");
        let failed = self.0.iter_mut().filter(|entry| entry.kind == Kind::Connect && entry.subject.ends_with(&ending));
        failed.for_each(|entry| entry.is_harmless = true);
    }

    /// The process has found its program, so the places where it looked before no longer explain anything.
    pub fn forgive_search(&mut self, pid: u32) {
        let failed = self.0.iter_mut().filter(|entry| entry.kind == Kind::FailedExec && entry.pid == pid);
        failed.for_each(|entry| entry.is_harmless = true);
    }

    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    pub fn entries_mut(&mut self) -> &mut [Entry] {
        &mut self.0
    }
}

/// Each kind has its own places.
fn places(kind: Kind) -> usize {
    match kind {
        Kind::Open => 24,
        Kind::Exec | Kind::Connect | Kind::Dns => 12,
        Kind::Exit | Kind::Signal => 8,
        Kind::FailedExec | Kind::Capability | Kind::Syscall | Kind::Oom => 4,
    }
}

/// From the most general to the most particular.
fn traits(entry: &Entry) -> [u64; TRAITS] {
    let mut parts = entry.subject.split(['/', ' ', '.', ':']).filter(|part| !part.is_empty());
    // A name has its domain last, and an address its port.
    let mut part = || if matches!(entry.kind, Kind::Dns | Kind::Connect) { parts.next_back() } else { parts.next() };
    [Some(&*entry.result), part(), part(), part(), Some(&*entry.comm)].map(|text| FxBuildHasher.hash_one(text))
}
