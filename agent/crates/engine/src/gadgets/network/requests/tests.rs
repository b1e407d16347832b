use serde_json::{Value, json};
use tracelet_records::network::Ends;
use tracelet_records::requests::flag::{ACKNOWLEDGES, CLOSED, FIRST, GUESSED, INCOMING, LAST, RESET};
use zerocopy::FromZeros as _;

use super::*;
use crate::gadgets::network::endpoint::words;
use crate::output::{Destination, Report};

const ASK: &[u8] = b"GET /cart/7 HTTP/1.1\r\n\r\n";
const ANSWER: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi";
const HELLO: &[u8] = b"\x16\x03\x01\x02\0\x01";

/// Makes the segments of one connection or session, as its client sees them.
struct Flow {
    id: u64,
    ends: Ends,
    positions: [u32; 2],
    is_new: bool,
}

impl Flow {
    fn new(id: u64, local_port: u16) -> Self {
        let [local, remote] = ["10.0.0.5", "10.0.0.2"].map(|address| words(address.parse().unwrap()));
        let ends = Ends { local, remote, local_port, remote_port: 80, namespace: 0 };
        Self { id, ends, positions: [u32::MAX - 9, u32::from(local_port) << 16], is_new: id & SESSION == 0 }
    }

    fn segment(&mut self, flags: u32, bytes: &[u8]) -> (Segment, Vec<u8>) {
        let direction = (flags & INCOMING) as usize;
        let mut segment = Segment {
            id: self.id,
            ends: self.ends,
            position: self.positions[direction],
            acknowledged: self.positions[1 - direction],
            length: bytes.len() as u32,
            flags: flags | ACKNOWLEDGES | (FIRST * u32::from(std::mem::take(&mut self.is_new))),
            ..Segment::new_zeroed()
        };
        (segment.owner.process.pid, segment.owner.process.comm[0]) = (7, b'c');
        self.positions[direction] = segment.position.wrapping_add(segment.length);
        (segment, bytes.into())
    }
}

struct Run {
    table: Table,
    output: Output,
    now: u64,
}

impl Run {
    fn new() -> Self {
        let table = Table::new(Events::new(crate::gadgets::replay::peers()));
        Self { table, output: Output::open(Destination::Status, 1 << 20).unwrap(), now: 0 }
    }

    fn add(&mut self, (mut segment, bytes): (Segment, Vec<u8>)) -> Option<Mute> {
        self.now += 10;
        segment.header.time = self.now;
        self.table.add(&Source::of_node("node"), &segment, &bytes, &mut self.output).map(|(_, mute)| mute)
    }

    fn wait(&mut self, seconds: u64) -> Vec<String> {
        self.now += seconds * SECOND;
        self.table.sweep(60 * SECOND, self.now, &mut self.output);
        self.output.report().warnings
    }

    /// These fields of each event.
    fn finish(mut self, keys: &[&str]) -> (Value, Report) {
        self.table.finish(self.now, &mut self.output);
        let report = self.output.report();
        let fields = |event: Value| -> Value { keys.iter().map(|key| event.pointer(key).cloned()).collect() };
        let lines = report.output.iter().flat_map(|text| text.lines());
        (lines.map(|line| fields(serde_json::from_str(line).unwrap())).collect(), report)
    }
}

#[test]
fn segments_in_any_order_and_repeated_give_one_event() {
    for order in [&[0, 1, 2][..], &[2, 1, 0], &[1, 1, 0, 0, 2, 1, 2]] {
        let (mut run, mut flow) = (Run::new(), Flow::new(1, 4000));
        let request = flow.segment(0, ASK);
        run.add(request.clone());
        run.add(request);
        let pieces = Vec::from_iter(ANSWER.chunks(15).map(|piece| flow.segment(INCOMING, piece)));
        order.iter().for_each(|&index| _ = run.add(pieces[index].clone()));
        let (events, report) =
            run.finish(&["/side", "/route", "/status", "/responseBytes", "/peer", "/comm", "/unfinished"]);
        assert_eq!(events, json!([["client", "/cart/{id}", 200, ANSWER.len(), "svc/db", "c", null]]), "{order:?}");
        assert_eq!(report.warnings, [""; 0]);
    }
}

#[test]
fn a_lost_response_is_known_from_the_next_request_and_counted() {
    let (mut run, mut flow) = (Run::new(), Flow::new(1, 4000));
    run.add(flow.segment(0, b"GET /lost HTTP/1.1\r\n\r\n"));
    flow.segment(INCOMING, b"HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n");
    run.add(flow.segment(0, ASK));
    run.add(flow.segment(INCOMING, ANSWER));
    let (events, report) = run.finish(&["/path", "/status"]);
    assert_eq!((events, report.events.lost), (json!([["/cart/7", 200]]), 1));
    assert!(
        report.warnings[0].contains("1 times") && report.warnings[0].contains("1 requests"),
        "{:?}",
        report.warnings
    );
}

#[test]
fn a_request_whose_response_may_be_among_the_last_losses_is_not_called_unanswered() {
    let (mut run, mut wire, mut session) = (Run::new(), Flow::new(1, 4000), Flow::new(SESSION | 1, 4000));
    run.add(wire.segment(0, HELLO));
    run.add(session.segment(0, ASK));
    let (closing, _) = wire.segment(LAST | CLOSED, b"");
    run.add((Segment { lost: 1, ..closing }, Vec::new()));
    let (events, report) = run.finish(&["/error"]);
    assert_eq!((events, report.events.lost), (json!([]), 1));
}

#[test]
fn how_a_connection_ends_is_the_error_of_what_waits() {
    let mut run = Run::new();
    for (port, flags) in (4000..).zip([LAST | CLOSED, INCOMING | LAST, INCOMING | RESET, LAST]) {
        let mut flow = Flow::new(1, port);
        run.add(flow.segment(0, ASK));
        run.add(flow.segment(flags, b""));
        run.add(flow.segment(INCOMING, ANSWER));
    }
    run.add(Flow::new(1, 5000).segment(0, ASK));
    assert_eq!(run.wait(60), [""; 0]);
    run.add(Flow::new(1, 5001).segment(0, ASK));
    let expected =
        json!([["closed", true], ["closed", true], ["reset", true], [null, null], ["timeout", true], [null, true]]);
    assert_eq!(run.finish(&["/error", "/unanswered"]).0, expected);
}

#[test]
fn the_probe_is_told_to_leave_out_long_bodies_and_what_is_not_understood() {
    let (mut run, mut flow) = (Run::new(), Flow::new(1, 4000));
    run.add(flow.segment(0, ASK));
    let mute = run.add(flow.segment(INCOMING, b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n")).unwrap();
    let start = flow.positions[1];
    assert!(
        mute.covers(true, start, 999_999) && !mute.covers(true, start + 999_990, 10) && !mute.covers(false, start, 1)
    );
    flow.positions[1] += 999_990;
    run.add(flow.segment(INCOMING, &[0; 10]));

    let mut foreign = Flow::new(2, 4001);
    let mutes = Vec::from_iter((0..40).filter_map(|_| run.add(foreign.segment(0, b"\xffnothing known"))));
    assert!(matches!(&mutes[..], [only] if only.covers(true, 5, 9) && only.until < 3 * SECOND));
    let (events, report) = run.finish(&["/responseBytes", "/unfinished"]);
    assert_eq!(events, json!([[1_000_044, null]]));
    assert_eq!(report.warnings, [r#"Connections in which no request was recognised: 1, such as "c" to 10.0.0.2:80"#]);
}

#[test]
fn an_encrypted_connection_is_named_until_a_session_shows_it() {
    let (mut run, mut wire, mut session) = (Run::new(), Flow::new(1, 4000), Flow::new(SESSION | 1, 4000));
    run.add(wire.segment(0, HELLO));
    assert!(run.wait(5)[0].ends_with(r#"can: 1, such as "c" to 10.0.0.2:80"#));
    run.add(session.segment(0, ASK));
    // The packets end before the process reads the last of them.
    run.add(wire.segment(INCOMING | LAST, b""));
    run.add(session.segment(INCOMING, ANSWER));
    run.add(session.segment(0, ASK));
    run.add(wire.segment(LAST | CLOSED, b""));
    let (events, report) = run.finish(&["/tls", "/status", "/error", "/src/port"]);
    assert_eq!((events, report.warnings), (json!([[true, 200, null, 4000], [true, null, "closed", 4000]]), vec![]));
}

#[test]
fn a_session_whose_memory_is_used_again_answers_nothing_of_the_last() {
    let (mut run, mut wire, mut session) = (Run::new(), Flow::new(1, 4000), Flow::new(SESSION | 1, 4000));
    run.add(wire.segment(0, HELLO));
    run.add(session.segment(0, b"GET /first HTTP/1.1\r\n\r\n"));
    run.add(wire.segment(LAST, b""));
    run.add(wire.segment(INCOMING | LAST, b""));
    session.ends.local_port = 4001;
    run.add(session.segment(0, ASK));
    run.add(session.segment(INCOMING, ANSWER));
    let expected = json!([["/first", "closed", 4000], ["/cart/7", null, 4001]]);
    assert_eq!(run.finish(&["/path", "/error", "/src/port"]).0, expected);
}

#[test]
fn a_guess_at_a_sessions_socket_is_refuted_by_plain_text_on_it() {
    let (mut run, mut plain, mut session) = (Run::new(), Flow::new(1, 4000), Flow::new(SESSION | 1, 4000));
    run.add(plain.segment(0, ASK));
    run.add(plain.segment(INCOMING, ANSWER));
    run.add(session.segment(GUESSED, ASK));
    run.add(session.segment(GUESSED | INCOMING, ANSWER));
    assert_eq!(run.finish(&["/tls", "/src/port"]).0, json!([[false, 4000], [true, null]]));
}

#[test]
fn ten_thousand_idle_connections_fit_and_a_flood_is_bounded() {
    let mut run = Run::new();
    for port in 1..=40_000 {
        let mut flow = Flow::new(1, port);
        run.add(flow.segment(0, ASK));
        run.add(flow.segment(INCOMING, ANSWER));
        assert!(run.table.memory() <= if port <= 10_000 { 12 << 20 } else { table::MEMORY_BYTES });
    }
    let (_, report) = run.finish(&[]);
    assert_eq!((report.events.seen, report.events.lost), (40_000, 0));
    assert!(report.warnings[0].contains("forgotten for want of room"));
}
