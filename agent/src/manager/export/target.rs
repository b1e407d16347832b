//! An Exporter's spec once it has been checked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use http::Uri;
use tracelet_core::api::{ExporterSpec, OtlpSpec};
use tracelet_core::messages::{at_most, quoted, refuse_unknown};

const DEFAULT_SERIES: usize = 10_000;
const MOST_SERIES: usize = 100_000;
const MAX_NAMESPACES: usize = 1024;
const MAX_ENDPOINT_BYTES: usize = 2048;
const GRPC_PORT: u16 = 4317;

#[derive(Debug, PartialEq)]
pub struct Target {
    pub destination: Destination,
    pub max_series: usize,
}

#[derive(Debug, PartialEq)]
pub enum Destination {
    Otlp(Collector),
    Prometheus,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Collector {
    /// With a scheme, and without a slash or a signal's path at its end.
    pub endpoint: String,
    pub is_grpc: bool,
    pub secret: Option<String>,
}

/// One Exporter.
#[derive(Clone, PartialEq)]
pub struct Entry {
    pub target: Result<Arc<Target>, String>,
    tenants: BTreeSet<String>,
}

/// The cluster's Exporters, by name.
#[derive(Clone, Default, PartialEq)]
pub struct Targets(pub BTreeMap<String, Entry>);

impl Targets {
    /// Where a Trace's results go. `tenant` is its namespace, unless that is an admin namespace.
    pub fn route(&self, name: &str, tenant: Option<&str>, has_groups: bool) -> Result<Arc<Target>, String> {
        let entry: &Entry = self.0.get(name).ok_or_else(|| format!("There is no Exporter {name:?}"))?;
        if let Some(own) = tenant.filter(|own| !entry.tenants.contains(*own) && !entry.tenants.contains("*")) {
            return Err(format!("Exporter {name:?} does not have {own:?} among its spec.namespaces"));
        }
        match &entry.target {
            // The mistake may quote the endpoint, which is the admin's matter.
            Err(_) if tenant.is_some() => Err(format!("Exporter {name:?} is not valid")),
            Err(cause) => Err(format!("Exporter {name:?} is not valid: {cause}")),
            Ok(target) if target.destination == Destination::Prometheus && !has_groups => {
                Err(format!("Exporter {name:?} serves Prometheus, which needs the parameter by or histogram"))
            }
            Ok(target) => Ok(Arc::clone(target)),
        }
    }
}

impl Entry {
    pub fn of(spec: &ExporterSpec) -> Self {
        let tenants = spec.namespaces.iter().take(MAX_NAMESPACES).map(|name| name.trim().to_lowercase()).collect();
        Self { target: Target::of(spec).map(Arc::new), tenants }
    }
}

impl Target {
    fn of(spec: &ExporterSpec) -> Result<Self, String> {
        refuse_unknown("spec", &spec.unknown, &["otlp", "prometheus", "namespaces", "maxSeries"])?;
        at_most("namespaces", spec.namespaces.len(), MAX_NAMESPACES)?;
        let destination: Destination = match (&spec.otlp, &spec.prometheus) {
            (Some(otlp), None) => Destination::Otlp(Collector::of(otlp)?),
            (None, Some(prometheus)) => match prometheus.unknown.keys().next() {
                Some(key) => return Err(format!("spec.prometheus has no settings, but here is {}", quoted(key))),
                None => Destination::Prometheus,
            },
            _ => return Err("expected either spec.otlp, or `prometheus: {}`".into()),
        };
        let max_series: usize = spec.max_series.as_ref().map_or(Ok(DEFAULT_SERIES), |typed| {
            let count: Option<usize> = typed.0.trim().parse().ok().filter(|count| (1..=MOST_SERIES).contains(count));
            count.ok_or_else(|| format!("maxSeries {} is not a number from 1 to {MOST_SERIES}", quoted(&typed.0)))
        })?;
        Ok(Self { destination, max_series })
    }
}

impl Collector {
    fn of(spec: &OtlpSpec) -> Result<Self, String> {
        refuse_unknown("spec.otlp", &spec.unknown, &["endpoint", "protocol", "secret"])?;
        at_most("bytes in otlp.endpoint", spec.endpoint.len(), MAX_ENDPOINT_BYTES)?;
        if spec.endpoint.contains(['@', '?']) {
            return Err("otlp.endpoint cannot have a user or a query; put credentials in a Secret, as headers".into());
        }
        let no_url =
            || format!("otlp.endpoint {} is not a URL that begins with https:// or http://", quoted(&spec.endpoint));
        let url: Uri = spec.endpoint.trim().parse().map_err(|_| no_url())?;
        let scheme: String = url.scheme_str().unwrap_or_default().to_lowercase();
        let has_sound_port =
            |authority: &&http::uri::Authority| authority.port().is_some() || authority.as_str() == authority.host();
        let authority = url.authority().filter(|it| matches!(&*scheme, "http" | "https") && !it.host().is_empty());
        let authority: String = authority.filter(has_sound_port).ok_or_else(no_url)?.as_str().to_lowercase();
        let path: &str = url.path().trim_end_matches('/');
        let path: &str =
            ["/v1/logs", "/v1/metrics", "/v1/traces"].iter().find_map(|end| path.strip_suffix(end)).unwrap_or(path);
        let is_grpc: bool = match &*spec.protocol.trim().to_lowercase() {
            "" => url.port_u16() == Some(GRPC_PORT),
            "grpc" => true,
            "http" | "http/protobuf" => false,
            _ => return Err(format!("otlp.protocol {} is neither grpc nor http", quoted(&spec.protocol))),
        };
        if is_grpc && !path.is_empty() {
            return Err("otlp.endpoint has a path, which gRPC does not take; remove it, or set protocol: http".into());
        }
        let secret: &str = spec.secret.trim();
        if secret.len() > 253
            || !secret.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
        {
            return Err(format!("otlp.secret {} is not the name of a Secret in the agents' namespace", quoted(secret)));
        }
        Ok(Self {
            endpoint: format!("{scheme}://{authority}{path}"),
            is_grpc,
            secret: (!secret.is_empty()).then(|| secret.into()),
        })
    }
}
