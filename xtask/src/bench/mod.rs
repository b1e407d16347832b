//! Measures a release build, prints each figure beside its target, and fails on a miss.

mod blackbox;
mod counter;
mod inputs;
mod instructions;
mod profile;
mod requests;
mod stacks;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::archive::gzip;
use crate::binaries::{Architecture, Profile};
use crate::cluster::Cluster;
use crate::deploy::Build;
use crate::e2e::Suite;
use crate::guest::{Kernel, Processor};
use crate::image;
use crate::shell::Run;
use counter::Counter;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Part {
    /// Instructions for each event, beside libbpf-tools and bpftrace
    Peers,
    /// Instructions for each event of a CustomGadget, beside opensnoop and bpftrace
    Declared,
    /// Instructions for each event of four more gadgets, beside libbpf-tools
    Gadgets,
    /// Instructions for each event, with more containers and events
    Growth,
    /// Instructions for each syscall, under the gadgets that follow all of them
    Recorders,
    /// Instructions for each event on kprobes, which old and preemptible kernels need
    Kprobes,
    /// Where the instructions of a traced open and of a disk request go
    Profile,
    /// Instructions for a profile of real programs, for each context switch, and for each allocation
    Stacks,
    /// Instructions for each request to nginx, and memory for idle connections
    Requests,
    /// Instructions that the black box adds to nginx and redis
    Blackbox,
    /// Instructions and memory for each kind of input, at its usual size and at ten times that
    Inputs,
    /// The compressed image's size
    Image,
    /// Memory, loss, latency and API writes of the DaemonSet
    Cluster,
    /// Memory of the DaemonSet while it profiles twenty programs
    Programs,
    /// Memory of the DaemonSet while its black box records a hundred containers
    Histories,
    /// Memory of each gadget under a flood, beside what is set aside for it
    Floods,
    /// Instructions for each event through the DaemonSet, with one Trace and with ten
    Sharing,
}

type Measure = fn(&Counter, &mut Targets) -> Result<()>;

const ON_A_COUNTER: [(Part, Measure); 11] = [
    (Part::Peers, instructions::beside_peers),
    (Part::Declared, instructions::declared),
    (Part::Profile, |counter, _| profile::of_calls(counter)),
    (Part::Gadgets, instructions::other_gadgets),
    (Part::Recorders, |counter, _| instructions::recorders(counter)),
    (Part::Growth, |counter, _| instructions::growth(counter)),
    (Part::Kprobes, |counter, _| instructions::on_kprobes(counter)),
    (Part::Stacks, stacks::run),
    (Part::Requests, requests::run),
    (Part::Blackbox, blackbox::run),
    (Part::Inputs, inputs::run),
];

pub fn run(parts: &[Part], binary: Option<PathBuf>) -> Result<()> {
    let wanted = |part| parts.is_empty() || parts.contains(&part);
    let build = binary.map_or_else(|| Build::while_preparing_guest(Profile::Release, &[]), Build::with_agent)?;
    let mut targets = Targets::default();

    for (part, measure) in ON_A_COUNTER {
        if wanted(part) {
            // On a shared guest, what one part leaves behind would add to the figures of the next.
            measure(&Counter::boot(&build)?, &mut targets)?;
        }
    }
    if wanted(Part::Image) {
        let mebibytes =
            gzip(&image::agent(&build.tracelet, Architecture::OWN)?.archive()?)?.len() as f64 / f64::from(1 << 20);
        targets.at_most("Compressed image, MiB", mebibytes, 10.0);
    }
    for (part, processor, test) in [
        (Part::Cluster, Processor::Fast, "agent::"),
        (Part::Programs, Processor::Fast, "programs::"),
        (Part::Histories, Processor::Fast, "blackbox::"),
        (Part::Floods, Processor::Fast, "floods::"),
        (Part::Sharing, Processor::Counting, "sharing::"),
    ] {
        if wanted(part) {
            let suite = Suite::build(&["bench"])?.remove(0);
            let measured = Cluster::temporary_on(processor, "bench", &[Kernel::V6_1], |cluster| {
                build.deploy(cluster)?;
                if matches!(part, Part::Programs | Part::Histories) {
                    cluster.install_programs()?;
                }
                suite.command(cluster, 3600)?.args([test, "--nocapture"]).run()
            });
            targets.missed.extend(measured.err().map(|error| format!("{error:#}")));
        }
    }
    ensure!(targets.missed.is_empty(), "missed: {}", targets.missed.join("; "));
    Ok(())
}

#[derive(Default)]
struct Targets {
    missed: Vec<String>,
}

impl Targets {
    fn at_most(&mut self, name: &str, figure: f64, limit: f64) {
        let met = figure <= limit;
        println!("{name:<52}{figure:>10.2}   at most {limit:<6} {}", if met { "met" } else { "MISSED" });
        if !met {
            self.missed.push(name.into());
        }
    }
}
