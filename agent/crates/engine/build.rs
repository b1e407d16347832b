//! Compiles ebpf/probes, and leaves a file for each gadget in `OUT_DIR`: its direct build, its portable build,
//! and the length of the first as eight bytes. `kernel::object` takes that apart.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

const TARGET: &str = "bpfel-unknown-none";
const ADVICE: &str = "run `cargo xtask setup` in a checkout of Tracelet";
const LLVM_OPTIONS: [&str; 2] = [
    // A call keeps its closure's captures on the stack, of which all frames together have 512 bytes.
    "--inline-threshold=100000",
    // Before Linux 6.7 the verifier refuses a loop whose end falls through to its start, and LLVM likes to lay them out so.
    "--disable-block-placement",
];

type Objects = BTreeMap<OsString, Vec<u8>>;

fn main() -> ExitCode {
    if let Err(error) = build_probes() {
        println!("cargo::error={error}");
    }
    ExitCode::SUCCESS
}

fn build_probes() -> Result<(), Box<dyn Error>> {
    let ebpf = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../../../ebpf");
    for input in ["records/src", "probes/src", "probes/macros", "probes/Cargo.toml", "probes/Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", ebpf.join(input).display());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let architecture = env::var("CARGO_CFG_TARGET_ARCH")?;
    let target_folder = probes_target_folder(&out);
    let flags: Vec<String> =
        [format!("--cfg=bpf_target_arch=\"{architecture}\""), format!("-Clinker={}", linker()?.display())]
            .into_iter()
            .chain(LLVM_OPTIONS.map(|option| format!("-Clink-arg=--llvm-args={option}")))
            .collect();

    let direct: Objects = compile(&ebpf.join("probes"), &target_folder, &flags, "")?;
    let portable: Objects = compile(&ebpf.join("probes"), &target_folder, &flags, "portable")?;
    for ((name, direct), portable) in direct.into_iter().zip(portable.into_values()) {
        let length: [u8; 8] = u64::try_from(direct.len())?.to_le_bytes();
        fs::write(out.join(name), [&direct[..], &portable, &length].concat())?;
    }
    println!("cargo::rustc-env=RECORD_LAYOUT={:016x}", layout(&ebpf.join("records/src"))?);
    Ok(())
}

/// A hash of the records' declarations, which tells an agent whether it can read what another's probes wrote.
/// It is FNV-1a, because the standard library's hash may change with the compiler.
fn layout(records: &Path) -> Result<u64, Box<dyn Error>> {
    let mut files: Vec<PathBuf> = fs::read_dir(records)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    files.sort();
    let source: String = files.iter().map(fs::read_to_string).collect::<io::Result<_>>()?;
    let code = source.lines().filter(|line| !line.trim_start().starts_with("//")).flat_map(str::bytes);
    Ok(code.fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)))
}

fn compile(probes: &Path, target_folder: &Path, flags: &[String], features: &str) -> Result<Objects, Box<dyn Error>> {
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(probes).args(["build", "--release", "--locked", "--bins", "--target", TARGET]);
    cargo.args(["--features", features]).arg("--target-dir").arg(target_folder);
    cargo.env("RUSTC_BOOTSTRAP", "1").env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    // These would have clippy build the probes, and so rebuild them after each run of it.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env_remove("CLIPPY_ARGS");
    if let Some(sources) = library_sources()? {
        cargo.env("__CARGO_TESTS_ONLY_SRC_ROOT", sources);
    }
    let output = cargo.output()?;
    if !output.status.success() {
        eprintln!("{}", String::from_utf8_lossy(&output.stderr));
        std::process::exit(1);
    }

    let mut objects = Objects::new();
    for entry in fs::read_dir(probes.join("src/bin"))? {
        if let Some(name) = entry?.path().file_stem() {
            objects.insert(name.into(), fs::read(target_folder.join(TARGET).join("release").join(name))?);
        }
    }
    Ok(objects)
}

/// One folder for all profiles, since the probes are always built the same way.
fn probes_target_folder(out: &Path) -> PathBuf {
    out.ancestors().find(|folder| folder.join("CACHEDIR.TAG").exists()).unwrap_or(out).join("probes")
}

/// Where `cargo xtask setup` installs what it cannot get from the system.
fn cache() -> PathBuf {
    let home_cache = || env::home_dir().unwrap_or_default().join(".cache");
    env::var_os("XDG_CACHE_HOME").map_or_else(home_cache, PathBuf::from).join("tracelet")
}

fn linker() -> Result<PathBuf, String> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = [cache().join("bpf-linker-0.13.0/bin")].into_iter().chain(env::split_paths(&path));
    let found = folders.map(|folder| folder.join("bpf-linker")).find(|program| program.exists());
    found.ok_or_else(|| format!("bpf-linker is not installed: {ADVICE}"))
}

/// `None` when the toolchain has the sources of `core` itself.
fn library_sources() -> Result<Option<PathBuf>, Box<dyn Error>> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let sysroot = Command::new(env::var("RUSTC")?).args(["--print", "sysroot"]).output()?.stdout;
    if Path::new(String::from_utf8(sysroot)?.trim()).join(LIBRARY).exists() {
        return Ok(None);
    }
    let cached = cache().join("rust-src").join(LIBRARY);
    if cached.exists() { Ok(Some(cached)) } else { Err(format!("rust-src is not installed: {ADVICE}").into()) }
}
