//! The kernels that guests boot: Debian's cloud kernels, each fetched when it is first needed.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::disk::pack_cpio;
use super::{cached, rcu_tags};
use crate::binaries::Architecture;
use crate::image::BUSYBOX;
use crate::paths::checkout;
use crate::shell::Run;

const FETCHER: &str = "xtask/guest/fetch-kernel.sh";
const INIT: &str = "xtask/guest/initramfs.sh";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kernel {
    #[value(name = "5.10")]
    #[serde(rename = "5.10")]
    V5_10,
    #[value(name = "6.1")]
    #[serde(rename = "6.1")]
    V6_1,
    #[value(name = "6.12")]
    #[serde(rename = "6.12")]
    V6_12,
    /// 6.12, with the `__rcu` tags that clang puts in a kernel's BTF
    Tagged,
    /// That of trixie-backports
    Newest,
}

pub struct KernelFiles {
    pub image: PathBuf,
    /// Holds `modules.img`, three modules for the kernel suite, and `initramfs.cpio`, which starts a guest from its disk.
    pub folder: PathBuf,
}

impl Kernel {
    pub fn name(self) -> &'static str {
        match self {
            Self::V5_10 => "5.10",
            Self::V6_1 => "6.1",
            Self::V6_12 => "6.12",
            Self::Tagged => "tagged",
            Self::Newest => "newest",
        }
    }

    fn suite(self) -> &'static str {
        match self {
            Self::V5_10 => "bullseye",
            Self::V6_1 => "bookworm",
            Self::V6_12 | Self::Tagged => "trixie",
            Self::Newest => "trixie-backports",
        }
    }

    pub fn fetch(self, architecture: Architecture) -> Result<KernelFiles> {
        let name: String = format!("kernel-{}-{}", self.suite(), architecture.name());
        let title: String = format!("Fetching the {} kernel of Debian {}", architecture.name(), self.suite());
        let folder: PathBuf = cached(&name, &[FETCHER, INIT], &title, |folder| {
            let mut fetcher = Command::new("bash");
            fetcher
                .arg(checkout().join(FETCHER))
                .args([self.suite(), architecture.name()])
                .current_dir(folder)
                .read()?;
            let content: PathBuf = folder.join("initramfs");
            fs::copy(BUSYBOX, content.join("busybox"))?;
            fs::copy(checkout().join(INIT), content.join("init"))?;
            pack_cpio(&content).map(drop)
        })?;
        let mut image: PathBuf = folder.join("vmlinuz");
        if self == Self::Tagged {
            let (name, sources) = (format!("{name}-tagged"), [FETCHER, "xtask/src/guest/rcu_tags.rs"]);
            let tag = |folder: &std::path::Path| rcu_tags::write_tagged(&image, &folder.join("vmlinux"));
            image = cached(&name, &sources, "Tagging the kernel's types", tag)?.join("vmlinux");
        }
        Ok(KernelFiles { image, folder })
    }
}
