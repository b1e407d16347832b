//! Reads the kubeconfig as kubectl does, where the `kube` crate alone would differ.

pub mod oidc;
mod proxy;

use std::ffi::OsString;
use std::path::Path;

use kube::Config;
use kube::config::{Context, KubeConfigOptions, Kubeconfig, KubeconfigError};

pub async fn load(path: Option<&Path>, context: Option<&str>) -> anyhow::Result<Config> {
    let loaded = match read(path) {
        Ok(file) => configure(file, context).await,
        Err(error) => Err(error),
    };
    let (mut config, own_proxy): (Config, Option<String>) = match loaded {
        // In a pod without a kubeconfig.
        Err(error) if path.is_none() && context.is_none() => (Config::incluster().or(Err(error))?, None),
        other => other?,
    };
    let variable = |name: &str| std::env::var(name).ok();
    config.proxy_url = proxy::choose(own_proxy.as_deref(), &config.cluster_url, variable)?;
    oidc::delegate(&mut config.auth_info, path, context)?;
    Ok(config)
}

fn read(path: Option<&Path>) -> Result<Kubeconfig, KubeconfigError> {
    path.map_or_else(Kubeconfig::read, Kubeconfig::read_from)
}

/// Also gives the cluster's `proxy-url`.
async fn configure(file: Kubeconfig, context: Option<&str>) -> Result<(Config, Option<String>), KubeconfigError> {
    let own_proxy: Option<String> = own_proxy(&file, context);
    let options = KubeConfigOptions { context: context.map(String::from), ..KubeConfigOptions::default() };
    // `kube` refuses lists that kubectl takes, such as one that ends in a comma. Credential plugins need them again.
    let exceptions: Vec<(&str, OsString)> =
        proxy::EXCEPTIONS.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))).collect();
    // SAFETY: the plugin connects before it has another thread.
    exceptions.iter().for_each(|(name, _)| unsafe { std::env::remove_var(name) });
    let config = Config::from_custom_kubeconfig(file, &options).await;
    // SAFETY: as above.
    exceptions.iter().for_each(|(name, value)| unsafe { std::env::set_var(name, value) });
    Ok((config?, own_proxy))
}

fn chosen_context<'a>(file: &'a Kubeconfig, name: Option<&str>) -> Option<&'a Context> {
    let name: &str = name.or(file.current_context.as_deref())?;
    file.contexts.iter().find(|one| one.name == name)?.context.as_ref()
}

fn own_proxy(file: &Kubeconfig, context: Option<&str>) -> Option<String> {
    let cluster: &String = &chosen_context(file, context)?.cluster;
    file.clusters.iter().find(|one| one.name == *cluster)?.cluster.as_ref()?.proxy_url.clone()
}
