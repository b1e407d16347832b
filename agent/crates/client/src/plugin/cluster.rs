//! The connection to the cluster, chosen as kubectl chooses it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::{Api, Client, Config};
use tracelet_core::api::{Stored, Trace};
use tracelet_core::units::{format_duration, parse_duration};

use super::kubeconfig;
use crate::Exit;

pub const DEFAULT_AGENT_NAMESPACE: &str = "gadget";
pub const FIELD_MANAGER: &str = "kubectl-tracelet";

#[derive(Debug, thiserror::Error)]
#[error("Tracelet is not installed in this cluster; run `kubectl tracelet deploy`")]
pub struct NotInstalled;

// The flags that choose the cluster and the namespace.
#[expect(missing_docs, reason = "clap would show them in place of each command's own")]
#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long, global = true, value_parser = namespace)]
    namespace: Option<String>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Where the agents run
    #[arg(long, global = true, value_name = "NAMESPACE", env = "TRACELET_NAMESPACE")]
    #[arg(default_value = DEFAULT_AGENT_NAMESPACE, value_parser = namespace)]
    pub agent_namespace: String,
    /// How long to wait for each answer from the cluster
    #[arg(long, global = true, value_name = "DURATION", default_value = "3m", value_parser = parse_duration)]
    timeout: Duration,
}

impl Connection {
    /// Prints the kubeconfig's OIDC token as an ExecCredential, after having kubectl renew it if need be.
    pub fn print_oidc_credential(&self) -> anyhow::Result<()> {
        kubeconfig::oidc::print_credential(self.kubeconfig.as_deref(), self.context.as_deref())
    }

    /// For the commands that install, where `-n` looks as if it chose the agents' namespace.
    pub fn refuse_namespace(&self) -> Result<(), Exit> {
        match &self.namespace {
            Some(other) if *other != self.agent_namespace => {
                Err(Exit::Usage(format!("-n is for Traces; for the agents, use --agent-namespace {other}")))
            }
            _ => Ok(()),
        }
    }
}

pub fn namespace(text: &str) -> Result<String, String> {
    name(text).ok().filter(|name| !name.contains('.')).ok_or_else(|| "expected one namespace's name".into())
}

/// A name goes into URLs and field selectors, where other characters would mean something.
pub fn name(text: &str) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    let is_valid = text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_allowed);
    is_valid.then(|| text.into()).ok_or_else(|| "expected a name of lower-case letters, digits, - and .".into())
}

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub namespace: String,
    pub agent_namespace: String,
    pub timeout: Duration,
    address: String,
}

impl Cluster {
    pub async fn connect(flags: &Connection) -> anyhow::Result<Self> {
        let config = kubeconfig::load(flags.kubeconfig.as_deref(), flags.context.as_deref()).await;
        let config: Config = config.context("cannot use the kubeconfig")?;
        Ok(Self {
            namespace: flags.namespace.clone().unwrap_or_else(|| config.default_namespace.clone()),
            agent_namespace: flags.agent_namespace.clone(),
            timeout: flags.timeout,
            address: config.cluster_url.to_string(),
            client: Client::try_from(config).context("cannot set up the Kubernetes client")?,
        })
    }

    pub fn traces(&self, namespace: &str) -> Api<Stored<Trace>> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// One request, within the time limit. The outer error is for no answer, the inner for a refusal.
    pub async fn answer<T>(&self, request: impl Future<Output = kube::Result<T>>) -> anyhow::Result<kube::Result<T>> {
        let unreached = || format!("cannot reach the API server at {}", self.address);
        match self.within(unreached, request).await? {
            Err(kube::Error::Service(cause)) => Err(anyhow!(cause).context(unreached())),
            answer => Ok(answer),
        }
    }

    pub async fn ask<T>(&self, request: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
        Ok(self.answer(request).await??)
    }

    /// A request for Traces, which without their CRD gets a bare "not found".
    pub async fn ask_traces<T>(&self, request: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
        match self.answer(request).await? {
            Err(kube::Error::Api(status)) if status.code == 404 && !status.message.contains("\" not found") => {
                Err(NotInstalled.into())
            }
            answer => Ok(answer?),
        }
    }

    pub async fn within<T>(&self, what: impl FnOnce() -> String, work: impl Future<Output = T>) -> anyhow::Result<T> {
        let outcome = tokio::time::timeout(self.timeout, work).await;
        outcome.map_err(|_| anyhow!("{} (waited {})", what(), format_duration(self.timeout)))
    }

    /// Whether the user may do this, by the API server's own account. `resource` may be `pods/exec`.
    pub async fn may(&self, verb: &str, group: &str, resource: &str, namespace: &str) -> anyhow::Result<bool> {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let [verb, group, resource, subresource, namespace] =
            [verb, group, resource, subresource, namespace].map(|text| Some(text.to_owned()));
        let attributes = ResourceAttributes { verb, group, resource, subresource, namespace, ..Default::default() };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
        let review = SelfSubjectAccessReview { spec, ..Default::default() };
        let answer = self.answer(Api::all(self.client.clone()).create(&Default::default(), &review)).await?;
        Ok(answer.is_ok_and(|review| review.status.is_some_and(|status| status.allowed)))
    }
}

pub fn is_not_found(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 404)
}
