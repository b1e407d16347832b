use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::gadgets::{fsslower, params};
use crate::output::budget::stored_size;
use crate::parameters::Params;

const SECOND: i64 = 1_000_000_000;

fn parameters(given: &[(&str, &str)]) -> Result<Params, String> {
    params(&fsslower::GADGET, &[&[("filesystem", "xfs")], given].concat())
}

fn line_of(params: &Params, events: impl IntoIterator<Item = serde_json::Value>, budget: usize) -> String {
    let (grouping, mut groups) = (fsslower::GADGET.query(params).unwrap().grouping.unwrap(), Groups::default());
    events.into_iter().for_each(|event| groups.add(&grouping, &event.into()));
    groups.line(&grouping, SECOND, budget).0.text + "\n"
}

fn rows(line: &str) -> Vec<serde_json::Value> {
    serde_json::from_str::<serde_json::Value>(line).unwrap()["stats"].as_array().cloned().unwrap_or_default()
}

fn calls(file: &str, latency: u64, count: usize) -> impl Iterator<Item = serde_json::Value> {
    std::iter::repeat_n(json!({"file": file, "latency": latency, "bytes": 10, "pid": 1}), count)
}

#[test]
fn a_field_is_sorted_by_once_however_often_it_is_named() {
    let params = parameters(&[("by", "file"), ("sort_by", &"-file,count,file,".repeat(400))]).unwrap();
    let order = fsslower::GADGET.query(&params).unwrap().grouping.unwrap().order;
    assert_eq!(
        Vec::from_iter(order.iter().map(|(field, downwards)| (field.key, *downwards))),
        [("file", true), ("count", false)]
    );
}

#[test]
fn a_row_has_its_keys_its_count_its_bytes_and_its_percentiles() {
    let labelled = |app| json!({"k8s": {"podName": "a", "podLabels": {"app": app, "x": "y"}}, "op": "R"});
    let by_label = line_of(&parameters(&[(BY, "OP, labels.app")]).unwrap(), ["a", "b", "b"].map(labelled), 4096);
    assert_eq!(rows(&by_label)[0], json!({"op": "R", "k8s": {"podLabels": {"app": "b"}}, "count": 2, "bytes": 0}));

    let events = calls("a", 10, 94).chain(calls("a", 20, 4)).chain(calls("a", 30, 2)).chain(calls("b", 31, 1));
    let line = line_of(&parameters(&[(BY, "file"), ("sort_by", "-p50")]).unwrap(), events, 4096);
    assert_eq!(rows(&line)[1], json!({"file": "a", "count": 100, "bytes": 1000, "p50": 10, "p95": 20, "p99": 30}));
}

#[test]
fn groups_beyond_the_limit_are_one_last_row() {
    let events = (0..2 * MAX_GROUPS).map(|file| json!({"file": file.to_string()})).chain(calls("0", 5, 2));
    let rows = rows(&line_of(&parameters(&[(BY, "file"), ("max_rows", "10000")]).unwrap(), events, usize::MAX));
    assert_eq!((rows.len(), &rows[0]["count"]), (MAX_GROUPS + 1, &json!(3)));
    assert_eq!(rows[MAX_GROUPS], json!({"overflow": true, "count": MAX_GROUPS, "bytes": 0}));
}

#[test]
fn a_group_that_leads_on_no_node_can_lead_the_cluster_and_its_percentiles_are_of_all_its_events() {
    let whole = parameters(&[(BY, "file"), ("max_rows", "1")]).unwrap();
    let part = whole.clone().for_part();
    let first = line_of(&part, calls("a", 1, 70).chain(calls("shared", 10, 60)), 4096);
    let second = line_of(&part, calls("b", 1, 70).chain(calls("shared", 30, 40)), 4096);
    let merged = fsslower::GADGET.merged(&[&first, &second], &whole, 4096);
    assert_eq!(
        rows(&merged.output),
        [
            json!({"file": "shared", "count": 100, "bytes": 1000, "p50": 10, "p95": 30, "p99": 30}),
            json!({"overflow": true, "count": 140, "bytes": 1400, "p50": 1, "p95": 1, "p99": 1}),
        ]
    );
    let mut merger = fsslower::GADGET.merge_with(&whole).begin(&whole);
    merger.add(&first);
    merger.compact(4096);
    merger.add(&second);
    assert_eq!(merger.finish(4096), merged);
}

#[test]
fn a_mistake_is_named() {
    let error = |given: &[(&str, &str)]| parameters(given).unwrap_err();
    assert!(error(&[(BY, "fiel")]).ends_with(r#"there is no field "fiel"; did you mean "file"?"#));
    assert!(error(&[(BY, "bytes")]).ends_with("bytes is summed for each group"));
    assert!(error(&[(BY, "op"), ("sort_by", "pid")]).ends_with("have op, count, bytes, p50, p95, p99, overflow"));
    assert_eq!(
        parameters(&[("interval", "x")]).unwrap().warnings(),
        [r#"Parameter "interval" has no effect without "by""#]
    );
}

proptest! {
    #![proptest_config(crate::seeded_cases())]
    #[test]
    fn every_event_is_in_a_row_within_the_budget(
        nodes in prop::collection::vec(prop::collection::vec(("[a-z\"]", 0_u64..1 << 40), 0..30), 1..4),
        budget in 1500_usize..3000,
    ) {
        let whole = parameters(&[(BY, "file"), ("max_rows", "5")]).unwrap();
        let events = |node: &Vec<(String, u64)>| Vec::from_iter(node.iter().flat_map(|(file, at)| calls(file, *at, 1)));
        let lines = Vec::from_iter(nodes.iter().map(|node| line_of(&whole.clone().for_part(), events(node), budget)));
        let merged = fsslower::GADGET.merged(&Vec::from_iter(lines.iter().map(String::as_str)), &whole, budget);
        let counted: u64 = rows(&merged.output).iter().map(|row| row["count"].as_u64().unwrap()).sum();
        prop_assert_eq!((counted, merged.omitted), (nodes.iter().map(Vec::len).sum::<usize>() as u64, 0));
        prop_assert!(lines.iter().chain([&merged.output]).all(|line| stored_size(line.as_bytes()) <= budget));
    }
}

#[test]
fn a_histogram_has_buckets_that_double_and_is_the_same_after_merging() {
    let whole = parameters(&[(HISTOGRAM, " Bytes")]).unwrap();
    let events = |sizes: &[i64]| Vec::from_iter(sizes.iter().map(|bytes| json!({"bytes": bytes, "latency": 5})));
    let line = line_of(&whole, events(&[0, 1, 1023, 512, 1024, -4]), 4096);
    let bucket = |start: u64, end: u64, count: u64| json!({"start": start, "end": end, "count": count});
    let buckets = json!([bucket(0, 0, 1), bucket(1, 1, 1), bucket(512, 1023, 2), bucket(1024, 2047, 1)]);
    assert_eq!((&rows(&line)[0]["buckets"], &rows(&line)[0]["count"]), (&buckets, &json!(6)));

    let parts = [[0, 1023, 1024], [1, 512, -4]].map(|sizes| line_of(&whole.clone().for_part(), events(&sizes), 4096));
    assert_eq!(fsslower::GADGET.merged(&[&parts[0], &parts[1]], &whole, 4096).output, line);
    assert!(parameters(&[(HISTOGRAM, "file")]).unwrap_err().contains("expected one of the numbers"));
}
