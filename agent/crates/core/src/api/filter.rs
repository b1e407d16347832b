//! `spec.filter`, and the checks that turn it into a [`Selector`].
//!
//! Every part of a filter narrows it, so a part that went missing would widen the Trace. The schema
//! therefore keeps unknown and null fields, and they are refused here by name.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::containers;
use crate::containers::{LabelOperator, Selector};
use crate::messages::{at_most, no_value, quoted, refuse_unknown};

const MAX_NAMESPACES: usize = 256;
const MAX_LABELS: usize = 64;
const MAX_VALUES: usize = 256;
/// The longest label key: a DNS name, a slash and 63 characters.
const MAX_TEXT_BYTES: usize = 317;

/// A container is traced when every part holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", rename_all = "camelCase")]
#[schemars(rename = "Filter", extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Filter {
    /// The pod's namespace, or a comma-separated list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,

    /// The pod's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub podname: Option<String>,

    /// Another spelling of podname.
    #[serde(default, rename = "podName", skip_serializing_if = "Option::is_none")]
    pub podname_alias: Option<String>,

    /// The container's name, as in the pod's spec.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container_name: Option<String>,

    /// Labels that the pod must have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, Option<String>>>,

    /// Requirements on the pod's labels, as in matchExpressions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_expressions: Option<Vec<LabelExpression>>,

    /// Any owner of the pod, such as its Deployment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<Workload>,

    /// Unknown fields, and known ones whose value is null.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

/// A requirement on one of a pod's labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct LabelExpression {
    /// The label's key.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
    /// In, NotIn, Exists or DoesNotExist.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub operator: String,
    /// Needed by In and NotIn, and refused by the others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    /// Unknown fields are kept so that validation can refuse them.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

/// An object that owns pods, directly or through others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Workload {
    /// The owner's kind, plural or short name, in any letter case.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// The owner's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Unknown fields are kept so that validation can refuse them.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

impl Serialize for Filter {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Filter {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (nulls, given): (Map<_, _>, Map<_, _>) =
            Map::deserialize(deserializer)?.into_iter().partition(|(_, value)| value.is_null());
        let mut filter = Self::deserialize(Value::Object(given)).map_err(serde::de::Error::custom)?;
        filter.unknown.extend(nulls);
        Ok(filter)
    }
}

impl Filter {
    const FIELDS: &[&str] =
        &["namespace", "podName", "podname", "containerName", "labels", "labelExpressions", "workload"];

    /// The workload's kind stays as typed; API discovery gives its proper spelling.
    pub fn selector(&self) -> Result<Selector, String> {
        self.refuse_missing_parts()?;
        let podname = optional("filter.podname", self.podname.as_deref())?;
        let alias = optional("filter.podName", self.podname_alias.as_deref())?;
        if podname.is_some() && alias.is_some() && podname != alias {
            return Err("filter.podname and filter.podName differ; give one of them".into());
        }
        let expressions = self.label_expressions.as_deref().unwrap_or_default();
        at_most("filter.labelExpressions", expressions.len(), MAX_LABELS)?;
        Ok(Selector {
            namespaces: self.namespaces()?,
            pod_name: podname.or(alias),
            container_name: optional("filter.containerName", self.container_name.as_deref())?,
            labels: self.checked_labels()?,
            label_expressions: expressions.iter().map(LabelExpression::checked).collect::<Result<_, _>>()?,
            workload: self.workload.as_ref().map(Workload::checked).transpose()?,
        })
    }

    /// Refuses each null of this filter, as written, that `stored` has no value for.
    pub fn refuse_nulls_missing_from(&self, stored: Option<&Self>) -> Result<(), String> {
        let stored = serde_json::json!(stored);
        let mut lost = self.clone();
        lost.unknown.retain(|key, value| value.is_null() && stored[key].is_null());
        if let Some(labels) = &mut lost.labels {
            labels.retain(|key, _| stored["labels"][key].is_null());
        }
        lost.refuse_missing_parts()
    }

    /// Refuses unknown fields, and fields and labels that are null.
    fn refuse_missing_parts(&self) -> Result<(), String> {
        refuse_unknown("filter", &self.unknown, Self::FIELDS)?;
        match self.labels.iter().flatten().find(|(_, value)| value.is_none()) {
            Some((key, _)) => Err(no_value(&format!("label {} in filter.labels", quoted(key)))),
            None => Ok(()),
        }
    }

    fn namespaces(&self) -> Result<Vec<String>, String> {
        let list = self.namespace.as_deref().unwrap_or_default();
        let items: Vec<_> = list.split(',').filter(|item| !item.trim().is_empty()).collect();
        if items.is_empty() && !list.is_empty() {
            return Err(no_value("filter.namespace"));
        }
        at_most("filter.namespace", items.len(), MAX_NAMESPACES)?;
        items.into_iter().map(|item| required("filter.namespace", item)).collect()
    }

    fn checked_labels(&self) -> Result<BTreeMap<String, String>, String> {
        at_most("filter.labels", self.labels.iter().flatten().count(), MAX_LABELS)?;
        let mut labels = BTreeMap::new();
        for (key, value) in self.labels.iter().flatten() {
            let value = trimmed("a value in filter.labels", value.as_deref().unwrap_or_default())?;
            if labels.insert(required("a key in filter.labels", key)?, value).is_some() {
                return Err(format!("filter.labels has {} twice", quoted(key.trim())));
            }
        }
        Ok(labels)
    }
}

impl LabelExpression {
    fn checked(&self) -> Result<containers::LabelExpression, String> {
        const PATH: &str = "filter.labelExpressions";
        refuse_unknown(PATH, &self.unknown, &["key", "operator", "values"])?;
        let key = required("a key in filter.labelExpressions", &self.key)?;
        let operator = match self.operator.trim().to_lowercase().as_str() {
            "in" => LabelOperator::In,
            "notin" => LabelOperator::NotIn,
            "exists" => LabelOperator::Exists,
            "doesnotexist" => LabelOperator::DoesNotExist,
            _ => {
                let operator = quoted(&self.operator);
                return Err(format!("operator {operator} in {PATH} is not In, NotIn, Exists or DoesNotExist"));
            }
        };
        let takes_values = matches!(operator, LabelOperator::In | LabelOperator::NotIn);
        if takes_values == self.values.is_empty() {
            let demand = if takes_values { "needs" } else { "takes no" };
            return Err(format!("operator {operator:?} in {PATH} {demand} values"));
        }
        at_most("values in filter.labelExpressions", self.values.len(), MAX_VALUES)?;
        let values = self
            .values
            .iter()
            .map(|value| trimmed("a value in filter.labelExpressions", value))
            .collect::<Result<_, _>>()?;
        Ok(containers::LabelExpression { key, operator, values })
    }
}

impl Workload {
    fn checked(&self) -> Result<containers::Workload, String> {
        refuse_unknown("filter.workload", &self.unknown, &["kind", "name"])?;
        Ok(containers::Workload {
            kind: required("filter.workload.kind", &self.kind)?,
            name: required("filter.workload.name", &self.name)?,
        })
    }
}

fn trimmed(path: &str, text: &str) -> Result<String, String> {
    at_most(&format!("bytes in {path}"), text.trim().len(), MAX_TEXT_BYTES)?;
    Ok(text.trim().to_owned())
}

fn required(path: &str, text: &str) -> Result<String, String> {
    Some(trimmed(path, text)?).filter(|text| !text.is_empty()).ok_or_else(|| no_value(path))
}

/// An empty string means "any", as clients of the API rely on. Blanks alone are a mistake.
fn optional(path: &str, text: Option<&str>) -> Result<Option<String>, String> {
    text.filter(|text| !text.is_empty()).map(|text| required(path, text)).transpose()
}
