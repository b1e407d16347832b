//! The agents' pods, and running commands in them.

use anyhow::{Context as _, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{AttachParams, AttachedProcess, ListParams};
use kube::{Api, ResourceExt as _};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt as _, AsyncWrite, BufReader};

use super::cluster::Cluster;

const LABEL: &str = "k8s-app=gadget";
const CONTAINER: &str = "gadget";
pub const PROGRAM: &str = "/bin/tracelet";
const BUFFER_BYTES: usize = 64 << 10;
/// Standard error is read last, so all of it must fit in its buffer.
const ERROR_BYTES: usize = 16 << 10;

fn pods(cluster: &Cluster) -> Api<Pod> {
    Api::namespaced(cluster.client.clone(), &cluster.agent_namespace)
}

pub async fn list(cluster: &Cluster, node: Option<&str>) -> anyhow::Result<Vec<Pod>> {
    let mut params = ListParams::default().labels(LABEL);
    params.field_selector = node.map(|node| format!("spec.nodeName={node}"));
    Ok(cluster.ask(pods(cluster).list(&params)).await?.items)
}

pub async fn outnumber(cluster: &Cluster, limit: u32) -> anyhow::Result<bool> {
    let params = ListParams::default().labels(LABEL).limit(limit + 1);
    Ok(cluster.ask(pods(cluster).list_metadata(&params)).await?.items.len() > limit as usize)
}

/// An exec over a WebSocket is a `get`, and newer API servers ask for `create` as well.
pub async fn may_exec(cluster: &Cluster) -> anyhow::Result<bool> {
    let may = |verb, resource| cluster.may(verb, "", resource, &cluster.agent_namespace);
    let allowed = futures::try_join!(may("list", "pods"), may("get", "pods/exec"), may("create", "pods/exec"))?;
    Ok(allowed == (true, true, true))
}

pub fn node_of(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default()
}

/// Why the agent is not ready, according to its last log line, the kubelet or the scheduler.
pub fn trouble(pod: &Pod) -> Option<String> {
    if pod.metadata.deletion_timestamp.is_some() {
        return Some("its pod is being deleted".into());
    }
    let status = pod.status.clone().unwrap_or_default();
    let mut conditions = status.conditions.into_iter().flatten();
    let Some(container) = status.container_statuses.into_iter().flatten().find(|one| one.name == CONTAINER) else {
        let why = conditions.filter(|one| one.status == "False").find_map(|one| one.message);
        return Some(why.or(status.message).unwrap_or_else(|| "its pod has not started".into()));
    };
    let (state, earlier) = (container.state.unwrap_or_default(), container.last_state.unwrap_or_default());
    if state.running.is_some() {
        // A lost node leaves its containers' status as it was, but not its pods'.
        let ready = conditions.any(|one| one.type_ == "Ready" && one.status == "True");
        return (!ready).then(|| {
            format!("it is not ready; see `kubectl logs -n {} {}`", pod.namespace().unwrap_or_default(), pod.name_any())
        });
    }
    let ended = state.terminated.or(earlier.terminated).map(|end| {
        let last_line = end.message.as_deref().and_then(|log| log.lines().last()).or(end.reason.as_deref());
        format!("it ended with code {}: {}", end.exit_code, last_line.unwrap_or("no message"))
    });
    let waiting = state.waiting.map(|wait| [wait.reason, wait.message].into_iter().flatten().collect::<Vec<_>>());
    ended.or(waiting.map(|words| words.join(": ")))
}

/// Runs a `tracelet` command in an agent's pod, and reads up to `limit` bytes of JSON from it.
pub async fn ask<T: DeserializeOwned>(cluster: &Cluster, pod: &Pod, command: &[&str], limit: u64) -> anyhow::Result<T> {
    let answer = async {
        let mut remote =
            Remote::start(cluster, pod, &Vec::from_iter(command.iter().map(|&word| word.to_owned()))).await?;
        let mut answer: Vec<u8> = Vec::new();
        (&mut remote.output).take(limit).read_to_end(&mut answer).await?;
        remote.finish().await?;
        Ok(serde_json::from_slice(&answer)?)
    };
    cluster.within(|| "no answer".into(), answer).await?
}

/// A `tracelet` command that runs in an agent's pod. Its standard input stays open until this is dropped.
pub struct Remote {
    pub output: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    process: AttachedProcess,
    _input: Option<Box<dyn AsyncWrite + Send>>,
}

impl Remote {
    pub async fn start(cluster: &Cluster, pod: &Pod, arguments: &[String]) -> anyhow::Result<Self> {
        let params = AttachParams::default()
            .container(CONTAINER)
            .stdin(true)
            .max_stdout_buf_size(BUFFER_BYTES)
            .max_stderr_buf_size(ERROR_BYTES);
        let command: Vec<&str> = [PROGRAM].into_iter().chain(arguments.iter().map(String::as_str)).collect();
        let mut process = cluster.ask(pods(cluster).exec(&pod.name_any(), command, &params)).await?;
        let output: Box<dyn AsyncRead + Send + Unpin> = Box::new(process.stdout().context("the exec has no output")?);
        let input = process.stdin().map(|input| Box::new(input) as Box<dyn AsyncWrite + Send>);
        Ok(Self { output: BufReader::with_capacity(BUFFER_BYTES, output), process, _input: input })
    }

    /// Whether it succeeded. To be called once its output has ended.
    pub async fn finish(mut self) -> anyhow::Result<()> {
        let status = self.process.take_status().context("the exec has no status")?.await;
        let Some(status) = status else { bail!("the connection was lost") };
        if status.status.as_deref() == Some("Success") {
            return Ok(());
        }
        let mut complaint = String::new();
        if let Some(errors) = self.process.stderr() {
            let _ = errors.take(ERROR_BYTES as u64).read_to_string(&mut complaint).await;
        }
        match complaint.lines().next() {
            Some(line) => bail!("{}", line.trim_start_matches("tracelet: ")),
            None => bail!("{}", status.message.unwrap_or_default()),
        }
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.process.abort();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn trouble_with(state: Value, last_state: Value, ready: &str) -> Option<String> {
        let container = json!({ "name": "gadget", "state": state, "lastState": last_state });
        let status = json!({ "containerStatuses": [container], "conditions": [{ "type": "Ready", "status": ready }] });
        let pod = json!({ "metadata": { "name": "gadget-x", "namespace": "gadget" }, "status": status });
        trouble(&serde_json::from_value(pod).unwrap())
    }

    #[test]
    fn an_agent_that_is_not_ready_is_explained_by_its_last_words_or_the_kubelet() {
        let (running, none) = (json!({ "running": {} }), json!({}));
        assert_eq!(trouble_with(running.clone(), none.clone(), "True"), None);
        assert!(trouble_with(running, none.clone(), "False").unwrap().contains("kubectl logs -n gadget gadget-x"));
        let waiting = json!({ "waiting": { "reason": "ErrImagePull", "message": "no such image" } });
        assert_eq!(trouble_with(waiting.clone(), none, "False").unwrap(), "ErrImagePull: no such image");
        let ended = json!({ "terminated": { "exitCode": 1, "message": "starting\nthis kernel has no BTF" } });
        assert_eq!(trouble_with(waiting, ended, "False").unwrap(), "it ended with code 1: this kernel has no BTF");
    }
}
