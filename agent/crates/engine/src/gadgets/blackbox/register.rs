//! Writes incidents, counts their repeats, and keeps those in the status within their bounds.

use std::hash::BuildHasher as _;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracelet_core::containers::Container;
use tracelet_core::event::{Event, Value};
use tracelet_core::gadgets::blackbox::{GADGET, SUMMARY};
use tracelet_core::query::Redactor;
use tracelet_records::Header;

use super::incident::Incident;
use super::recording::Recording;
use super::verdict::Verdict;
use crate::kernel::clock;
use crate::output::{Output, Resource, Source};

/// How many a node's status holds, and how many are remembered for their counts.
const IN_STATUS: usize = 64;
const COUNTED: usize = 1024;
const INCIDENT_BYTES: usize = 12 << 10;

/// Times are since the Unix epoch, since an incident outlasts a reboot.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    #[serde(rename = "firstTimestamp")]
    pub first: i64,
    #[serde(rename = "timestamp")]
    last: i64,
}

/// What is read back of a line in the status.
#[derive(Deserialize)]
struct Line {
    incident: String,
    #[serde(flatten)]
    tally: Tally,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Register {
    /// By id.
    tallies: FxHashMap<String, Tally>,
}

impl Register {
    /// After a restart that has left only the status, the counts go on from there.
    pub fn adopt(&mut self, output: &mut Output) {
        output.retain_lines(|line| {
            serde_json::from_slice(line)
                .into_iter()
                .for_each(|Line { incident, tally }| _ = self.tallies.entry(incident).or_insert(tally));
            true
        });
    }

    /// `time` is since boot.
    pub fn enter(
        &mut self,
        source: &Source,
        time: u64,
        verdict: &Verdict<'_>,
        recording: &Recording,
        output: &mut Output,
    ) {
        let container: &Container = source.container();
        let name: &str = if container.name.is_empty() { &container.id } else { &container.name };
        let id: String = format!("{:016x}", FxBuildHasher.hash_one((&container.pod.uid, name, verdict.cause)));
        let tally: Tally = self.count(&id, clock::wall_time(time));
        let room: usize = (output.budget() / 2).saturating_sub(2 * source.members().len()).min(INCIDENT_BYTES);
        let incident = Incident::new(&id, tally, verdict, recording).within(room);
        let header = Header { cgroup: 0, time, mount_namespace: 0 };
        let is_kept: bool = output.offer_event(source, &header, |event| incident.write(event));
        if is_kept && output.query().grouping.is_none() && !container.pod.name.is_empty() {
            let notice: Resource = notice(source.container(), verdict, output);
            output.resource(notice);
        }
    }

    fn count(&mut self, id: &str, now: i64) -> Tally {
        if self.tallies.len() >= COUNTED && !self.tallies.contains_key(id) {
            let oldest: Option<i64> = self.tallies.values().map(|tally| tally.last).min();
            self.tallies.retain(|_, tally| Some(tally.last) != oldest);
        }
        let tally: &mut Tally = self.tallies.entry(id.into()).or_insert(Tally { count: 0, first: now, last: now });
        (tally.count, tally.last) = (tally.count.saturating_add(1), now);
        *tally
    }

    /// Drops what a repeat has replaced, what is older than `keep` seconds, and what is too much.
    pub fn tidy(&mut self, keep: i64, output: &mut Output) {
        let oldest: i64 = clock::wall_time(clock::since_boot()).saturating_sub(keep.saturating_mul(1_000_000_000));
        self.tallies.retain(|_, tally| tally.last >= oldest);
        let mut kept: FxHashSet<String> = FxHashSet::default();
        // The lines of `by` are no incidents.
        output.retain_lines(|line| {
            let is_wanted =
                |Line { incident, tally }| tally.last >= oldest && kept.len() < IN_STATUS && kept.insert(incident);
            serde_json::from_slice(line).map_or(true, is_wanted)
        });
    }
}

/// The pod's Event. More people may read Events than Traces, so it is masked even if the Trace is not.
fn notice(container: &Arc<Container>, verdict: &Verdict<'_>, output: &Output) -> Resource {
    let mut masked: Value = Event::value(|event| _ = event.put(SUMMARY, &verdict.summary));
    output.query().redactor.as_ref().unwrap_or(&Redactor::USUAL).apply(&GADGET.schema(), &mut masked);
    let (label, summary) =
        (if verdict.is_guess { "Likely cause" } else { "Cause" }, masked.text(SUMMARY).unwrap_or_default());
    let note: String =
        format!("Container {} ended with code {}. {label}: {summary}.", container.name, verdict.exit_code);
    let (group, kind) = Resource::POD_EVENT;
    Resource {
        group,
        kind,
        container: Arc::clone(container),
        annotation_prefix: "",
        spec: json!({"action": verdict.cause, "note": note}),
    }
}
