use std::io::BufRead as _;
use std::ops::Range;
use std::path::PathBuf;

use proptest::prelude::*;
use serde_json::Value;
use tracelet_core::stream::{MISSED_MESSAGE, Request, Start};

use super::*;

struct Agent {
    streams: Streams,
    socket: PathBuf,
    _folder: tempfile::TempDir,
}

impl Agent {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("run/streams.sock");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let streams = runtime.block_on(async { Streams::serve(&socket, "node-1") }).unwrap();
        std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        Self { streams, socket, _folder: folder }
    }

    fn read(&self, request: Request) -> impl Iterator<Item = String> + use<> {
        client::connect(&self.socket, &request).unwrap().lines().map(Result::unwrap)
    }

    fn refusal(&self, id: &str) -> String {
        client::connect(&self.socket, &request(id)).unwrap_err().to_string()
    }
}

fn request(id: &str) -> Request {
    Request { id: Some(id.into()), ..Request::default() }
}

fn records(numbers: Range<u64>) -> Vec<String> {
    numbers.map(|number| format!("{{\"n\":{number},\"pad\":\"{:400}\"}}", "")).collect()
}

fn write(sink: &mut Box<dyn LineSink>, numbers: Range<u64>) {
    sink.write((records(numbers).join("\n") + "\n").as_bytes()).unwrap();
}

#[test]
fn each_reader_gets_the_last_hundred_and_all_that_follows_until_the_trace_is_deleted() {
    let agent = Agent::start();
    let stream = agent.streams.open("t");
    let mut sink = stream.sink();
    write(&mut sink, 0..150);
    let readers = [agent.read(request("t")), agent.read(request("t"))];
    drop(sink);
    write(&mut stream.sink(), 150..160);
    drop(stream);
    for reader in readers {
        assert_eq!(reader.collect::<Vec<_>>(), records(50..160));
    }
    assert_eq!(agent.refusal("t"), r#"stream for tracer "t" not found"#);
    assert_eq!(agent.refusal(""), "tracer Id not set");
}

#[test]
fn replay_leaves_out_earlier_runs() {
    let agent = Agent::start();
    let stream = agent.streams.open("t");
    write(&mut stream.sink(), 0..5);
    write(&mut stream.sink(), 5..8);
    assert_eq!(agent.read(Request { until_stopped: true, ..request("t") }).collect::<Vec<_>>(), records(5..8));
}

#[test]
fn a_new_run_keeps_its_start_for_its_first_reader_but_not_once_it_has_ended() {
    let agent = Agent::start();
    let stream = agent.streams.open("t");
    let (count, from_start) = (4 * IDLE_BYTES as u64 / 400, Request { start: Start::Run, ..request("t") });
    write(&mut stream.sink(), 0..count);
    assert!(stream.log.borrow().first() > count / 2);
    let mut sink = stream.sink();
    write(&mut sink, 0..count);
    assert!(agent.read(from_start).take(count as usize).eq(records(0..count)));
}

#[test]
fn a_cursor_resumes_without_repeats_and_one_of_another_stream_starts_over() {
    let agent = Agent::start();
    let stream = agent.streams.open("t");
    write(&mut stream.sink(), 0..300);
    let from = |start| Request { start, until_stopped: true, ..request("t") };
    let line = agent.read(Request { cursors: true, ..from(Start::Run) }).nth(10).unwrap();
    let after = Start::After(line.split_once('\t').unwrap().0.parse().unwrap());
    assert_eq!(agent.read(from(after)).collect::<Vec<_>>(), records(10..300));

    let successor = agent.streams.open("t");
    drop(stream);
    write(&mut successor.sink(), 0..20);
    assert_eq!(agent.read(from(after)).collect::<Vec<_>>(), records(0..20));
}

#[test]
fn a_slow_reader_is_told_what_it_missed_and_holds_up_no_other() {
    let agent = Agent::start();
    let stream = agent.streams.open("t");
    let mut sink = stream.sink();
    let (slow, mut quick) = (agent.read(request("t")), agent.read(request("t")));
    let total = (2 * BACKLOG_BYTES as u64 / 400).next_multiple_of(500);
    for start in (0..total).step_by(500) {
        write(&mut sink, start..start + 500);
        assert_eq!(quick.by_ref().take(500).collect::<Vec<_>>(), records(start..start + 500));
    }
    drop(stream);
    let (mut expected, mut missed) = (0, 0);
    for record in slow.map(|line| serde_json::from_str::<Value>(&line).unwrap()) {
        if let Some(count) = record["missed"].as_u64() {
            assert_eq!(record["message"], MISSED_MESSAGE);
            (expected, missed) = (expected + count, missed + count);
        } else {
            assert_eq!(record["n"], expected);
            expected += 1;
        }
    }
    assert!(missed > 0);
    assert_eq!(expected, total);
}

#[test]
fn a_large_result_a_yaml_document_and_a_loss_each_arrive_whole() {
    let agent = Agent::start();
    let stream = agent.streams.open("t");
    let replay = || agent.read(Request { until_stopped: true, ..request("t") }).collect::<Vec<_>>();
    let array = format!("[{}0]", "0,".repeat(IDLE_BYTES));
    stream.publish(&array);
    assert!(replay() == [array]);
    stream.sink().write(format!("names:\n{}---\n", "- read\n".repeat(200)).as_bytes()).unwrap();
    assert_eq!(replay().len(), 202);
    stream.sink().note_loss(7);
    let notice =
        r#"{"runtime":{},"k8s":{"node":"node-1","owner":{}},"type":"warn","message":"lost 7 samples","lost":7}"#;
    assert_eq!(replay(), [notice]);
}

#[test]
fn one_reader_too_many_is_refused_by_name() {
    let agent = Agent::start();
    let _stream = agent.streams.open("t");
    let _readers: Vec<_> = (0..server::READERS_PER_STREAM).map(|_| agent.read(request("t"))).collect();
    assert_eq!(agent.refusal("t"), r#"stream for tracer "t" has 16 readers already"#);
}

proptest! {
    #![proptest_config(crate::seeded_cases())]
    #[test]
    fn the_log_holds_the_newest_records_that_fit(lengths in prop::collection::vec(0_usize..90, 1..60), limit in 0_usize..300) {
        let lines: Vec<String> = lengths.iter().enumerate().map(|(n, length)| format!("[{n:length$}]\n")).collect();
        let mut log = Log::default();
        log.keep_while_idle(limit);
        log.append(lines.concat().as_bytes());
        let mut held = Vec::new();
        (log.first()..log.end()).for_each(|number| log.copy(number, &mut held).unwrap());
        prop_assert!(held.len() <= limit || log.end() - log.first() == 1);
        prop_assert_eq!(String::from_utf8(held).unwrap(), lines[log.first() as usize..].concat());
        prop_assert_eq!(log.end(), lines.len() as u64);
    }
}

#[test]
fn a_cursor_stays_good_across_a_restart_however_often_the_mirror_has_come_round() {
    for written in [3, 20_000] {
        let (earlier, pins) = (Agent::start(), tempfile::tempdir().unwrap());
        let stream = earlier.streams.open_in("a", Some(pins.path()));
        let mut sink = stream.sink();
        (0..written).for_each(|number| write(&mut sink, number..number + 1));
        let unwritten = sink.extent_of_next(10).unwrap();
        let cursor = stream.log.borrow().cursor(written - 2);

        let next = Agent::start();
        let stream = next.streams.open_in("a", Some(pins.path()));
        let mut sink = stream.resumed_sink();
        assert!(!sink.settle(unwritten));
        write(&mut sink, written..written + 2);
        assert!(sink.settle(unwritten));
        let read = next.read(Request { start: Start::After(cursor), ..request("a") });
        assert_eq!(Vec::from_iter(read.take(4)), records(written - 2..written + 2));
    }
}

#[test]
fn a_resumed_run_waits_for_the_readers_that_the_restart_cut_off() {
    let (earlier, pins) = (Agent::start(), tempfile::tempdir().unwrap());
    let stream = earlier.streams.open_in("a", Some(pins.path()));
    let (_sink, _reader) = (stream.sink(), earlier.read(request("a")));

    let next = Agent::start();
    let stream = next.streams.open_in("a", Some(pins.path()));
    let mut sink = stream.resumed_sink();
    assert!(sink.has_room());
    write(&mut sink, 0..3000);
    assert!(!sink.has_room());
    let read = next.read(Request { start: Start::Run, ..request("a") });
    assert_eq!(Vec::from_iter(read.take(3000)), records(0..3000));
    assert!(sink.has_room());
}
