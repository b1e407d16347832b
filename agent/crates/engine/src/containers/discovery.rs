//! The kinds that the API server serves. It is asked again whenever a name is not found, so a CRD
//! installed later needs no restart.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::Client;
use kube::api::{ApiResource, GroupVersionKind};
use kube::core::discovery::v2::APIGroupDiscovery;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

/// A mistyped kind must not turn every reconcile into a discovery.
const SHORTEST_REFRESH: Duration = Duration::from_secs(1);
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(20);
const GROUP_TIMEOUT: Duration = Duration::from_secs(5);

/// A kind in its preferred version. Never a subresource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kind {
    /// Its group, version, kind and plural.
    pub resource: ApiResource,
    /// Whether its objects belong to namespaces.
    pub namespaced: bool,
    /// The abbreviations that kubectl takes, such as `deploy`.
    pub short_names: Vec<String>,
    /// It can be both listed and watched.
    pub watchable: bool,
}

impl Kind {
    /// Takes the kind, plural or short name in any letter case, with or without `.group`.
    pub fn is_called(&self, text: &str) -> bool {
        let ApiResource { group, kind, plural, .. } = &self.resource;
        let (name, in_group) = text.trim().split_once('.').unwrap_or((text.trim(), group));
        let mut names = [kind, plural].into_iter().chain(&self.short_names);
        in_group.eq_ignore_ascii_case(group) && names.any(|known| known.eq_ignore_ascii_case(name))
    }
}

/// The kinds that the API server served at one moment.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// In the server's order of priority.
    pub kinds: Vec<Kind>,
    /// Groups that did not answer. Their kinds may be missing.
    pub failed_groups: Vec<String>,
}

impl Catalog {
    fn named(&self, text: &str) -> Option<&Kind> {
        let by_kind = self.kinds.iter().find(|kind| kind.resource.kind.eq_ignore_ascii_case(text.trim()));
        by_kind.or_else(|| self.kinds.iter().find(|kind| kind.is_called(text)))
    }

    /// Versions come in order of preference, so the first of each resource stays.
    fn add(
        &mut self,
        gvk: &GroupVersionKind,
        plural: &str,
        namespaced: bool,
        short_names: Vec<String>,
        verbs: &[String],
    ) {
        let known = |kind: &Kind| kind.resource.group == gvk.group && kind.resource.plural == plural;
        if plural.contains('/') || gvk.kind.is_empty() || self.kinds.iter().any(known) {
            return;
        }
        self.kinds.push(Kind {
            resource: ApiResource::from_gvk_with_plural(gvk, plural),
            namespaced,
            short_names,
            watchable: ["list", "watch"].iter().all(|needed| verbs.iter().any(|verb| verb == needed)),
        });
    }

    fn add_group(&mut self, group: APIGroupDiscovery) {
        let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
        for version in group.versions {
            if version.freshness.as_deref() == Some("Stale") {
                self.failed_groups.push(name.clone());
            }
            for resource in version.resources {
                let kind = resource.response_kind.and_then(|gvk| gvk.kind).unwrap_or_default();
                self.add(
                    &GroupVersionKind::gvk(&name, version.version.as_deref().unwrap_or_default(), &kind),
                    resource.resource.as_deref().unwrap_or_default(),
                    resource.scope.as_deref() == Some("Namespaced"),
                    resource.short_names,
                    &resource.verbs,
                );
            }
        }
    }
}

/// A cache of API discovery, shared by its clones.
#[derive(Clone)]
pub struct Discovery {
    client: Client,
    latest: Arc<parking_lot::Mutex<Arc<Catalog>>>,
    /// When the last successful discovery began. Held while one is under way.
    refreshed: Arc<Mutex<Option<Instant>>>,
}

impl Discovery {
    /// Makes no request until the first question.
    pub fn new(client: Client) -> Self {
        Self { client, latest: Arc::default(), refreshed: Arc::default() }
    }

    /// The kind as owner references spell it, from any name that `kubectl get` would take.
    pub async fn resolve_kind(&self, text: &str) -> Result<String, String> {
        match self.find(|catalog| catalog.named(text)).await {
            Ok(Some(kind)) => Ok(kind.resource.kind),
            Ok(None) => Err(format!("the cluster has no kind {text:?}")),
            Err(error) => Err(format!("cannot look up the kind {text:?}: {error}")),
        }
    }

    /// The kind that an owner reference means. Its version may no longer be served.
    pub async fn locate(&self, api_version: &str, kind: &str) -> kube::Result<Option<Kind>> {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let is_meant = |known: &&Kind| known.resource.group == group && known.resource.kind == kind;
        self.find(|catalog| catalog.kinds.iter().find(is_meant)).await
    }

    async fn find(&self, search: impl Fn(&Catalog) -> Option<&Kind>) -> kube::Result<Option<Kind>> {
        let cached = search(&self.latest.lock()).cloned();
        match cached {
            Some(kind) => Ok(Some(kind)),
            None => Ok(search(&*self.refresh().await?).cloned()),
        }
    }

    /// The catalog as of now. Callers that arrive together share one discovery.
    pub async fn refresh(&self) -> kube::Result<Arc<Catalog>> {
        let asked = Instant::now();
        let mut refreshed = self.refreshed.lock().await;
        if refreshed.is_none_or(|began| began < asked) {
            if let Some(began) = *refreshed {
                tokio::time::sleep_until(began + SHORTEST_REFRESH).await;
            }
            let began = Instant::now();
            let catalog = timeout(DISCOVERY_TIMEOUT, discover(&self.client))
                .await
                .map_err(|elapsed| kube::Error::Service(elapsed.into()))??;
            *self.latest.lock() = Arc::new(catalog);
            *refreshed = Some(began);
        }
        Ok(self.latest.lock().clone())
    }
}

async fn discover(client: &Client) -> kube::Result<Catalog> {
    let core = client.list_core_api_versions_aggregated().await?.items;
    if core.is_empty() {
        return discover_group_by_group(client).await;
    }
    let mut catalog = Catalog::default();
    for group in core.into_iter().chain(client.list_api_groups_aggregated().await?.items) {
        catalog.add_group(group);
    }
    Ok(catalog)
}

/// For servers without aggregated discovery.
async fn discover_group_by_group(client: &Client) -> kube::Result<Catalog> {
    let mut versions = vec![(String::new(), "v1".to_owned())];
    for mut group in client.list_api_groups().await?.groups {
        group.versions.sort_by_key(|version| Some(version) != group.preferred_version.as_ref());
        versions.extend(group.versions.into_iter().map(|version| (group.name.clone(), version.version)));
    }
    let ask = |(group, version): (String, String)| async move {
        let answer = if group.is_empty() {
            timeout(GROUP_TIMEOUT, client.list_core_api_resources(&version)).await
        } else {
            timeout(GROUP_TIMEOUT, client.list_api_group_resources(&format!("{group}/{version}"))).await
        };
        (group, version, answer)
    };
    let mut answers = futures::stream::iter(versions).map(ask).buffered(8);
    let mut catalog = Catalog::default();
    while let Some((group, version, answer)) = answers.next().await {
        let Ok(Ok(list)) = answer else {
            catalog.failed_groups.push(group);
            continue;
        };
        for resource in list.resources {
            catalog.add(
                &GroupVersionKind::gvk(&group, &version, &resource.kind),
                &resource.name,
                resource.namespaced,
                resource.short_names.unwrap_or_default(),
                &resource.verbs,
            );
        }
    }
    Ok(catalog)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// An old server, one of whose groups is down.
    fn server() -> Client {
        let resource = |name: &str, kind: &str, short: &str| {
            json!({"name": name, "singularName": "", "kind": kind, "namespaced": true,
                "shortNames": [short], "verbs": ["list", "watch"]})
        };
        let version = |version: &str| json!({"groupVersion": "", "version": version});
        let answer = move |request: http::Request<kube::client::Body>| {
            let (code, body) = match request.uri().path() {
                "/api" => (200, json!({"versions": ["v1"]})),
                "/apis" => (
                    200,
                    json!({"groups": [
                        {"name": "metrics.test", "versions": [version("v1")]},
                        {"name": "apps", "versions": [version("v1beta1"), version("v1")], "preferredVersion": version("v1")},
                    ]}),
                ),
                "/api/v1" => (200, json!({"groupVersion": "v1", "resources": [resource("pods", "Pod", "po")]})),
                "/apis/apps/v1" | "/apis/apps/v1beta1" => (
                    200,
                    json!({"groupVersion": "", "resources": [
                        resource("deployments", "Deployment", "deploy"), resource("deployments/scale", "Scale", ""),
                    ]}),
                ),
                _ => (500, json!({})),
            };
            let body = kube::client::Body::from(body.to_string().into_bytes());
            std::future::ready(http::Response::builder().status(code).body(body))
        };
        Client::new(tower::service_fn(answer), "default")
    }

    #[tokio::test]
    async fn a_kind_is_found_by_any_of_its_names() {
        let discovery = Discovery::new(server());
        for text in ["Deployment", "DEPLOYMENT", " deployments ", "deploy", "deployments.apps"] {
            assert_eq!(discovery.resolve_kind(text).await.as_deref(), Ok("Deployment"), "{text}");
        }
        let refusal = discovery.resolve_kind("deployments.batch").await.unwrap_err();
        assert_eq!(refusal, r#"the cluster has no kind "deployments.batch""#);
    }

    #[tokio::test]
    async fn each_kind_is_listed_once_although_a_group_fails() {
        let catalog = Discovery::new(server()).refresh().await.unwrap();
        let kinds: Vec<_> =
            catalog.kinds.iter().map(|kind| (&*kind.resource.api_version, &*kind.resource.kind)).collect();
        assert_eq!(kinds, [("v1", "Pod"), ("apps/v1", "Deployment")]);
        assert_eq!(catalog.failed_groups, ["metrics.test"]);
    }
}
