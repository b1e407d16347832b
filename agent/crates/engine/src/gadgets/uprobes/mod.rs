//! Keeps probes on the functions of the files that a run's containers use.

mod finder;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use finder::{FileId, Finder, Found};
use tracelet_core::containers::Container;

use crate::output::Source;
use crate::symbols::Helper;
use crate::symbols::elf::Elf;
use crate::tracer::Context;

const SEARCH_PERIOD: Duration = Duration::from_secs(1);
/// For this long after it has joined, a container is looked at with every tick, since its program is yet to start.
const YOUTH: Duration = Duration::from_secs(5);
const TOPIC: &str = "uprobes";

/// Gives them in the order in which they are attached. A file without any is not probed, and an error is a warning.
pub type FindPoints = dyn Fn(&Elf) -> Result<Vec<Point>, String> + Sync;

/// What a gadget probes.
pub struct Target {
    /// For warnings, in the plural.
    pub name: &'static str,
    /// How the names of the libraries begin that are looked at.
    pub libraries: &'static [&'static str],
    /// Where a container may have libraries that a process loads late. They are probed before that.
    pub paths: &'static [&'static str],
    /// Whether each process's program is looked at too. If not, the paths count even for one that loads no libraries.
    pub in_programs: bool,
    pub points: &'static FindPoints,
    pub max_files: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub offset: u64,
    pub program: &'static str,
    pub on_return: bool,
}

/// The probes on one file. They keep the mount through which it was opened.
struct Probed {
    id: FileId,
    /// `None` once that container has gone.
    container_id: Option<String>,
    _events: Vec<OwnedFd>,
}

/// What a search has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Nothing,
    Added,
    /// For a moment, a file has had each probe twice.
    Renewed,
}

pub struct Uprobes {
    target: &'static Target,
    finder: Helper<Finder>,
    probed: Vec<Probed>,
    young: Vec<(Arc<Container>, Instant)>,
    searched: Option<Instant>,
    doubts_processes: bool,
}

impl Uprobes {
    pub fn start(target: &'static Target) -> anyhow::Result<Self> {
        let finder: Helper<Finder> = Helper::start("uprobes", |_| {})?;
        Ok(Self { target, finder, probed: Vec::new(), young: Vec::new(), searched: None, doubts_processes: false })
    }

    pub fn is_empty(&self) -> bool {
        self.probed.is_empty()
    }

    pub fn container_joined(&mut self, source: &Source) {
        if self.searched.is_some() {
            self.young.push((Arc::clone(source.container()), Instant::now()));
        }
    }

    pub fn container_left(&mut self, source: &Source) {
        let id: &str = &source.container().id;
        self.young.retain(|(container, _)| container.id != id);
        self.probed.iter_mut().for_each(|file| drop(file.container_id.take_if(|own| own == id)));
    }

    /// Some process may have loaded a library since it was looked at.
    pub fn look_again(&mut self) {
        self.doubts_processes = true;
    }

    pub fn tick(&mut self, context: &mut Context<'_>) -> Change {
        self.young.retain(|(_, joined)| joined.elapsed() < YOUTH);
        if self.searched.is_some_and(|searched| searched.elapsed() < SEARCH_PERIOD) {
            let young: Vec<Arc<Container>> = self.young.iter().map(|(container, _)| Arc::clone(container)).collect();
            return if young.is_empty() { Change::Nothing } else { self.search(young, None, context) };
        }
        // A file whose container has gone is probed through another before it is let go, so that no call is missed.
        let orphans: Vec<Probed> = self.probed.extract_if(.., |file| file.container_id.is_none()).collect();
        let ids: Vec<FileId> = orphans.iter().map(|file| file.id).collect();
        let forgotten: Option<Vec<FileId>> =
            (std::mem::take(&mut self.doubts_processes) || !ids.is_empty()).then_some(ids);
        let all: Vec<Arc<Container>> = context.selection.running().map(|it| Arc::clone(it.container())).collect();
        let change: Change = self.search(all, forgotten, context);
        self.searched = Some(Instant::now());
        let is_renewed: bool = self.probed.iter().any(|file| orphans.iter().any(|orphan| orphan.id == file.id));
        if is_renewed { Change::Renewed } else { change }
    }

    fn search(
        &mut self,
        containers: Vec<Arc<Container>>,
        forgotten: Option<Vec<FileId>>,
        context: &mut Context<'_>,
    ) -> Change {
        let (target, before): (&Target, usize) = (self.target, self.probed.len());
        let found: Option<Vec<Found>> = self.finder.ask(move |finder| {
            forgotten.inspect(|ids| finder.forget(ids));
            finder.find(target, &containers, target.max_files - before)
        });
        for Found { id, container_id, file, points } in found.unwrap_or_default() {
            let attach =
                |point: &Point| context.probe.attach_uprobe(point.program, &file, point.offset, point.on_return);
            let attach_all = |points: Vec<Point>| points.iter().map(attach).collect::<anyhow::Result<Vec<OwnedFd>>>();
            match points.map_err(anyhow::Error::msg).and_then(attach_all) {
                Ok(mut events) => {
                    events.reverse();
                    self.probed.push(Probed { id, container_id: Some(container_id), _events: events });
                }
                Err(error) => context.output.warn(TOPIC, format!("Some {} are not traced: {error:#}", target.name)),
            }
        }
        if self.probed.len() == target.max_files {
            context
                .output
                .warn(TOPIC, format!("Only the {} in the first {} files are traced", target.name, target.max_files));
        }
        if self.probed.len() > before { Change::Added } else { Change::Nothing }
    }
}
