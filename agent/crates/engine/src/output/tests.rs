use std::sync::Arc;

use tracelet_core::api::Counts;
use tracelet_core::event::common::PID;

use super::*;

fn emit(output: &mut Output, numbers: std::ops::Range<u64>) {
    let source = Source::new(Arc::default());
    for number in numbers {
        output.event(&source, number, |event| {
            event.put(PID, number);
        });
    }
}

fn numbers(text: &str) -> Vec<u64> {
    text.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["pid"].as_u64().unwrap()).collect()
}

#[test]
fn the_smallest_event_has_the_common_members() {
    let mut output = Output::open(Destination::Status, 1000).unwrap();
    output.event(&Source::new(Arc::default()), 5, |_| {});
    let time = clock::wall_time(5);
    let expected =
        format!("{{\"runtime\":{{}},\"k8s\":{{\"owner\":{{}}}},\"timestamp\":{time},\"type\":\"normal\"}}\n");
    assert_eq!(output.report().output.unwrap(), expected);
}

#[test]
fn what_does_not_fit_is_counted_as_omitted() {
    let mut output = Output::open(Destination::Status, 1000).unwrap();
    emit(&mut output, 0..500);
    output.lose(7);
    let report = output.report();
    let kept = numbers(&report.output.unwrap());
    assert_eq!(kept.last(), Some(&499));
    assert_eq!(report.events, Counts::new(kept.len() as u64, 500 - kept.len() as u64, 7));
    assert_eq!(
        output.report(),
        Report { events: report.events, ..Report::default() },
        "unchanged output is not repeated"
    );
}

#[test]
fn a_resumed_run_keeps_earlier_lines_and_counts() {
    let mut first = Output::open(Destination::Status, 4000).unwrap();
    emit(&mut first, 0..3);
    first.lose(2);
    let Report { output, events, .. } = first.report();
    let mut second = Output::open(Destination::Status, 4000).unwrap();
    second.resume(&Earlier { output, events }, true);
    emit(&mut second, 3..5);
    let report = second.report();
    assert_eq!(numbers(&report.output.unwrap()), [0, 1, 2, 3, 4]);
    assert_eq!(report.events, Counts::new(5, 0, 2));
}

#[test]
fn a_resumed_summary_has_lost_its_earlier_samples() {
    let mut output = Output::open(Destination::Status, 4000).unwrap();
    output.resume(&Earlier { output: None, events: Counts::new(5, 1, 2) }, false);
    assert_eq!(output.report().events, Counts::new(0, 1, 7));
}

#[test]
fn lines_that_a_full_disk_refuses_are_lost_and_explained() {
    struct RoomForOneLine;
    impl LineSink for RoomForOneLine {
        fn write(&mut self, lines: &[u8]) -> Result<(), SinkError> {
            let written = lines.iter().position(|&byte| byte == b'\n').unwrap() + 1;
            Err(SinkError { written, cause: std::io::Error::from_raw_os_error(libc::ENOSPC) })
        }
    }
    let mut output = Output::open(Destination::Lines(Box::new(RoomForOneLine)), 0).unwrap();
    emit(&mut output, 0..4);
    output.flush();
    let report = output.report();
    assert_eq!(report.events, Counts::new(1, 0, 3));
    assert!(report.warnings[0].contains("No space left on device"), "{:?}", report.warnings);
}

#[test]
fn a_restored_status_shows_and_counts_what_an_unbroken_one_would() {
    let open = || Output::open(Destination::Status, 2000).unwrap();
    let (mut unbroken, mut restored, mut bytes) = (open(), open(), Vec::new());
    emit(&mut unbroken, 0..500);
    unbroken.lose(3);
    unbroken.warn("topic", "a warning".into());
    unbroken.save(&mut Saver(&mut bytes)).unwrap();
    restored.restore(&mut Restorer { bytes: &bytes, current: &|_| None }).unwrap();
    let report = restored.report();
    assert_eq!(report, unbroken.report());
    assert_eq!((report.events.seen, report.events.kept), (503, numbers(&report.output.unwrap()).len() as u64));
}
