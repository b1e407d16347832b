//! Installs what building and testing need. Each step does nothing once it has been done.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::paths::cache;
use crate::shell::{Run, as_root, lock, step};

const BPF_LINKER: &str = "0.13.0";
/// bpf-linker reads rustc's bitcode, so its LLVM must be the one that rustc uses.
const LLVM: &str = "22";
const CARGO_FUZZ: &str = "0.13.2";
const CARGO_DENY: &str = "0.19";
const ZIG: &str = "0.15";
const KUBERNETES: &str = "1.34";

/// What compiles the probes: bpf-linker and the source of `core`.
pub fn toolchain() -> Result<()> {
    let _lock = lock(&cache().join("toolchain.lock"))?;
    if which("bpf-linker").is_none() {
        apt(&[&format!("llvm-{LLVM}-dev"), "gcc", "libc6-dev"])?;
        step("Building bpf-linker", install_bpf_linker)?;
    }
    standard_library()
}

fn standard_library() -> Result<()> {
    if rust_source()?.is_none() {
        step("Installing rust-src", install_rust_source)?;
    }
    Ok(())
}

/// What compiles the fuzz targets, whose libFuzzer is C++.
pub fn fuzz_toolchain() -> Result<()> {
    apt(&["g++"]).and_then(|()| toolchain())
}

pub fn fuzzer() -> Result<()> {
    fuzz_toolchain()?;
    if which("cargo-fuzz").is_some() {
        return Ok(());
    }
    let mut install = Command::new("cargo");
    install.args(["install", "cargo-fuzz", "--locked", "--debug", "--version", CARGO_FUZZ, "--root"]);
    step("Building cargo-fuzz", || install.arg(cargo_fuzz_root()).run())
}

/// Kubernetes, etcd and Helm.
pub fn kubernetes() -> Result<()> {
    let _lock = lock(&cache().join("kubernetes.lock"))?;
    if ["etcd", "helm", "kube-apiserver", "kubectl", "kubelet"].iter().all(|name| tool(name).exists()) {
        return Ok(());
    }
    let parts = ["server", "node", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES}"));
    let packages = [&parts[..], &["etcd".into(), "kubernetes-helm=4".into()]].concat();
    step("Installing Kubernetes", || conda(&cache().join("kubernetes"), &packages))
}

/// What builds, boots and reaches a guest.
pub fn emulator() -> Result<()> {
    apt(&[
        "busybox-static",
        "debootstrap",
        "e2fsprogs",
        "kmod",
        "openssh-client",
        "openssl",
        "qemu-system-x86",
        "socat",
        "xz-utils",
        "zstd",
    ])
}

/// What builds for arm64, and boots it.
pub fn arm64() -> Result<()> {
    apt(&["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "qemu-system-arm"])?;
    toolchain()
}

/// What builds the plugin for Windows.
pub fn windows() -> Result<()> {
    apt(&["gcc-mingw-w64-x86-64-win32"]).and_then(|()| standard_library())
}

pub fn wine() -> Result<()> {
    apt(&["wine", "wine64"])
}

pub fn tshark() -> Result<()> {
    apt(&["tshark"])
}

/// What builds the plugin for macOS. Gives Zig's prefix.
pub fn zig() -> Result<PathBuf> {
    standard_library().and_then(|()| conda_program("zig", ZIG))
}

pub fn cargo_deny() -> Result<PathBuf> {
    Ok(conda_program("cargo-deny", CARGO_DENY)?.join("bin/cargo-deny"))
}

/// What builds the programs for the tests of stacks and requests. It gives the prefixes of Go and of each Python.
pub fn compilers_and_pythons(versions: &[&str]) -> Result<(PathBuf, Vec<PathBuf>)> {
    apt(&["gcc", "musl-tools", "python3-pip"])?;
    let python = |version: &&str| {
        let prefix: PathBuf = cache().join(format!("python-{version}"));
        if !prefix.join("bin/python3").exists() {
            conda(&prefix, &["--no-deps".into(), format!("python={version}")])?;
        }
        Ok(prefix)
    };
    Ok((go()?, versions.iter().map(python).collect::<Result<_>>()?))
}

/// Its prefix.
pub fn go() -> Result<PathBuf> {
    let go: PathBuf = cache().join("go");
    if !go.join("bin/go").exists() {
        conda(&go, &["go-nocgo".into()])?;
    }
    Ok(go)
}

/// Gives the prefix that it is installed in.
fn conda_program(name: &str, version: &str) -> Result<PathBuf> {
    let (_lock, prefix) = (lock(&cache().join(format!("{name}.lock")))?, cache().join(name));
    if !prefix.join("bin").join(name).exists() {
        step(&format!("Installing {name}"), || conda(&prefix, &[format!("{name}={version}")]))?;
    }
    Ok(prefix)
}

/// One of the programs that [`kubernetes`] installs.
pub fn tool(name: &str) -> PathBuf {
    cache().join("kubernetes/bin").join(name)
}

/// `first`, the cached tools, then this process's PATH.
pub fn search_path(first: &[&Path]) -> Result<OsString> {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let folders =
        first.iter().map(PathBuf::from).chain([bpf_linker_root().join("bin"), cargo_fuzz_root().join("bin"), tool("")]);
    Ok(env::join_paths(folders.chain(env::split_paths(&inherited)))?)
}

/// The standard library's source, in the sysroot or else in the cache.
pub fn rust_source() -> Result<Option<PathBuf>> {
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).read()?;
    let prefixes = [PathBuf::from(sysroot.trim()), cache().join("rust-src")];
    let mut libraries = prefixes.iter().map(|prefix| prefix.join("lib/rustlib/src/rust/library"));
    Ok(libraries.find(|library| library.join("core").exists()))
}

fn bpf_linker_root() -> PathBuf {
    cache().join(format!("bpf-linker-{BPF_LINKER}"))
}

fn cargo_fuzz_root() -> PathBuf {
    cache().join("cargo-fuzz")
}

fn install_bpf_linker() -> Result<()> {
    let llvm = PathBuf::from(format!("/usr/lib/llvm-{LLVM}"));
    Command::new("cargo")
        .args(["install", "bpf-linker", "--locked", "--version", BPF_LINKER])
        .args(["--no-default-features", "--features", &format!("llvm-{LLVM}"), "--root"])
        .arg(bpf_linker_root())
        .env("PATH", search_path(&[&llvm.join("bin")])?)
        .env("LLVM_PREFIX", llvm)
        .run()
}

fn install_rust_source() -> Result<()> {
    if Command::new("rustup").args(["component", "add", "rust-src"]).read().is_ok() {
        return Ok(());
    }
    let banner = Command::new("rustc").arg("--version").read()?;
    let version = banner.split_whitespace().nth(1).context("rustc printed no version")?;
    conda(&cache().join("rust-src"), &[format!("rust-src={version}")])
}

fn which(program: &str) -> Option<PathBuf> {
    let path = search_path(&[]).ok()?;
    env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())
}

fn apt(packages: &[&str]) -> Result<()> {
    let _lock = lock(&cache().join("apt.lock"))?;
    let installed = |package: &str| {
        let query = ["--show", "--showformat=${db:Status-Status}", package];
        Command::new("dpkg-query").args(query).read().is_ok_and(|status| status == "installed")
    };
    let missing: Vec<_> = packages.iter().copied().filter(|name| !installed(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    step(&format!("Installing {}", missing.join(", ")), || {
        // One unreachable source fails the update, though the others may hold all that is needed.
        if let Err(error) = as_root("apt-get").arg("update").read() {
            eprintln!("warning: {error:#}");
        }
        as_root("env")
            .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "--yes", "--quiet"])
            .args(["--no-install-recommends", "-o", "DPkg::Lock::Timeout=600"])
            .args(&missing)
            .run()
    })
}

fn conda(prefix: &Path, packages: &[String]) -> Result<()> {
    let program = ["micromamba", "mamba", "conda"].into_iter().find_map(which);
    let program = program.context("install micromamba, mamba or conda, and put it on PATH")?;
    if prefix.exists() {
        std::fs::remove_dir_all(prefix)?;
    }
    Command::new(program)
        .args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(packages)
        .read()
        .map(drop)
}
