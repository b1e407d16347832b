//! Writes the files that are generated from the agent's own types.

use std::fs;
use std::path::Path;

use anyhow::Context as _;
use tracelet_core::gadgets::reference_page;

pub fn run(checkout: &Path) -> anyhow::Result<()> {
    for (name, manifest) in crate::api::crd_manifests() {
        write(&checkout.join("crds"), name, &manifest)?;
    }
    write(&checkout.join("docs/reference"), "gadgets.md", &reference_page())
}

fn write(folder: &Path, name: &str, text: &str) -> anyhow::Result<()> {
    let path = folder.join(name);
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(&path, text))
        .with_context(|| format!("writing {}", path.display()))
}
