//! A guest with one CPU that counts the instructions of everything that runs in it.

use std::ops::RangeInclusive;

use anyhow::{Context, Result};

use crate::deploy::Build;
use crate::guest::{Kernel, LoneGuest, Processor, programs};
use crate::shell::quote;

const JOB: &str = "/opt/bench/job";
/// Now and then a run takes 34 or 68 million instructions more, with or without a tracer. Up to this many, that would mislead.
const SHORT_RUN: f64 = 3e9;
const REPEATS: usize = 2;

/// An operation of `workload bench`, or a program's path, repeated by a process that tracers select or by one that they do not.
#[derive(Clone, Copy)]
pub struct Work {
    pub selected: bool,
    pub operation: &'static str,
    pub count: u32,
}

pub struct Measurement {
    /// Instructions for each operation, for each [`Work`].
    pub costs: Vec<f64>,
    /// The events of the work that reached the output files: the fewest and the most of its runs.
    pub lines: RangeInclusive<u32>,
    /// The tracer's RSS at its highest.
    pub peak_kib: u32,
}

pub struct Counter {
    guest: LoneGuest,
}

impl Counter {
    pub fn boot(build: &Build) -> Result<Self> {
        let counter = Self { guest: LoneGuest::boot("counter", Kernel::V6_1, Processor::Counting)? };
        counter.guest.install(&build.tracelet, "/opt/bench", "tracelet")?;
        counter.guest.install(&build.workload, "/opt/bench", "workload")?;
        // Random layouts would vary what an exec costs.
        counter.guest.sh("mkdir /sys/fs/cgroup/{selected,other}; sysctl kernel.randomize_va_space=0")?;
        // Fills the caches, which the first measurement would otherwise pay for.
        counter.measure_once("", 0, "-", &[Work { selected: true, operation: "exec", count: 10 }])?;
        Ok(counter)
    }

    /// Runs each of `works` under `copies` of the command `tracer`. Lines that match `pattern` are counted.
    pub fn measure(&self, tracer: &str, copies: u32, pattern: &str, works: &[Work]) -> Result<Measurement> {
        let mut least: Measurement = self.measure_once(tracer, copies, pattern, works)?;
        let is_short: bool = least.costs.iter().zip(works).all(|(cost, work)| cost * f64::from(work.count) < SHORT_RUN);
        for _ in 0..if is_short { REPEATS } else { 0 } {
            let again: Measurement = self.measure_once(tracer, copies, pattern, works)?;
            least.costs.iter_mut().zip(again.costs).for_each(|(least, cost)| *least = least.min(cost));
            least.lines = *least.lines.start().min(again.lines.start())..=*least.lines.end().max(again.lines.end());
        }
        Ok(least)
    }

    pub fn measure_once(&self, tracer: &str, copies: u32, pattern: &str, works: &[Work]) -> Result<Measurement> {
        let mut line = format!("/usr/local/sbin/count-instructions {} {copies} {}", quote(tracer), quote(pattern));
        for Work { selected, operation, count } in works {
            line += &format!(" '{} {operation} {count}'", if *selected { "selected" } else { "other" });
        }
        let output = self.guest.sh(&line)?;
        let mut numbers = output.lines();
        let mut next = || numbers.next().context("a figure is missing");
        let costs = works.iter().map(|work| Ok(next()?.parse::<f64>()? / f64::from(work.count)));
        let costs: Vec<f64> = costs.collect::<Result<_>>()?;
        let (peak_kib, lines): (u32, u32) = (next()?.parse()?, next()?.parse()?);
        Ok(Measurement { costs, lines: lines..=lines, peak_kib })
    }

    /// For each request of an untraced client: the instructions of the whole machine, and those of the selected server.
    pub fn serving(&self, client: Work) -> Result<(f64, f64)> {
        // These runs also fill the caches.
        let alone: f64 = self.measure("", 0, "-", &[client])?.costs[0];
        let served = || self.number("sed -n 's/^usage_usec //p' /sys/fs/cgroup/selected/cpu.stat");
        let before: f64 = served()?;
        self.measure_once("", 0, "-", &[client])?;
        Ok((alone, 1000.0 * (served()? - before) / f64::from(client.count)))
    }

    /// The folded stacks of the whole guest while `tracer` follows `work`. A sample stands for about a million instructions.
    pub fn profile(&self, tracer: &str, work: Work) -> Result<String> {
        let Work { operation, count, selected } = work;
        let cgroup: &str = if selected { "selected" } else { "other" };
        let command: String = if operation == JOB { JOB.into() } else { format!("workload bench {operation} {count}") };
        self.guest.sh(&format!(
            "set -m; cd /var/tmp; PATH=/opt/bench:$PATH
             {tracer} >traced </dev/null & sleep 3
             tracelet run profile -p frequency=999 -o folded >folded </dev/null & sleep 3
             (echo 0 >/sys/fs/cgroup/{cgroup}/cgroup.procs; exec {command})
             sleep 1; kill -INT $(jobs -p); wait; rm traced; cat folded"
        ))
    }

    /// Gives the path that the file has in the guest.
    pub fn put(&self, name: &str, text: &str) -> Result<String> {
        let path: String = format!("/opt/bench/{name}");
        self.guest.put(text.as_bytes(), &path).map(|()| path)
    }

    /// A script as work, which runs within the disk of real programs.
    pub fn job(&self, script: &str) -> Result<Work> {
        self.guest.put(format!("#!/bin/sh\n{}", self.within_programs(script)?).as_bytes(), JOB)?;
        Ok(Work { selected: true, operation: JOB, count: 1 })
    }

    /// Leaves such a script running in a cgroup.
    pub fn start_program(&self, cgroup: &str, script: &str) -> Result<()> {
        let command: String = self.within_programs(script)?;
        self.guest
            .sh(&format!("(echo 0 >/sys/fs/cgroup/{cgroup}/cgroup.procs; {command}) >/dev/null 2>&1 </dev/null &"))
            .map(drop)
    }

    fn within_programs(&self, script: &str) -> Result<String> {
        programs::install(&self.guest)?;
        self.guest
            .sh("cd /opt/programs; mountpoint -q dev || { mount --bind /dev dev && mount -t tmpfs tmpfs tmp; }")?;
        Ok(format!("PYTHONHASHSEED=0 exec chroot /opt/programs /bin/dash -c {} >/dev/null 2>&1", quote(script)))
    }

    /// What a script in the guest prints.
    pub fn number(&self, script: &str) -> Result<f64> {
        Ok(self.guest.sh(script)?.trim().parse()?)
    }

    /// For a tracer that looks for the selected programs' files as it starts.
    pub fn while_workload_sleeps<T>(&self, measure: impl FnOnce() -> Result<T>) -> Result<T> {
        let start: &str = "(echo 0 >/sys/fs/cgroup/selected/cgroup.procs; exec /opt/bench/workload summary leak idle)";
        let pid: String = self.guest.sh(&format!("{start} >/dev/null 2>&1 </dev/null & echo $!"))?;
        measure().and_then(|measured| self.guest.sh(&format!("kill {pid}")).map(|_| measured))
    }

    pub fn preempt_fully(&self) -> Result<()> {
        self.guest.preempt_fully()
    }

    /// Adds a disk that completes each request at once, in the task that made it. A real disk completes it while the
    /// machine is idle, which is not counted.
    pub fn add_null_disk(&self) -> Result<()> {
        self.guest.sh("modprobe null_blk irqmode=0 && chmod a+rw /dev/nullb0")?;
        // A container has this controller, so that its requests are charged to its own cgroup.
        self.guest.sh("echo +io >/sys/fs/cgroup/cgroup.subtree_control").map(drop)
    }

    /// Gives the selected cgroup children, so that selectors hold `count` entries.
    pub fn select_cgroups(&self, count: u32) -> Result<()> {
        self.guest.sh(&format!("cd /sys/fs/cgroup/selected; mkdir -p $(seq 2 {count})")).map(drop)
    }
}
