//! Joins the outputs of a cluster-wide Trace's nodes, for gadgets whose items need no arithmetic.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::budget::{fit_array, stored_size};
use super::take_turns;
use crate::parameters::Params;

/// Joins the nodes' outputs into one of at most `budget` stored bytes.
pub type Merge = fn(outputs: &[&str], params: &Params, budget: usize) -> Merged;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Merged {
    pub output: String,
    /// Events that the nodes kept and the merged output has no room for.
    pub omitted: u64,
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Stamped {
    #[serde(default)]
    timestamp: i64,
}

/// JSON Lines in order of time. When they do not all fit, each node keeps its newest in an equal share.
pub fn events_by_time(outputs: &[&str], _: &Params, budget: usize) -> Merged {
    let nodes = outputs.iter().map(|output| {
        output.lines().rev().filter_map(|line| {
            let Stamped { timestamp } = serde_json::from_str(line).ok()?;
            Some((stored_size(line.as_bytes()) + stored_size(b"\n"), (timestamp, line)))
        })
    });
    let mut lines: Vec<(i64, &str)> = take_turns(nodes, budget);
    let total: usize = outputs.iter().map(|output| output.lines().count()).sum();
    lines.reverse();
    lines.sort_by_key(|(timestamp, _)| *timestamp);
    Merged {
        output: lines.iter().flat_map(|(_, line)| [line, "\n"]).collect(),
        omitted: (total - lines.len()) as u64,
        warnings: Vec::new(),
    }
}

/// One JSON array of the items of all.
pub fn arrays_joined(outputs: &[&str], _: &Params, budget: usize) -> Merged {
    let arrays = outputs.iter().filter_map(|output| serde_json::from_str::<Vec<&RawValue>>(output).ok());
    let items: Vec<&str> = arrays.flatten().map(RawValue::get).collect();
    let (output, kept) = fit_array(&items, budget);
    Merged { output, omitted: (items.len() - kept) as u64, warnings: Vec::new() }
}

/// Joins the nodes' calls by time, keeping each node's newest, or their lists of containers.
pub fn calls_by_time(outputs: &[&str], params: &Params, budget: usize) -> Merged {
    let as_lines = |output: &&str| {
        let items: Vec<&RawValue> = serde_json::from_str(output).unwrap_or_default();
        items.iter().flat_map(|item| [item.get(), "\n"]).collect::<String>()
    };
    let nodes: Vec<String> = outputs.iter().map(as_lines).collect();
    let nodes: Vec<&str> = nodes.iter().map(String::as_str).collect();
    // A comma takes less room than a newline.
    let lines = events_by_time(&nodes, params, budget.saturating_sub("[]".len()));
    Merged { output: format!("[{}]", lines.output.trim_end().replace('\n', ",")), ..lines }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(json: &str) -> Vec<i64> {
        let events: Vec<serde_json::Value> = serde_json::from_str(json).unwrap();
        events.iter().map(|event| event["timestamp"].as_i64().unwrap()).collect()
    }

    fn lines(times: &[i64]) -> String {
        times.iter().map(|time| format!("{{\"timestamp\":{time}}}\n")).collect()
    }

    #[test]
    fn events_interleave_by_time() {
        let merged = events_by_time(&[&lines(&[1, 4]), &lines(&[2, 3])], &Params::default(), 1000);
        assert_eq!((merged.output, merged.omitted), (lines(&[1, 2, 3, 4]), 0));
    }

    #[test]
    fn a_busy_node_gives_way_first() {
        let budget = stored_size(lines(&[1, 2, 3]).as_bytes());
        let merged = events_by_time(&[&lines(&[1]), &lines(&[5, 6, 7, 8])], &Params::default(), budget);
        assert_eq!((merged.output, merged.omitted), (lines(&[1, 7, 8]), 2));
    }

    #[test]
    fn a_line_too_large_for_the_merged_output_hides_no_other() {
        let output = lines(&[1]) + &format!("{{\"timestamp\":2,\"path\":\"{}\"}}\n", "x".repeat(200));
        let merged = events_by_time(&[&output], &Params::default(), 100);
        assert_eq!((merged.output, merged.omitted), (lines(&[1]), 1));
    }

    #[test]
    fn snapshots_join_into_one_array() {
        let merged = arrays_joined(&["[1,2]", "", "[3]"], &Params::default(), 1000);
        assert_eq!(serde_json::from_str::<Vec<u8>>(&merged.output).unwrap(), [1, 2, 3]);
    }

    #[test]
    fn nodes_merge_by_time_into_one_array() {
        let nodes = [r#"[{"timestamp":1},{"timestamp":4}]"#, "", "[\n {\"timestamp\":2}\n]"];
        assert_eq!(times(&calls_by_time(&nodes, &Params::default(), 1000).output), [1, 2, 4]);
        let cut = calls_by_time(&nodes, &Params::default(), 45);
        assert_eq!((times(&cut.output), cut.omitted), (vec![2, 4], 1));
        assert_eq!(calls_by_time(&["[]"], &Params::default(), 45).output, "[]");
    }
}
