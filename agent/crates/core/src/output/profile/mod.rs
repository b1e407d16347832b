//! A profile, as JSON or as folded stacks: writing it within a budget, merging it, and drawing it.
//!
//! In either form a stack is a head, which says all but the count, and the count.

mod flame_graph;
mod folded;
mod merge;
mod pprof;
mod tree;
mod writer;

pub use folded::{Folded, Unit};
pub(super) use merge::Sums;
pub use tree::{CallTree, FOLDED, Root};

use crate::event::common::{COMM, PID};
use crate::parameters::{Kind, Parameter, Params};

/// The key of the parameter that chooses the [`Format`].
pub const FORMAT: &str = "format";

pub(crate) const FORMAT_PARAMETER: Parameter =
    Parameter::new(FORMAT, Kind::Choice(&["json", "folded"]), "The form of the output").default("json");

/// The paragraph that ends the notes of each gadget that sums by stack.
macro_rules! notes {
    ($own:literal) => {
        concat!(
            $own,
            "\n\n`stop` writes an array with the largest count last, or one folded line for each stack. `-o svg` and \
            `-o pprof` of the command line turn either form into a flame graph or a pprof file. [Stacks](stacks.md) says \
            what can be unwound and named, and how a large result is made to fit."
        )
    };
}
pub(crate) use notes;

crate::fields! {
    pub FIELDS:
    PID;
    COMM;
    COUNT: Integer = "count", "Samples with these stacks", column(7);
    USER_STACK: Stack = "userStack", "Up to 128 native and 128 Python functions, innermost first";
    KERNEL_STACK: Stack = "kernelStack", "Up to 96 functions, innermost first";
    BUILD_IDS: List = "buildIds", "`file:id` for each file with a frame that has no name";
}

crate::fields! {
    pub WAIT_FIELDS:
    STATE: Text = "state", "`disk`, `network`, `lock`, `memory` or `sleep`";
}

/// The two forms of a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// An array with an object for each process and stack.
    Json,
    /// A line for each stack, as flame graph tools read it.
    Folded,
}

impl Format {
    /// The one that a run's parameters ask for.
    pub fn of(params: &Params) -> Self {
        if params.text(FORMAT) == Some("folded") { Self::Folded } else { Self::Json }
    }

    /// No folded line begins with a bracket.
    fn of_document(text: &str) -> Self {
        if text.trim_start().starts_with('[') { Self::Json } else { Self::Folded }
    }
}

/// The file and the address in `[nginx+0x1a2b]`.
fn unnamed_frame(name: &str) -> Option<(&str, u64)> {
    let (file, address) = name.strip_prefix('[')?.strip_suffix(']')?.rsplit_once("+0x")?;
    Some((file, u64::from_str_radix(address, 16).ok()?))
}

/// `None` if a line has no count.
fn folded_lines(document: &str) -> Option<Vec<(&str, u64)>> {
    let split = |line| {
        let (head, count) = str::rsplit_once(line, ' ')?;
        Some((head, count.parse().ok()?))
    };
    document.lines().filter(|line| !line.is_empty()).map(split).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::output::budget::stored_size;
    use crate::output::{Document, Merge, Merged};

    fn merge(outputs: &[&str], budget: usize) -> Merged {
        Merge::Profile.all(outputs, &Params::default(), budget)
    }

    #[test]
    fn replicas_fold_into_one_workload() {
        let item = |pod: &str, count: u64| {
            let k8s = json!({"namespace": "shop", "podName": pod, "containerName": "app", "owner": {"name": "web"}});
            json!({"k8s": k8s, "comm": "srv", "userStack": ["b", "a"], "kernelStack": ["k"], "count": count})
        };
        let document = json!([item("web-1", 2), item("web-2", 3)]).to_string();
        assert_eq!(Folded::parse(&document).unwrap().text(), "shop/web/app;srv;a;b;k_[k] 5\n");
    }

    #[test]
    fn a_name_cannot_add_a_frame_a_line_or_a_count() {
        let document = json!([{"comm": "[x", "userStack": ["worker 12", "a;b\n\u{1b}c"], "count": 1}]).to_string();
        assert_eq!(Folded::parse(&document).unwrap().text(), "_x;a:b??c;worker_12 1\n");
    }

    #[test]
    fn equal_stacks_are_summed_before_the_rarest_are_folded() {
        let merged = merge(&["app;hot 3\napp;a;rare_one 1", "", "app;a;rare_two;k_[k] 1\napp;hot 2"], 34);
        assert_eq!((merged.output.as_str(), merged.omitted), ("app;a;[folded] 2\napp;hot 5", 0));
    }

    fn tree(stacks: &[(u32, &str, &str, u64)]) -> CallTree {
        let mut tree = CallTree::default();
        for &(pid, comm, user, count) in stacks {
            let root = Root::of(|event| _ = event.put(COMM, comm), pid);
            tree.add(root, user.split(' '), ["read"].into_iter(), ["a:1", "b:2"].into_iter(), count);
        }
        tree
    }

    #[test]
    fn processes_give_up_their_ids_before_a_stack_gives_up_a_frame() {
        let tree = tree(&[(1, "web", "[a+0x1] main", 2), (2, "web", "[a+0x1] main", 1), (3, "db", "main", 4)]);
        let parsed = |budget| {
            serde_json::from_str::<serde_json::Value>(&tree.document(Format::Json, budget, false).0.text).unwrap()
        };
        assert_eq!(parsed(999).as_array().unwrap().len(), 3);
        let web = json!({"comm": "web", "userStack": ["[a+0x1]", "main"], "kernelStack": ["read"], "buildIds": ["a:1"], "count": 3});
        let db = json!({"comm": "db", "pid": 3, "userStack": ["main"], "kernelStack": ["read"], "count": 4});
        assert_eq!(parsed(250), json!([web, db]));
        assert_eq!(tree.document(Format::Folded, 999, false).0.text, "web;main;[a+0x1];read_[k] 3\ndb;main;read_[k] 4");
    }

    #[test]
    fn a_flood_of_stacks_stays_within_its_memory_and_keeps_the_hot_one_and_the_sum() {
        let mut tree = tree(&[(1, "app", "hot main", 50)]);
        for index in 0..300 {
            let name = format!("{index}{}", "x".repeat(999));
            tree.add(
                Root::of(|event| _ = event.put(COMM, "app"), 1),
                [&name, "main"].into_iter(),
                [].into_iter(),
                [].into_iter(),
                1,
            );
            tree.keep_within(20_000);
        }
        let saved: CallTree = serde_json::from_str(&serde_json::to_string(&tree).unwrap()).unwrap();
        let text = saved.document(Format::Folded, usize::MAX, false).0.text;
        assert!(text.len() < 20_000 && text.contains("app;main;hot;read_[k] 50"), "{text}");
        assert_eq!(Folded::parse(&text).unwrap().counts.values().sum::<u64>(), 350);
    }

    #[test]
    fn json_documents_merge_in_ascending_order() {
        let merged = merge(&[r#"[{"pid":1,"count":9}]"#, "[]", r#"[{"pid":2,"count":1},{"pid":1,"count":2}]"#], 999);
        assert_eq!(merged.output, r#"[{"pid":2,"count":1},{"pid":1,"count":11}]"#);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn a_folded_document_fits_and_has_every_sample(
            stacks in prop::collection::vec((0_u32..3, ".{0,3}", "[ab;\" ]{0,12}", 1_u64..99), 0..9),
            folded: bool,
            budget in 80_usize..900,
        ) {
            let tree = tree(&Vec::from_iter(stacks.iter().map(|(pid, comm, user, count)| (*pid, &**comm, &**user, *count))));
            let format = if folded { Format::Folded } else { Format::Json };
            let (Document { text, .. }, is_whole) = tree.document(format, budget, false);
            let merged = merge(&[&tree.document(format, usize::MAX, false).0.text], budget);
            for text in [text, merged.output] {
                prop_assert!(is_whole && stored_size(text.as_bytes()) <= budget);
                let shown: u64 = Folded::parse(&text).unwrap().counts.values().sum();
                prop_assert_eq!(shown, stacks.iter().map(|(.., count)| count).sum::<u64>());
            }
        }
    }
}
