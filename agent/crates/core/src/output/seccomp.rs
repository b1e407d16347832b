//! The profile that allows a set of syscalls, in the forms that users get.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Merged, Merger};
use crate::containers::Container;

/// The API group of the Security Profiles Operator.
pub const GROUP: &str = "security-profiles-operator.x-k8s.io";
/// The kind of the objects that ExternalResource mode creates.
pub const KIND: &str = "SeccompProfile";
/// Begins the key of each annotation that says where a profile came from.
pub const ANNOTATION_PREFIX: &str = "seccomp.gadget.kinvolk.io/";

/// OCI seccomp JSON, which is also the `spec` of a SeccompProfile.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    default_action: String,
    architectures: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    flags: BTreeSet<String>,
    syscalls: [Allowed; 1],
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Allowed {
    names: BTreeSet<String>,
    action: String,
}

impl Policy {
    /// A profile that allows these syscalls, and fails every other with an errno.
    pub fn allowing(names: BTreeSet<String>, architectures: &[&str]) -> Self {
        Self {
            default_action: "SCMP_ACT_ERRNO".into(),
            architectures: architectures.iter().map(|&name| name.into()).collect(),
            flags: BTreeSet::new(),
            syscalls: [Allowed { names, action: "SCMP_ACT_ALLOW".into() }],
        }
    }

    /// Has the kernel log each call that the profile denies.
    pub fn log_denials(&mut self) {
        self.flags.insert("SECCOMP_FILTER_FLAG_LOG".into());
    }

    /// The profile as the `spec` of an object.
    pub fn to_value(&self) -> serde_json::Value {
        json!(self)
    }

    /// The profile as indented JSON.
    pub fn to_json(&self) -> String {
        format!("{:#}", self.to_value())
    }

    /// A SeccompProfile, and the line that ends a YAML document.
    pub fn to_manifest(&self, container: &Container) -> anyhow::Result<String> {
        let pod = &container.pod;
        let annotation = |key: &str| format!("{ANNOTATION_PREFIX}{key}");
        let manifest = json!({
            "apiVersion": format!("{GROUP}/v1beta1"),
            "kind": KIND,
            "metadata": {
                "name": pod.name,
                "annotations": {
                    annotation("node"): pod.node,
                    annotation("pod"): format!("{}/{}", pod.namespace, pod.name),
                    annotation("container"): container.name,
                },
            },
            "spec": self,
        });
        Ok(format!("{}\n---", serde_saphyr::to_string(&manifest)?.trim_end()))
    }

    fn unite(mut self, other: Self) -> Self {
        let [allowed] = other.syscalls;
        self.syscalls[0].names.extend(allowed.names);
        self.flags.extend(other.flags);
        for architecture in other.architectures {
            if !self.architectures.contains(&architecture) {
                self.architectures.push(architecture);
            }
        }
        self
    }
}

/// Allows what any node's profile allows. It is never cut: a name for every number takes under 32 KiB.
#[derive(Default)]
pub(super) struct Union {
    policy: Option<Policy>,
    warning: Option<String>,
}

impl Merger for Union {
    fn add(&mut self, output: &str) {
        match serde_json::from_str::<Policy>(output) {
            Ok(policy) => self.policy = self.policy.take().into_iter().chain([policy]).reduce(Policy::unite),
            Err(error) => self.warning = Some(format!("The profile is partial: a node's could not be read ({error})")),
        }
    }

    fn finish(self: Box<Self>, _: usize) -> Merged {
        let output: String = self.policy.as_ref().map(Policy::to_json).unwrap_or_default();
        Merged { output, omitted: 0, warnings: self.warning.into_iter().collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::{Merge, Merged};
    use crate::parameters::Params;

    fn policy(names: &[&str]) -> Policy {
        Policy::allowing(names.iter().map(|&name| name.into()).collect(), &["SCMP_ARCH_X86_64"])
    }

    #[test]
    fn nodes_of_two_architectures_unite_whatever_the_budget() {
        let other = Policy { architectures: vec!["SCMP_ARCH_RISCV64".into()], ..policy(&["write", "close"]) };
        let merged = Merge::SeccompProfile.all(
            &[&policy(&["read", "write"]).to_json(), "", &other.to_json()],
            &Params::default(),
            10,
        );
        let mut expected = policy(&["close", "read", "write"]);
        expected.architectures.push("SCMP_ARCH_RISCV64".into());
        assert_eq!(merged, Merged { output: expected.to_json(), ..Merged::default() });
    }

    #[test]
    fn no_profile_is_made_up_and_an_unreadable_one_is_named() {
        assert_eq!(Merge::SeccompProfile.all(&["", ""], &Params::default(), 10), Merged::default());
        let merged = Merge::SeccompProfile.all(&["{", &policy(&["read"]).to_json()], &Params::default(), 10);
        assert_eq!(merged.output, policy(&["read"]).to_json());
        assert!(merged.warnings[0].starts_with("The profile is partial"));
    }

    #[test]
    fn a_manifest_keeps_names_that_look_like_other_values_as_text() {
        let container = Container { name: "123".into(), ..Container::default() };
        let text = policy(&["read"]).to_manifest(&container).unwrap();
        let manifest: serde_json::Value = serde_saphyr::from_str(text.strip_suffix("\n---").unwrap()).unwrap();
        assert_eq!(manifest["metadata"]["annotations"]["seccomp.gadget.kinvolk.io/container"], "123");
        assert_eq!(manifest["spec"], policy(&["read"]).to_value());
    }
}
