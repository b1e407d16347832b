//! The commands that the kubelet runs in a pod's containers by itself: probes and lifecycle hooks.

use serde::Deserialize;
use tracelet_records::lineage::COMMAND_BYTES;

use super::life::Plan;

/// Why the kubelet runs a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Probe,
    Hook,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodCommand {
    pub container: String,
    pub purpose: Purpose,
    count: usize,
    /// As many of its first items as a probe would see.
    items: Vec<String>,
}

/// A process's command, of which only the start may be known.
pub struct Started<'a> {
    /// Each item ends with a NUL.
    pub bytes: &'a [u8],
    pub count: usize,
    /// Whether the kernel may have put an interpreter in front, and the script's path in the place of the first item.
    pub is_script: bool,
}

impl PodCommand {
    fn new(container: &str, purpose: Purpose, mut items: Vec<String>) -> Self {
        let (count, mut room): (usize, usize) = (items.len(), COMMAND_BYTES);
        items.retain_mut(|item| {
            let fits: bool = room > 0;
            item.truncate(item.ceil_char_boundary(room));
            room = room.saturating_sub(item.len() + 1);
            fits
        });
        Self { container: container.into(), purpose, count, items }
    }

    pub fn is(&self, started: &Started<'_>) -> bool {
        let Some(added) = started.count.checked_sub(self.count).filter(|added| started.is_script || *added == 0) else {
            return false;
        };
        let found = started.bytes.split_inclusive(|&byte| byte == 0).skip(added);
        self.items.iter().zip(found).enumerate().all(|(index, (own, found))| match found.strip_suffix(b"\0") {
            // The kubelet has put a variable's value there.
            _ if let Some((start, _)) = own.split_once("$(") => agree(found, start.as_bytes()),
            Some(found) if index == 0 => file_name(found) == file_name(own.as_bytes()),
            Some(found) => found == own.as_bytes(),
            None => agree(found, own.as_bytes()),
        })
    }
}

/// Whether one is the start of the other.
fn agree(one: &[u8], other: &[u8]) -> bool {
    one.iter().zip(other).all(|(one, other)| one == other)
}

fn file_name(path: &[u8]) -> Option<&[u8]> {
    path.rsplit(|&byte| byte == b'/').next()
}

/// The part of a container's spec that says what the kubelet does to it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerSpec {
    name: String,
    image: String,
    liveness_probe: Option<Action>,
    readiness_probe: Option<Action>,
    startup_probe: Option<Action>,
    lifecycle: Lifecycle,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Lifecycle {
    post_start: Action,
    pre_stop: Action,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Action {
    exec: Exec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Exec {
    command: Vec<String>,
}

impl ContainerSpec {
    pub fn plan(&self, is_sidecar: bool) -> Plan {
        let fatal_probes: Option<&str> = match (&self.liveness_probe, &self.startup_probe) {
            (Some(_), Some(_)) => Some("liveness or startup probe"),
            (Some(_), None) => Some("liveness probe"),
            (None, startup) => startup.as_ref().map(|_| "startup probe"),
        };
        Plan { name: self.name.clone(), image: self.image.clone(), replaced_at: None, is_sidecar, fatal_probes }
    }

    pub fn into_commands(self) -> impl Iterator<Item = PodCommand> {
        let probes = [self.liveness_probe, self.readiness_probe, self.startup_probe]
            .into_iter()
            .flatten()
            .map(|it| (Purpose::Probe, it));
        let hooks = [self.lifecycle.post_start, self.lifecycle.pre_stop].map(|it| (Purpose::Hook, it));
        let actions = probes.chain(hooks).filter(|(_, action)| !action.exec.command.is_empty());
        actions.map(move |(purpose, action)| PodCommand::new(&self.name, purpose, action.exec.command))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is(declared: &[&str], started: &[&str], is_script: bool) -> bool {
        let bytes = started.iter().flat_map(|item| item.bytes().chain([0])).take(COMMAND_BYTES).collect::<Vec<_>>();
        let command = PodCommand::new("app", Purpose::Probe, declared.iter().map(|&item| item.into()).collect());
        command.is(&Started { bytes: &bytes, count: started.len(), is_script })
    }

    #[test]
    fn a_command_is_known_by_all_of_its_items() {
        assert!(is(&["cat", "/ready"], &["cat", "/ready"], false));
        assert!(!is(&["cat", "/ready"], &["cat", "/ready2"], false));
        assert!(!is(&["cat", "/ready"], &["cat", "/ready", "/etc/shadow"], false));
        assert!(!is(&["cat", "/ready"], &["nice", "cat", "/ready"], false));
    }

    #[test]
    fn a_script_a_variable_and_a_long_command_are_known_too() {
        assert!(is(&["check", "-q"], &["/bin/sh", "-e", "/usr/bin/check", "-q"], true));
        assert!(is(&["ping", "--port=$(PORT)"], &["ping", "--port=80"], false));
        assert!(!is(&["ping", "--port=$(PORT)"], &["ping", "--host=db"], false));
        let long = "é".repeat(COMMAND_BYTES);
        assert!(is(&["sh", "-c", &long, "x"], &["sh", "-c", &long, "x"], false));
    }
}
