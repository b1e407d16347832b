//! What must hold for any input, one module for each target in `fuzz/`. A `check` panics when it does not.
#![allow(clippy::unwrap_used, reason = "a panic is how a check fails")]

pub mod cgroup_paths;
pub mod declarations;
pub mod output_cutter;
pub mod packets;
pub mod parameters;
pub mod perf_maps;
pub mod python;
pub mod queries;
pub mod redaction;
pub mod requests;
pub mod ring_records;
pub mod symbols;
pub mod unwind_tables;

use arbitrary::{Arbitrary, Unstructured};
use serde_json::Value;
use tracelet_core::api::Counts;

use crate::output::{Destination, Output, Report};

fn input<'a, T: Arbitrary<'a>>(data: &'a [u8]) -> Option<T> {
    T::arbitrary_take_rest(Unstructured::new(data)).ok()
}

fn pick<T: Copy>(choices: &[T], choice: u8) -> T {
    choices[usize::from(choice) % choices.len()]
}

/// Text in which each byte beyond ASCII stands for a word that a fuzzer would be slow to find.
fn spelled(data: &[u8], words: &[&str]) -> String {
    const AWKWARD: [&str; 4] = ["é", "\u{9b}", "\u{2028}", "İ"];
    let mut text = String::new();
    for &byte in data {
        match byte {
            ..0x80 => text.push(byte.into()),
            0xfc.. => text += pick(&AWKWARD, byte),
            _ => text += pick(words, byte - 0x80),
        }
    }
    text
}

/// `data` chooses places in `bytes`, and what is written there.
fn damaged(mut bytes: Vec<u8>, data: &[u8]) -> Vec<u8> {
    for (place, damage) in input::<Vec<(u16, &[u8])>>(data).unwrap_or_default() {
        let start: usize = usize::from(place) % bytes.len();
        bytes[start..].iter_mut().zip(damage).for_each(|(old, new)| *old = *new);
    }
    bytes
}

fn assert_plain(message: &str) {
    assert!(!message.is_empty() && !message.contains(char::is_control), "{message:?}");
}

fn roomy_output() -> Output {
    Output::open(Destination::Status, 1 << 20).unwrap()
}

/// Each line is an object that a terminal can show, and the account agrees.
fn assert_sound(Report { output, events, .. }: &Report) {
    let Counts { seen, kept, omitted, lost, .. } = *events;
    assert_eq!(seen, kept + omitted + lost);
    let Some(output) = output else { return };
    for line in output.split_terminator('\n') {
        assert!(serde_json::from_str::<Value>(line).unwrap().is_object());
        assert!(!line.contains(char::is_control), "{line:?}");
    }
    assert_eq!(output.lines().count() as u64, kept);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn every_check_holds_for_seeded_input(data in prop::collection::vec(prop_oneof![0_u8..4, any::<u8>()], 0..400)) {
            cgroup_paths::check(&data);
            declarations::check(&data);
            output_cutter::check(&data);
            packets::check(&data);
            parameters::check(&data);
            perf_maps::check(&data);
            python::check(&data);
            queries::check(&data);
            redaction::check(&data);
            requests::check(&data);
            ring_records::check(&data);
            symbols::check(&data);
            unwind_tables::check(&data);
        }
    }
}
