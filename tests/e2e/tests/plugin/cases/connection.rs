//! Proxies and credentials. Each test holds the plugin to what kubectl does with the same settings.

use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{fs, io, thread};

use tracelet_e2e::*;

/// No resolver knows it, so only the proxy leads there.
const SERVER_NAME: &str = "api.invalid";

/// A server on loopback that keeps the head of each request.
struct Server {
    address: String,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn start(answer: impl Fn(&str, BufReader<TcpStream>) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap().to_string(), heads: Arc::default() };
        let (heads, answer) = (Arc::clone(&server.heads), Arc::new(answer));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (mut client, mut head) = (BufReader::new(client), String::new());
                while client.read_line(&mut head).is_ok_and(|read| read > 2) {}
                heads.lock().unwrap().push(head.clone());
                let answer = Arc::clone(&answer);
                thread::spawn(move || answer(&head, client));
            }
        });
        server
    }

    /// Joins every client to the test cluster's API server, whichever host it asks for.
    fn proxy() -> Self {
        let target = own_kubeconfig()["clusters"][0]["cluster"]["server"].as_str().unwrap().replace("https://", "");
        Self::start(move |_, mut client| {
            let mut server = TcpStream::connect(&target)?;
            let (mut to_client, mut from_server) = (client.get_ref().try_clone()?, server.try_clone()?);
            to_client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            thread::spawn(move || io::copy(&mut from_server, &mut to_client).and(to_client.shutdown(Shutdown::Both)));
            io::copy(&mut client, &mut server).and(server.shutdown(Shutdown::Both))
        })
    }

    fn take_heads(&self) -> Vec<String> {
        std::mem::take(&mut self.heads.lock().unwrap())
    }
}

fn own_kubeconfig() -> Value {
    serde_json::from_str(&kubectl(&["config", "view", "--raw", "-o=json"])).unwrap()
}

fn write_kubeconfig(folder: &Path, cluster: Value, user: Option<Value>) {
    let mut config = own_kubeconfig();
    merge(&mut config["clusters"][0]["cluster"], cluster);
    config["users"][0]["user"] = user.unwrap_or_else(|| config["users"][0]["user"].clone());
    fs::write(folder.join("config"), config.to_string()).unwrap();
}

fn succeed(folder: &Path, variables: &[(&str, &str)], words: &str) -> String {
    let mut command = Command::new("kubectl");
    for name in ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"] {
        command.env_remove(name);
    }
    run(command.args(words.split(' ')).env("KUBECONFIG", folder.join("config")).envs(variables.iter().copied()))
}

#[test]
fn a_proxy_is_used_exactly_when_kubectl_uses_it() {
    let (folder, proxy) = (tempfile::tempdir().unwrap(), Server::proxy());
    let (url, with_password) = (format!("http://{}", proxy.address), format!("http://me:p%40ss@{}", proxy.address));
    let by_name = json!({"server": format!("https://{SERVER_NAME}"), "tls-server-name": "127.0.0.1"});
    for (cluster, variables, expected) in [
        (by_name.clone(), vec![("HTTPS_PROXY", &*url), ("NO_PROXY", "other.invalid, <local>,")], Some(SERVER_NAME)),
        (by_name.clone(), vec![("https_proxy", &*proxy.address)], Some(SERVER_NAME)),
        (by_name.clone(), vec![("HTTPS_PROXY", &*with_password)], Some("Basic bWU6cEBzcw==")),
        (json!({"proxy-url": url}), vec![("NO_PROXY", "*")], Some("CONNECT 127.0.0.1")),
        (json!({}), vec![("HTTPS_PROXY", &*url), ("NO_PROXY", "127.0.0.1")], None),
        (json!({}), vec![("HTTPS_PROXY", &*url)], None),
    ] {
        write_kubeconfig(folder.path(), cluster, None);
        for words in ["get --raw=/version", "tracelet list"] {
            succeed(folder.path(), &variables, words);
            let heads = proxy.take_heads();
            let is_right = expected.map_or(heads.is_empty(), |text| heads.iter().any(|head| head.contains(text)));
            assert!(is_right, "kubectl {words} with {variables:?}: {heads:?}");
        }
    }

    // Streams and `doctor` go through exec, on a connection that is upgraded.
    write_kubeconfig(folder.path(), by_name, None);
    let words = format!("tracelet doctor process-collector --node {}", any_node().name);
    assert!(succeed(folder.path(), &[("HTTPS_PROXY", &url)], &words).contains("1 of 1 load"));
}

#[test]
fn a_credential_plugin_is_run_with_the_users_environment() {
    let folder = tempfile::tempdir().unwrap();
    let status = json!({"token": own_kubeconfig()["users"][0]["user"]["token"]});
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string();
    let exec = json!({
        "apiVersion": version, "interactiveMode": "IfAvailable", "command": "sh",
        "args": ["-c", r#"[ "$NO_PROXY" = kept.invalid ] && echo "$CREDENTIAL""#],
        "env": [{"name": "CREDENTIAL", "value": credential}],
    });
    write_kubeconfig(folder.path(), json!({}), Some(json!({"exec": exec})));
    for words in ["get traces", "tracelet list"] {
        succeed(folder.path(), &[("NO_PROXY", "kept.invalid")], words);
    }
}

/// A ServiceAccount's token stands in for the provider's: it is a JWT that the API server accepts.
#[test]
fn an_expired_oidc_token_is_renewed_once_and_the_kubeconfig_keeps_the_new_refresh_token() {
    const EXPIRED: &str = "e30.eyJleHAiOjF9.e30";
    let token = kubectl(&["create", "token", "gadget", "--namespace", ADMIN_NAMESPACE]).trim().to_owned();
    let provider = Server::start(move |head, mut client| {
        let header = |name: &str| head.lines().find_map(|line| line.strip_prefix(name)).unwrap_or("0");
        client.read_exact(&mut vec![0; header("Content-Length: ").parse().unwrap()])?;
        let body = json!({
            "token_endpoint": format!("http://{}/token", header("Host: ")),
            "access_token": "unused", "token_type": "Bearer", "id_token": token, "refresh_token": "rotated",
        });
        write!(client.get_mut(), "HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{body}")
    });
    let settings = json!({
        "idp-issuer-url": format!("http://{}", provider.address), "client-id": "public",
        "id-token": EXPIRED, "refresh-token": "first",
    });
    let folder = tempfile::tempdir().unwrap();
    write_kubeconfig(folder.path(), json!({}), Some(json!({"auth-provider": {"name": "oidc", "config": settings}})));

    for renewals in [1, 0] {
        succeed(folder.path(), &[], "tracelet list");
        assert_eq!(provider.take_heads().iter().filter(|head| head.starts_with("POST /token")).count(), renewals);
    }
    assert!(fs::read_to_string(folder.path().join("config")).unwrap().contains("refresh-token: rotated"));
}
