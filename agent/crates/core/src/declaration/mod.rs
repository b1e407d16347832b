//! A CustomGadget's spec once it has been checked, as far as that is possible without a kernel.
//!
//! The agent compiles a [`Declaration`] for its node. That settles the [`Form`] of each field, from which follows the
//! gadget's [`Outline`], and so its description.

mod field;
mod form;
mod outline;
mod probe;
mod source;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hasher as _;

pub use field::{DeclaredField, Names};
pub use form::{Form, Width};
use kube::ResourceExt as _;
pub use outline::{Outline, OutlinedField};
pub use probe::{Hook, Probe, Since, When};
use serde_json::Value;
pub use source::{Path, Root, Source, Step};

use crate::api::{CustomGadget, Stored};
use crate::messages::{at_most, quoted, refuse_unknown};

/// How many probes a gadget may have.
pub const MAX_PROBES: usize = 16;
/// How many fields its probes may have together. Those of one name count once.
pub const MAX_FIELDS: usize = 16;
/// The longest text that a field may hold.
pub const MAX_TEXT_BYTES: u64 = 2048;
/// The most that a spec may take as JSON, and its file.
pub const MAX_SPEC_BYTES: usize = 64 << 10;
const MAX_FILES: usize = 4;
const MAX_NAME_BYTES: usize = 48;
const MAX_SUMMARY_BYTES: usize = 256;
const MAX_NAMESPACES: usize = 1024;

/// The form of each field, by its name.
pub type Forms = BTreeMap<String, Form>;

/// A CustomGadget that has no mistake of its own.
#[derive(Clone, Debug)]
pub struct Declaration {
    /// What Traces call it.
    pub name: String,
    /// Its probes, in order.
    pub probes: Vec<Probe>,
    /// Whether a namespace that is not an admin's may run it.
    pub has_tenants: bool,
    summary: String,
    parameters: BTreeMap<String, String>,
    digest: String,
}

impl Declaration {
    /// The error names the place of the first mistake.
    pub fn of(object: &CustomGadget) -> Result<Self, String> {
        let (name, spec) = (object.name_any(), &object.spec);
        check_name(&name)?;
        refuse_unknown("spec", &spec.unknown, &["summary", "namespaces", "parameters", "probes"])?;
        at_most("bytes in spec", serde_json::json!(spec).to_string().len(), MAX_SPEC_BYTES)?;
        at_most("bytes in summary", spec.summary.len(), MAX_SUMMARY_BYTES)?;
        at_most("namespaces", spec.namespaces.len(), MAX_NAMESPACES)?;
        at_most("probes", spec.probes.len(), MAX_PROBES)?;
        if spec.probes.is_empty() {
            return Err("spec.probes is empty; give it a function, a tracepoint, a syscall or a uprobe".into());
        }
        if let Some(other) = tenants(object).iter().find(|name| *name != "*" && !is_label(name, 63)) {
            return Err(format!("namespaces: {} is not the name of a namespace, nor \"*\"", quoted(other)));
        }
        let probe = |(index, probe)| Probe::of(probe).map_err(|cause| format!("probes[{index}]: {cause}"));
        let probes: Vec<Probe> = spec.probes.iter().enumerate().map(probe).collect::<Result<_, _>>()?;
        let has_tenants: bool = !spec.namespaces.is_empty();
        // It must be the same in every version of the agent, which the standard hashers are not.
        let mut hasher = fnv::FnvHasher::default();
        let mut probed: Value = serde_json::json!([spec.probes, has_tenants]);
        probed.sort_all_objects();
        hasher.write(probed.to_string().as_bytes());
        let declaration = Self {
            name,
            probes,
            has_tenants,
            summary: one_line(&spec.summary),
            parameters: spec.parameters.iter().map(|(key, value)| (key.clone(), value.0.clone())).collect(),
            digest: format!("{:016x}", hasher.finish()),
        };
        at_most("fields of all probes", declaration.field_names().len(), MAX_FIELDS)?;
        at_most("files with uprobes", declaration.files().len(), MAX_FILES)?;
        outline::check_field_names(declaration.field_names().into_iter())?;
        Ok(declaration)
    }

    /// Reads a CustomGadget's manifest.
    pub fn from_yaml(text: &str) -> Result<Self, String> {
        at_most("bytes in the file", text.len(), MAX_SPEC_BYTES)?;
        let first_line = |error: &dyn std::fmt::Display| one_line(error.to_string().lines().next().unwrap_or_default());
        // Aliases must not make more of a file than it could have held without them.
        let options = serde_saphyr::options! { budget: serde_saphyr::budget! { max_nodes: MAX_SPEC_BYTES / 2 } };
        let documents: Vec<Value> =
            serde_saphyr::from_multiple_with_options(text, options).map_err(|error| first_line(&error))?;
        let [document] = &documents[..] else {
            return Err(format!("expected one CustomGadget, but there are {} documents", documents.len()));
        };
        if document["kind"] != "CustomGadget" || !document["spec"].is_object() {
            return Err("expected a manifest with kind: CustomGadget, metadata.name and a spec".into());
        }
        let Stored(object) = serde::Deserialize::deserialize(document).map_err(|error| first_line(&error))?;
        Self::of(&object)
    }

    /// The names of all probes' fields.
    pub fn field_names(&self) -> BTreeSet<&str> {
        self.probes.iter().flat_map(|probe| &probe.fields).map(|field| field.name.as_str()).collect()
    }

    /// The paths of its uprobes.
    pub fn files(&self) -> BTreeSet<&str> {
        self.probes.iter().filter_map(|probe| probe.hook.file()).collect()
    }
}

/// The namespaces in a spec, even in one that has a mistake elsewhere.
pub fn tenants(object: &CustomGadget) -> BTreeSet<String> {
    object.spec.namespaces.iter().take(MAX_NAMESPACES).map(|name| name.trim().to_owned()).collect()
}

/// Whether a CustomGadget could have this name.
pub fn check_name(name: &str) -> Result<(), String> {
    let rule = || format!("the name {} is not up to {MAX_NAME_BYTES} of a-z, 0-9 and -", quoted(name));
    is_label(name, MAX_NAME_BYTES).then_some(()).ok_or_else(rule)
}

fn is_label(name: &str, longest: usize) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= longest && name.starts_with(is_plain) && name.chars().all(|c| is_plain(c) || c == '-')
}

fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<&str>>().join(" ")
}
