use std::path::Path;

use anyhow::Context as _;
use serde::Deserialize;
use tracelet_records::summary::{LATENCY_BUCKETS, Latencies, LatencySettings, Slot};

use super::draining::{self, Summary};
use super::table::{Row, Tally, total};
use crate::containers::Selector;
use crate::gadgets::parameters::Kind;
use crate::gadgets::{Attribution, Context, Field, Gadget, Parameter, Params, Recorder, Setup, Shape};
use crate::kernel::Hook;
use crate::output::budget::into_text;
use crate::output::json::{Object, Word};
use crate::output::merge::Merged;
use crate::probe_object;
use crate::text::quoted;

const DISK: &str = "disk";
const DISKS_FOLDER: &str = "/sys/block";

pub static GADGET: Gadget = Gadget {
    name: "biolatency",
    summary: "A histogram of how long disks take to complete requests.",
    notes: "`stop` writes `{\"unit\":\"µs\",\"intervals\":[...]}`. The time runs from when the driver gets a request, \
        so it leaves out queueing in the kernel, and any delay in a device-mapper or RAID volume above the disk. \
        Buckets double in width. The last of 27 also takes all longer times, and empty ones at the end are left out.\n\n\
        Without a filter, a Trace in an admin namespace measures every request on the node, the host's too. \
        Otherwise it measures those that the selected containers caused, as `biotop` assigns them.",
    shape: Shape::Histogram,
    parameters: &[Parameter::new(DISK, Kind::Text, "Only this whole disk, such as `nvme0n1`")],
    fields: &[
        Field::new("unit", "Always `µs`"),
        Field::new("intervals.start", "The bucket's shortest time"),
        Field::new("intervals.end", "Its longest time"),
        Field::new("intervals.count", "Requests in it"),
    ],
    object: probe_object!("biolatency"),
    // From the end backwards, so that no request is followed whose end could be missed.
    hooks: &[
        Hook::new("latency_done", &["block_rq_complete"]),
        Hook::new("latency_issued", &["block_rq_issue"]),
        Hook::new("latency_queued", &["block_getrq"]),
    ],
    uses_ring: false,
    recorder: Measurement::start,
    recorder_bytes: 4 << 20,
    merge,
    ..Gadget::EVENTS
};

impl Tally for Latencies {
    type Key = Slot;

    fn samples(&self) -> u64 {
        total(self.buckets).saturating_add(self.lost)
    }
}

#[derive(Default)]
struct Histogram([u64; LATENCY_BUCKETS]);

impl Histogram {
    fn add(&mut self, counts: impl IntoIterator<Item = u64>) {
        self.0.iter_mut().zip(counts).for_each(|(sum, count)| *sum = sum.saturating_add(count));
    }

    fn json(&self) -> String {
        let used = self.0.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1);
        let mut text = Vec::new();
        Object::write(&mut text, |object| {
            let buckets = self.0.iter().take(used).enumerate();
            object.put("unit", Word("µs")).objects("intervals", buckets, |(index, count), bucket| {
                let start = if index == 0 { 0 } else { 1_u64 << index };
                bucket.put("count", count).put("start", start).put("end", (2_u64 << index) - 1);
            });
        });
        into_text(text)
    }
}

fn merge(outputs: &[&str], _: &Params, _: usize) -> Merged {
    #[derive(Deserialize)]
    struct Document {
        intervals: Vec<Bucket>,
    }
    #[derive(Deserialize)]
    struct Bucket {
        count: u64,
    }

    let documents: Vec<Document> = outputs.iter().filter_map(|output| serde_json::from_str(output).ok()).collect();
    let mut sum = Histogram::default();
    documents.iter().for_each(|document| sum.add(document.intervals.iter().map(|bucket| bucket.count)));
    Merged { output: if documents.is_empty() { String::new() } else { sum.json() }, ..Merged::default() }
}

/// The major and minor number of a whole disk.
fn disk_numbers(folder: &Path, given: &str) -> anyhow::Result<(u32, u32)> {
    let name = given.strip_prefix("/dev/").unwrap_or(given);
    let numbers = || {
        let disk = folder.read_dir().ok()?.flatten().find(|disk| disk.file_name() == name)?;
        let numbers = std::fs::read_to_string(disk.path().join("dev")).ok()?;
        let (major, minor) = numbers.trim().split_once(':')?;
        Some((major.parse().ok()?, minor.parse().ok()?))
    };
    numbers().with_context(|| format!("this node has no whole disk {}", quoted(given)))
}

struct Measurement {
    histogram: Histogram,
    settings: LatencySettings,
    /// False for a tenant, and on a lone machine, where the selection already says whether all is meant.
    may_see_node: bool,
    resumed: bool,
}

impl Measurement {
    fn start(setup: &mut Setup<'_>) -> anyhow::Result<Box<dyn Recorder>> {
        let measurement = Self {
            histogram: Histogram::default(),
            resumed: setup.resumed,
            settings: LatencySettings { whole_node: 0, major: 0, minor: 0 },
            may_see_node: setup.tenant.is_none() && !setup.node.name.is_empty(),
        };
        draining::recorder(setup, measurement)
    }

    fn whole_node(&self, context: &Context<'_>) -> u64 {
        let is_unfiltered = self.may_see_node && *context.selector == Selector::default();
        // A selection that takes even a cgroup which cannot exist takes everything.
        let takes_all = matches!(context.attribute(0), Attribution::Selected(_));
        (is_unfiltered || takes_all).into()
    }
}

impl Summary for Measurement {
    type Value = Latencies;

    fn configure(&mut self, context: &mut Context<'_>) -> anyhow::Result<()> {
        if self.resumed {
            super::warn_of_restart(context.output);
        }
        let disk = context.params.text(DISK).filter(|disk| !disk.is_empty());
        let (major, minor) = disk.map_or(Ok((0, 0)), |disk| disk_numbers(Path::new(DISKS_FOLDER), disk))?;
        self.settings = LatencySettings { whole_node: self.whole_node(context), major, minor };
        context.probe.write_settings(self.settings)
    }

    fn add(&mut self, rows: Vec<Row<Latencies>>, context: &mut Context<'_>) {
        for row in rows {
            self.histogram.add(row.value.buckets);
            context.output.count_lost(row.value.lost);
        }
        context.output.summarise(total(self.histogram.0), 0);
    }

    fn tick(&mut self, context: &mut Context<'_>) -> anyhow::Result<bool> {
        // An edit of the filter alone does not lead to `configure`.
        if self.settings.whole_node != self.whole_node(context) {
            self.settings.whole_node = self.whole_node(context);
            context.probe.write_settings(self.settings)?;
        }
        Ok(false)
    }

    fn finish(&mut self, context: &mut Context<'_>) {
        context.output.document(self.histogram.json());
    }
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], output: &mut crate::output::Output) {
    let mut histogram = Histogram::default();
    crate::gadgets::replay::each::<Latencies>(records).for_each(|row| histogram.add(row.buckets));
    output.document(histogram.json());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(counts: &[u64]) -> String {
        let mut histogram = Histogram::default();
        histogram.add(counts.iter().copied());
        histogram.json()
    }

    #[test]
    fn buckets_double_and_end_with_the_last_that_has_a_count() {
        assert_eq!(json(&[0, 0]), r#"{"unit":"µs","intervals":[]}"#);
        assert_eq!(
            json(&[1, 0, 5, 0]),
            r#"{"unit":"µs","intervals":[{"count":1,"start":0,"end":1},{"count":0,"start":2,"end":3},{"count":5,"start":4,"end":7}]}"#
        );
    }

    #[test]
    fn nodes_histograms_are_summed_whatever_the_budget() {
        let merged = merge(&[&json(&[1, 2]), "", &json(&[0, 3, 0, 4])], &Params::default(), 10);
        assert_eq!(merged, Merged { output: json(&[1, 5, 0, 4]), ..Merged::default() });
        assert_eq!(merge(&[""], &Params::default(), 1000), Merged::default());
    }

    #[test]
    fn a_disk_is_found_by_its_name_and_never_by_a_path() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("sdb")).unwrap();
        std::fs::write(folder.path().join("sdb/dev"), "8:16\n").unwrap();
        assert_eq!(disk_numbers(folder.path(), "/dev/sdb").unwrap(), (8, 16));
        let error = disk_numbers(folder.path(), "sdb/../sdb").unwrap_err();
        assert_eq!(error.to_string(), r#"this node has no whole disk "sdb/../sdb""#);
    }
}
