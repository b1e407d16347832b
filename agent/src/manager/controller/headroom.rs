//! Keeps the node's runs within the agent's memory limit, even if all are flooded at once.

use std::fs;
use std::path::Path;

use tracelet_core::messages::NO_ROOM;

/// For the agent itself: the container index, loading a probe, snapshots and idle streams.
const AGENT_BYTES: u64 = 96 << 20;

/// The memory that is set aside for one run.
#[derive(Clone, Debug)]
pub struct Reservation {
    pub tenant: Option<String>,
    pub bytes: u64,
}

/// The limit of this process's cgroup, as it is now. `None` without one.
pub fn memory_limit() -> Option<u64> {
    limit_in(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").ok()?)
}

fn limit_in(root: &Path, membership: &str) -> Option<u64> {
    let own = root.join(membership.lines().find_map(|line| line.strip_prefix("0::/"))?);
    // crun runs a container one level below the cgroup that has its limit.
    let limits = own.ancestors().take_while(|folder| folder.starts_with(root)).map(|folder| folder.join("memory.max"));
    limits.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

/// One run is always let in, so that a low limit rules out no gadget. A tenant gets half of the room at most.
pub fn check(wanted: &Reservation, running: &[&Reservation], limit: u64) -> Result<(), String> {
    let room = limit.saturating_sub(AGENT_BYTES);
    let overflows = |taken: u64, room: u64| taken > 0 && taken + wanted.bytes > room;
    let need = format!("{NO_ROOM} {} MiB", wanted.bytes.div_ceil(1 << 20));
    let limit = format!("the agent's memory limit of {} MiB", limit >> 20);
    if overflows(running.iter().map(|run| run.bytes).sum(), room) {
        return Err(format!("The Traces on this node leave {need} within {limit}; stop one, or raise the limit"));
    }
    let own = running.iter().filter(|run| run.tenant == wanted.tenant).map(|run| run.bytes).sum();
    match &wanted.tenant {
        Some(namespace) if overflows(own, room / 2) => {
            Err(format!("Namespace {namespace:?} has {need} in its half of {limit}; stop one of its Traces"))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: u64 = AGENT_BYTES + (100 << 20);

    fn run(tenant: Option<&str>, mebibytes: u64) -> Reservation {
        Reservation { tenant: tenant.map(String::from), bytes: mebibytes << 20 }
    }

    #[test]
    fn runs_are_let_in_until_their_worst_cases_fill_the_limit() {
        assert_eq!(check(&run(None, 40), &[&run(None, 60)], LIMIT), Ok(()));
        let refusal = check(&run(None, 41), &[&run(None, 60)], LIMIT).unwrap_err();
        assert!(refusal.contains("another 41 MiB within the agent's memory limit of 196 MiB"), "{refusal}");
        assert_eq!(check(&run(Some("shop"), 500), &[], LIMIT), Ok(()));
    }

    #[test]
    fn a_tenant_leaves_half_to_the_others() {
        let running = [&run(Some("shop"), 30)];
        assert!(check(&run(Some("shop"), 21), &running, LIMIT).unwrap_err().starts_with("Namespace \"shop\""));
        assert_eq!(check(&run(Some("bank"), 50), &running, LIMIT), Ok(()));
    }

    #[test]
    fn the_lowest_limit_above_the_process_counts() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("pod/main/container")).unwrap();
        assert_eq!(limit_in(root.path(), "0::/pod/main/container\n"), None);
        for (folder, limit) in [("pod", "900\n"), ("pod/main", "500\n"), ("pod/main/container", "max\n")] {
            fs::write(root.path().join(folder).join("memory.max"), limit).unwrap();
        }
        assert_eq!(limit_in(root.path(), "0::/pod/main/container\n"), Some(500));
    }
}
