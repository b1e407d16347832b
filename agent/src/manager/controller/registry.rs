//! The runs on this node: it admits them within the limits, and lets a helper Trace find one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tracelet_core::config::{MAX_RING_BYTES_PER_NODE, MAX_TRACES_PER_NODE};
use tracelet_core::messages::NO_ROOM;
use tracelet_engine::gadgets::implementation;
use tracelet_engine::kernel::Cpus;
use tracelet_engine::tracer::{Run, footprint, query_footprint};

use super::headroom;
use super::headroom::Reservation;
use super::plan::Plan;

/// Empty while the run loads, and once it has been stopped.
pub type SharedRun = Arc<tokio::sync::Mutex<Option<Run>>>;

#[derive(Clone)]
pub struct Registry {
    runs: Arc<Mutex<BTreeMap<String, Entry>>>,
    reserved_bytes: Gauge,
}

struct Entry {
    reservation: Reservation,
    /// The part of it that the common parameters take.
    query_bytes: u64,
    gadget: &'static str,
    ring_bytes: u64,
    file: Option<PathBuf>,
    run: SharedRun,
}

/// A run's entry in the registry. Dropping it detaches the run, and makes room for another.
pub struct Admission {
    registry: Registry,
    key: String,
    pub run: SharedRun,
}

impl Drop for Admission {
    fn drop(&mut self) {
        let mut runs = self.registry.runs.lock();
        runs.remove(&self.key);
        self.registry.publish(&runs);
    }
}

impl Admission {
    /// For an edit, which may ask for what takes more memory.
    pub fn readmit(&self, plan: &Plan) -> Result<(), String> {
        let (mut runs, wanted) = (self.registry.runs.lock(), reservation(plan)?);
        let asks_for_more = |entry: &Entry| query_bytes(plan).is_ok_and(|bytes| bytes > entry.query_bytes);
        if let Some(limit) = headroom::memory_limit().filter(|_| runs.get(&self.key).is_some_and(asks_for_more)) {
            let others = runs.iter().filter(|(key, _)| **key != self.key).map(|(_, run)| &run.reservation);
            headroom::check(&wanted, &others.collect::<Vec<_>>(), limit)?;
        }
        if let Some(entry) = runs.get_mut(&self.key) {
            (entry.reservation, entry.query_bytes) = (wanted, query_bytes(plan)?);
        }
        self.registry.publish(&runs);
        Ok(())
    }
}

fn reservation(plan: &Plan) -> Result<Reservation, String> {
    let implementation = implementation(plan.spec.gadget)?;
    let bytes = Cpus::of_machine()
        .and_then(|cpus| footprint(implementation, plan.spec.output_mode, plan.ring_bytes, plan.output_bytes, cpus));
    let bytes: u64 = bytes.map_err(|error| format!("{error:#}"))?;
    Ok(Reservation { tenant: plan.spec.tenant.clone(), bytes: bytes + query_bytes(plan)? })
}

fn query_bytes(plan: &Plan) -> Result<u64, String> {
    let (implementation, query) = (implementation(plan.spec.gadget)?, plan.spec.gadget.query(&plan.params)?);
    Cpus::of_machine()
        .and_then(|cpus| query_footprint(implementation, &query, cpus))
        .map_err(|error| format!("{error:#}"))
}

impl Registry {
    pub fn new(reserved_bytes: Gauge) -> Self {
        Self { runs: Arc::default(), reserved_bytes }
    }

    fn publish(&self, runs: &BTreeMap<String, Entry>) {
        self.reserved_bytes.set(runs.values().map(|run| run.reservation.bytes.cast_signed()).sum());
    }

    /// `key` is the Trace's `<namespace>/<name>`. A lowered limit ends no run, so one that is
    /// resumed is held only to what the kernel allows, and to the room for rings.
    pub fn admit(&self, key: String, plan: &Plan, file: Option<PathBuf>, resumed: bool) -> Result<Admission, String> {
        let mut runs = self.runs.lock();
        if let Some((other, _)) = runs.iter().find(|(_, run)| file.is_some() && run.file == file) {
            return Err(format!("Trace {other} is writing to the same file; give another spec.output"));
        }
        let per_node = if resumed { MAX_TRACES_PER_NODE } else { plan.traces_per_node };
        if runs.len() >= per_node {
            return Err(format!("This node has reached its limit of {per_node} running Traces (limits.tracesPerNode)"));
        }
        let (tenant, limit) = (&plan.spec.tenant, plan.traces_per_namespace);
        if let Some(namespace) = tenant
            && !resumed
            && runs.values().filter(|run| run.reservation.tenant == *tenant).count() >= limit
        {
            return Err(format!(
                "Namespace {namespace:?} has reached its limit of {limit} running Traces on this node (limits.tracesPerNamespace)"
            ));
        }
        let ring_bytes = u64::from(plan.ring_bytes);
        if runs.values().map(|run| run.ring_bytes).sum::<u64>() + ring_bytes > MAX_RING_BYTES_PER_NODE {
            return Err(format!("The ring buffers of running Traces leave {NO_ROOM} on this node"));
        }
        let reservation: Reservation = reservation(plan)?;
        if let Some(limit) = headroom::memory_limit().filter(|_| !resumed) {
            headroom::check(&reservation, &runs.values().map(|run| &run.reservation).collect::<Vec<_>>(), limit)?;
        }
        let run = SharedRun::default();
        let (gadget, query_bytes): (&str, u64) = (plan.spec.gadget.name, query_bytes(plan)?);
        let entry = Entry { reservation, query_bytes, gadget, ring_bytes, file, run: run.clone() };
        runs.insert(key.clone(), entry);
        self.publish(&runs);
        Ok(Admission { registry: self.clone(), key, run })
    }

    pub fn find(&self, key: &str, gadget: &str) -> Option<SharedRun> {
        self.runs.lock().get(key).filter(|entry| entry.gadget == gadget).map(|entry| entry.run.clone())
    }

    pub fn len(&self) -> usize {
        self.runs.lock().len()
    }
}
