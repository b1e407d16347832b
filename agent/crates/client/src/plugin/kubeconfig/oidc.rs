//! The `oidc` auth provider, whose tokens kubectl is left to renew.
//!
//! A provider may accept a refresh token only once. Renewing here without rewriting the kubeconfig, as the `kube`
//! crate would, then logs the user out. So this program acts as its own credential plugin, and runs kubectl.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context as _, ensure};
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, ExecConfig};
use serde_json::{Value, json};

use crate::render;

/// The hidden command that runs [`print_credential`].
pub const COMMAND: &str = "oidc-token";
const API_VERSION: &str = "client.authentication.k8s.io/v1";
/// kubectl renews a token that has less than this left.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);

pub(super) fn delegate(user: &mut AuthInfo, path: Option<&Path>, context: Option<&str>) -> anyhow::Result<()> {
    if user.auth_provider.take_if(|provider| provider.name == "oidc").is_some() {
        user.exec = Some(ExecConfig {
            api_version: Some(API_VERSION.into()),
            command: Some(std::env::current_exe()?.to_string_lossy().into()),
            args: Some([COMMAND.into()].into_iter().chain(flags(path, context)).collect()),
            ..ExecConfig::default()
        });
    }
    Ok(())
}

/// Prints an ExecCredential with the kubeconfig's token, renewed if need be.
pub fn print_credential(path: Option<&Path>, context: Option<&str>) -> anyhow::Result<()> {
    let is_fresh = |token: &String| expiry(token).is_some_and(|end| end > Timestamp::now() + MARGIN);
    let token: String = match stored_token(path, context)?.filter(is_fresh) {
        Some(token) => token,
        None => {
            let mut kubectl = Command::new("kubectl");
            kubectl.args(["get", "--raw=/version"]).args(flags(path, context)).stdout(Stdio::null());
            ensure!(
                kubectl.status().context("cannot run kubectl")?.success(),
                "kubectl could not renew the OIDC token"
            );
            stored_token(path, context)?.context("the kubeconfig has no id-token")?
        }
    };
    let status: Value = json!({"expirationTimestamp": expiry(&token).map(|end| end.to_string()), "token": token});
    render::print(&json!({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status}).to_string())
}

/// The same for kubectl and this program.
fn flags(path: Option<&Path>, context: Option<&str>) -> impl Iterator<Item = String> {
    let path: Option<String> = path.map(|path| format!("--kubeconfig={}", path.display()));
    path.into_iter().chain(context.map(|name| format!("--context={name}")))
}

fn stored_token(path: Option<&Path>, context: Option<&str>) -> anyhow::Result<Option<String>> {
    let file = super::read(path)?;
    let token = || {
        let user: &String = super::chosen_context(&file, context)?.user.as_ref()?;
        let user: &AuthInfo = file.auth_infos.iter().find(|one| one.name == *user)?.auth_info.as_ref()?;
        user.auth_provider.as_ref()?.config.get("id-token").cloned()
    };
    Ok(token())
}

fn expiry(token: &str) -> Option<Timestamp> {
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
    Timestamp::from_second(claims["exp"].as_f64()? as i64).ok()
}
