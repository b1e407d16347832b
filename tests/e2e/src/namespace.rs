use serde_json::json;

use crate::api::{self, Temporary};
use crate::{PodBuilder, TEMPORARY_LABEL, unique};

/// A namespace that is deleted, with all in it, when dropped.
pub struct Namespace {
    pub name: String,
    _object: Temporary,
}

impl Namespace {
    /// Creates a namespace whose name begins with `prefix`.
    pub fn new(prefix: &str) -> Self {
        let name = unique(prefix);
        let object = json!({"metadata": {"name": name, "labels": {TEMPORARY_LABEL: "true"}}});
        let namespace = Self { _object: api::temporary("/api/v1/namespaces", &object), name };
        add_service_account(&namespace.name, "default");
        namespace
    }

    pub fn pod(&self, name: &str) -> PodBuilder {
        PodBuilder::new(&self.name, name)
    }

    /// Creates a ServiceAccount bound to a ClusterRole within this namespace, and returns its token.
    pub fn token_with_role(&self, cluster_role: &str) -> String {
        let (namespace, account) = (&self.name, unique("account"));
        add_service_account(namespace, &account);
        let binding = json!({
            "metadata": {"name": account},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": cluster_role},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
        });
        api::create(&format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings"), &binding);
        let request = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        api::create(&request, &json!({"spec": {}}))["status"]["token"].as_str().unwrap().to_owned()
    }
}

/// Pods are refused until `default` exists, and the controller that adds it may lag.
pub fn add_service_account(namespace: &str, name: &str) {
    api::ensure(&format!("/api/v1/namespaces/{namespace}/serviceaccounts"), &json!({"metadata": {"name": name}}));
}
