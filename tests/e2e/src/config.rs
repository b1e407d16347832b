//! Changing the GadgetConfig, for tests that have the cluster to themselves.

use serde_json::{Value, json};

use crate::{api, eventually};

pub const CONFIG: &str = "/apis/gadget.kinvolk.io/v1alpha1/gadgetconfigs/default";

/// Puts the GadgetConfig back as it was when dropped.
pub struct ConfigChange(Value);

impl ConfigChange {
    #[expect(clippy::new_without_default, reason = "it reads the cluster")]
    pub fn new() -> Self {
        Self(api::get(CONFIG)["spec"].take())
    }

    /// Returns the status that answers the change.
    pub fn set(&self, spec: Value) -> Value {
        api::patch(CONFIG, &json!({"spec": spec}));
        Self::answer()
    }

    pub fn answer() -> Value {
        let current = |config: &Value| config["status"]["observedGeneration"] == config["metadata"]["generation"];
        api::wait_for(CONFIG, "a current status", current)["status"].take()
    }
}

impl Drop for ConfigChange {
    fn drop(&mut self) {
        eventually("the GadgetConfig to be put back", || {
            let mut config = api::find(CONFIG).ok_or("it is absent")?;
            config["spec"] = self.0.clone();
            api::admin().send("PUT", CONFIG, Some(&config)).map_err(|error| error.to_string())
        });
        Self::answer();
    }
}
