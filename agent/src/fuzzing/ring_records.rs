//! Any record, given to any gadget, becomes one valid line or is counted.

use std::sync::Arc;

use serde_json::Value;
use tracelet_records::recorder::Call;
use zerocopy::FromBytes as _;

use super::{assert_sound, pick, roomy_output};
use crate::gadgets;
use crate::gadgets::recorder::traceloop::events::Answer;
use crate::output::{Format, Source};

pub fn check(data: &[u8]) {
    let Some((&choice, record)) = data.split_first() else { return };
    let source = Source::new(Arc::default());
    let formats: Vec<Option<Format>> =
        gadgets::all().filter_map(|gadget| gadget.format).map(Some).chain([None]).collect();
    let Some(format) = pick(&formats, choice) else { return check_recorded_call(&source, record) };
    let mut output = roomy_output();
    output.record(&source, 0, record, format);
    let report = output.report();
    assert_eq!(report.events.seen, 1);
    assert_sound(&report);
}

fn check_recorded_call(source: &Source, record: &[u8]) {
    let Ok((call, _)) = Call::read_from_prefix(record) else { return };
    let mut answer = Answer::new(usize::MAX, 1);
    answer.add(source, &[call]);
    let json = answer.into_json();
    assert_eq!(serde_json::from_str::<Vec<Value>>(&json).unwrap().len(), 1);
    assert!(!json.contains(char::is_control), "{json:?}");
}
