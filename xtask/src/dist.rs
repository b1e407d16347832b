//! The files of a release.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::archive::{Archive, gzip};
use crate::binaries::{self, Architecture, Profile, cargo};
use crate::guest::{Kernel, LoneGuest, Processor};
use crate::image::Image;
use crate::paths::{checkout, dist, sha256};
use crate::shell::{Run, step};
use crate::{generate, image, oci, setup};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Options {
    /// Where the archive will be published, for the krew manifest
    #[arg(long, value_name = "URL", default_value = ".")]
    base_url: String,
    /// Then trace in a guest with the archive's binary and one from `cargo install --git`, and run the image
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

    let [for_arm64, _] = binaries::for_arm64()?;
    let (mut images, mut krew): (Vec<Image>, String) = (Vec::new(), krew_manifest());
    for (architecture, program) in [(Architecture::Amd64, &tracelet), (Architecture::Arm64, &for_arm64)] {
        let (name, archive) = (archive_name(architecture), archive(program)?);
        let url: String = format!("{}/{name}", options.base_url.trim_end_matches('/'));
        krew += &krew_platform(architecture, &url, &sha256(&archive));
        fs::write(folder.join(&name), archive)?;
        let image: &Image = images.push_mut(image::agent(program, architecture)?);
        fs::write(folder.join(name.replace(".tar", "-image.tar")), gzip(&image.archive()?)?)?;
    }
    fs::write(folder.join("krew-tracelet.yaml"), krew)?;
    let index: PathBuf = folder.join(format!("tracelet-{VERSION}-image.oci.tar"));
    fs::write(&index, oci::archive(image::AGENT, &images)?)?;
    fs::write(folder.join("tracelet.yaml"), generate::manifest()?)?;
    Command::new(setup::tool("helm"))
        .args(["package", "--version", VERSION, "--app-version", VERSION])
        .arg(checkout().join("deploy/chart"))
        .current_dir(&folder)
        .read()?;
    let checksums = Command::new("sh").args(["-c", "sha256sum -- *"]).current_dir(&folder).read()?;
    fs::write(folder.join("SHA256SUMS"), &checksums)?;
    print!("{}:\n{checksums}", folder.display());

    if options.verify { verify(&folder.join(archive_name(Architecture::Amd64)), &index) } else { Ok(()) }
}

fn archive_name(architecture: Architecture) -> String {
    format!("tracelet-{VERSION}-linux-{}.tar.gz", architecture.name())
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

/// Without its platforms.
fn krew_manifest() -> String {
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
"
    )
}

fn krew_platform(architecture: Architecture, url: &str, sha256: &str) -> String {
    format!(
        "    - selector:
        matchLabels: {{os: linux, arch: {architecture}}}
      uri: {url}
      sha256: \"{sha256}\"
      bin: tracelet
",
        architecture = architecture.name(),
        url = serde_json::Value::from(url),
    )
}

fn verify(archive: &Path, index: &Path) -> Result<()> {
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

    let guest = LoneGuest::boot("dist", Kernel::V6_1, Processor::Fast)?;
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
    verify_index(&guest, index)
}

/// containerd finds both platforms in it, and runs its own.
fn verify_index(guest: &LoneGuest, index: &Path) -> Result<()> {
    guest.put(&fs::read(index)?, "/var/tmp/index.tar")?;
    let shown: String = guest.sh(&format!(
        "/usr/local/sbin/node-service start containerd
         until ctr version >/dev/null 2>&1; do sleep 0.5; done
         ctr images import --all-platforms /var/tmp/index.tar >/dev/null
         ctr images list
         ctr run --rm {} version /bin/tracelet --version",
        image::AGENT
    ))?;
    let expected: [String; 2] = ["linux/amd64,linux/arm64".into(), format!("tracelet {VERSION}")];
    ensure!(expected.iter().all(|text| shown.contains(text)), "containerd showed:\n{shown}");
    println!("The index has both platforms, and containerd runs its own.");
    Ok(())
}
