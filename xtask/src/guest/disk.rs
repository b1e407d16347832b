//! The guest's disk, built once for each version of its script.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::cached;
use crate::image::BUSYBOX;
use crate::paths::checkout;
use crate::setup;
use crate::shell::{Run, as_root};

const BUILDER: &str = "xtask/guest/build-disk.sh";

pub fn prepare() -> Result<PathBuf> {
    setup::emulator()?;
    setup::kubernetes()?;
    let folder: PathBuf = cached("guest", &[BUILDER], "Building the guest's disk (once, a few minutes)", |folder| {
        as_root("bash").arg(checkout().join(BUILDER)).arg(setup::tool("kubelet")).current_dir(folder).run()
    })?;
    Ok(folder.join("disk.img"))
}

/// Packs a folder into an initramfs beside it.
pub fn pack_cpio(content: &Path) -> Result<PathBuf> {
    let archive = content.with_added_extension("cpio");
    let names = Command::new("find").args([".", "-mindepth", "1"]).current_dir(content).read()?;
    Command::new(BUSYBOX).args(["cpio", "-o", "-H", "newc", "-F"]).arg(&archive).current_dir(content).feed(&names)?;
    Ok(archive)
}
