//! Plain HTTPS calls to the API server, which cost far less than a kubectl process each.
//! The free functions act as the cluster's admin.

use std::sync::LazyLock;
use std::time::Duration;
use std::{fmt, fs};

use serde_json::{Value, json};
use ureq::http::Request;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::{cluster, eventually};

#[derive(Debug)]
pub struct Error {
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.code, self.message)
    }
}

pub struct Client {
    token: String,
}

pub fn admin() -> Client {
    Client::with_token(&cluster::get().token)
}

static CONNECTIONS: LazyLock<ureq::Agent> = LazyLock::new(|| {
    let authority = fs::read(cluster::get().folder.join("ca.pem")).unwrap();
    let roots = RootCerts::new_with_certs(&[Certificate::from_pem(&authority).unwrap()]);
    #[expect(deprecated, reason = "the other provider takes minutes to compile, and this only reaches loopback")]
    let provider = rustls::crypto::ring::default_provider();
    ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(provider.into()).root_certs(roots).build())
        .proxy(None)
        .http_status_as_error(false)
        .max_idle_connections(16)
        .max_idle_connections_per_host(16)
        .timeout_global(Some(Duration::from_secs(90)))
        .build()
        .into()
});

impl Client {
    pub fn with_token(token: &str) -> Self {
        Self { token: token.into() }
    }

    /// A `PATCH` is a merge patch.
    pub fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value, Error> {
        let text = self.send_for_text(method, path, body)?;
        Ok(serde_json::from_str(&text).unwrap_or_else(|error| panic!("{path}: {error}: {text}")))
    }

    pub fn send_for_text(&self, method: &str, path: &str, body: Option<&Value>) -> Result<String, Error> {
        let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder()
            .method(method)
            .uri(format!("https://127.0.0.1:{}{path}", cluster::get().port))
            .header("Authorization", format!("Bearer {}", self.token))
            .header("Content-Type", kind)
            .body(body.map(Value::to_string).unwrap_or_default())
            .unwrap();
        let unanswered = |error: ureq::Error| Error { code: 0, message: error.to_string() };
        let mut response = CONNECTIONS.run(request).map_err(unanswered)?;
        let bytes = response.body_mut().with_config().read_to_vec().map_err(unanswered)?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        if response.status().is_success() {
            Ok(text)
        } else {
            Err(Error { code: response.status().as_u16(), message: text })
        }
    }
}

pub const CUSTOM_GADGETS: &str = "/apis/gadget.kinvolk.io/v1alpha1/customgadgets";
pub const EXPORTERS: &str = "/apis/gadget.kinvolk.io/v1alpha1/exporters";

/// The path of a namespace's Traces.
pub fn traces(namespace: &str) -> String {
    format!("/apis/gadget.kinvolk.io/v1alpha1/namespaces/{namespace}/traces")
}

/// The path of a namespace's pods.
pub fn pods(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods")
}

#[track_caller]
fn must(method: &str, path: &str, body: Option<&Value>) -> Value {
    match admin().send(method, path, body) {
        Ok(answer) => answer,
        Err(error) => panic!("{method} {path}: {error}"),
    }
}

#[track_caller]
pub fn get(path: &str) -> Value {
    must("GET", path, None)
}

/// The object, or `None` if it does not exist.
#[track_caller]
pub fn find(path: &str) -> Option<Value> {
    match admin().send("GET", path, None) {
        Ok(object) => Some(object),
        Err(Error { code: 404, .. }) => None,
        Err(error) => panic!("GET {path}: {error}"),
    }
}

/// The items of a collection. `path` may end in a query.
#[track_caller]
pub fn list(path: &str) -> Vec<Value> {
    get(path)["items"].as_array().cloned().unwrap_or_default()
}

#[track_caller]
pub fn create(collection: &str, object: &Value) -> Value {
    cluster::sweep();
    must("POST", collection, Some(object))
}

/// Creates the object unless one of its name exists.
#[track_caller]
pub fn ensure(collection: &str, object: &Value) {
    cluster::sweep();
    match admin().send("POST", collection, Some(object)) {
        Ok(_) | Err(Error { code: 409, .. }) => {}
        Err(error) => panic!("POST {collection}: {error}"),
    }
}

#[track_caller]
pub fn patch(path: &str, merge_patch: &Value) -> Value {
    must("PATCH", path, Some(merge_patch))
}

/// Deletes the object, and waits until it is gone.
#[track_caller]
pub fn delete(path: &str) {
    match admin().send("DELETE", path, None) {
        Ok(_) | Err(Error { code: 404, .. }) => wait_until_gone(path),
        Err(error) => panic!("DELETE {path}: {error}"),
    }
}

#[track_caller]
pub fn wait_until_gone(path: &str) {
    eventually(&format!("{path} to go"), || find(path).map_or(Ok(()), |object| Err(object["metadata"].to_string())));
}

/// Waits until the object exists and `wanted` holds for it, and returns it.
#[track_caller]
pub fn wait_for(path: &str, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
    eventually(&format!("{what} on {path}"), || {
        let object = admin().send("GET", path, None).map_err(|error| error.to_string())?;
        if wanted(&object) { Ok(object) } else { Err(crate::values::abridged(&object["status"])) }
    })
}

/// Deletes the object at this path when dropped, without waiting.
pub struct Temporary(pub String);

/// Creates an object that lasts as long as the returned handle.
#[track_caller]
pub fn temporary(collection: &str, object: &Value) -> Temporary {
    let created = create(collection, object);
    Temporary(format!("{collection}/{}", created["metadata"]["name"].as_str().unwrap()))
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = admin().send("DELETE", &self.0, Some(&json!({"propagationPolicy": "Background"})));
    }
}
