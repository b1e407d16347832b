//! Output that is cut, resumed and merged stays valid, within its cap and accounted for.

use std::sync::Arc;

use serde_json::Value;
use tracelet_core::containers::Container;
use tracelet_core::event::common::COMM;
use tracelet_core::gadgets;
use tracelet_core::gadgets::{Gadget, Shape};
use tracelet_core::output::Merge;
use tracelet_core::output::budget::fit_array;
use tracelet_core::output::profile::Folded;
use tracelet_core::parameters::Params;

use super::{assert_sound, input, pick, spelled};
use crate::output::{Destination, Earlier, Output, Source};

/// Pieces of every gadget's output.
const WORDS: &[&str] = &[
    r#"{"stats":["#,
    r#"],"timestamp":"#,
    r#"{"timestamp":"#,
    r#"{"ops":"#,
    r#"{"reads":1,"dst":{"addr":"::1"},"sent":"#,
    r#"{"intervals":[{"count":"#,
    r#"[{"comm":"a","userStack":["b"],"kernelStack":["#,
    r#"],"count":"#,
    "18446744073709551615",
    "9223372036854775807",
    "}\n",
    "}]",
    "a;b_[k] ",
    r#"{"defaultAction":"","architectures":[],"syscalls":[{"action":"","names":["a"]}]}"#,
    r#"{"kind":"List","items":["#,
    r#"{"kind":"","metadata":{"namespace":"a","annotations":{"gadget.kinvolk.io/workload":""#,
    r#""}},"spec":{"podSelector":{"matchLabels":{}},"ingress":[],"egress":["#,
    r#"{"to":[{"ipBlock":{"cidr":""}}],"ports":[{"protocol":"TCP","port":"#,
    r#"{"to":[{"podSelector":{"matchLabels":{}},"namespaceSelector":{"matchLabels":"#,
];

/// What to do, how often, and with which bytes.
type Step<'a> = (u8, u8, &'a [u8]);

/// Reads `data` as steps that write, resume and merge an output.
pub fn check(data: &[u8]) {
    let Some((choice, cap, steps)) = input::<(u8, u16, Vec<Step<'_>>)>(data) else { return };
    let cap = 4 + usize::from(cap) % 8192;
    let texts: Vec<String> = steps.iter().map(|(.., bytes)| spelled(bytes, WORDS)).collect();
    match choice {
        ..64 => check_events(cap, &steps),
        64..96 => check_array(cap, &texts),
        _ => check_merge(pick(&gadgets::all().collect::<Vec<_>>(), choice), cap, &texts),
    }
}

/// By serde's count, with the characters that only the API server escapes.
fn assert_within(text: &str, cap: usize) {
    let longer = 5 * text.matches(['<', '>', '&']).count() + 3 * text.matches(['\u{2028}', '\u{2029}']).count();
    assert!(serde_json::to_string(text).unwrap().len() - 2 + longer <= cap, "{text:?} is over {cap}");
}

fn check_events(mut cap: usize, steps: &[Step<'_>]) {
    let source = |name: &str| Source::new(Arc::new(Container { name: name.into(), ..Container::default() }));
    let (sources, mut output) = (["a", "b", "c"].map(source), Output::open(Destination::Status, cap).unwrap());
    let (mut stored, mut seen) = (None, 0);
    for &(action, count, bytes) in steps.iter().take(32) {
        for _ in 0..count % 16 {
            seen += 1;
            output.event(pick(&sources.each_ref(), action), seen, |event| {
                event.put(COMM, bytes);
            });
        }
        if action >= 0xc0 {
            cap = 4 + usize::from(count) * 32;
            output.set_budget(cap);
        }
        let report = output.report();
        assert_sound(&report);
        assert_eq!(report.events.seen, seen);
        stored = report.output.or(stored);
        assert_within(stored.as_deref().unwrap_or_default(), cap);
        if action % 16 == 0 {
            output = Output::open(Destination::Status, cap).unwrap();
            output.resume(&Earlier { output: stored.clone(), events: report.events }, true);
        }
    }
    let node = stored.unwrap_or_default();
    let merged = Merge::Events.all(&[&node, &node], &Params::default(), cap);
    assert_within(&merged.output, cap);
    assert_eq!(merged.output.lines().count() as u64 + merged.omitted, 2 * node.lines().count() as u64);
}

fn check_array(cap: usize, items: &[String]) {
    let (node, kept) = fit_array(items.iter().map(|item| serde_json::to_vec(item).unwrap()), cap);
    assert_within(&node, cap);
    assert_eq!(serde_json::from_str::<Vec<String>>(&node).unwrap(), items[..kept]);
    let merged = Merge::Arrays.all(&[&node, &node], &Params::default(), cap);
    assert_within(&merged.output, cap);
    assert_eq!(serde_json::from_str::<Vec<Value>>(&merged.output).unwrap().len() + merged.omitted as usize, 2 * kept);
}

/// The nodes' outputs are any text, as from an agent of another version.
fn check_merge(gadget: &Gadget, cap: usize, outputs: &[String]) {
    let outputs: Vec<&str> = outputs.iter().map(String::as_str).collect();
    let merged = gadget.merged(&outputs, &gadget.parse_parameters(None).unwrap_or_default(), cap).output;
    let is_never_cut = gadget.shape == Shape::Histogram || gadget.operations.contains(&gadgets::Operation::Generate);
    if !is_never_cut {
        assert_within(&merged, cap);
    }
    if gadget.shape == Shape::Stacks {
        Folded::parse(&merged)
            .and_then(|stacks| stacks.to_flame_graph(""))
            .iter()
            .for_each(|svg| assert!(svg.trim_end().ends_with("</svg>")));
    } else {
        serde_json::Deserializer::from_str(&merged).into_iter::<serde::de::IgnoredAny>().for_each(|value| {
            value.unwrap();
        });
    }
}
