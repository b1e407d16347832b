//! Builds the static programs that run in images and guests.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::paths::{checkout, dist};
use crate::setup;
use crate::shell::{Run as _, step};

/// The profiler must be able to walk and name its stacks.
const WORKLOAD_FLAGS: [&str; 2] = ["-Cforce-frame-pointers=yes", "-Cstrip=debuginfo"];
pub const STATIC: &str = "-Ctarget-feature=+crt-static";
/// Unpacked, they take nearly a mebibyte, all of which is read at each start.
const PACKED_RELOCATIONS: &str = "-Clink-arg=-Wl,-z,pack-relative-relocs";
const ARM64_TARGET: &str = "aarch64-unknown-linux-gnu";

#[derive(Clone, Copy, PartialEq)]
pub enum Architecture {
    Amd64,
    Arm64,
}

impl Architecture {
    pub const OWN: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    /// As Debian and OCI call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Profile {
    Dev,
    Release,
}

impl Profile {
    pub fn release_if(release: bool) -> Self {
        if release { Self::Release } else { Self::Dev }
    }

    /// Where this profile's programs are put.
    pub fn folder(self) -> PathBuf {
        dist().join(self.name())
    }

    fn name(self) -> &'static str {
        match self {
            Self::Dev => "dev",
            Self::Release => "release",
        }
    }
}

/// Builds `tracelet`, with `kubectl-tracelet` as a link beside it.
pub fn tracelet(profile: Profile) -> Result<PathBuf> {
    setup::toolchain()?;
    let layout: String = layout();
    let mut flags: Vec<&str> = vec!["-Cstrip=symbols"];
    if profile == Profile::Release {
        flags.push(&layout);
        flags.extend(can_pack_relocations()?.then_some(PACKED_RELOCATIONS));
    }
    let binary = build("tracelet", profile, &flags)?;
    let plugin = binary.with_file_name("kubectl-tracelet");
    if !plugin.is_symlink() {
        std::os::unix::fs::symlink("tracelet", plugin)?;
    }
    Ok(binary)
}

/// Cargo does not see an edit of the script; touch agent/src/main.rs to link again.
fn layout() -> String {
    format!("-Clink-arg=-T{}", checkout().join("agent/layout.ld").display())
}

/// A static program applies its own relocations, and would crash on packed ones with a glibc before 2.36.
fn can_pack_relocations() -> Result<bool> {
    let version: String = Command::new("getconf").arg("GNU_LIBC_VERSION").read()?;
    let minor: Option<u32> = version.trim().split('.').nth(1).and_then(|minor| minor.parse().ok());
    Ok(Architecture::OWN == Architecture::Amd64 && minor >= Some(36))
}

pub fn workload() -> Result<PathBuf> {
    build("workload", Profile::Dev, &WORKLOAD_FLAGS)
}

/// `tracelet` as it is released, and the workload.
pub fn for_arm64() -> Result<[PathBuf; 2]> {
    setup::arm64()?;
    let build = |name: &str, flags: &[&str]| -> Result<PathBuf> {
        let mut build: Command = cross_build(name, name, ARM64_TARGET, "target/arm64")?;
        build
            .args(flags)
            .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc")
            .env("RUSTFLAGS", STATIC);
        step(&format!("Building {name} for arm64"), || only_executable(&mut build))
    };
    Ok([build("tracelet", &[&layout()])?, build("workload", &[&WORKLOAD_FLAGS[..], &["-Copt-level=0"]].concat())?])
}

/// A release build for another system, to which flags for the last crate may be added.
pub fn cross_build(package: &str, program: &str, target: &str, folder: &str) -> Result<Command> {
    // The standard library is built from the source that the probes need anyway.
    let mut build: Command = cargo();
    build
        .args(["rustc", "--locked", "--release", "--package", package, "--bin", program, "--target", target])
        .args(["-Zbuild-std", JSON_MESSAGES, "--target-dir", folder, "--"])
        .env("RUSTC_BOOTSTRAP", "1")
        .envs(setup::rust_source()?.map(|source| ("__CARGO_TESTS_ONLY_SRC_ROOT", source)));
    Ok(build)
}

pub fn only_executable(cargo: &mut Command) -> Result<PathBuf> {
    Ok(executables(cargo)?.pop().context("cargo built no program")?.1)
}

/// Flags given to `cargo rustc` reach the last crate only, so dependencies are shared with plain builds.
fn build(name: &str, profile: Profile, flags: &[&str]) -> Result<PathBuf> {
    step(&format!("Building {name}"), || {
        let built = executables(
            cargo()
                .args(["rustc", "--package", name, "--bin", name, "--profile", profile.name()])
                .args([JSON_MESSAGES, "--", STATIC])
                .args(flags),
        )?;
        let (_, built) = built.last().context("cargo built no program")?;
        // A plain `cargo build` would replace cargo's own copy with a dynamically linked one.
        let folder = profile.folder();
        fs::create_dir_all(&folder)?;
        let staged = tempfile::NamedTempFile::new_in(&folder)?.into_temp_path();
        fs::copy(built, &staged)?;
        staged.persist(folder.join(name))?;
        Ok(folder.join(name))
    })
}

pub const JSON_MESSAGES: &str = "--message-format=json-render-diagnostics";

pub fn cargo() -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(checkout());
    // `cargo run` describes xtask in these. Build scripts that watch them would run again each
    // time a build by xtask follows a build by hand.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// Runs a cargo command that has [`JSON_MESSAGES`], and returns each program's target name and path.
pub fn executables(cargo: &mut Command) -> Result<Vec<(String, PathBuf)>> {
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot start cargo")?;
    ensure!(output.status.success(), "the build failed");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let executable = |message: Value| {
        let name = message["target"]["name"].as_str()?;
        Some((name.to_owned(), message["executable"].as_str()?.into()))
    };
    Ok(messages.flatten().filter_map(executable).collect())
}
