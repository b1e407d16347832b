//! Builds the kubectl plugin for macOS and Windows, on Linux.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::binaries::{Architecture, cross_build, only_executable};
use crate::paths::checkout;
use crate::setup;
use crate::shell::{Run, step};

pub const PLUGIN: &str = "kubectl-tracelet";
const FOLDER: &str = "target/laptops";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Laptop {
    MacArm64,
    MacAmd64,
    Windows,
}

impl Laptop {
    pub const ALL: [Self; 3] = [Self::MacArm64, Self::MacAmd64, Self::Windows];

    /// As Go and krew call them.
    pub fn system_and_architecture(self) -> (&'static str, Architecture) {
        match self {
            Self::MacArm64 => ("darwin", Architecture::Arm64),
            Self::MacAmd64 => ("darwin", Architecture::Amd64),
            Self::Windows => ("windows", Architecture::Amd64),
        }
    }

    fn target(self) -> &'static str {
        match self {
            Self::MacArm64 => "aarch64-apple-darwin",
            Self::MacAmd64 => "x86_64-apple-darwin",
            Self::Windows => "x86_64-pc-windows-gnu",
        }
    }

    /// A release build of the plugin.
    pub fn plugin(self) -> Result<PathBuf> {
        let mut build: Command = cross_build("tracelet-client", PLUGIN, self.target(), FOLDER)?;
        match self {
            Self::MacArm64 | Self::MacAmd64 => link_for_mac(&mut build)?,
            Self::Windows => link_for_windows(&mut build, self.target())?,
        }
        step(&format!("Building {PLUGIN} for {}", self.target()), || only_executable(&mut build))
    }
}

/// Rust's start-up objects for MinGW come with its binary standard library, so here they are compiled as well.
fn link_for_windows(build: &mut Command, target: &str) -> Result<()> {
    setup::windows()?;
    let (source, folder) =
        (setup::rust_source()?.context("rust-src is missing")?, checkout().join(FOLDER).join("rtstartup"));
    fs::create_dir_all(&folder)?;
    for name in ["rsbegin", "rsend"] {
        Command::new("rustc")
            .args(["--target", target, "--emit=obj", "--cap-lints=allow", "-o"])
            .args([folder.join(format!("{name}.o")), source.join(format!("rtstartup/{name}.rs"))])
            .env("RUSTC_BOOTSTRAP", "1")
            .run()?;
    }
    build.arg("-L").arg(folder);
    Ok(())
}

/// Apple's SDK may not be copied. Zig has the C library's headers and symbols, and `xtask/macos` lists the few
/// symbols of frameworks that the plugin uses. Rust's own LLD links and signs the program.
fn link_for_mac(build: &mut Command) -> Result<()> {
    let zig: PathBuf = setup::zig()?;
    let (library, sdk) = (zig.join("lib/zig"), checkout().join(FOLDER).join("MacOSX.sdk"));
    if sdk.exists() {
        fs::remove_dir_all(&sdk)?;
    }
    fs::create_dir_all(sdk.join("usr/lib"))?;
    for name in ["System", "c", "m", "iconv"] {
        symlink(library.join("libc/darwin/libSystem.tbd"), sdk.join(format!("usr/lib/lib{name}.tbd")))?;
    }
    for name in ["CoreFoundation", "Security"] {
        let framework: PathBuf = sdk.join(format!("System/Library/Frameworks/{name}.framework"));
        fs::create_dir_all(&framework)?;
        fs::copy(checkout().join(format!("xtask/macos/{name}.tbd")), framework.join(format!("{name}.tbd")))?;
    }

    let program = |tool: &str| format!("{} {tool}", zig.join("bin/zig").display());
    let include = |folder: &str| format!("-isystem {}", library.join(folder).display());
    build
        .args(["-Clinker=rust-lld", "-Clinker-flavor=ld64.lld"])
        .env("SDKROOT", &sdk)
        .env("TARGET_CC", program("clang"))
        .env("TARGET_AR", program("ar"))
        .env("TARGET_CFLAGS", ["include", "libc/include/any-macos-any"].map(include).join(" "));
    Ok(())
}
