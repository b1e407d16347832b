//! A declared gadget's probes in the programs and libraries of containers.
//!
//! A return is probed at the function's own instructions. A return probe would change the stack, which Go's runtime and
//! C++'s exceptions do not survive.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use tracelet_core::messages::quoted;

use crate::gadgets::uprobes::{Change, Point, Target, Uprobes};
use crate::output::Source;
use crate::symbols::elf::Elf;
use crate::symbols::go;
use crate::symbols::instructions::{self, Kind};
use crate::tracer::{Context, Departure, Handler};

/// For a file's names, which are read whole.
pub const HANDLER_BYTES: u64 = 16 << 20;
/// Each takes a descriptor in each file.
const MAX_EXITS: usize = 32;
const MAX_FILES: usize = 8;
// Topics of warnings.
const ABSENT: &str = "absent files";
const RENEWED: &str = "renewed uprobes";

pub struct Uprobe {
    pub path: String,
    pub symbol: String,
    pub is_go: bool,
    pub is_optional: bool,
    /// The programs for its entry, and for its returns and its jumps.
    pub enter: String,
    pub ends: Option<[String; 2]>,
}

/// One for each path.
pub fn targets(uprobes: Vec<Uprobe>) -> Vec<Target> {
    let mut by_path: BTreeMap<&'static str, Vec<&'static Uprobe>> = BTreeMap::new();
    for uprobe in &*uprobes.leak() {
        by_path.entry(&uprobe.path).or_default().push(uprobe);
    }
    let target = |(path, uprobes): (&'static str, Vec<&'static Uprobe>)| {
        let (own, none): (&[&str], &[&str]) = (vec![path].leak(), &[]);
        let (paths, libraries) = if path.starts_with('/') { (own, none) } else { (none, own) };
        let points = move |elf: &Elf| {
            let of_one = |uprobe: &&'static Uprobe| {
                points(uprobe, elf).or_else(|error| if uprobe.is_optional { Ok(Vec::new()) } else { Err(error) })
            };
            Ok(uprobes.iter().map(of_one).collect::<Result<Vec<Vec<Point>>, String>>()?.concat())
        };
        let name: &str = format!("functions of {path}").leak();
        Target { name, libraries, paths, in_programs: false, points: Box::leak(Box::new(points)), max_files: MAX_FILES }
    };
    by_path.into_iter().map(target).collect()
}

fn points(uprobe: &'static Uprobe, elf: &Elf) -> Result<Vec<Point>, String> {
    let symbol: &str = &uprobe.symbol;
    let table: Option<go::Table> = go::Table::read(elf).filter(|_| uprobe.is_go);
    let found: Option<(Range<u64>, u32)> = match table {
        Some(table) => table.find(&elf.file, [symbol]).into_iter().flatten().next(),
        None if uprobe.is_go => {
            return Err(format!(
                "{} is taken for Go's by its dot, but the file is not of Go 1.18 or later",
                quoted(symbol)
            ));
        }
        None => elf.extents(&[symbol]).pop().flatten().map(|extent| (extent, 0)),
    };
    let Some((extent, description)) = found else {
        let nearest: Option<String> =
            table.map_or_else(|| elf.nearest_function(symbol), |it| it.nearest(&elf.file, symbol));
        let advice: String = nearest.map_or(String::new(), |name| format!("; did you mean {}?", quoted(&name)));
        return Err(format!("there is no function {}, which may be inlined or stripped{advice}", quoted(symbol)));
    };
    if elf.is_indirect(extent.start) {
        return Err(format!("{} only chooses among several functions, as the file is loaded", quoted(symbol)));
    }
    let unknown_code = || format!("the code of {} is too long, or cannot be read", quoted(symbol));
    let code: Vec<(u64, Kind)> = instructions::of_function(elf, &extent).ok_or_else(unknown_code)?;
    let start: Option<u64> = match table {
        Some(table) => table.past_stack_check(&elf.file, description, &code),
        None => instructions::start(&code),
    };
    let at = |offset: u64, program: &'static str| Point { offset, program, on_return: false };
    let enter: Point = at(start.ok_or_else(unknown_code)?, &uprobe.enter);
    let Some([leave, jump]) = &uprobe.ends else { return Ok(vec![enter]) };
    let exit = |&(offset, kind): &(u64, Kind)| match kind {
        Kind::Return => Some(at(offset, leave)),
        Kind::Jump => Some(at(offset, jump)),
        Kind::Landing | Kind::Other => None,
    };
    let exits: Vec<Point> = code.iter().filter_map(exit).collect();
    if !(1..=MAX_EXITS).contains(&exits.len()) || exits.iter().any(|exit| exit.offset == enter.offset) {
        return Err(format!(
            "the return of {} cannot be probed: it does nothing else, or has none or over {MAX_EXITS}",
            quoted(symbol)
        ));
    }
    Ok([exits, vec![enter]].concat())
}

pub fn handler(targets: &'static [Target]) -> anyhow::Result<Box<dyn Handler>> {
    let start = |target: &'static Target| Ok((target.name, Uprobes::start(target)?));
    Ok(Box::new(Files(targets.iter().map(start).collect::<anyhow::Result<_>>()?)))
}

struct Files(Vec<(&'static str, Uprobes)>);

impl Handler for Files {
    fn begin(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        self.tick(context)
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        for (_, uprobes) in &mut self.0 {
            if uprobes.tick(context) == Change::Renewed {
                context
                    .output
                    .warn(RENEWED, "As a container ended, a few calls of others may have been reported twice".into());
            }
        }
        match self.0.iter().find(|(_, uprobes)| uprobes.is_empty() && context.selection.running().next().is_some()) {
            Some((name, _)) => context.output.warn(ABSENT, format!("No running container has the {name}")),
            None => context.output.clear_warning(ABSENT),
        }
        Ok(())
    }

    fn idle_for(&self) -> Duration {
        if self.0.is_empty() { Duration::MAX } else { Duration::ZERO }
    }

    fn container_joined(&mut self, source: &Source, _: &mut Context<'_>) -> anyhow::Result<()> {
        self.0.iter_mut().for_each(|(_, uprobes)| uprobes.container_joined(source));
        Ok(())
    }

    fn container_left(&mut self, source: &Source, _: Departure, _: &mut Context<'_>) -> anyhow::Result<()> {
        self.0.iter_mut().for_each(|(_, uprobes)| uprobes.container_left(source));
        Ok(())
    }
}
