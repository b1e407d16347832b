//! A profile, as JSON or as folded stacks: writing it within a budget, merging it, and drawing it.
//!
//! In either form a stack is a head, which says all but the count, and the count.

mod flame_graph;
mod folded;
mod pprof;
mod writer;

pub use folded::Folded;
pub(super) use writer::Sums;
pub use writer::Writer;

use crate::event::common::{COMM, PID};
use crate::parameters::Params;

/// The key of the parameter that chooses the [`Format`].
pub const FORMAT: &str = "format";

crate::fields! {
    pub FIELDS:
    PID;
    COMM;
    COUNT: Integer = "count", "Samples with these stacks", column(7);
    USER_STACK: Stack = "userStack", "Up to 127 functions, innermost first";
    KERNEL_STACK: Stack = "kernelStack", "Up to 96 functions, innermost first";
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
    fn equal_stacks_are_summed_before_the_rarest_give_way() {
        let merged = merge(&["b 3\na 4", "", "c 2\nb 2"], 2 + 2 * (1 + writer::COUNT_BYTES));
        assert_eq!((merged.output.as_str(), merged.omitted), ("a 4\nb 5", 2));
    }

    #[test]
    fn json_documents_merge_in_ascending_order() {
        let merged = merge(&[r#"[{"pid":1,"count":9}]"#, "[]", r#"[{"pid":2,"count":1},{"pid":1,"count":2}]"#], 999);
        assert_eq!(merged.output, r#"[{"pid":2,"count":1},{"pid":1,"count":11}]"#);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn a_cut_document_reads_back_with_every_sample_accounted_for(
            stacks in prop::collection::vec((".{0,12}", 1_u64..99), 0..9), folded: bool, budget in 2_usize..600,
        ) {
            let mut writer = Writer::new(if folded { Format::Folded } else { Format::Json }, budget);
            for (comm, count) in &stacks {
                writer.add_event(false, |event| { event.put(COMM, comm); }, *count);
            }
            let (Document { text, .. }, omitted) = writer.finish();
            prop_assert!(stored_size(text.as_bytes()) <= budget);
            let shown: u64 = Folded::parse(&text).unwrap().0.values().sum();
            prop_assert_eq!(shown + omitted, stacks.iter().map(|(_, count)| count).sum::<u64>());
        }
    }
}
