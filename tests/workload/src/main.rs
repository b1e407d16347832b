//! Does known things in test pods: `workload GROUP ARGUMENTS...`.

mod bench;
mod network;
mod process;
mod recorder;
mod summary;
mod system;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    // Tests may pass bytes that are not UTF-8; a group that needs them reads `args_os` itself.
    let args: Vec<_> = std::env::args_os().map(|arg| arg.to_string_lossy().into_owned()).collect();
    let [_, group, args @ ..] = &args[..] else {
        bail!("usage: workload GROUP ARGUMENTS...");
    };
    match group.as_str() {
        "bench" => bench::run(args),
        "network" => network::run(args),
        "process" => process::run(args),
        "recorder" => recorder::run(args),
        "summary" => summary::run(args),
        "system" => system::run(args),
        _ => bail!("unknown group {group:?}"),
    }
}
