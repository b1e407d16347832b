//! What stacks and waits cost: a profile of busy programs, each context switch, and each allocation.

use anyhow::{Result, ensure};

use super::Targets;
use super::counter::{Counter, Work};
use super::instructions::{Table, tracelet};

/// Each runs within the disk of real programs, and keeps the CPU busy for about ten seconds.
const JOBS: [(&str, &str); 2] = [
    ("python3", "python3.11 -c 'exec(open(\"/opt/hot.py\").read().replace(\"while True\", \"for _ in range(500)\"))'"),
    (
        "redis",
        "redis-server --save '' --logfile /dev/null & until redis-cli ping; do :; done
         redis-benchmark -q -n 40000 -c 4 -P 16 -t set,get,lpush,lrange_100; redis-cli shutdown",
    ),
];

pub fn run(counter: &Counter, targets: &mut Targets) -> Result<()> {
    let switches: [Work; 2] = [true, false].map(|selected| Work { selected, operation: "switch", count: 20_000 });
    let table = Table::new(counter, &["2 switches, selected", "not selected"], "workload", &switches)?;
    for gadget in ["offcpu", "walltime"] {
        table.summary_row(gadget, &tracelet(gadget))?;
    }
    table.summary_row("libbpf-tools, all processes", "offcputime")?;

    let allocations: [Work; 2] = switches.map(|work| Work { operation: "malloc", ..work });
    let table = Table::new(counter, &["malloc and free", "not selected"], r"\[", &allocations)?;
    counter.while_workload_sleeps(|| table.summary_row("memleak", &tracelet("memleak")))?;

    println!();
    for (name, script) in JOBS {
        let job: [Work; 1] = [counter.job(script)?];
        // The first run fills the caches.
        let [_, alone, profiled] = [("", 0), ("", 0), (&*tracelet("profile"), 1)]
            .map(|(it, copies)| counter.measure(it, copies, "userStack", &job));
        let (alone, profiled) = (alone?.costs[0], profiled?);
        ensure!(*profiled.lines.start() > 0, "the profile of {name} is empty");
        println!("{:<52}{:>10.0}", format!("{name} alone, million instructions"), alone / 1e6);
        targets.at_most(&format!("Profile of {name}, percent added"), 100.0 * (profiled.costs[0] / alone - 1.0), 1.0);
    }
    Ok(())
}
