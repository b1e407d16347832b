//! A Debian machine under QEMU's software emulation, so neither KVM nor a kernel that allows BPF
//! is needed. Its network is closed but for the forwards that it is given.
//!
//! Commands go over SSH. Files go over a second drive that is a plain file here, because
//! ciphers and network cards are slow to emulate. The disk forgets all writes at power-off.

pub mod disk;
mod lone;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::archive::Archive;
use crate::daemon::{self, Lifetime};
use crate::paths::checkout;
use crate::shell::{Run, lock, quote};
pub use lone::LoneGuest;

const TRANSFER_BYTES: usize = 512 << 20;
const BLOCK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Kernel {
    #[value(name = "6.1")]
    #[serde(rename = "6.1")]
    V6_1,
    #[value(name = "6.12")]
    #[serde(rename = "6.12")]
    V6_12,
}

impl Kernel {
    pub const ALL: [Self; 2] = [Self::V6_1, Self::V6_12];

    pub fn series(self) -> &'static str {
        match self {
            Self::V6_1 => "6.1",
            Self::V6_12 => "6.12",
        }
    }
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
        let hash = crate::paths::sha256(content);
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
        let disk = disk::folder()?;
        let series = boot.kernel.series();
        let (processor, tuning) = match boot.processor {
            // Byte-wise `rep movsb` and five-level page tables are the slowest things to emulate.
            // A busy host must not make the kernel distrust its clock or report stalls.
            Processor::Fast => (
                "-smp 2 -cpu max,erms=off,fsrm=off,la57=off,mpx=off",
                "init_on_alloc=0 tsc=reliable rcupdate.rcu_cpu_stall_suppress=1",
            ),
            Processor::Counting => ("-smp 1 -cpu max -icount shift=0", ""),
        };
        let ssh = format!("hostfwd=tcp:127.0.0.1:{}-{}:22", boot.ssh_port, boot.address);
        let forwards = [&[ssh], &boot.forwards[..]].concat().join(",");
        let mut qemu = Command::new("qemu-system-x86_64");
        // With a thread for each CPU, a guest can hang while its kernel patches its own code,
        // as it does for every probe.
        qemu.args(["-accel", "tcg,thread=single"])
            .args(processor.split(' '))
            .args("-m 3072 -nodefaults -display none -serial stdio -no-reboot".split(' '))
            .arg("-kernel")
            .arg(disk.join(format!("vmlinuz-{series}")))
            .arg("-initrd")
            .arg(disk.join(format!("initramfs-{series}.cpio")))
            .arg("-append")
            .arg(format!("console=ttyS0 quiet panic=-1 mitigations=off no_timer_check nowatchdog {tuning}"))
            .arg("-drive")
            .arg(format!("if=virtio,format=raw,snapshot=on,file={}/disk.img", disk.display()))
            .arg("-drive")
            .arg(format!("if=virtio,format=raw,readonly=on,file={}.transfer", self.name))
            .args(["-device", "virtio-net-pci,netdev=net,romfile=", "-netdev"])
            .arg(format!("user,id=net,restrict=on,ipv6=off,{forwards}"))
            // Where QEMU keeps the guest's writes.
            .env("TMPDIR", &self.folder);
        Ok(qemu)
    }
}
