//! Reads a parent's children page by page, and merges their outputs within a bound on memory.

use kube::api::{ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use tracelet_core::api::{PARENT_LABEL, Stored, Trace};
use tracelet_core::apiserver::{Failure, timed};
use tracelet_core::output::budget::stored_size;
use tracelet_core::output::{Merged, Merger};

use super::child::Child;
use super::desired::Run;

const PAGE_BYTES: usize = 2 << 20;
/// A child without its output.
const CHILD_BYTES: usize = 4 << 10;
/// Once this much has been read, it is compacted before more is read. The events of 5,000 nodes stay below it.
const HELD_BYTES: usize = 24 << 20;
const LARGEST_OUTPUT: usize = 1 << 20;

#[derive(Default)]
pub struct Gathered {
    /// The children of the newest run.
    pub children: Vec<Child>,
    /// The children of earlier runs.
    pub outdated: Vec<ObjectMeta>,
    pub bytes_read: usize,
    /// `None` until a child has output.
    merger: Option<Box<dyn Merger>>,
    held_bytes: usize,
}

/// `output_bytes` is the most that a child should hold. Runs before `first_run` are outdated.
pub async fn gather(
    api: &Api<Stored<Trace>>,
    parent: &Trace,
    run: &Run,
    first_run: u64,
    output_bytes: usize,
) -> Result<Gathered, Failure> {
    let page_size = u32::try_from(PAGE_BYTES / (CHILD_BYTES + output_bytes)).unwrap_or(1).max(1);
    let selector = format!("{PARENT_LABEL}={}", parent.uid().unwrap_or_default());
    let mut params = ListParams::default().labels(&selector).limit(page_size);
    let mut gathered = Gathered::default();
    loop {
        let page = timed(api.list(&params)).await?;
        for Stored(trace) in page.items {
            gathered.add(trace, parent, run, first_run);
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(gathered);
        }
    }
}

impl Gathered {
    pub fn add(&mut self, trace: Trace, parent: &Trace, run: &Run, first_run: u64) {
        let deleting = trace.metadata.deletion_timestamp.is_some();
        let Some((child, output)) = Child::read(trace, parent).filter(|_| !deleting) else {
            return;
        };
        self.bytes_read += CHILD_BYTES + output.as_ref().map_or(0, String::len);
        let newest = self.children.first().map_or(first_run, |child| child.assignment.run);
        if child.assignment.run < newest {
            return self.outdated.push(child.trace.metadata);
        }
        if child.assignment.run > newest {
            self.outdated.extend(self.children.drain(..).map(|child| child.trace.metadata));
            (self.merger, self.held_bytes) = Default::default();
        }
        self.children.push(child);
        if let Some(output) = output.filter(|output| !output.is_empty()) {
            let merger = self.merger.get_or_insert_with(|| run.spec.gadget.merge_with(&run.params).begin(&run.params));
            merger.add(&output);
            self.held_bytes += output.len();
            if self.held_bytes > HELD_BYTES {
                self.held_bytes = merger.compact(HELD_BYTES / 4);
            }
        }
    }

    /// Merges the outputs, and so consumes them. Returns `None` when no child has any.
    pub fn merge(&mut self, budget: usize) -> Option<Merged> {
        let mut merged: Merged = self.merger.take()?.finish(budget);
        // A policy cannot be cut, and the API server would refuse the whole status.
        if stored_size(merged.output.as_bytes()) > budget.max(LARGEST_OUTPUT) {
            merged.output.clear();
            merged.warnings.push("The merged result is over 1 MiB; each node's Trace has its part".into());
        }
        merged.warnings.sort();
        Some(merged)
    }
}
