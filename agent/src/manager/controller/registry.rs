//! The runs on this node: it admits them within the limits, and lets a helper Trace find one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tracelet_core::config::{MAX_RING_BYTES_PER_NODE, MAX_TRACES_PER_NODE};
use tracelet_engine::gadgets::implementation;
use tracelet_engine::kernel::Cpus;
use tracelet_engine::tracer::{Run, footprint};

use super::headroom;
use super::headroom::Reservation;
use super::plan::Plan;

/// Empty while the run loads, and once it has been stopped.
pub type SharedRun = Arc<tokio::sync::Mutex<Option<Run>>>;

#[derive(Clone, Default)]
pub struct Registry(Arc<Mutex<BTreeMap<String, Entry>>>);

struct Entry {
    reservation: Reservation,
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
        self.registry.0.lock().remove(&self.key);
    }
}

impl Registry {
    /// `key` is the Trace's `<namespace>/<name>`. A lowered limit ends no run, so one that is
    /// resumed is held only to what the kernel allows, and to the room for rings.
    pub fn admit(&self, key: String, plan: &Plan, file: Option<PathBuf>, resumed: bool) -> Result<Admission, String> {
        let mut runs = self.0.lock();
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
            return Err("The ring buffers of running Traces leave no room for another on this node".into());
        }
        let implementation = implementation(plan.spec.gadget)?;
        let bytes = Cpus::of_machine().and_then(|cpus| {
            footprint(implementation, plan.spec.output_mode, plan.ring_bytes, plan.output_bytes, cpus)
        });
        let reservation = Reservation { tenant: tenant.clone(), bytes: bytes.map_err(|error| format!("{error:#}"))? };
        if let Some(limit) = headroom::memory_limit().filter(|_| !resumed) {
            headroom::check(&reservation, &runs.values().map(|run| &run.reservation).collect::<Vec<_>>(), limit)?;
        }
        let run = SharedRun::default();
        let entry = Entry { reservation, gadget: plan.spec.gadget.name, ring_bytes, file, run: run.clone() };
        runs.insert(key.clone(), entry);
        Ok(Admission { registry: self.clone(), key, run })
    }

    pub fn find(&self, key: &str, gadget: &str) -> Option<SharedRun> {
        self.0.lock().get(key).filter(|entry| entry.gadget == gadget).map(|entry| entry.run.clone())
    }

    pub fn len(&self) -> usize {
        self.0.lock().len()
    }
}
