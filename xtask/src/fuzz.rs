//! Runs the targets of fuzz/ under libFuzzer.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::binaries::cargo;
use crate::setup;
use crate::shell::{Run, step};

#[derive(clap::Args)]
pub struct Options {
    /// Run only these of fuzz/fuzz_targets
    targets: Vec<String>,
    /// How long each runs
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

pub fn run(options: &Options) -> Result<()> {
    setup::fuzzer()?;
    let all = cargo_fuzz("list")?.read()?;
    let all: Vec<&str> = all.lines().collect();
    for target in &options.targets {
        ensure!(all.contains(&target.as_str()), "there is no target {target:?}, but {}", all.join(", "));
    }
    for target in all.iter().filter(|name| options.targets.is_empty() || options.targets.iter().any(|one| one == *name))
    {
        let mut run = cargo_fuzz("run")?;
        // Sanitizers need a nightly compiler, and the decoders have no unsafe code. Overflows are checked.
        run.args(["--sanitizer=none", "--release", "--debug-assertions", "--strip-dead-code", "--codegen-units=16"]);
        run.env("CARGO_PROFILE_RELEASE_LTO", "off").env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1");
        run.arg(target).arg("--").arg(format!("-max_total_time={}", options.seconds));
        run.args(["-max_len=4096", "-len_control=20", "-timeout=10", "-rss_limit_mb=512", "-print_final_stats=1"]);
        step(&format!("Fuzzing {target}"), || run.run())?;
    }
    Ok(())
}

fn cargo_fuzz(task: &str) -> Result<Command> {
    let mut command = cargo();
    command.args(["fuzz", task]).env("PATH", setup::search_path(&[])?);
    Ok(command)
}
