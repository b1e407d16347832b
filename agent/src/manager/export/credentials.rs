//! An Exporter's Secret: its headers, and its certificates.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail, ensure};
use http::{HeaderMap, HeaderName, HeaderValue};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio::runtime::Handle;
use tracelet_core::apiserver::{Failure, timed};

const AUTHORITY: &str = "ca.crt";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
const MAX_HEADERS: usize = 32;

/// Reads the Secrets of the agents' namespace.
#[derive(Clone)]
pub struct Secrets {
    api: Api<Secret>,
    /// Where the client's connections live.
    runtime: Handle,
}

/// A Secret's data.
#[derive(Clone, Default, PartialEq)]
pub struct Credentials(pub BTreeMap<String, Vec<u8>>);

impl Secrets {
    pub fn new(client: Client, namespace: &str) -> Self {
        Self { api: Api::namespaced(client, namespace), runtime: Handle::current() }
    }

    pub async fn read(&self, name: &str) -> Result<Credentials, Failure> {
        let (api, name): (Api<Secret>, String) = (self.api.clone(), name.into());
        let answer = self.runtime.spawn(async move { timed(api.get(&name)).await }).await;
        let secret: Secret = answer.map_err(|error| Failure::Unavailable(error.to_string()))??;
        Ok(Credentials(secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect()))
    }
}

impl Credentials {
    /// An error never quotes a value.
    pub fn headers(&self) -> anyhow::Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        for (key, value) in self.0.iter().filter(|(key, _)| ![AUTHORITY, CERTIFICATE, KEY].contains(&key.as_str())) {
            ensure!(headers.len() < MAX_HEADERS, "it has over {MAX_HEADERS} headers");
            // A value that was saved by an editor or by `echo` ends with a newline.
            let header = HeaderName::try_from(key).ok().zip(HeaderValue::from_bytes(value.trim_ascii()).ok());
            let (name, mut value) =
                header.ok_or_else(|| anyhow!("{key:?} is not a header with a value on one line"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }

    /// It trusts `ca.crt` alone, or else the public authorities.
    pub fn tls(&self) -> anyhow::Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        match self.certificates(AUTHORITY)? {
            Some(own) => own.into_iter().try_for_each(|certificate| roots.add(certificate)).context(AUTHORITY)?,
            None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
        }
        #[expect(deprecated, reason = "it is the provider that the Kubernetes client has already")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        Ok(match (self.certificates(CERTIFICATE)?, self.0.get(KEY)) {
            (Some(chain), Some(key)) => {
                let key =
                    PrivateKeyDer::from_pem_slice(key).ok().with_context(|| format!("{KEY} holds no key in PEM"))?;
                builder.with_client_auth_cert(chain, key).context(KEY)?
            }
            (None, None) => builder.with_no_client_auth(),
            _ => bail!("it has only one of {CERTIFICATE} and {KEY}"),
        })
    }

    fn certificates(&self, key: &str) -> anyhow::Result<Option<Vec<CertificateDer<'static>>>> {
        let read = |pem: &Vec<u8>| {
            let all = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
            all.filter(|all| !all.is_empty()).with_context(|| format!("{key} holds no certificate in PEM"))
        };
        self.0.get(key).map(read).transpose()
    }
}
