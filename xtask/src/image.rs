//! Container images of one layer, built without Docker.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use crate::archive::Archive;
use crate::binaries::Architecture;
use crate::guest::Guest;
use crate::paths::{dist, sha256};
use crate::shell::Run;

pub const AGENT: &str = "localhost/tracelet:dev";
/// Runs the test pods, and every pod's sandbox.
pub const TEST: &str = "localhost/busybox:test";
pub const BUSYBOX: &str = "/bin/busybox";

pub struct Image {
    tag: &'static str,
    pub architecture: Architecture,
    /// Not compressed.
    pub layer: Vec<u8>,
    pub config: String,
}

/// The product's image. The Dockerfile builds the same.
pub fn agent(tracelet: &Path, architecture: Architecture) -> Result<Image> {
    let mut layer = Archive::new();
    layer.folder("bin", 0o755)?;
    layer.copy("bin/tracelet", tracelet)?;
    for name in ["gadgettracermanager", "kubectl-tracelet", "sh"] {
        layer.link(&format!("bin/{name}"), "tracelet")?;
    }
    let config = json!({"Env": ["PATH=/bin"], "Entrypoint": ["/bin/tracelet"], "Cmd": ["agent"]});
    Image::new(AGENT, architecture, layer, config)
}

pub fn write_agent(tracelet: &Path) -> Result<PathBuf> {
    let path = dist().join("tracelet-image.tar");
    fs::write(&path, agent(tracelet, Architecture::OWN)?.archive()?)?;
    Ok(path)
}

/// Busybox and the workload program.
pub fn test(workload: &Path) -> Result<Vec<u8>> {
    let mut layer = Archive::new();
    for (folder, mode) in [("bin", 0o755), ("etc", 0o755), ("mnt", 0o755), ("tmp", 0o1777)] {
        layer.folder(folder, mode)?;
    }
    layer.copy("bin/busybox", Path::new(BUSYBOX))?;
    layer.copy("bin/workload", workload)?;
    let applets = Command::new(BUSYBOX).arg("--list").read()?;
    for applet in applets.lines().filter(|&applet| applet != "busybox") {
        layer.link(&format!("bin/{applet}"), "busybox")?;
    }
    layer.file("etc/passwd", 0o644, "root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/:/bin/sh\n")?;
    layer.file("etc/group", 0o644, "root:x:0:\nuser:x:1000:\n")?;
    Image::new(TEST, Architecture::OWN, layer, json!({"Env": ["PATH=/bin"], "Cmd": ["/bin/sleep", "1000d"]}))?.archive()
}

impl Image {
    fn new(tag: &'static str, architecture: Architecture, layer: Archive, config: Value) -> Result<Self> {
        let layer: Vec<u8> = layer.finish()?;
        let config: Value = json!({
            "architecture": architecture.name(),
            "os": "linux",
            "config": config,
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))]},
        });
        Ok(Self { tag, architecture, layer, config: config.to_string() })
    }

    pub fn tagged(self, tag: &'static str) -> Self {
        Self { tag, ..self }
    }

    /// Hands it to a node's containerd.
    pub fn import(&self, guest: &Guest) -> Result<()> {
        guest.put(&self.archive()?, "/var/tmp/image.tar")?;
        guest.sh("ctr --namespace k8s.io images import /var/tmp/image.tar").map(drop)
    }

    /// In the format of `docker save`.
    pub fn archive(&self) -> Result<Vec<u8>> {
        let manifest: Value = json!([{"Config": "config.json", "RepoTags": [self.tag], "Layers": ["layer.tar"]}]);
        let mut image = Archive::new();
        image.file("manifest.json", 0o644, manifest.to_string())?;
        image.file("config.json", 0o644, &self.config)?;
        image.file("layer.tar", 0o644, &self.layer)?;
        image.finish()
    }
}
