//! A machine that lives in its initramfs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result};

use super::Platform;
use super::case::SHIPPED;
use super::watchdog;
use crate::binaries::Architecture;
use crate::guest::disk::pack_cpio;
use crate::guest::{ACCELERATOR, FAST_CPUS, FAST_TUNING, KernelFiles, cached};
use crate::paths::checkout;
use crate::setup;
use crate::shell::Run;

const FETCHER: &str = "xtask/guest/suite/fetch-busybox.sh";
const BUILDER: &str = "xtask/guest/suite/build-programs.sh";
const INIT: &str = "xtask/guest/suite/init";
/// The longest step is the first, which loads every gadget. On a busy host it takes about half of this.
const LONGEST_SILENCE: Duration = Duration::from_secs(1200);

/// Runs `cases` as a part of [`INIT`], and writes what the console shows to `log`. `checked` has the words for
/// each `tracelet check`, a line each.
pub fn run(
    platform: Platform,
    [tracelet, workload]: &[PathBuf; 2],
    checked: &str,
    cases: &str,
    log: &Path,
) -> Result<()> {
    let architecture: Architecture = platform.architecture();
    let (qemu, machine, console, compatible): (&str, &str, &str, &str) = match architecture {
        Architecture::Amd64 => ("qemu-system-x86_64", FAST_CPUS, "ttyS0", "i386"),
        Architecture::Arm64 => ("qemu-system-aarch64", "-smp 2 -machine virt -cpu cortex-a72", "ttyAMA0", "armhf"),
    };
    let KernelFiles { image, folder } = platform.kernel().fetch(architecture)?;
    let staging = tempfile::tempdir()?;
    let root: PathBuf = staging.path().join("root");
    let add = |source: &Path, path: &str| -> Result<()> {
        let target: PathBuf = root.join(path);
        fs::create_dir_all(target.parent().unwrap_or(&root))?;
        fs::copy(source, target).map(drop).with_context(|| format!("copying {}", source.display()))
    };
    add(&checkout().join(INIT), "init")?;
    add(&busybox(architecture.name())?, "bin/busybox")?;
    add(&busybox(compatible)?, "32/busybox")?;
    for module in ["loop.ko", "overlay.ko", "sch_netem.ko"] {
        add(&folder.join(module), module)?;
    }
    let mut folders: Vec<(PathBuf, &str)> = vec![(checkout().join(SHIPPED), "gadgets")];
    // Go is a large download, which the core cases do without.
    for in_go in [false].into_iter().chain(cases.contains("-go").then_some(true)) {
        let built: PathBuf = programs(architecture, in_go)?;
        folders.extend(["bin", "opt"].map(|name| (built.join(name), name)));
    }
    for (folder, name) in folders {
        for entry in fs::read_dir(folder)? {
            let entry: fs::DirEntry = entry?;
            add(&entry.path(), &format!("{name}/{}", entry.file_name().display()))?;
        }
    }
    add(tracelet, "bin/tracelet")?;
    add(workload, "bin/workload")?;
    fs::write(root.join("checked"), checked)?;
    fs::write(root.join("cases"), cases)?;

    let preemption: &str = if platform.is_preemptible() { "preempt=full" } else { "" };
    let clock: String = clock_rate();
    // A cluster that runs beside it has much tighter deadlines to keep.
    let guest: Child = Command::new("nice")
        .args([qemu, "-accel", ACCELERATOR])
        .args(machine.split(' '))
        .args("-m 2048 -nodefaults -display none -no-reboot -append".split(' '))
        .arg(format!("console={console} loglevel=1 panic=-1 oops=panic mitigations=off no_timer_check nowatchdog {FAST_TUNING} {preemption} {clock}"))
        .arg("-serial")
        .arg(format!("file:{}", log.display()))
        .arg("-kernel")
        .arg(image)
        .arg("-initrd")
        .arg(pack_cpio(&root)?)
        .spawn()
        .with_context(|| format!("cannot start {qemu}"))?;
    watchdog::wait(guest, log, LONGEST_SILENCE)
}

/// An amd64 guest reads the host's counter. One that measures its rate while the host is busy can be out many times over.
#[cfg(target_arch = "x86_64")]
fn clock_rate() -> String {
    // SAFETY: every amd64 processor has the instruction.
    let read = || (std::time::Instant::now(), unsafe { std::arch::x86_64::_rdtsc() });
    let mut rates: [u128; 5] = [(); 5].map(|()| {
        let (start, (), end) = (read(), std::thread::sleep(std::time::Duration::from_millis(50)), read());
        u128::from(end.1.wrapping_sub(start.1)) * 1_000_000 / (end.0 - start.0).as_nanos()
    });
    rates.sort_unstable();
    format!("tsc_early_khz={}", rates[rates.len() / 2])
}

#[cfg(not(target_arch = "x86_64"))]
fn clock_rate() -> String {
    String::new()
}

fn busybox(architecture: &str) -> Result<PathBuf> {
    let (name, title) = (format!("busybox-{architecture}"), format!("Fetching busybox for {architecture}"));
    let folder: PathBuf = cached(&name, &[FETCHER], &title, |folder| {
        Command::new("bash").arg(checkout().join(FETCHER)).arg(architecture).current_dir(folder).read().map(drop)
    })?;
    Ok(folder.join("busybox"))
}

/// The folder of the static programs in C, or of those in Go.
fn programs(architecture: Architecture, in_go: bool) -> Result<PathBuf> {
    let (language, architecture): (&str, &str) = (if in_go { "go" } else { "c" }, architecture.name());
    let [greet, shop] = ["greet", "shop"].map(|name| format!("tests/programs/{name}.{language}"));
    let title: String = format!("Building the suite's .{language} programs for {architecture}");
    cached(&format!("suite-{language}-{architecture}"), &[BUILDER, &greet, &shop], &title, |folder| {
        let mut build = Command::new("bash");
        build.arg(checkout().join(BUILDER)).arg(architecture).arg(checkout().join("tests/programs"));
        build.args(in_go.then(setup::go).transpose()?).current_dir(folder).run()
    })
}
