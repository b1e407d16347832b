//! Keeps a `run`'s Trace alive only for as long as its client is.
//!
//! The Trace has a short `spec.duration`, which the client keeps raising, and a time to live. If the
//! client is killed, the agents end the run and delete the Trace by their ordinary rules.

use std::time::{Duration, Instant};

use kube::{Api, ResourceExt as _};
use serde_json::json;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tracelet_core::api::{Stored, Trace, TraceSpec};
use tracelet_core::units::{format_duration, parse_duration};

use super::watched::{Watched, merge};

/// The end of the agent's refusal of a duration, before the limit. Tenants cannot read the GadgetConfig.
const OVER_THE_LIMIT: &str = "maxDuration of ";

pub fn limit_in(error: &str) -> Option<Duration> {
    parse_duration(error.rsplit_once(OVER_THE_LIMIT)?.1).ok()
}

pub fn make_expire(spec: &mut TraceSpec, term: Duration) {
    spec.duration = Some(format_duration(term).into());
    spec.ttl_seconds_after_finished = i64::try_from(term.as_secs()).ok();
}

pub struct Lease {
    limit: watch::Sender<Option<Duration>>,
    renewals: JoinHandle<()>,
}

impl Lease {
    pub fn hold(watched: &Watched, term: Duration) -> Self {
        let (limit, limits) = watch::channel(None);
        Self { limit, renewals: tokio::spawn(renew(watched.api.clone(), watched.trace.clone(), term, limits)) }
    }

    /// If `error` refuses the duration, asks for the longest allowed instead, and returns that the first time.
    pub fn give_way(&self, error: Option<&str>) -> Option<Duration> {
        let limit = limit_in(error?)?;
        self.limit.send_if_modified(|known| known.replace(limit) != Some(limit)).then_some(limit)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.renewals.abort();
    }
}

async fn renew(api: Api<Stored<Trace>>, trace: Trace, term: Duration, mut limits: watch::Receiver<Option<Duration>>) {
    let (began, period) = (Instant::now(), term / 3);
    loop {
        let _ = tokio::time::timeout(period, limits.changed()).await;
        let wanted = Duration::from_secs((began.elapsed() + term).as_secs() + 1);
        let duration = format_duration(limits.borrow_and_update().unwrap_or(wanted));
        let patch = json!({ "metadata": { "uid": trace.uid() }, "spec": { "duration": duration } });
        // A failed renewal is ignored, because the next one makes up for it.
        let _ = tokio::time::timeout(period, merge(&api, &trace.name_any(), patch)).await;
    }
}

#[cfg(test)]
mod tests {
    use tracelet_core::config::Config;
    use tracelet_core::spec::ValidSpec;

    use super::*;

    #[test]
    fn the_limit_is_read_from_the_agents_refusal() {
        let mut trace = Trace::new("t", TraceSpec { gadget: "execsnoop".into(), ..TraceSpec::default() });
        make_expire(&mut trace.spec, Duration::from_secs(120));
        let limit = Some(Duration::from_secs(90));
        let refusal = ValidSpec::new(&trace, &Config { max_duration: limit, ..Config::defaults("gadget") }).err();
        assert_eq!(limit_in(&refusal.unwrap()), limit);
        assert_eq!(limit_in("Not started"), None);
    }
}
