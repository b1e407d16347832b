//! Any records, given to any gadget, become valid JSON or are counted.

use std::sync::Arc;

use serde_json::Value;
use tracelet_core::api::Counts;
use tracelet_core::gadgets;
use tracelet_records::network::{Bind, Connection, Retransmission};

use super::{assert_sound, input, pick, roomy_output};
use crate::gadgets::replay::replay;
use crate::output::{Report, Source};

/// Reads `data` as a gadget and its records.
pub fn check(data: &[u8]) {
    let Some((choice, records)) = input::<(u8, Vec<&[u8]>)>(data) else { return };
    let gadget = pick(&gadgets::all().collect::<Vec<_>>(), choice);
    // Many records must have an exact size, and some are too long for a fuzzer to grow.
    let sized = |record: &&[u8]| -> Vec<u8> {
        let size: usize = record.first().map_or(0, |&choice| {
            pick(&[record.len(), 2048, size_of::<Connection>(), size_of::<Bind>(), size_of::<Retransmission>()], choice)
        });
        record.iter().skip(1).copied().chain(std::iter::repeat(0)).take(size).collect()
    };
    let records: Vec<Vec<u8>> = records.iter().take(16).map(sized).collect();
    let given = [("redact".into(), (records.len() % 2 == 1).to_string())].into();
    let (params, mut output) = (gadget.parse_some_parameters(&given).unwrap_or_default(), roomy_output());
    replay(
        gadget,
        &params,
        &records.iter().map(Vec::as_slice).collect::<Vec<_>>(),
        &Source::new(Arc::default()),
        &mut output,
    );

    let report: Report = output.report();
    if crate::gadgets::implementation(gadget).unwrap().decode.is_some() {
        assert_eq!(report.events.seen, records.len() as u64);
        return assert_sound(&report);
    }
    let Counts { seen, kept, omitted, lost, .. } = report.events;
    assert_eq!(seen, kept.saturating_add(omitted).saturating_add(lost));
    let text: String = report.output.unwrap_or_default();
    assert!(!text.contains(|character: char| character.is_control() && character != '\n'), "{text:?}");
    assert!(serde_json::Deserializer::from_str(&text).into_iter::<Value>().all(|value| value.is_ok()), "{text:?}");
}
