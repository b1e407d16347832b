//! Does known things in test pods: `workload GROUP ARGUMENTS...`.

mod flood;
mod network;
// Its calls are those of x86-64 and i386.
#[cfg(target_arch = "x86_64")]
mod process;
mod recorder;
mod repeat;
mod summary;
mod system;

use std::time::Duration;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    // Tests may pass bytes that are not UTF-8; a group that needs them reads `args_os` itself.
    let args: Vec<_> = std::env::args_os().map(|arg| arg.to_string_lossy().into_owned()).collect();
    let [_, group, args @ ..] = &args[..] else {
        bail!("usage: workload GROUP ARGUMENTS...");
    };
    match group.as_str() {
        "bench" => repeat::run(args, Duration::ZERO),
        "flood" => flood::run(args),
        "network" => network::run(args),
        "numbered" => repeat::numbered(args),
        "paced" => repeat::run(args, Duration::from_millis(10)),
        #[cfg(target_arch = "x86_64")]
        "process" => process::run(args),
        "recorder" => recorder::run(args),
        "summary" => summary::run(args),
        "system" => system::run(args),
        _ => bail!("unknown group {group:?}"),
    }
}
