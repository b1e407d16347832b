//! Whatever is missing, no request gets another's response.

use super::databases::{command, messages, packets};
use super::*;

const REQUESTS: usize = 24;

/// Request `n` and its response, and the summary of the pair. Each half names `n`.
type Numbered = fn(usize) -> (Vec<u8>, Vec<u8>, String);

const PROTOCOLS: [Numbered; 4] = [
    |n| {
        let response = format!("HTTP/1.1 {} X\r\nContent-Length: 4\r\n\r\nbody", 400 + n);
        (format!("GET /{n} HTTP/1.1\r\n\r\n").into(), response.into(), format!("http GET /{n} {}", 400 + n))
    },
    |n| (command(&format!("GET k{n}")).into(), format!("-E{n} no\r\n").into(), format!("redis GET k{n} E{n}")),
    |n| {
        let (query, error) = (format!("QSELECT c{n}\0"), format!("EC{n:05}\0\0"));
        (messages(&[&query]), messages(&[&error, "ZI"]), format!("postgres SELECT SELECT c{n} {n:05}"))
    },
    |n| {
        let (query, error) = (format!("\x03SELECT c{n}"), [&[0xff, n as u8, 0][..], b"#HY000"].concat());
        (packets(0, &[query.as_bytes()]), packets(1, &[&error]), format!("mysql SELECT SELECT c{n} {n} HY000"))
    },
];

/// A client with `depth` requests under way, in batches or by sending one for each response. Each segment has its time.
fn traffic(numbered: Numbered, depth: usize, in_batches: bool) -> Vec<(usize, Vec<u8>, u64)> {
    let (mut segments, mut asked, mut time) = (Vec::new(), 0, 0);
    for answered in 0..REQUESTS {
        while asked < REQUESTS.min(if in_batches { (answered / depth + 1) * depth } else { answered + depth }) {
            time += 10;
            segments.push((CLIENT, numbered(asked).0, time));
            asked += 1;
        }
        time += 1000;
        segments.push((SERVER, numbered(answered).1, time));
    }
    segments
}

fn assert_right(numbered: Numbered, mut conversation: Conversation, context: &str) -> (usize, u64) {
    conversation.close("closed", SECOND);
    let results = conversation.take_results();
    for found in summaries(&results) {
        assert!((0..REQUESTS).any(|n| numbered(n).2 == found), "{context}: {found}");
    }
    (results.exchanges.len(), results.unpaired)
}

fn each_client(check: impl Fn(Numbered, usize, &[(usize, Vec<u8>, u64)], &str)) {
    for numbered in PROTOCOLS {
        for (depth, in_batches) in [(1, true), (2, false), (3, false), (3, true)] {
            check(
                numbered,
                depth,
                &traffic(numbered, depth, in_batches),
                &format!("depth {depth}, batches {in_batches}"),
            );
        }
    }
}

#[test]
fn a_start_at_any_byte_gives_no_wrong_pair() {
    each_client(|numbered, depth, segments, context| {
        for (first, (_, bytes, _)) in segments.iter().enumerate() {
            for skipped in 0..bytes.len() {
                let mut conversation = Conversation::new(false);
                for (index, (direction, bytes, time)) in segments.iter().enumerate().skip(first) {
                    conversation.push(*direction, &bytes[if index == first { skipped } else { 0 }..], *time, 0);
                }
                let context = format!("{context}, from byte {skipped} of segment {first}");
                let (paired, _) = assert_right(numbered, conversation, &context);
                assert!(depth > 1 || paired + first / 2 + 1 >= REQUESTS, "{context}: {paired}");
            }
        }
    });
}

#[test]
fn a_lost_segment_gives_no_wrong_pair_and_each_request_is_accounted_for() {
    each_client(|numbered, depth, segments, context| {
        for lost in 0..segments.len() {
            let mut conversation = Conversation::new(true);
            for (index, (direction, bytes, time)) in segments.iter().enumerate() {
                match index == lost {
                    true => conversation.skip(*direction, bytes.len() as u64, *time),
                    false => conversation.push(*direction, bytes, *time, 0),
                }
            }
            let context = format!("{context}, without segment {lost}");
            let (paired, unpaired) = assert_right(numbered, conversation, &context);
            assert_eq!(paired + unpaired as usize + usize::from(segments[lost].0 == CLIENT), REQUESTS, "{context}");
            assert!(depth > 1 || paired == REQUESTS - 1, "{context}: {paired}");
        }
    });
}

#[test]
fn a_hole_in_a_body_loses_nothing() {
    let mut conversation = Conversation::new(true);
    conversation.push(CLIENT, b"GET /big HTTP/1.1\r\n\r\n", 1, 0);
    conversation.push(SERVER, b"HTTP/1.1 200 OK\r\nContent-Length: 5000000000\r\n\r\n", 2, 0);
    assert_eq!(conversation.ignorable(SERVER), 5_000_000_000);
    conversation.skip(SERVER, 5_000_000_000, 9);
    let results = conversation.take_results();
    assert_eq!((summaries(&results), results.exchanges[0].ended), (vec!["http GET /big 200".to_owned()], 9));
}

#[test]
fn a_late_response_goes_to_its_own_request_which_is_not_reported_again() {
    let ((first, late, _), (second, answer, expected)) = (PROTOCOLS[0](1), PROTOCOLS[0](2));
    let mut conversation = Conversation::new(true);
    conversation.push(CLIENT, &first, 0, 0);
    conversation.push(CLIENT, &second, 9 * SECOND, 0);
    conversation.expire(10 * SECOND, 10 * SECOND);
    conversation.push(SERVER, &[late, answer].concat(), 11 * SECOND, 0);
    assert_eq!(summaries(&conversation.take_results()), ["http GET /1 timeout Unanswered", &expected]);
}

#[test]
fn silence_confirms_a_pair_from_mid_connection() {
    let (request, response, expected) = PROTOCOLS[1](1);
    let mut conversation = Conversation::new(false);
    conversation.push(CLIENT, &request, 0, 0);
    conversation.push(SERVER, &response, 5, 0);
    conversation.expire(60 * SECOND, SECOND / 2);
    assert_eq!(conversation.take_results(), Results::default());
    conversation.expire(60 * SECOND, 2 * SECOND);
    assert_eq!(summaries(&conversation.take_results()), [expected]);
}

#[test]
fn requests_without_end_take_bounded_memory_and_are_counted() {
    let mut conversation = Conversation::new(true);
    for _ in 0..30_000 {
        conversation.push(CLIENT, b"PING\r\n", 0, 0);
        assert!(conversation.memory() < 3 << 20);
    }
    conversation.close("", 0);
    let results = conversation.take_results();
    assert_eq!(results.unpaired + results.exchanges.len() as u64, 30_000);
}

#[test]
fn a_client_that_never_pauses_is_believed_after_a_second() {
    let ((request, response, _), mut conversation) = (PROTOCOLS[1](1), Conversation::new(false));
    let reported = (0..200).map(|turn| {
        conversation.push(CLIENT, &request, turn * SECOND / 100, 0);
        conversation.push(SERVER, &response, (turn + 1) * SECOND / 100 - 1, 0);
        conversation.take_results().exchanges.len()
    });
    assert_eq!(reported.collect::<Vec<_>>(), [vec![0; 100], vec![101], vec![1; 99]].concat());
}

#[test]
fn messages_that_each_look_like_a_start_are_found_foreign() {
    for message in [&b"\0\0\0"[..], b"G", b"*"] {
        let (conversation, _) = uncut(&vec![client(message); 400], true);
        assert_eq!((conversation.standing(), conversation.is_foreign()), (Standing::Unknown, true), "{message:?}");
    }
}
