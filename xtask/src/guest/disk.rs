//! The guest's disk, kernels and initramfs, built once for each version of the scripts.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::Kernel;
use crate::image::BUSYBOX;
use crate::paths::{cache, checkout, sha256};
use crate::setup;
use crate::shell::{Run, as_root, lock, step};

const BUILDER: &str = "xtask/guest/build-disk.sh";
const INIT: &str = "xtask/guest/initramfs.sh";

/// Holds `disk.img`, `vmlinuz-<series>` and `initramfs-<series>.cpio` once [`prepare`] has run.
pub fn folder() -> Result<PathBuf> {
    let version = sha256(&[fs::read(checkout().join(BUILDER))?, fs::read(checkout().join(INIT))?].concat());
    Ok(cache().join(format!("guest-{}", &version[..12])))
}

pub fn prepare() -> Result<()> {
    setup::emulator()?;
    setup::kubernetes()?;
    let (folder, builder, init) = (folder()?, checkout().join(BUILDER), checkout().join(INIT));
    let _lock = lock(&cache().join("guest.lock"))?;
    let complete = folder.join("complete");
    if !complete.exists() {
        step("Building the guest's disk (once, a few minutes)", || {
            fs::create_dir_all(&folder)?;
            as_root("bash").arg(builder).arg(setup::tool("kubelet")).current_dir(&folder).read()?;
            for kernel in Kernel::ALL {
                pack_initramfs(&folder.join(format!("initramfs-{}", kernel.series())), &init)?;
            }
            Ok(fs::write(complete, "")?)
        })?;
    }
    Ok(())
}

fn pack_initramfs(content: &Path, init: &Path) -> Result<()> {
    fs::copy(BUSYBOX, content.join("busybox"))?;
    fs::copy(init, content.join("init"))?;
    pack_cpio(content).map(drop)
}

/// Packs a folder into an initramfs beside it.
pub fn pack_cpio(content: &Path) -> Result<PathBuf> {
    let archive = content.with_added_extension("cpio");
    let names = Command::new("find").args([".", "-mindepth", "1"]).current_dir(content).read()?;
    Command::new(BUSYBOX).args(["cpio", "-o", "-H", "newc", "-F"]).arg(&archive).current_dir(content).feed(&names)?;
    Ok(archive)
}
