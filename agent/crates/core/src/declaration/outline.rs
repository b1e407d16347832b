//! What a reader must know of a declared gadget. A run records it, so its output can be read whatever becomes of the
//! CustomGadget, and by users who may not read that.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Declaration, Form, Forms, MAX_FIELDS, check_name};
use crate::api::{CustomGadget, CustomGadgetStatus, TraceSpec, VALID};
use crate::event::{common, context, identity};
use crate::messages::{at_most, quoted};

/// Among the unknown fields of `status.run.spec`, since a released struct cannot gain one.
const RECORDED_AS: &str = "customGadget";
const MAX_NAME_BYTES: usize = 32;
/// Beside the fields that all events have: those of every declared gadget, and the names of common columns.
const RESERVED: [&str; 10] =
    ["probe", "unreadable", "truncated", "stats", "message", "time", "node", "namespace", "pod", "container"];

/// A declared gadget without its probes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Outline {
    /// The CustomGadget's name.
    pub name: String,
    /// `spec.summary`.
    pub summary: String,
    /// Changes whenever the probes do.
    pub digest: String,
    /// By name.
    pub fields: BTreeMap<String, OutlinedField>,
    /// The names of its probes.
    pub probes: BTreeSet<String>,
    /// Whether any of its events is a process's, and not a socket's.
    pub has_process: bool,
    /// `spec.parameters`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, String>,
}

/// One field of an [`Outline`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OutlinedField {
    /// How it is shown.
    pub form: Form,
    /// One line.
    pub help: String,
}

impl Declaration {
    /// A field that is not among the `forms` is that of a probe which the kernel lacks. It is kept if it says its own.
    pub fn outline(&self, forms: &Forms) -> Outline {
        let mut fields: BTreeMap<String, OutlinedField> = BTreeMap::new();
        for field in self.probes.iter().flat_map(|probe| &probe.fields) {
            let Some(form) = forms.get(&field.name).copied().or(field.form) else { continue };
            let help: String =
                field.help.clone().unwrap_or_else(|| format!("`{}`, as {}", field.from.text, form.name()));
            fields.entry(field.name.clone()).or_insert(OutlinedField { form, help });
        }
        Outline {
            name: self.name.clone(),
            summary: self.summary.clone(),
            digest: self.digest.clone(),
            fields,
            probes: self.probes.iter().map(|probe| probe.name.clone()).collect(),
            has_process: self.probes.iter().any(|probe| probe.owner.is_none()),
            parameters: self.parameters.clone(),
        }
    }
}

impl CustomGadgetStatus {
    /// `None` unless the spec suits some node's kernel.
    pub fn forms(&self) -> Option<Forms> {
        let forms = self.fields.iter().filter_map(|(name, form)| Some((name.clone(), Form::parse(form).ok()?.0)));
        self.conditions.holds(VALID)?.then(|| forms.collect())
    }
}

impl Outline {
    /// By the forms that an agent has put in the status. `None` until one has looked at this spec.
    pub fn published(object: &CustomGadget) -> Option<Result<Self, String>> {
        let status = object.current_status()?;
        let forms: Result<Forms, String> = status.forms().ok_or_else(|| status.error.clone().unwrap_or_default());
        Some(forms.and_then(|forms| Ok(Declaration::of(object)?.outline(&forms))))
    }

    /// Adds it to the spec that `status.run` is to hold.
    pub fn record_in(&self, spec: &mut TraceSpec) {
        spec.unknown.insert(RECORDED_AS.into(), serde_json::json!(self));
    }

    /// Takes it out of such a spec again.
    pub fn take_from(spec: &mut TraceSpec) -> Option<Self> {
        serde_json::from_value(spec.unknown.remove(RECORDED_AS)?).ok()
    }

    /// For one that comes from the API server.
    pub(crate) fn check(&self) -> Result<(), String> {
        check_name(&self.name)?;
        at_most("fields", self.fields.len(), MAX_FIELDS)?;
        check_field_names(self.fields.keys().map(String::as_str))
    }
}

/// A name goes into JSON as it is, and `where` takes it in any letter case.
pub(super) fn check_field_names<'a>(names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let shared =
        [common::FIELDS, identity::FIELDS, identity::ENVELOPE, context::ANCESTRY_FIELDS, context::STACK_FIELDS];
    let shared = shared.into_iter().flatten().filter_map(|field| field.key.split('.').next());
    let mut taken: BTreeSet<String> = shared.chain(RESERVED).map(str::to_lowercase).collect();
    for name in names {
        let is_plain: bool = name.len() <= MAX_NAME_BYTES
            && name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_plain {
            return Err(format!("field {}: a name is up to {MAX_NAME_BYTES} letters, digits and _", quoted(name)));
        }
        if !taken.insert(name.to_lowercase()) {
            return Err(format!("field {}: events have a field of that name already; choose another", quoted(name)));
        }
    }
    Ok(())
}
