//! Real servers, runtimes and allocators, on a disk that a guest mounts at `/opt/programs`.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::{Guest, cached};
use crate::paths::checkout;
use crate::setup;
use crate::shell::{Run, as_root};

const SOURCES: [&str; 12] = [
    "xtask/guest/build-programs.sh",
    "tests/programs/collector.py",
    "tests/programs/hot.py",
    "tests/programs/hot.js",
    "tests/programs/Hot.java",
    "tests/programs/hot.go",
    "tests/programs/leak.c",
    "tests/programs/nginx.conf",
    "tests/programs/shop.conf",
    "tests/programs/shop.go",
    "tests/programs/shop.js",
    "tests/programs/shop.py",
];
/// Debian's is 3.11.
const PYTHONS: [&str; 4] = ["3.9", "3.10", "3.12", "3.13"];

pub fn install(guest: &Guest) -> Result<()> {
    let folder: PathBuf = cached("programs", &SOURCES, "Building the disk of real programs", |folder| {
        let (go, pythons): (PathBuf, Vec<PathBuf>) = setup::compilers_and_pythons(&PYTHONS)?;
        let mut build = as_root("bash");
        build.arg(checkout().join(SOURCES[0])).arg(checkout().join("tests/programs")).arg(go).args(pythons);
        build.current_dir(folder).run()
    })?;
    guest.when_changed("programs", folder.as_os_str().as_encoded_bytes(), |_| {
        guest.sh("umount --lazy /opt/programs 2>/dev/null || true; rm -f /var/tmp/programs.img")?;
        guest.put(&fs::read(folder.join("programs.img"))?, "/var/tmp/programs.img")?;
        guest.sh("modprobe loop; mkdir -p /opt/programs; mount -o ro /var/tmp/programs.img /opt/programs").map(drop)
    })
}
