//! `tracelet check`: which gadgets this machine's kernel accepts. `doctor` runs it on each node.

use std::path::PathBuf;

use tracelet_client::arguments::GadgetName;
use tracelet_client::render;
use tracelet_client::render::Listing;
use tracelet_core::check::Verdict;
use tracelet_core::declaration::Declaration;
use tracelet_core::gadgets;
use tracelet_core::gadgets::{Gadget, Scope};
use tracelet_engine::gadgets::{declared, implementation};
use tracelet_engine::kernel::Kernel;
use tracelet_records::selection::Mode;

#[derive(clap::Args)]
pub struct Args {
    /// The gadgets to try [default: all]
    #[arg(value_parser = GadgetName, hide_possible_values = true)]
    gadgets: Vec<&'static Gadget>,
    /// A CustomGadget's manifest to try; may be repeated
    #[arg(short, long, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// Where the cgroups are mounted
    #[arg(long, value_name = "DIR", default_value = "/sys/fs/cgroup")]
    cgroup_root: PathBuf,
    /// Print JSON, and succeed whatever the findings
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let declarations: Vec<Declaration> =
        args.file.iter().map(|path| super::declared::read(path)).collect::<Result<_, _>>()?;
    let kernel = Kernel::open(&args.cgroup_root)?;
    // Loads a gadget as a Trace would, so that the verifier walks the same paths. Nothing is attached.
    let ring_bytes = u32::try_from(rustix::param::page_size())? * 16;
    let mode = Mode { ring_bytes, undecided_ring_bytes: ring_bytes, hide_runtime: 1, ..Mode::default() };
    let is_all: bool = args.gadgets.is_empty() && declarations.is_empty();
    let chosen =
        gadgets::all().filter(|gadget| (is_all || args.gadgets.contains(gadget)) && gadget.scope != Scope::Cluster);
    // The loader remembers the answer, and then loads what would attach.
    kernel.lacks_trampolines();
    let judge = |(name, gadget): (&str, Result<&Gadget, String>)| {
        let found = gadget.and_then(implementation).map_err(anyhow::Error::msg);
        let loaded = found.and_then(|found| found.try_loading(&kernel, mode));
        Verdict {
            gadget: name.into(),
            kprobes: loaded.as_ref().is_ok_and(|probe| probe.uses_kprobes()),
            problem: loaded.err().map(|why| format!("{why:#}")),
        }
    };
    let declared = declarations.iter().map(|declaration| (declaration.name.as_str(), declared::install(declaration)));
    let verdicts: Vec<Verdict> = chosen.map(|gadget| (gadget.name, Ok(gadget))).chain(declared).map(judge).collect();
    if args.json {
        return render::print(&render::json(&verdicts)?);
    }
    let mut listing = Listing::new(&["GADGET", "RESULT"]);
    for Verdict { gadget, problem, .. } in &verdicts {
        listing.row([gadget.as_str(), problem.as_deref().unwrap_or("ok")]);
    }
    render::print(&listing.text())?;
    let failed = verdicts.iter().filter(|verdict| verdict.problem.is_some()).count();
    anyhow::ensure!(failed == 0, "{failed} of {} gadgets cannot run on this kernel", verdicts.len());
    Ok(())
}
