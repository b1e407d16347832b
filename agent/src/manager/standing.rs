//! The cluster-wide black box that `--blackbox` stands for.
//!
//! The agents keep it, because Helm cannot install an object together with its CRD, and a hook would lose its incidents
//! with each upgrade.

use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt as _};
use tracelet_core::api::{Stored, Trace, TraceSpec};
use tracelet_core::apiserver::{Failure, timed};
use tracelet_core::backoff::Backoff;
use tracelet_core::gadgets::blackbox::{GADGET, STANDING_TRACE};

/// Tells it from a Trace of the same name that a user has made.
const MARK: (&str, &str) = ("app.kubernetes.io/managed-by", "tracelet-agent");

/// Creates the Trace if it is wanted, and else deletes it. Each agent does so once, as it starts.
pub async fn settle(client: Client, namespace: String, is_wanted: bool) {
    let (api, mut backoff) = (Api::<Stored<Trace>>::namespaced(client.clone(), &namespace), Backoff::REQUESTS);
    let attempt = async || match timed(api.get_metadata_opt(STANDING_TRACE)).await? {
        None if is_wanted => {
            let mut trace = Trace::new(
                STANDING_TRACE,
                TraceSpec { gadget: GADGET.name.into(), run_mode: "Auto".into(), ..TraceSpec::default() },
            );
            trace.labels_mut().insert(MARK.0.into(), MARK.1.into());
            timed(Api::namespaced(client.clone(), &namespace).create(&PostParams::default(), &trace)).await.map(drop)
        }
        Some(found) if !is_wanted && found.labels().get(MARK.0).is_some_and(|manager| manager == MARK.1) => {
            let params =
                DeleteParams::background().preconditions(Preconditions { uid: found.uid(), resource_version: None });
            timed(api.delete(STANDING_TRACE, &params)).await.map(drop)
        }
        _ => Ok(()),
    };
    loop {
        match attempt().await {
            // Another agent has been quicker.
            Ok(()) | Err(Failure::Conflict) => return,
            Err(Failure::Refused(cause)) => {
                return tracing::warn!("cannot look after the Trace {STANDING_TRACE}: {cause}");
            }
            Err(_) => tokio::time::sleep(backoff.fail()).await,
        }
    }
}
