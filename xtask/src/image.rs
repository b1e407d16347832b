//! Container images of one layer, in the archive format of `docker save`, built without Docker.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use crate::archive::Archive;
use crate::paths::{dist, sha256};
use crate::shell::Run;

pub const AGENT: &str = "localhost/tracelet:dev";
/// Runs the test pods, and every pod's sandbox.
pub const TEST: &str = "localhost/busybox:test";
pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
pub const BUSYBOX: &str = "/bin/busybox";

/// The product's image. The Dockerfile builds the same.
pub fn agent(tracelet: &Path) -> Result<Vec<u8>> {
    let mut layer = Archive::new();
    layer.folder("bin", 0o755)?;
    layer.copy("bin/tracelet", tracelet)?;
    for name in ["gadgettracermanager", "kubectl-tracelet", "sh"] {
        layer.link(&format!("bin/{name}"), "tracelet")?;
    }
    let config = json!({"Env": ["PATH=/bin"], "Entrypoint": ["/bin/tracelet"], "Cmd": ["agent"]});
    pack(AGENT, layer, config)
}

pub fn write_agent(tracelet: &Path) -> Result<PathBuf> {
    let path = dist().join("tracelet-image.tar");
    fs::write(&path, agent(tracelet)?)?;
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
    pack(TEST, layer, json!({"Env": ["PATH=/bin"], "Cmd": ["/bin/sleep", "1000d"]}))
}

fn pack(tag: &str, layer: Archive, config: Value) -> Result<Vec<u8>> {
    let layer = layer.finish()?;
    let config = json!({
        "architecture": ARCHITECTURE,
        "os": "linux",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]);
    let mut image = Archive::new();
    image.file("manifest.json", 0o644, manifest.to_string())?;
    image.file("config.json", 0o644, config.to_string())?;
    image.file("layer.tar", 0o644, layer)?;
    image.finish()
}
