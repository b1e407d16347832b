//! A path claims only what it holds, and nothing below a container can change that.

use super::spelled;
use crate::containers::cgroup_path::parse;

const WORDS: &[&str] = &[
    "/kubepods",
    "/kubepods.slice",
    "/pod0c1d5a6e-7b52-4f0a-9d3c-2e8f41b6a790",
    "-pod0c1d5a6e_7b52_4f0a_9d3c_2e8f41b6a790",
    ".slice",
    ".scope",
    ":cri-containerd:",
    "crio-conmon-",
    "0123456789abcdef0123456789abcdef",
    "fedcba9876543210fedcba9876543210fedcba9876543210fedcba9876543210",
];

/// Reads `data` as a cgroup's path.
pub fn check(data: &[u8]) {
    let path = spelled(data, WORDS);
    let Some(claim) = parse(&path) else { return };
    assert!(claim.container_id.len() == 64 && claim.top.contains(&claim.container_id));
    assert!(path.replace('_', "-").contains(&claim.pod_uid));
    assert_eq!(parse(&claim.top).as_ref(), Some(&claim));
    assert_eq!(parse(&format!("{}/{path}", claim.top)), Some(claim));
}
