//! Builds for arm64, and boots a machine that lives in its initramfs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::binaries::{JSON_MESSAGES, cargo, executables};
use crate::guest::Kernel;
use crate::guest::disk::pack_cpio;
use crate::paths::{cache, checkout, sha256};
use crate::setup;
use crate::shell::{Run, step};

const TARGET: &str = "aarch64-unknown-linux-gnu";
const FETCHER: &str = "xtask/guest/arm64/fetch.sh";
const INIT: &str = "xtask/guest/arm64/init";

/// Each program's name and path.
pub fn build_programs() -> Result<Vec<(String, PathBuf)>> {
    setup::arm64()?;
    // The standard library is built from the source that the probes need anyway.
    let mut build = cargo();
    build
        .args(["build", "--locked", "--package=tracelet", "--package=workload", "--target", TARGET, "-Zbuild-std"])
        .args([JSON_MESSAGES, "--target-dir=target/arm64"])
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc")
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTFLAGS", "-Ctarget-feature=+crt-static")
        .envs(setup::rust_source()?.map(|source| ("__CARGO_TESTS_ONLY_SRC_ROOT", source)));
    step("Building for arm64", || executables(&mut build))
}

/// Runs `cases` as a part of [`INIT`], and returns what the console showed.
pub fn run(kernel: Kernel, programs: &[(String, PathBuf)], cases: &str) -> Result<String> {
    let (debian, series) = (fetch()?, kernel.series());
    let staging = tempfile::tempdir()?;
    let root = staging.path().join("root");
    let add = |source: &Path, path: &str| -> Result<()> {
        let target = root.join(path);
        fs::create_dir_all(target.parent().unwrap_or(&root))?;
        fs::copy(source, target).map(drop).with_context(|| format!("copying {}", source.display()))
    };
    add(&checkout().join(INIT), "init")?;
    add(&debian.join("busybox-arm64"), "bin/busybox")?;
    add(&debian.join("busybox-armhf"), "32/busybox")?;
    add(&debian.join(format!("loop-{series}.ko")), "loop.ko")?;
    programs.iter().try_for_each(|(name, program)| add(program, &format!("bin/{name}")))?;
    fs::write(root.join("cases"), cases)?;

    Command::new("timeout")
        .args(["--foreground", "1200", "qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a72"])
        .args("-accel tcg,thread=single -smp 2 -m 2048 -nodefaults -display none -serial stdio -no-reboot".split(' '))
        .args(["-append", "console=ttyAMA0 loglevel=1 panic=-1 mitigations=off nowatchdog", "-kernel"])
        .arg(debian.join(format!("vmlinuz-{series}")))
        .arg("-initrd")
        .arg(pack_cpio(&root)?)
        .read()
}

fn fetch() -> Result<PathBuf> {
    let fetcher = checkout().join(FETCHER);
    let folder = cache().join(format!("arm64-{}", &sha256(&fs::read(&fetcher)?)[..12]));
    let complete = folder.join("complete");
    if !complete.exists() {
        fs::create_dir_all(&folder)?;
        step("Fetching arm64 kernels", || Command::new("bash").arg(fetcher).current_dir(&folder).read())?;
        fs::write(complete, "")?;
    }
    Ok(folder)
}
