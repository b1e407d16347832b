//! Where the added instructions go, by Tracelet's own profiler.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;

use super::counter::{Counter, Work};
use super::instructions::tracelet;
use crate::paths::checkout;

const SHOWN_FROM: f64 = 20.0;

/// For a traced open, and a timed disk request.
pub fn of_calls(counter: &Counter) -> Result<()> {
    counter.add_null_disk()?;
    [("opensnoop", "open"), ("biolatency", "disk-read")].into_iter().try_for_each(|(gadget, operation)| {
        print(counter, gadget, gadget, operation, Work { selected: true, operation, count: 300_000 })
    })
}

/// `words` choose the gadget for `tracelet run`, and `unit` says what `work` counts.
pub fn print(counter: &Counter, gadget: &str, words: &str, unit: &str, work: Work) -> Result<()> {
    let mut parts: BTreeMap<(&str, &str), f64> = BTreeMap::new();
    let folded: String = counter.profile(&tracelet(words), work)?;
    // With a `--binary` that has its symbols, these name the reader's functions too.
    fs::write(checkout().join(format!("target/{gadget} {unit}.folded").replace(' ', "-")), &folded)?;
    for (stack, samples) in folded.lines().filter_map(|line| line.rsplit_once(' ')) {
        if let Some(part) = part_of(stack, gadget) {
            *parts.entry(part).or_default() += samples.parse::<f64>()? * 1e9 / 999.0 / f64::from(work.count);
        }
    }
    println!("\nInstructions for each {unit} under {gadget}, from {SHOWN_FROM} up");
    for ((side, function), cost) in parts.into_iter().filter(|(_, cost)| *cost >= SHOWN_FROM) {
        println!("{side:<8}{:<60}{cost:>8.0}", function.trim_end_matches("_[k]"));
    }
    Ok(())
}

/// `None` for what would have run without the tracer.
fn part_of<'a>(stack: &'a str, gadget: &str) -> Option<(&'static str, &'a str)> {
    let (thread, innermost) = (stack.split(';').next()?, stack.rsplit(';').next()?);
    let below =
        |outer: &str| stack.split(';').skip_while(|it| !it.starts_with(outer)).find(|it| !it.starts_with(outer));
    let has = |frames: &[&str]| frames.iter().any(|frame| stack.contains(frame));
    Some(if thread == gadget && !innermost.ends_with("_[k]") {
        ("reader", "decoding, and writing JSON")
    } else if thread == gadget {
        ("reader", below("do_syscall_64").unwrap_or("interrupts and faults"))
    } else if thread == "profile" || thread == "tracelet" {
        return None;
    } else if has(&[";bpf_prog_"]) {
        ("probe", below("bpf_prog_").unwrap_or("its own code"))
    } else if has(&["uprobe", ";asm_exc_int3", ";asm_exc_debug"]) {
        ("probe", "breakpoints")
    } else if has(&["__bpf_prog_e", "__cgroup_bpf_run", "__bpf_trace_"]) || innermost.starts_with("bpf_trampoline") {
        ("probe", "entering and leaving it")
    } else {
        return None;
    })
}
