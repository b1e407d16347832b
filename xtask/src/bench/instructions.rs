//! What tracing adds to each call, in instructions.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};

use super::counter::{Counter, Work};
use super::{Targets, profile};

const TRACED_OPENS: Work = Work { selected: true, operation: "open", count: 50_000 };
const OTHER_OPENS: Work = Work { selected: false, ..TRACED_OPENS };
const OTHER_SYSCALLS: Work = Work { selected: false, operation: "getppid", count: 2_000_000 };
const QUIET_SECONDS: Work = Work { selected: false, operation: "sleep", count: 30 };
const TRACED_EXECS: Work = Work { selected: true, operation: "exec", count: 2_000 };

const OPENED_FILE: &str = "/etc/group";
const EXECUTED_FILE: &str = "/proc/self/exe";

const BPFTRACE_OPENS: &str = r#"bpftrace -e '
    tracepoint:syscalls:sys_enter_openat /uid == 1000/ { @path[tid] = args->filename; }
    tracepoint:syscalls:sys_exit_openat /@path[tid]/ {
        printf("%d %s %d %s\n", pid, comm, args->ret, str(@path[tid]));
        delete(@path[tid]);
    }'"#;

/// All that opensnoop reports, and more than bpftrace does above.
const DECLARED_OPENS: &str = "
kind: CustomGadget
metadata: {name: opens}
spec:
  probes:
    - function: do_sys_openat2
      fields:
        path: filename.(__user)
        fd: return
        err: {from: return, as: errno}
        flags: {from: how.flags, as: flags, values: {O_WRONLY: 1, O_RDWR: 2, O_CREAT: 0x40, O_CLOEXEC: 0x80000}}
        mode: how.mode
";

/// A gadget, and the tool of libbpf-tools that does its job.
struct Pair {
    gadget: &'static str,
    peer: &'static str,
    operation: &'static str,
    /// Matches what either tracer writes about the operation.
    pattern: &'static str,
    /// Whether they write a line for each operation, and not a summary.
    has_events: bool,
}

const PAIRS: [Pair; 4] = [
    Pair { gadget: "tcpconnect", peer: "tcpconnect -u 1000", operation: "connect", pattern: "7999", has_events: true },
    Pair {
        gadget: "capabilities",
        peer: "capable",
        operation: "denied-chroot",
        pattern: "SYS_CHROOT",
        has_events: true,
    },
    Pair { gadget: "filetop", peer: "filetop -C", operation: "write", pattern: "repeated", has_events: false },
    Pair {
        gadget: "biolatency",
        peer: "biolatency",
        operation: "disk-read",
        pattern: r"usecs\|intervals",
        has_events: false,
    },
];

pub struct Row {
    /// Instructions beyond those of the work alone.
    added: Vec<f64>,
    /// Of the first work's events.
    lost: f64,
}

pub struct Table<'a> {
    counter: &'a Counter,
    pattern: &'a str,
    works: &'a [Work],
    untraced: Vec<f64>,
}

impl<'a> Table<'a> {
    pub fn new(counter: &'a Counter, headings: &[&str], pattern: &'a str, works: &'a [Work]) -> Result<Self> {
        let untraced = counter.measure("", 0, pattern, works)?.costs;
        println!("\n{:<36}{}{:>16}", "Instructions for each", columns(headings.iter()), "events lost");
        println!("{:<36}{}", "with no tracer", columns(untraced.iter().map(|cost| format!("{cost:.0}"))));
        Ok(Self { counter, pattern, works, untraced })
    }

    /// The instructions added to each work, and the lines that the tracers wrote.
    fn measure(&self, tracer: &str, copies: u32) -> Result<(Vec<f64>, RangeInclusive<u32>)> {
        let measured = self.counter.measure(tracer, copies, self.pattern, self.works)?;
        ensure!(*measured.lines.start() > 0, "`{tracer}` reported nothing");
        Ok((self.added(&measured.costs), measured.lines))
    }

    fn added(&self, costs: &[f64]) -> Vec<f64> {
        costs.iter().zip(&self.untraced).map(|(with, without)| with - without).collect()
    }

    fn row(&self, title: &str, tracer: &str, copies: u32) -> Result<Row> {
        let (added, lines) = self.measure(tracer, copies)?;
        // A line too many is as wrong as one too few, so the worst run counts.
        let [most, least] =
            [lines.start(), lines.end()].map(|it| f64::from(self.works[0].count * copies) - f64::from(*it));
        let lost: f64 = if most >= -least { most } else { least };
        println!("{title:<36}{}{lost:>16}", costs(&added));
        Ok(Row { added, lost: lost.abs() })
    }

    /// What the first work's events cost when `where` rejects them all.
    fn rejected_row(&self, gadget: &str, conditions: &str) -> Result<f64> {
        let tracer: String = format!("{} -F '{conditions}'", tracelet(gadget));
        let measured = self.counter.measure(&tracer, 1, self.pattern, &self.works[..1])?;
        let added: f64 = measured.costs[0] - self.untraced[0];
        ensure!(*measured.lines.end() == 0 && added > 0.0, "`{tracer}` did not reject the events");
        println!("{:<36}{}", format!("Tracelet, rejected by {conditions}"), costs(&[added]));
        Ok(added)
    }

    /// The instructions added to work of which a tracer has nothing to say.
    pub fn silent_row(&self, title: &str, tracer: &str) -> Result<Vec<f64>> {
        let added: Vec<f64> = self.added(&self.counter.measure(tracer, 1, self.pattern, self.works)?.costs);
        println!("{title:<36}{}{:>16}", costs(&added), "-");
        Ok(added)
    }

    /// For a tracer whose lines are not the work's events, so that no loss can be told from them.
    pub fn summary_row(&self, title: &str, tracer: &str) -> Result<Row> {
        let (added, _) = self.measure(tracer, 1)?;
        println!("{title:<36}{}{:>16}", costs(&added), "-");
        Ok(Row { added, lost: 0.0 })
    }
}

pub fn tracelet(gadget: &str) -> String {
    format!("tracelet run {gadget} --cgroup /sys/fs/cgroup/selected -o json")
}

fn costs(added: &[f64]) -> String {
    columns(added.iter().map(|cost| format!("{cost:+.0}")))
}

fn columns(cells: impl Iterator<Item = impl std::fmt::Display>) -> String {
    cells.map(|cell| format!("{cell:>18}")).collect()
}

pub fn beside_peers(counter: &Counter, targets: &mut Targets) -> Result<()> {
    let headings = ["traced open", "unselected open", "other syscall", "quiet second"];
    let opens =
        Table::new(counter, &headings, OPENED_FILE, &[TRACED_OPENS, OTHER_OPENS, OTHER_SYSCALLS, QUIET_SECONDS])?;
    let open = opens.row("Tracelet", &tracelet("opensnoop"), 1)?;
    let [by_number, by_prefix] = ["err!=0", "path^=/var"].map(|conditions| opens.rejected_row("opensnoop", conditions));
    let peers = [opens.row("libbpf-tools", "opensnoop -u 1000", 1)?, opens.row("bpftrace", BPFTRACE_OPENS, 1)?];

    let execs = Table::new(counter, &["traced exec"], EXECUTED_FILE, &[TRACED_EXECS])?;
    let exec = execs.row("Tracelet", &tracelet("execsnoop"), 1)?;
    let exec_peer = execs.row("libbpf-tools", "execsnoop -u 1000", 1)?;

    let to_best_peer = |column: usize| open.added[column] / peers[0].added[column].min(peers[1].added[column]);
    println!();
    targets.at_most("Traced open, times the best peer", to_best_peer(0), 0.12);
    targets.at_most("Unselected open, times the best peer", to_best_peer(1), 0.45);
    targets.at_most("Open rejected by a number, times an unselected one", by_number? / open.added[1], 2.0);
    targets.at_most("Open rejected by a prefix, times an unselected one", by_prefix? / open.added[1], 2.0);
    targets.at_most("Other syscall, whole instructions added", open.added[2].round(), 0.0);
    targets.at_most("Quiet Trace, instructions a second", open.added[3], 60_000.0);
    targets.at_most("Traced exec, times execsnoop", exec.added[0] / exec_peer.added[0], 0.7);
    targets.at_most("Events lost", open.lost + exec.lost, 0.0);
    Ok(())
}

pub fn declared(counter: &Counter, targets: &mut Targets) -> Result<()> {
    let opens = Table::new(counter, &["traced open", "unselected open"], OPENED_FILE, &[TRACED_OPENS, OTHER_OPENS])?;
    let gadget: String = format!("-f {}", counter.put("opens.yaml", DECLARED_OPENS)?);
    let own: Row = opens.row("Tracelet, declared", &tracelet(&gadget), 1)?;
    opens.rejected_row(&gadget, "err!=0")?;
    let built_in: Row = opens.row("Tracelet's opensnoop", &tracelet("opensnoop"), 1)?;
    let peer: Row = opens.row("bpftrace", BPFTRACE_OPENS, 1)?;
    profile::print(counter, "opens", &gadget, "open", Work { count: 300_000, ..TRACED_OPENS })?;
    println!();
    targets.at_most("Declared open, times opensnoop", own.added[0] / built_in.added[0], 1.5);
    targets.at_most("Declared open, times bpftrace", own.added[0] / peer.added[0], 0.5);
    targets.at_most("Events lost", own.lost, 0.0);
    Ok(())
}

pub fn other_gadgets(counter: &Counter, targets: &mut Targets) -> Result<()> {
    counter.add_null_disk()?;
    for Pair { gadget, peer, operation, pattern, has_events } in PAIRS {
        let works: [Work; 1] = [Work { operation, ..TRACED_OPENS }];
        let table = Table::new(counter, &[operation], pattern, &works)?;
        let row = |title: &str, tracer: &str| {
            if has_events { table.row(title, tracer, 1) } else { table.summary_row(title, tracer) }
        };
        let (own, other) = (row("Tracelet", &tracelet(gadget))?, row("libbpf-tools", peer)?);
        targets.at_most(&format!("{gadget}, times libbpf-tools"), own.added[0] / other.added[0], 1.0);
        if has_events {
            targets.at_most("Events lost", own.lost, 0.0);
        }
    }
    Ok(())
}

/// The same kernel with preempt=full, so that only the way of attaching differs.
pub fn on_kprobes(counter: &Counter) -> Result<()> {
    counter.preempt_fully()?;
    let headings: [&str; 3] = ["traced open", "unselected open", "other syscall"];
    let opens = Table::new(counter, &headings, OPENED_FILE, &[TRACED_OPENS, OTHER_OPENS, OTHER_SYSCALLS])?;
    opens.row("Tracelet on kprobes", &tracelet("opensnoop"), 1)?;
    opens.row("libbpf-tools", "opensnoop -u 1000", 1)?;
    let execs = Table::new(counter, &["traced exec"], EXECUTED_FILE, &[TRACED_EXECS])?;
    execs.row("Tracelet on kprobes", &tracelet("execsnoop"), 1).map(drop)
}

pub fn growth(counter: &Counter) -> Result<()> {
    let headings = ["traced open", "unselected open"];
    let many = Table::new(counter, &headings[..1], OPENED_FILE, &[Work { count: 500_000, ..TRACED_OPENS }])?;
    many.row("500,000 events", &tracelet("opensnoop"), 1)?;

    let usual = Table::new(counter, &headings, OPENED_FILE, &[TRACED_OPENS, OTHER_OPENS])?;
    usual.row("50,000 events, 1 container", &tracelet("opensnoop"), 1)?;
    for containers in [100, 1000] {
        counter.select_cgroups(containers)?;
        usual.row(&format!("{containers} containers"), &tracelet("opensnoop"), 1)?;
    }
    Ok(())
}

/// These gadgets write nothing until they are asked, so there is no loss to show.
pub fn recorders(counter: &Counter) -> Result<()> {
    let works = [true, false].map(|selected| Work { selected, count: 200_000, ..OTHER_SYSCALLS });
    let table = Table::new(counter, &["traced syscall", "unselected"], "getppid", &works)?;
    for gadget in ["seccomp", "traceloop"] {
        table.summary_row(gadget, &tracelet(gadget))?;
    }
    Ok(())
}
