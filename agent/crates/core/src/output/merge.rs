//! Joins the outputs of a cluster-wide Trace's nodes.

use super::groups::{self, Grouping};
use super::lists::{Events, Framing, Items};
use super::merger::{Merged, Merger};
use super::policy::UntilPolicy;
use super::top::Columns;
use super::{capabilities, histogram, network_policy, profile, seccomp, top};
use crate::parameters::Params;
use crate::query::Schema;

/// How a gadget's outputs are joined.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Merge {
    /// JSON Lines in order of time. When they do not all fit, each node keeps its newest in an equal share.
    Events,
    /// The same, as one array.
    Calls,
    /// One array of the items of all.
    Arrays,
    /// Interval by interval, with the rows ranked again.
    Top(&'static Columns),
    /// Interval by interval, with the rows of each group added up.
    Groups(Schema),
    /// The sums of the buckets.
    Histogram,
    /// Equal stacks are summed, and then the rarest are left out.
    Profile,
    /// A profile that allows what any node's does.
    SeccompProfile,
    /// Events until `generate`, and then the united policies.
    NetworkPolicy,
    /// Events until `generate`, and then the capabilities that a container used on any node.
    Capabilities,
}

impl Merge {
    /// For outputs that arrive one by one.
    pub fn begin(self, params: &Params) -> Box<dyn Merger> {
        match self {
            Self::Events => Box::new(Events::new(Framing::Lines)),
            Self::Calls => Box::new(Events::new(Framing::Array)),
            Self::Arrays => Box::new(Items::default()),
            Self::Top(columns) => Box::new(top::Intervals::new(columns, params)),
            Self::Groups(schema) => match Grouping::of(schema, params) {
                Ok(Some(grouping)) => Box::new(groups::Intervals::new(grouping, top::interval_nanoseconds(params))),
                _ => Self::Events.begin(params),
            },
            Self::Capabilities => Box::new(UntilPolicy::<capabilities::Needs>::default()),
            Self::Histogram => Box::new(histogram::Sum::default()),
            Self::Profile => Box::new(profile::Sums::default()),
            Self::SeccompProfile => Box::new(seccomp::Union::default()),
            Self::NetworkPolicy => Box::new(UntilPolicy::<network_policy::Policies>::default()),
        }
    }

    /// Joins `outputs` into one of at most `budget` stored bytes.
    pub fn all(self, outputs: &[&str], params: &Params, budget: usize) -> Merged {
        let mut merger: Box<dyn Merger> = self.begin(params);
        outputs.iter().filter(|output| !output.is_empty()).for_each(|output| merger.add(output));
        merger.finish(budget)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::budget::stored_size;

    fn times(json: &str) -> Vec<i64> {
        let events: Vec<serde_json::Value> = serde_json::from_str(json).unwrap();
        events.iter().map(|event| event["timestamp"].as_i64().unwrap()).collect()
    }

    fn lines(times: &[i64]) -> String {
        times.iter().map(|time| format!("{{\"timestamp\":{time}}}\n")).collect()
    }

    #[test]
    fn events_interleave_by_time() {
        let merged = Merge::Events.all(&[&lines(&[1, 4]), &lines(&[2, 3])], &Params::default(), 1000);
        assert_eq!((merged.output, merged.omitted), (lines(&[1, 2, 3, 4]), 0));
    }

    #[test]
    fn a_busy_node_gives_way_first() {
        let budget = stored_size(lines(&[1, 2, 3]).as_bytes());
        let merged = Merge::Events.all(&[&lines(&[1]), &lines(&[5, 6, 7, 8])], &Params::default(), budget);
        assert_eq!((merged.output, merged.omitted), (lines(&[1, 7, 8]), 2));
    }

    #[test]
    fn a_line_too_large_for_the_merged_output_hides_no_other() {
        let output = lines(&[1]) + &format!("{{\"timestamp\":2,\"path\":\"{}\"}}\n", "x".repeat(200));
        let merged = Merge::Events.all(&[&output], &Params::default(), 100);
        assert_eq!((merged.output, merged.omitted), (lines(&[1]), 1));
    }

    #[test]
    fn snapshots_join_into_one_array() {
        let merged = Merge::Arrays.all(&["[1,2]", "", "[3]"], &Params::default(), 1000);
        assert_eq!(serde_json::from_str::<Vec<u8>>(&merged.output).unwrap(), [1, 2, 3]);
    }

    #[test]
    fn nodes_merge_by_time_into_one_array() {
        let nodes = [r#"[{"timestamp":1},{"timestamp":4}]"#, "", "[\n {\"timestamp\":2}\n]"];
        assert_eq!(times(&Merge::Calls.all(&nodes, &Params::default(), 1000).output), [1, 2, 4]);
        let cut = Merge::Calls.all(&nodes, &Params::default(), 45);
        assert_eq!((times(&cut.output), cut.omitted), (vec![2, 4], 1));
        assert_eq!(Merge::Calls.all(&["[]"], &Params::default(), 45).output, "[]");
    }

    #[test]
    fn compacting_on_the_way_changes_nothing_that_fits_the_end() {
        let top =
            |reads: u8, second: u8| format!("{{\"stats\":[{{\"reads\":{reads}}}],\"timestamp\":{second}000000000}}\n");
        let cases = [
            (Merge::Events, [lines(&[1, 4]), lines(&[2]), lines(&[3, 5])]),
            (Merge::Arrays, ["[1,2]", "[3]", "[4]"].map(String::from)),
            (Merge::Profile, ["a 1\nb 2", "a 3", "c 9"].map(String::from)),
            (crate::gadgets::filetop::GADGET.merge, [top(1, 1) + &top(2, 2), top(3, 1), top(4, 1) + &top(5, 2)]),
        ];
        let params = crate::gadgets::params(&crate::gadgets::filetop::GADGET, &[]).unwrap();
        for (merge, [first, second, third]) in cases {
            let mut merger = merge.begin(&params);
            [&first, &second].into_iter().for_each(|output| merger.add(output));
            assert!(merger.compact(1000) > 0);
            merger.add(&third);
            assert_eq!(merger.finish(1000), merge.all(&[&first, &second, &third], &params, 1000));
        }
    }

    #[test]
    fn what_compacting_drops_is_counted() {
        let mut merger = Merge::Events.begin(&Params::default());
        merger.add(&lines(&[1, 2, 3]));
        assert!(merger.compact(stored_size(lines(&[3]).as_bytes())) <= lines(&[3]).len());
        assert_eq!(merger.finish(1000), Merged { output: lines(&[3]), omitted: 2, warnings: Vec::new() });
    }
}
