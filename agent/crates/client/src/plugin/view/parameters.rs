//! The parameters that the agents use for a run. They decide its columns, and how the rows of several nodes are ranked.

use std::time::{Duration, Instant};

use kube::Api;
use tracelet_core::api::{CONFIG_NAME, ENFORCED_PARAMETERS, GadgetConfig, GadgetConfigSpec, Parameters, Stored};
use tracelet_core::config::Config;
use tracelet_core::gadgets::{Gadget, find_gadget};
use tracelet_core::parameters::Params;

use crate::plugin::cluster::{Cluster, is_not_found};
use crate::plugin::watched::Watched;

/// The GadgetConfig can change under a run.
const READ_EVERY: Duration = Duration::from_secs(10);

pub struct RunParameters {
    gadget: &'static Gadget,
    config: Config,
    read_at: Option<Instant>,
}

impl RunParameters {
    pub fn new(gadget: &'static Gadget) -> Self {
        Self { gadget, config: Config::defaults(""), read_at: None }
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
        let mut enforced = in_force.enforced_parameters().map_err(anyhow::Error::msg)?;
        let mut defaults = in_force.default_parameters.unwrap_or_default();
        for by_gadget in [&mut enforced, &mut defaults] {
            by_gadget.retain(|name, _| name.trim() == "*" || find_gadget(name) == Ok(self.gadget));
        }
        let unknown = [(ENFORCED_PARAMETERS.into(), serde_json::to_value(enforced)?)].into();
        let spec = GadgetConfigSpec { default_parameters: Some(defaults), unknown, ..GadgetConfigSpec::default() };
        self.config = Config::from_spec(&spec, "").map_err(anyhow::Error::msg)?;
        Ok(())
    }

    /// Those of the Trace's newest run, or else of its spec.
    pub fn of(&self, watched: &Watched) -> Option<Params> {
        let (spec, overrides) = match &watched.status().run {
            Some(run) => (&run.spec, &run.parameters),
            None => (&watched.trace.spec, &Parameters::new()),
        };
        let effective = self.config.parameters_of(self.gadget, spec.parameters.as_ref(), overrides);
        self.gadget.parse_parameters(effective.ok()?.as_ref()).ok()
    }

    /// For a user who may not read the GadgetConfig, they are the Trace's own.
    pub async fn now(gadget: &'static Gadget, watched: &Watched) -> Params {
        let mut parameters = Self::new(gadget);
        let _ = parameters.refresh(&watched.cluster).await;
        parameters.of(watched).unwrap_or_default()
    }
}
