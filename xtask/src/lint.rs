//! The checks that need no kernel and run no test.

use std::process::Command;

use anyhow::Result;

use crate::binaries::cargo;
use crate::paths::checkout;
use crate::shell::{Run, step};
use crate::{cycles, setup};

const BUILDS: [&str; 2] = ["--features=", "--features=portable"];
const DENY_WARNINGS: [&str; 2] = ["--", "--deny=warnings"];

pub fn run() -> Result<()> {
    setup::fuzz_toolchain()?;
    step("Checking the format", || {
        cargo().args(["fmt", "--all", "--check"]).run()?;
        on_probes("x86_64")?.args(["fmt", "--all", "--check"]).run()
    })?;
    step("Running clippy", || {
        cargo().args(["clippy", "--locked", "--workspace", "--all-targets"]).args(DENY_WARNINGS).run()?;
        BUILDS.iter().try_for_each(|build| {
            on_probes("x86_64")?
                .args(["clippy", "--locked", "--release", "--workspace", build])
                .args(DENY_WARNINGS)
                .run()
        })
    })?;
    step("Running rustdoc", || {
        let mut doc: Command = cargo();
        doc.args(["doc", "--locked", "--workspace", "--no-deps", "--document-private-items"]);
        doc.env("RUSTDOCFLAGS", "--deny=warnings").run()
    })?;
    step("Checking licences and banned crates", || {
        ["Cargo.toml", "ebpf/probes/Cargo.toml"].iter().try_for_each(|manifest| {
            Command::new(setup::cargo_deny()?)
                .args(["--locked", "--workspace", "--manifest-path", manifest])
                .args(["check", "--config", "deny.toml", "--allow=unused-wrapper", "licenses", "bans"])
                .current_dir(checkout())
                .run()
        })
    })?;
    step("Looking for cycles of modules", cycles::check)?;
    step("Building the probes for arm64", || {
        BUILDS.iter().try_for_each(|build| on_probes("aarch64")?.args(["build", "--locked", "--release", build]).run())
    })
}

/// Cargo in the probes' own workspace.
fn on_probes(architecture: &str) -> Result<Command> {
    let mut cargo = cargo();
    cargo
        .current_dir(checkout().join("ebpf/probes"))
        .env("CARGO_TARGET_DIR", checkout().join("target/probes"))
        .env("PATH", setup::search_path(&[])?)
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTFLAGS", format!("--cfg=bpf_target_arch=\"{architecture}\""))
        .envs(setup::rust_source()?.map(|source| ("__CARGO_TESTS_ONLY_SRC_ROOT", source)));
    Ok(cargo)
}
