//! `deploy` and `undeploy`.

mod deploy;
mod manifest;
mod undeploy;

use std::time::Duration;

use anyhow::ensure;
pub use deploy::{Deploy, deploy};
use kube::ResourceExt as _;
use manifest::{DAEMON_SET, DEFINITION, Object};
pub use undeploy::{Undeploy, undeploy};

use super::agents::PROGRAM;
use super::cluster::Cluster;

const POLL: Duration = Duration::from_secs(1);
/// On a namespace that `deploy` created, and that `undeploy` may therefore delete.
const CREATED_BY: &str = "app.kubernetes.io/created-by";

/// Inspektor Gadget's DaemonSet has the same name, and Helm keeps its own record of what it installed.
async fn refuse_foreign(objects: &[Object], cluster: &Cluster, helm_command: &str) -> anyhow::Result<()> {
    for object in objects.iter().filter(|object| object.is(DAEMON_SET) || object.is(DEFINITION)) {
        let Some(found) = cluster.ask(object.api(&cluster.client).get_opt(&object.name())).await? else { continue };
        let command = &found.data["spec"]["template"]["spec"]["containers"][0]["command"][0];
        ensure!(
            object.is(DEFINITION) || command == PROGRAM,
            "{object} in namespace {} is not Tracelet's; if it is Inspektor Gadget's, choose another --agent-namespace",
            cluster.agent_namespace
        );
        let is_helms = found.labels().get("app.kubernetes.io/managed-by").is_some_and(|manager| manager == "Helm");
        ensure!(!is_helms, "{object} was installed with Helm; use `helm {helm_command}`");
    }
    Ok(())
}

/// Agents in another namespace would share the CRDs and roles that this command changes.
async fn refuse_installed_elsewhere(objects: &[Object], cluster: &Cluster) -> anyhow::Result<()> {
    let Some(binding) = objects.iter().find(|object| object.is("ClusterRoleBinding")) else { return Ok(()) };
    let found = cluster.ask(binding.api(&cluster.client).get_opt(&binding.name())).await?;
    let namespace = found.as_ref().and_then(|found| found.data["subjects"][0]["namespace"].as_str());
    let namespace = namespace.unwrap_or(&cluster.agent_namespace);
    ensure!(
        namespace == cluster.agent_namespace,
        "Tracelet is installed in {namespace}; add --agent-namespace {namespace}"
    );
    Ok(())
}
