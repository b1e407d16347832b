//! What someone sees who builds Tracelet without its prerequisites.

use std::fs;
use std::path::Path;
use std::process::Command;

#[test]
fn a_missing_prerequisite_gives_one_line_that_names_the_command_to_run() {
    let home = tempfile::tempdir().unwrap();
    let (home, package) = (home.path(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let mut rustc = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"));
    assert!(
        rustc
            .arg("--edition=2024")
            .arg(package.join("build.rs"))
            .arg("--out-dir")
            .arg(home)
            .status()
            .unwrap()
            .success()
    );
    let complaints = || {
        let mut script = Command::new(home.join("build"));
        script.env_clear().envs(["HOME", "PATH", "OUT_DIR"].map(|name| (name, home)));
        // A compiler that has no sysroot.
        script.envs([("CARGO_CFG_TARGET_ARCH", "x86_64"), ("CARGO", env!("CARGO")), ("RUSTC", "/bin/true")]);
        let output = script.env("CARGO_MANIFEST_DIR", package).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        said.lines().filter(|line| !line.starts_with("cargo::rerun")).map(String::from).collect::<Vec<_>>()
    };
    let advice = |missing| {
        [format!("cargo::error={missing} is not installed: run `cargo xtask setup` in a checkout of Tracelet")]
    };

    assert_eq!(complaints(), advice("bpf-linker"));
    fs::write(home.join("bpf-linker"), "").unwrap();
    assert_eq!(complaints(), advice("rust-src"));
}
