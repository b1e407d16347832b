//! The files of a release.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::archive::{Archive, gzip};
use crate::binaries::{self, Architecture, Profile, cargo};
use crate::guest::{Kernel, LoneGuest, Processor};
use crate::image::Image;
use crate::laptops::{Laptop, PLUGIN};
use crate::paths::{checkout, dist, sha256};
use crate::shell::{Run, step};
use crate::{generate, image, oci, setup};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Options {
    /// Where the archives will be published, for the krew manifest
    #[arg(long, value_name = "URL", default_value = ".")]
    base_url: String,
    /// Then trace in a guest with the archive's binary and one from `cargo install --git`, run the image, and install the plugin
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

    // Writes an archive, and gives its entry in the krew manifest.
    let publish = |name: &str, platform: (&str, Architecture), bin: &str, program: &Path| -> Result<String> {
        let archive: Vec<u8> = archive(bin, program)?;
        fs::write(folder.join(name), &archive)?;
        let url: String = format!("{}/{name}", options.base_url.trim_end_matches('/'));
        Ok(krew_platform(platform, &url, &sha256(&archive), bin))
    };
    let [for_arm64, _] = binaries::for_arm64()?;
    let (mut images, mut krew): (Vec<Image>, String) = (Vec::new(), krew_manifest());
    for (architecture, program) in [(Architecture::Amd64, &tracelet), (Architecture::Arm64, &for_arm64)] {
        let name: String = archive_name(architecture);
        krew += &publish(&name, ("linux", architecture), "tracelet", program)?;
        let image: &Image = images.push_mut(image::agent(program, architecture)?);
        fs::write(folder.join(name.replace(".tar", "-image.tar")), gzip(&image.archive()?)?)?;
    }
    for laptop in Laptop::ALL {
        let (platform @ (system, architecture), program) = (laptop.system_and_architecture(), laptop.plugin()?);
        let name: String = format!("{PLUGIN}-{VERSION}-{system}-{}.tar.gz", architecture.name());
        krew += &publish(&name, platform, &program.file_name().unwrap_or_default().to_string_lossy(), &program)?;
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
fn archive(name: &str, program: &Path) -> Result<Vec<u8>> {
    let mut archive = Archive::new();
    archive.copy(name, program)?;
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

fn krew_platform((system, architecture): (&str, Architecture), url: &str, sha256: &str, bin: &str) -> String {
    format!(
        "    - selector:
        matchLabels: {{os: {system}, arch: {architecture}}}
      uri: {url}
      sha256: \"{sha256}\"
      bin: {bin}
",
        architecture = architecture.name(),
        url = serde_json::Value::from(url),
    )
}

fn verify(archive: &Path, index: &Path) -> Result<()> {
    let root = tempfile::tempdir()?;
    Command::new("tar").arg("-xf").arg(archive).current_dir(&root).read().map(drop)?;
    step("Installing the last commit with cargo", || install("tracelet", root.path()).run())?;
    step("Installing the plugin with no bpf-linker to be found", || {
        // The engine's build script would look for the linker in this cache, and on PATH.
        install("tracelet-client", root.path()).env("XDG_CACHE_HOME", root.path()).run()?;
        let listed: String = Command::new(root.path().join("bin").join(PLUGIN)).arg("gadgets").read()?;
        ensure!(listed.contains("execsnoop"), "the plugin listed:\n{listed}");
        Ok(())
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

/// A debug build in the usual target folder finds its dependencies built already.
fn install(package: &str, root: &Path) -> Command {
    let mut install: Command = cargo();
    install.args(["install", package, "--locked", "--debug", "--git", &format!("file://{}", checkout().display())]);
    install.arg("--target-dir").arg(checkout().join("target")).arg("--root").arg(root);
    install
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
