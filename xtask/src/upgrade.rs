//! The upgrade test: a cluster that runs the first release is given this checkout's agent.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::binaries::{self, Architecture, JSON_MESSAGES, Profile, STATIC, cargo, only_executable};
use crate::cluster::Cluster;
use crate::e2e::Suite;
use crate::guest::Kernel;
use crate::image;
use crate::paths::checkout;
use crate::shell::{Run, step};

/// The released commit. A shallow clone does not have it.
const RELEASE: &str = "6361756";
/// The release runs on neither of the usual test kernels.
const KERNEL: Kernel = Kernel::V6_1;
/// tests/e2e/tests/upgrade knows these three too.
const RELEASED_IMAGE: &str = "localhost/tracelet:released";
const RELEASED_FOLDER: &str = "target/released";
const LIBRARY_USER: &str = "released_library";

pub fn run() -> Result<()> {
    let (released, current) = (build_release()?, binaries::tracelet(Profile::Dev)?);
    let images = [
        image::agent(&released, Architecture::OWN)?.tagged(RELEASED_IMAGE),
        image::agent(&current, Architecture::OWN)?,
    ];
    let mut build: Command = cargo();
    build.args([
        "rustc",
        "--package=tracelet",
        "--example",
        LIBRARY_USER,
        JSON_MESSAGES,
        "--",
        STATIC,
        "-Cstrip=symbols",
    ]);
    let library_user: PathBuf = step("Building a program against the released paths", || only_executable(&mut build))?;
    let suite: Suite = Suite::build(&["upgrade"])?.remove(0);

    Cluster::temporary("upgrade", &[KERNEL], |cluster| {
        for node in &cluster.nodes {
            let guest = cluster.guest(&node.name)?;
            images.iter().try_for_each(|image| image.import(&guest))?;
            guest.install(&library_user, "/opt", LIBRARY_USER)?;
        }
        step("Running suite upgrade", || suite.command(cluster, 900)?.run())
    })
}

/// It has a target folder of its own, because cargo would take its crates for this checkout's.
fn build_release() -> Result<PathBuf> {
    let source: PathBuf = checkout().join(RELEASED_FOLDER);
    fs::create_dir_all(&source)?;
    // The files get the commit's time, so unpacking them again rebuilds nothing.
    let archive = tempfile::NamedTempFile::new()?;
    Command::new("git").args(["archive", RELEASE, "--output"]).arg(archive.path()).current_dir(checkout()).run()?;
    Command::new("tar").arg("-xf").arg(archive.path()).current_dir(&source).run()?;

    let mut build: Command = cargo();
    build.current_dir(&source).env_remove("CARGO_TARGET_DIR");
    build.args([
        "rustc",
        "--locked",
        "--package=tracelet",
        "--bin=tracelet",
        JSON_MESSAGES,
        "--",
        STATIC,
        "-Cstrip=symbols",
    ]);
    step(&format!("Building the release, {RELEASE}"), || only_executable(&mut build))
}
