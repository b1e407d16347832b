//! Files that are derived from the code and the Helm chart, and checked in.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::paths::checkout;
use crate::setup;
use crate::shell::Run;

const MANIFEST: &str = "deploy/tracelet.yaml";

/// Writes crds/, docs/reference/gadgets.md and the manifest.
pub fn write(tracelet: &Path) -> Result<()> {
    Command::new(tracelet).arg("generate").arg(checkout()).run()?;
    Ok(fs::write(checkout().join(MANIFEST), manifest()?)?)
}

/// Fails if [`write()`] would change anything.
pub fn check(tracelet: &Path) -> Result<()> {
    let fresh = tempfile::tempdir()?;
    let folders = ["crds", "deploy", "docs/reference"];
    for folder in folders {
        fs::create_dir_all(fresh.path().join(folder))?;
    }
    Command::new(tracelet).arg("generate").arg(fresh.path()).read()?;
    fs::write(fresh.path().join(MANIFEST), manifest()?)?;
    for folder in folders {
        for entry in fs::read_dir(fresh.path().join(folder))? {
            let file = Path::new(folder).join(entry?.file_name());
            let current = fs::read(checkout().join(&file)).ok() == Some(fs::read(fresh.path().join(&file))?);
            ensure!(current, "{} is out of date: run `cargo xtask generate`", file.display());
        }
    }
    Ok(())
}

/// The chart with its default values, and the namespace that Helm would leave to its user.
pub fn manifest() -> Result<String> {
    setup::kubernetes()?;
    let rendered = Command::new(setup::tool("helm"))
        .args(["template", "tracelet", "--namespace=gadget", "--no-hooks", "--set=createNamespace=true"])
        .arg(checkout().join("deploy/chart"))
        .read()?;
    let mut manifest = "# Generated from deploy/chart and crds/ by `cargo xtask generate`.\n".to_owned();
    for line in rendered.lines().filter(|line| !line.starts_with("# Source: ")) {
        manifest.extend([line, "\n"]);
    }
    Ok(manifest)
}
