//! Reads the pod UID and container id out of a cgroup's path.
//!
//! Only the outermost pod counts. Whatever lies below its container is that container's own doing,
//! however it is named.

use serde::{Deserialize, Serialize};

/// What a path says about its container. The runtime or the pod's status must still confirm it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Claim {
    pub pod_uid: String,
    pub container_id: String,
    /// The container's top cgroup, relative to the node's cgroup root.
    pub top: String,
    /// The pod lies inside some other container, so it may be another node's.
    pub enclosed: bool,
}

/// `path` is relative to the node's cgroup root. `None` means that no container runs there.
pub fn parse(path: &str) -> Option<Claim> {
    let names: Vec<&str> = path.split('/').filter(|name| !name.is_empty()).collect();
    let mut under_kubepods = false;
    let mut enclosed = false;
    for (depth, name) in names.iter().enumerate() {
        under_kubepods |= name.contains("kubepods");
        // A runtime on cgroupfs takes a systemd kubelet's `slice:prefix:id` for a single name.
        let (pod_name, joined) = match name.split_once(':') {
            Some((slice, rest)) => (slice, rest.rsplit(':').next()),
            None => (*name, None),
        };
        let Some(pod_uid) = pod_uid(pod_name).filter(|_| under_kubepods) else {
            enclosed |= container_id(name).is_some();
            continue;
        };
        let (container_name, top) = match joined {
            Some(id) => (id, depth),
            None => (*names.get(depth + 1)?, depth + 1),
        };
        return Some(Claim {
            pod_uid,
            container_id: container_id(container_name)?.to_owned(),
            top: names.get(..=top)?.join("/"),
            enclosed,
        });
    }
    None
}

/// `pod<uid>` under cgroupfs; `kubepods-<class>-pod<uid>.slice`, with `_` for `-`, under systemd.
fn pod_uid(name: &str) -> Option<String> {
    let uid = match name.strip_suffix(".slice") {
        Some(slice) => slice.rsplit_once("-pod")?.1.replace('_', "-"),
        None => name.strip_prefix("pod")?.to_owned(),
    };
    // A UUID, or a static pod's hash.
    let valid = uid.len() >= 16 && uid.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
    valid.then_some(uid)
}

/// `<id>`, `<runtime>-<id>` or `<runtime>-<id>.scope`.
fn container_id(name: &str) -> Option<&str> {
    let name = name.strip_suffix(".scope").unwrap_or(name);
    let (runtime, id) = name.rsplit_once('-').unwrap_or(("", name));
    let valid = id.len() == 64 && id.bytes().all(|b| b.is_ascii_hexdigit());
    (valid && !runtime.ends_with("conmon")).then_some(id)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const UID: &str = "0c1d5a6e-7b52-4f0a-9d3c-2e8f41b6a790";

    fn expand(template: &str) -> String {
        template
            .replace("UID", UID)
            .replace("SLICE", &format!("pod{}.slice", UID.replace('-', "_")))
            .replace("ID", &"ab".repeat(32))
            .replace("OTHER", &"cd".repeat(32))
    }

    #[test]
    fn every_runtime_and_driver_is_read() {
        for template in [
            "kubepods/podUID/ID",
            "kubepods/burstable/podUID/ID",
            "kubepods/besteffort/podUID/crio-ID",
            "kubelet/kubepods/besteffort/podUID/ID",
            "kubepods.slice/kubepods-SLICE/cri-containerd-ID.scope",
            "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-SLICE/crio-ID.scope",
            "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-SLICE/docker-ID.scope",
            "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-SLICE/cri-containerd-ID.scope",
            "system.slice/containerd.service/kubepods-burstable-SLICE:cri-containerd:ID",
        ] {
            let expected =
                Claim { pod_uid: UID.into(), container_id: expand("ID"), top: expand(template), enclosed: false };
            for below in ["", "/container", "/init.scope/a"] {
                let path = format!("/{}{below}", expected.top);
                assert_eq!(parse(&path).as_ref(), Some(&expected), "{path}");
            }
        }
    }

    #[test]
    fn a_static_pod_has_a_hash_for_a_uid() {
        let hash = "5f".repeat(16);
        let claim = parse(&expand(&format!("/kubepods/pod{hash}/ID"))).unwrap();
        assert_eq!(claim.pod_uid, hash);
    }

    #[test]
    fn monitors_pod_cgroups_and_plain_containers_claim_nothing() {
        for template in [
            "/",
            "/system.slice/containerd.service",
            "/system.slice/docker-ID.scope",
            "/docker/ID",
            "/podUID/ID",
            "/kubepods/burstable/podUID",
            "/kubepods/podUID/crio-conmon-ID",
            "/kubepods.slice/kubepods-SLICE/crio-conmon-ID.scope",
            "/kubepods/podUID/stray/kubepods/podUID/ID",
        ] {
            assert_eq!(parse(&expand(template)), None, "{template}");
        }
    }

    #[test]
    fn a_pod_inside_a_plain_container_is_enclosed() {
        let claim = parse(&expand("/docker/OTHER/kubelet/kubepods/podUID/ID")).unwrap();
        assert!(claim.enclosed);
        assert_eq!(claim.container_id, expand("ID"));
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn nothing_below_a_container_changes_its_claim(
            below in "((kubepods|podUID|OTHER|kubepods-SLICE|:|\\PC{0,6})/?){0,8}",
        ) {
            let top = expand("/kubepods/podUID/ID");
            prop_assert_eq!(parse(&format!("{top}/{}", expand(&below))), parse(&top));
        }

        #[test]
        fn a_claim_only_repeats_what_the_path_holds(
            path in "((kubepods|podUID|ID|-SLICE|:|\\.scope|\\PC{0,3})/?){0,8}",
        ) {
            let path = expand(&path);
            if let Some(claim) = parse(&path) {
                prop_assert!(path.contains(&claim.container_id));
                prop_assert_eq!(parse(&claim.top), Some(claim));
            }
        }
    }
}
