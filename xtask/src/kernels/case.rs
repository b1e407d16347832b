//! A case: an action, and what a gadget must report of it. docs/internals/testing.md describes the format.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum as _;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Platform;
use crate::paths::checkout;
use crate::shell::quote;

/// In `only` and `except`, beside the platforms' names.
const PREEMPTIBLE: &str = "preemptible";
pub const SHIPPED: &str = "deploy/gadgets";
const ARCHITECTURES: [&str; 2] = ["amd64", "arm64"];

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    #[serde(skip)]
    pub file: String,
    pub name: String,
    /// Only in a file that is not named after its gadget.
    gadget: Option<String>,
    only: Vec<String>,
    except: Vec<String>,
    /// Of a CustomGadget that is the case's own.
    probes: Vec<Value>,
    namespaces: Vec<String>,
    before: String,
    after: String,
    flags: String,
    whole_node: bool,
    load: String,
    action: String,
    pub expect: Vec<Value>,
    /// How many more of them the action prints, each after `expect `.
    pub told: usize,
    pub never: Vec<Value>,
    pub count: Option<Count>,
    pub seen: Option<u64>,
    pub lost: u64,
    pub warnings: Vec<String>,
    pub refusal: Option<String>,
}

/// How many events match, no two of them with the same value of `distinct`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Count {
    pub of: Value,
    pub distinct: Option<String>,
    pub is: usize,
}

impl Case {
    /// The words that name it to `tracelet`, unless it is the case's own.
    pub fn gadget(&self) -> Option<String> {
        let name: &str = self.gadget.as_deref().unwrap_or(&self.file);
        self.probes
            .is_empty()
            .then(|| if self.is_shipped() { format!("--file=/gadgets/{name}.yaml") } else { name.into() })
    }

    pub fn is_shipped(&self) -> bool {
        checkout().join(format!("{SHIPPED}/{}.yaml", self.file)).exists()
    }

    pub fn runs_on(&self, platform: Platform) -> bool {
        let is_it = |name: &String| {
            *name == platform.name()
                || name == platform.architecture().name()
                || (name == PREEMPTIBLE && platform.is_preemptible())
        };
        (self.only.is_empty() || self.only.iter().any(is_it)) && !self.except.iter().any(is_it)
    }

    /// For the guest's shell.
    pub fn script(&self) -> String {
        let scope: &str = if self.whole_node { "" } else { "--cgroup subject" };
        let (load, action) = (quote(&self.load), quote(&self.action));
        let spec: Value = json!({"namespaces": self.namespaces, "probes": self.probes});
        let own: String =
            quote(&json!({"kind": "CustomGadget", "metadata": {"name": "own"}, "spec": spec}).to_string());
        let gadget: String = self.gadget().unwrap_or("--file=/tmp/own.yaml".into());
        let Self { before, flags, after, .. } = self;
        format!("{before}\necho {own} >/tmp/own.yaml\ntrace {load} {action} {gadget} {scope} {flags}\n{after}")
    }

    /// A mistyped name must not keep a case from running.
    fn check(&self) -> Result<()> {
        for name in self.only.iter().chain(&self.except) {
            if name != PREEMPTIBLE && !ARCHITECTURES.contains(&name.as_str()) {
                Platform::from_str(name, false).map_err(|_| anyhow!("{name} is no platform"))?;
            }
        }
        let asserts: bool =
            !self.expect.is_empty() || self.count.is_some() || self.refusal.is_some() || !self.warnings.is_empty();
        asserts.then_some(()).with_context(|| format!("\"{}\" expects nothing", self.name))
    }
}

/// Those that name their gadget come last, since they change the machine for good.
pub fn all() -> Result<Vec<Case>> {
    let mut cases: Vec<Case> = Vec::new();
    for entry in fs::read_dir(checkout().join("tests/kernels"))? {
        let path: PathBuf = entry?.path();
        let context = || format!("reading {}", path.display());
        let own: Vec<Case> = serde_saphyr::from_str(&fs::read_to_string(&path)?).with_context(context)?;
        own.iter().try_for_each(Case::check).with_context(context)?;
        let file: String = path.file_stem().unwrap_or_default().to_string_lossy().into();
        cases.extend(own.into_iter().map(|case| Case { file: file.clone(), ..case }));
    }
    for entry in fs::read_dir(checkout().join(SHIPPED))? {
        let name: String = entry?.path().file_stem().unwrap_or_default().to_string_lossy().into();
        ensure!(cases.iter().any(|case| case.file == name), "{name} has no case in tests/kernels");
    }
    cases.sort_by_key(|case| (case.gadget.is_some(), case.file.clone()));
    Ok(cases)
}
