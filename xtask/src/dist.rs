//! The files of a release.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::archive::{Archive, gzip};
use crate::binaries::{self, Profile, cargo};
use crate::guest::{LoneGuest, Processor};
use crate::paths::{checkout, dist, sha256};
use crate::shell::{Run, step};
use crate::{generate, image, setup};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Options {
    /// Where the archive will be published, for the krew manifest
    #[arg(long, value_name = "URL", default_value = ".")]
    base_url: String,
    /// Then trace in a guest with the archive's binary, and with one from `cargo install --git`
    #[arg(long)]
    verify: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let tracelet = binaries::tracelet(Profile::Release)?;
    generate::check(&tracelet)?;
    let folder = dist().join("packages");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;

    let stem = format!("tracelet-{VERSION}-linux-{}", image::ARCHITECTURE);
    let archive_name = format!("{stem}.tar.gz");
    let archive = archive(&tracelet)?;
    let url = format!("{}/{archive_name}", options.base_url.trim_end_matches('/'));
    fs::write(folder.join("krew-tracelet.yaml"), krew_manifest(&url, &sha256(&archive)))?;
    fs::write(folder.join(&archive_name), archive)?;
    fs::write(folder.join(format!("{stem}-image.tar.gz")), gzip(&image::agent(&tracelet)?)?)?;
    fs::write(folder.join("tracelet.yaml"), generate::manifest()?)?;
    Command::new(setup::tool("helm"))
        .args(["package", "--version", VERSION, "--app-version", VERSION])
        .arg(checkout().join("deploy/chart"))
        .current_dir(&folder)
        .read()?;
    let checksums = Command::new("sh").args(["-c", "sha256sum -- *"]).current_dir(&folder).read()?;
    fs::write(folder.join("SHA256SUMS"), &checksums)?;
    print!("{}:\n{checksums}", folder.display());

    if options.verify { verify(&folder.join(archive_name)) } else { Ok(()) }
}

/// Plain files only, because krew refuses links. It names the plugin with a link of its own.
fn archive(tracelet: &Path) -> Result<Vec<u8>> {
    let mut archive = Archive::new();
    archive.copy("tracelet", tracelet)?;
    for file in ["LICENSE-APACHE", "LICENSE-MIT", "README.md"] {
        archive.copy(file, &checkout().join(file))?;
    }
    gzip(&archive.finish()?)
}

fn krew_manifest(url: &str, sha256: &str) -> String {
    format!(
        "apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: tracelet
spec:
  version: v{VERSION}
  shortDescription: Trace what pods do, with eBPF
  description: Runs Tracelet's gadgets on pods and workloads, and shows their results live.
  caveats: |
    The cluster needs the agent. Install it with `kubectl tracelet deploy --image IMAGE`.
    For completion, link kubectl-tracelet as kubectl_complete-tracelet on your PATH.
  platforms:
    - selector:
        matchLabels: {{os: linux, arch: {architecture}}}
      uri: {url}
      sha256: \"{sha256}\"
      bin: tracelet
",
        architecture = image::ARCHITECTURE,
        url = serde_json::Value::from(url),
    )
}

fn verify(archive: &Path) -> Result<()> {
    let root = tempfile::tempdir()?;
    Command::new("tar").arg("-xf").arg(archive).current_dir(&root).read().map(drop)?;
    step("Installing the last commit with cargo", || {
        // A debug build in the usual target folder finds its dependencies built already.
        cargo()
            .args(["install", "tracelet", "--locked", "--debug", "--git", &format!("file://{}", checkout().display())])
            .arg("--target-dir")
            .arg(checkout().join("target"))
            .arg("--root")
            .arg(root.path())
            .run()
    })?;

    let guest = LoneGuest::boot("dist", Processor::Fast)?;
    for (origin, binary) in [("archive", "tracelet"), ("cargo", "bin/tracelet")] {
        guest.install(&root.path().join(binary), &format!("/opt/{origin}"), "tracelet")?;
        let events = guest.sh(&format!(
            "while sleep 1; do /bin/true {origin}; done >/dev/null 2>&1 &
             /opt/{origin}/tracelet run execsnoop --duration 10s -o json
             kill $!"
        ))?;
        ensure!(events.contains(&format!(r#"["/bin/true","{origin}"]"#)), "the {origin} binary saw only:\n{events}");
        println!("The {origin} binary traces.");
    }
    Ok(())
}
