//! A CustomGadget's manifest, for the commands that need no cluster.

use std::fs::File;
use std::io::Read as _;
use std::path::Path;

use anyhow::Context as _;
use tracelet_client::Exit;
use tracelet_core::declaration::{Declaration, MAX_SPEC_BYTES};

/// `-` stands for standard input.
pub fn read(path: &Path) -> anyhow::Result<Declaration> {
    let (source, mut text): (&Path, String) = (if path == "-" { Path::new("/dev/stdin") } else { path }, String::new());
    let read = File::open(source).and_then(|file| file.take(MAX_SPEC_BYTES as u64 + 1).read_to_string(&mut text));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Declaration::from_yaml(&text).map_err(|cause| Exit::Usage(format!("{}: {cause}", path.display())))?)
}
