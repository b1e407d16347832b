//! Elects one agent through a Lease.
//!
//! Clocks are never compared to take over: a follower must itself see the Lease unchanged for its
//! whole duration. A brief overlap of two leaders does no harm: each change or deletion that a leader makes is
//! version-checked, and a child that both create has one name.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep, timeout, timeout_at};

const LEASE_NAME: &str = "tracelet-leader";
/// The number of nodes. Followers use it to choose how often they read the Lease.
const NODES_ANNOTATION: &str = "gadget.kinvolk.io/nodes";
const LEASE_SECONDS: u8 = 20;
const LEASE_DURATION: Duration = Duration::from_secs(LEASE_SECONDS as u64);
const RENEW_EVERY: Duration = Duration::from_secs(5);
const GIVE_UP_AFTER: Duration = Duration::from_secs(15);
/// All followers together then make about five requests a second.
const LOOK_INTERVAL_PER_NODE: Duration = Duration::from_millis(200);
const LONGEST_LOOK_INTERVAL: Duration = Duration::from_secs(1200);

pub struct Election {
    api: Api<Lease>,
    /// The node's name, so that a restarted leader carries on at once.
    identity: String,
    /// The Lease's resource version, and the time at which this agent first saw it.
    seen: Option<(Option<String>, Instant)>,
}

enum Observation {
    Won,
    Again(Duration),
}

impl Election {
    pub fn new(client: Client, namespace: &str, identity: String) -> Self {
        Self { api: Api::namespaced(client, namespace), identity, seen: None }
    }

    /// Returns once this agent is the leader.
    pub async fn win(&mut self) {
        let mut complained = false;
        loop {
            let pause = match timeout(GIVE_UP_AFTER, self.look()).await {
                Ok(Ok(Observation::Won)) => return,
                Ok(Ok(Observation::Again(pause))) => pause,
                Ok(Err(kube::Error::Api(status))) if status.code == 409 => RENEW_EVERY,
                Ok(Err(error)) => {
                    if !std::mem::replace(&mut complained, true) {
                        tracing::warn!(%error, "cannot take part in the leader election; retrying");
                    }
                    RENEW_EVERY
                }
                Err(_) => RENEW_EVERY,
            };
            sleep(pause.mul_f64(1.0 + fastrand::f64() / 4.0)).await;
        }
    }

    async fn look(&mut self) -> kube::Result<Observation> {
        let Some(lease) = self.api.get_opt(LEASE_NAME).await? else {
            let mut lease = Lease::default();
            lease.metadata.name = Some(LEASE_NAME.into());
            self.api.create(&PostParams::default(), &self.claimed(lease)).await?;
            return Ok(Observation::Won);
        };
        let version = lease.resource_version();
        self.seen.take_if(|(seen, _)| *seen != version);
        let (_, since) = self.seen.get_or_insert((version, Instant::now()));
        let left = LEASE_DURATION.saturating_sub(since.elapsed());
        if left.is_zero() || holder(&lease).is_none_or(|holder| holder == self.identity) {
            self.write(&self.claimed(lease)).await?;
            return Ok(Observation::Won);
        }
        Ok(Observation::Again(pause_before_next_look(&lease, left, Timestamp::now())))
    }

    /// Renews the Lease. Returns when it is lost, or may be.
    pub async fn hold(&self, nodes: impl Fn() -> Option<usize>) {
        let mut renewed = Instant::now();
        let mut held = None;
        loop {
            sleep(if held.is_some() { RENEW_EVERY } else { Duration::from_secs(1) }).await;
            let began = Instant::now();
            match timeout_at(renewed + GIVE_UP_AFTER, self.renew(held.take(), nodes())).await {
                Ok(Ok(Some(lease))) => (held, renewed) = (Some(lease), began),
                Ok(Err(error)) if renewed.elapsed() < GIVE_UP_AFTER => {
                    tracing::debug!(%error, "cannot renew the Lease")
                }
                _ => return,
            }
        }
    }

    async fn renew(&self, held: Option<Lease>, nodes: Option<usize>) -> kube::Result<Option<Lease>> {
        let lease = match held {
            Some(lease) => Some(lease),
            None => self.own_lease().await?,
        };
        let Some(mut lease) = lease else {
            return Ok(None);
        };
        if let Some(nodes) = nodes {
            lease.annotations_mut().insert(NODES_ANNOTATION.into(), nodes.to_string());
        }
        self.write(&self.claimed(lease)).await.map(Some)
    }

    /// Lets the next agent that looks take over.
    pub async fn resign(&self) -> kube::Result<()> {
        if let Some(mut lease) = self.own_lease().await? {
            lease.spec.get_or_insert_default().holder_identity = None;
            self.write(&lease).await?;
        }
        Ok(())
    }

    async fn own_lease(&self) -> kube::Result<Option<Lease>> {
        let lease = self.api.get_opt(LEASE_NAME).await?;
        Ok(lease.filter(|lease| holder(lease) == Some(&self.identity)))
    }

    async fn write(&self, lease: &Lease) -> kube::Result<Lease> {
        self.api.replace(LEASE_NAME, &PostParams::default(), lease).await
    }

    fn claimed(&self, mut lease: Lease) -> Lease {
        let now = MicroTime(Timestamp::now());
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.lease_duration_seconds = Some(LEASE_SECONDS.into());
        spec.renew_time = Some(now);
        lease
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// A renewal time that looks old by this node's clock never causes a takeover. It only makes the next read come sooner.
fn pause_before_next_look(lease: &Lease, left: Duration, now: Timestamp) -> Duration {
    let renewed = lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref());
    if renewed.is_none_or(|renewed| renewed.0 < now - RENEW_EVERY * 2) {
        return left;
    }
    let nodes = lease.annotations().get(NODES_ANNOTATION).and_then(|text| text.parse().ok());
    LOOK_INTERVAL_PER_NODE.saturating_mul(nodes.unwrap_or(0)).clamp(RENEW_EVERY, LONGEST_LOOK_INTERVAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn followers_of_a_large_cluster_look_rarely_unless_the_lease_seems_stale() {
        let now = Timestamp::now();
        let left = Duration::from_secs(7);
        let mut lease = Lease::default();
        lease.spec.get_or_insert_default().renew_time = Some(MicroTime(now));
        assert_eq!(pause_before_next_look(&lease, left, now), RENEW_EVERY);
        lease.annotations_mut().insert(NODES_ANNOTATION.into(), "5000".into());
        assert_eq!(pause_before_next_look(&lease, left, now), Duration::from_secs(1000));
        assert_eq!(pause_before_next_look(&lease, left, now + LEASE_DURATION), left);
    }
}
