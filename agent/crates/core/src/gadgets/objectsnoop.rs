//! The description of `objectsnoop`.

use super::{Gadget, Scope};

crate::fields! {
    FIELDS:
    OPERATION: Text = "operation", "`created`, `changed` or `deleted`", column(9),
        one_of(&["created", "changed", "deleted"]);
    API_VERSION: Text = "apiVersion", "The kind's group and preferred version";
    KIND: Text = "kind", "The object's kind", column(20), keyword();
    NAMESPACE: Text = "namespace", "The object's namespace", column(16);
    NAME: Text = "name", "The object's name", column(32);
    GENERATION: Integer = "generation", "`metadata.generation`, for kinds that have one", column(10);
    MANAGER: Text = "manager",
        "The field manager that wrote last; several, with commas, if in the same second", column(24);
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "objectsnoop",
    summary: "Kubernetes objects as they are created, changed and deleted.",
    notes: "It reads metadata only, and never shows labels or annotations. It watches every kind that the agent may \
        list and watch, but for the GadgetConfig's `excludedKinds`, and names the others in a warning. Apply \
        `deploy/objectsnoop-rbac.yaml` to let it see more. New kinds are found within 10 s.",
    scope: Scope::Cluster,
    fields: FIELDS,
    has_stacks: false,
    ..Gadget::EVENTS
};
