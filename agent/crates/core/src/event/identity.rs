//! The fields that say where and when an event arose. Every gadget has them.

crate::fields! {
    pub FIELDS:
    NODE: Text = "k8s"."node", "The node";
    NAMESPACE: Text = "k8s"."namespace", "The pod's namespace";
    POD_NAME: Text = "k8s"."podName", "The pod's name";
    POD_LABELS: Labels = "k8s"."podLabels", "The pod's labels";
    CONTAINER_NAME: Text = "k8s"."containerName", "The container's name in the pod's spec";
    HOST_NETWORK: Flag = "k8s"."hostNetwork", "Set for a pod on the node's network";
    OWNER_KIND: Text = "k8s"."owner"."kind", "The kind of the pod's top owner";
    OWNER_NAME: Text = "k8s"."owner"."name", "The name of the pod's top owner";
    RUNTIME_NAME: Text = "runtime"."runtimeName", "The container runtime";
    CONTAINER_ID: Text = "runtime"."containerId", "The container's id";
    RUNTIME_CONTAINER_NAME: Text = "runtime"."containerName", "The container's name";
    IMAGE_NAME: Text = "runtime"."containerImageName", "The container's image";
    IMAGE_DIGEST: Text = "runtime"."containerImageDigest", "That image's digest";
    CGROUP: Text = "cgroup", "The path of the cgroup, for a process that is in no container";
    CONTAINER_PID: Integer = "runtime"."containerPid", "A sort key of the Trace API, which is never written";
    STARTED_AT: Time = "runtime"."containerStartedAt", "A sort key of the Trace API, which is never written";
}

crate::fields! {
    pub ENVELOPE:
    RUNTIME: Group = "runtime", "What the container runtime says of the container";
    K8S: Group = "k8s", "What Kubernetes says of it";
    OWNER: Group = "k8s"."owner", "The pod's top owner";
    TIMESTAMP: Time = "timestamp", "When the event arose";
    EVENT_TYPE: Text = "type", "`normal`, except in a stream's notices";
}
