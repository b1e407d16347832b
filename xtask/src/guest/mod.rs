//! A Debian machine under QEMU's software emulation, so neither KVM nor a kernel that allows BPF
//! is needed. Its network is closed but for the forwards that it is given.
//!
//! Commands go over SSH. Files go over a second drive that is a plain file here, because
//! ciphers and network cards are slow to emulate. The disk forgets all writes at power-off.

pub mod disk;
mod kernel;
mod lone;
pub mod programs;
mod rcu_tags;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::archive::Archive;
use crate::binaries::Architecture;
use crate::daemon::{self, Lifetime};
use crate::paths::{cache, checkout, sha256};
use crate::shell::{Run, lock, quote, step};
pub use kernel::{Kernel, KernelFiles};
pub use lone::LoneGuest;

const TRANSFER_BYTES: usize = 1 << 30;
const BLOCK_BYTES: usize = 1 << 20;

/// With a thread for each CPU, one CPU can run a stale translation of code that the other has just patched, as the
/// kernel does for every probe. The guest then hangs, or dies on an `int3` that is no longer there.
pub const ACCELERATOR: &str = "tcg,thread=single";
/// Byte-wise `rep movsb` and five-level page tables are the slowest things to emulate.
pub const FAST_CPUS: &str = "-smp 2 -cpu max,erms=off,fsrm=off,la57=off,mpx=off";
/// A busy host must not make the kernel distrust its clock or report stalls.
pub const FAST_TUNING: &str = "init_on_alloc=0 tsc=reliable rcupdate.rcu_cpu_stall_suppress=1";
/// What the scripts that fetch packages share.
const DEBIAN_HELPERS: &str = "xtask/guest/debian.sh";

/// A folder of the cache, which `fill` fills once for each version of the `sources` in the checkout.
pub fn cached(name: &str, sources: &[&str], title: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let texts = sources.iter().chain([&DEBIAN_HELPERS]).map(|source| fs::read(checkout().join(source)));
    let version: String = sha256(&texts.collect::<Result<Vec<_>, _>>()?.concat());
    let folder: PathBuf = cache().join(format!("{name}-{}", &version[..12]));
    let complete: PathBuf = folder.join("complete");
    let _lock = (!complete.exists()).then(|| lock(&cache().join(format!("{name}.lock")))).transpose()?;
    if !complete.exists() {
        fs::create_dir_all(&folder)?;
        step(title, || fill(&folder))?;
        fs::write(complete, "")?;
    }
    Ok(folder)
}

#[derive(Clone, Copy)]
pub enum Processor {
    /// Two CPUs, set up to be cheap to emulate.
    Fast,
    /// One CPU whose clock advances a nanosecond with each instruction.
    Counting,
}

pub struct Boot {
    pub kernel: Kernel,
    pub processor: Processor,
    pub systemd: bool,
    /// In QEMU's network, 10.0.2.0/24.
    pub address: String,
    pub ssh_port: u16,
    /// QEMU `hostfwd` and `guestfwd` options.
    pub forwards: Vec<String>,
    /// Unpacked over the disk before init starts.
    pub files: Archive,
    pub lifetime: Lifetime,
}

/// A guest, known by its name and the state folder that holds its files.
pub struct Guest {
    pub folder: PathBuf,
    pub name: String,
}

impl Guest {
    /// Powers the guest on, and waits until it takes commands.
    pub fn boot(&self, mut boot: Boot) -> Result<()> {
        let init = if boot.systemd { "systemd" } else { "shell" };
        let settings = format!("NAME={}\nADDRESS={}\nINIT={init}\n", self.name, boot.address);
        boot.files.file("etc/guest.env", 0o644, settings)?;
        boot.files.copy_tree("", &checkout().join("xtask/guest/root"))?;
        boot.files.file("root/.ssh/authorized_keys", 0o600, self.configure_ssh(boot.ssh_port)?)?;
        let mut qemu = self.qemu(&boot)?;
        self.fill_transfer_drive(&boot.files.finish()?)?;
        daemon::start(&self.folder, &self.name, boot.lifetime, &mut qemu)?;
        daemon::wait_ready(&self.folder, &self.name, || self.sh("true"))
    }

    pub fn ssh(&self) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.arg("-F").arg(self.file("ssh")).arg(&self.name);
        ssh
    }

    /// Runs a bash script, which stops at the first failure, and returns its output.
    pub fn sh(&self, script: &str) -> Result<String> {
        self.ssh().arg(format!("set -e\n{script}")).read()
    }

    /// Tracers that start afterwards find a preemptible kernel.
    pub fn preempt_fully(&self) -> Result<()> {
        self.sh("echo full >/sys/kernel/debug/sched/preempt").map(drop)
    }

    /// Writes an executable file. A file that exists keeps its inode.
    pub fn put(&self, content: &[u8], path: &str) -> Result<()> {
        let _lock = lock(&self.file("transfer.lock"))?;
        self.fill_transfer_drive(content)?;
        self.sh(&format!(
            "dd if=/dev/vdb of={path} iflag=direct oflag=direct bs={BLOCK_BYTES} count={blocks}
             truncate --size {size} {path}
             chmod 755 {path}",
            path = quote(path),
            blocks = content.len().div_ceil(BLOCK_BYTES),
            size = content.len(),
        ))
        .map(drop)
    }

    /// Installs a program as `folder/name`, where an older version may still be running.
    pub fn install(&self, program: &Path, folder: &str, name: &str) -> Result<()> {
        let path = format!("{folder}/{name}");
        let content = fs::read(program).with_context(|| format!("reading {}", program.display()))?;
        self.when_changed(&path, &content, |content| {
            self.sh(&format!("mkdir -p {folder}; rm -f {path}"))?;
            self.put(content, &path)
        })
    }

    /// Calls `deliver` unless `content` is what it last delivered under this `label`.
    pub fn when_changed(&self, label: &str, content: &[u8], deliver: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        let stamp = self.file(&format!("{}.sha256", label.replace('/', "_")));
        let hash = sha256(content);
        if fs::read_to_string(&stamp).is_ok_and(|last| last == hash) {
            return Ok(());
        }
        fs::write(&stamp, "")?;
        deliver(content)?;
        Ok(fs::write(stamp, hash)?)
    }

    fn file(&self, suffix: &str) -> PathBuf {
        self.folder.join(format!("{}.{suffix}", self.name))
    }

    fn fill_transfer_drive(&self, content: &[u8]) -> Result<()> {
        ensure!(content.len() <= TRANSFER_BYTES, "the transfer drive is too small");
        let mut drive = File::options().create(true).write(true).truncate(false).open(self.file("transfer"))?;
        drive.set_len(TRANSFER_BYTES as u64)?;
        Ok(drive.write_all(content)?)
    }

    /// Makes a key and a client configuration, and returns the public key.
    fn configure_ssh(&self, port: u16) -> Result<String> {
        let key = self.file("key");
        Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(&key).read()?;
        let config = format!(
            "HostName 127.0.0.1\nPort {port}\nUser root\nIdentityFile \"{}\"\nIdentitiesOnly yes\n\
             StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel error\nBatchMode yes\n\
             ConnectTimeout 10\nControlMaster auto\nControlPersist yes\nControlPath \"{}\"\n",
            key.display(),
            self.file("mux").display(),
        );
        fs::write(self.file("ssh"), config)?;
        Ok(fs::read_to_string(self.file("key.pub"))?)
    }

    fn qemu(&self, boot: &Boot) -> Result<Command> {
        let (disk, kernel): (PathBuf, KernelFiles) = (disk::prepare()?, boot.kernel.fetch(Architecture::Amd64)?);
        let (processor, tuning) = match boot.processor {
            Processor::Fast => (FAST_CPUS, FAST_TUNING),
            Processor::Counting => ("-smp 1 -cpu max -icount shift=0", ""),
        };
        let ssh = format!("hostfwd=tcp:127.0.0.1:{}-{}:22", boot.ssh_port, boot.address);
        let forwards = [&[ssh], &boot.forwards[..]].concat().join(",");
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.args(["-accel", ACCELERATOR])
            .args(processor.split(' '))
            .args("-m 3072 -nodefaults -display none -serial stdio -no-reboot".split(' '))
            .arg("-kernel")
            .arg(kernel.image)
            .arg("-initrd")
            .arg(kernel.folder.join("initramfs.cpio"))
            .arg("-append")
            .arg(format!("console=ttyS0 quiet panic=-1 mitigations=off no_timer_check nowatchdog {tuning}"))
            .arg("-drive")
            .arg(format!("if=virtio,format=raw,snapshot=on,file={}", disk.display()))
            .arg("-drive")
            .arg(format!("if=virtio,format=raw,readonly=on,file={}.transfer", self.name))
            .arg("-drive")
            .arg(format!("if=virtio,format=raw,readonly=on,file={}/modules.img", kernel.folder.display()))
            .args(["-device", "virtio-net-pci,netdev=net,romfile=", "-netdev"])
            .arg(format!("user,id=net,restrict=on,ipv6=off,{forwards}"))
            // Where QEMU keeps the guest's writes.
            .env("TMPDIR", &self.folder);
        Ok(qemu)
    }
}
