//! The parameters by which the rows of several nodes are ranked. They must be the ones that the agents use.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kube::Api;
use tracelet_core::api::{CONFIG_NAME, GadgetConfig, GadgetConfigSpec, Stored};
use tracelet_core::config::Config;
use tracelet_core::gadgets::{Gadget, effective_parameters, find_gadget};
use tracelet_core::parameters::Params;

use crate::plugin::cluster::{Cluster, is_not_found};
use crate::plugin::watched::Watched;

/// The GadgetConfig can change under a run.
const READ_EVERY: Duration = Duration::from_secs(10);

pub struct RunParameters {
    gadget: &'static Gadget,
    defaults: Option<BTreeMap<String, String>>,
    read_at: Option<Instant>,
}

impl RunParameters {
    pub fn new(gadget: &'static Gadget) -> Self {
        Self { gadget, defaults: None, read_at: None }
    }

    /// Reads the GadgetConfig again, if that is due. After an error the earlier defaults stay.
    pub async fn refresh(&mut self, cluster: &Cluster) -> anyhow::Result<()> {
        if self.read_at.is_some_and(|time| time.elapsed() < READ_EVERY) {
            return Ok(());
        }
        self.read_at = Some(Instant::now());
        let api = Api::<Stored<GadgetConfig>>::all(cluster.client.clone());
        let in_force: GadgetConfigSpec = match cluster.answer(api.get(CONFIG_NAME)).await? {
            Ok(Stored(config)) => config.status.and_then(|status| status.applied).unwrap_or(config.spec),
            Err(error) if is_not_found(&error) => GadgetConfigSpec::default(),
            Err(error) => return Err(error.into()),
        };
        // The rest is left out, since newer agents may know settings and gadgets that this program would refuse.
        let mut own = in_force.default_parameters.unwrap_or_default();
        own.retain(|name, _| find_gadget(name) == Ok(self.gadget));
        let spec = GadgetConfigSpec { default_parameters: Some(own), ..GadgetConfigSpec::default() };
        self.defaults =
            Config::from_spec(&spec, "").map_err(anyhow::Error::msg)?.default_parameters.remove(self.gadget.name);
        Ok(())
    }

    /// Those of the Trace's newest run. `None` before it has one.
    pub fn of(&self, watched: &Watched) -> Option<Params> {
        let run = watched.status().run.as_ref()?;
        let effective =
            effective_parameters(self.gadget, self.defaults.as_ref(), run.spec.parameters.as_ref(), &[&run.parameters]);
        self.gadget.parse_parameters(effective.ok()?.as_ref()).ok()
    }
}
