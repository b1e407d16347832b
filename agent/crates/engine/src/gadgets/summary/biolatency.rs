use std::path::Path;

use anyhow::Context as _;
use tracelet_core::api::total;
use tracelet_core::containers::Selector;
use tracelet_core::gadgets::biolatency::{GADGET, ONLY_DISK};
use tracelet_core::output::histogram::Histogram;
use tracelet_core::text::quoted;
use tracelet_records::summary::{Latencies, LatencySettings, Slot};

use super::draining;
use super::draining::Summary;
use super::table::{Row, Tally};
use crate::kernel::Hook;
use crate::output::{Restorer, Saver};
use crate::probe_object;
use crate::tracer::{Attribution, Context, Handler, Implementation, Setup};

const DISKS_FOLDER: &str = "/sys/block";

pub static IMPLEMENTATION: Implementation = Implementation {
    object: probe_object!("biolatency"),
    // The hooks are attached from a request's end backwards, so that no request is followed whose end could be missed.
    hooks: &[
        Hook::new("latency_done", &["block_rq_complete"]),
        Hook::new("latency_issued", &["block_rq_issue"]),
        Hook::new("latency_queued", &["block_getrq"]),
    ],
    handler: &Measurement::start,
    handler_bytes: 4 << 20,
    saved_bytes: 4 << 20,
    ..Implementation::of(&GADGET)
};

const _: () = assert!(tracelet_records::summary::LATENCY_BUCKETS == tracelet_core::output::histogram::BUCKETS);

impl Tally for Latencies {
    type Key = Slot;

    fn samples(&self) -> u64 {
        total(self.buckets).saturating_add(self.lost)
    }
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
    fn start(setup: &mut Setup<'_>) -> anyhow::Result<Box<dyn Handler>> {
        let measurement = Self {
            histogram: Histogram::default(),
            resumed: setup.resumed,
            settings: LatencySettings { whole_node: 0, major: 0, minor: 0 },
            may_see_node: setup.tenant.is_none() && !setup.node.name.is_empty(),
        };
        draining::handler(setup, measurement)
    }

    fn whole_node(&self, context: &Context<'_>) -> u64 {
        let is_unfiltered = self.may_see_node && *context.selector == Selector::default();
        // If even a cgroup id that cannot exist is selected, then the whole host is.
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
        let disk = context.params.text(ONLY_DISK).filter(|disk| !disk.is_empty());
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
        context.output.document(self.histogram.document());
    }

    fn save(&self, saver: &mut Saver<'_>) -> anyhow::Result<()> {
        saver.put(&self.histogram.0)
    }

    fn restore(&mut self, restorer: &mut Restorer<'_>) -> anyhow::Result<()> {
        (self.histogram.0, self.resumed) = (restorer.take()?, false);
        Ok(())
    }
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn replay(records: &[&[u8]], output: &mut crate::output::Output) {
    let mut histogram = Histogram::default();
    crate::gadgets::replay::each::<Latencies>(records).for_each(|row| histogram.add(row.buckets));
    output.document(histogram.document());
}

#[cfg(test)]
mod tests {
    use super::*;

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
