//! Each protocol has scripts: what was sent, and the exchanges that this amounts to.

mod databases;
mod doubt;
mod http;

use super::*;

const SECOND: u64 = 1_000_000_000;
const CLIENT: usize = 1;
const SERVER: usize = 0;

type Script = Vec<(usize, Vec<u8>)>;

fn client(bytes: impl AsRef<[u8]>) -> (usize, Vec<u8>) {
    (CLIENT, bytes.as_ref().into())
}

fn server(bytes: impl AsRef<[u8]>) -> (usize, Vec<u8>) {
    (SERVER, bytes.as_ref().into())
}

/// Such as `http GET /a 200`, with whatever else is set.
fn summary(exchange: &Exchange) -> String {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let parts = [
        exchange.protocol.name().into(),
        text(&exchange.method),
        text(&exchange.path),
        exchange.status.map(|status| status.to_string()).unwrap_or_default(),
        exchange.error.to_string(),
        if exchange.ending == Ending::Answered { String::new() } else { format!("{:?}", exchange.ending) },
        if exchange.is_incomplete { "incomplete".into() } else { String::new() },
        exchange.trace_id.map(|id| text(&id)).unwrap_or_default(),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

fn summaries(results: &Results) -> Vec<String> {
    results.exchanges.iter().map(summary).collect()
}

/// Each message comes a second after the last, in the pieces that `cut` makes of it.
fn play(
    script: &[(usize, Vec<u8>)],
    is_whole: bool,
    cut: impl Fn(usize, &[u8]) -> Vec<&[u8]>,
) -> (Conversation, Results) {
    let mut conversation = Conversation::new(is_whole);
    conversation.keep_payloads(40);
    for (index, (direction, bytes)) in script.iter().enumerate() {
        for piece in cut(index, bytes) {
            conversation.push(*direction, piece, index as u64 * SECOND, 0);
        }
    }
    conversation.close("closed", script.len() as u64 * SECOND);
    let results = conversation.take_results();
    (conversation, results)
}

fn uncut(script: &[(usize, Vec<u8>)], is_whole: bool) -> (Conversation, Results) {
    play(script, is_whole, |_, bytes| vec![bytes])
}

/// Whole, cut once at each place, and byte by byte, it gives the same sizes, times and payloads too.
#[track_caller]
fn assert_on_every_split(script: &Script, expected: &[&str]) -> Vec<Exchange> {
    let (conversation, whole) = uncut(script, true);
    assert_eq!(summaries(&whole), expected);
    assert_eq!((whole.unpaired, conversation.client()), (0, CLIENT));
    assert_eq!(play(script, true, |_, bytes| bytes.chunks(1).collect()).1.exchanges, whole.exchanges, "byte by byte");
    for (message, (_, bytes)) in script.iter().enumerate() {
        for at in 1..bytes.len() {
            let (_, cut) = play(script, true, |index, bytes| match index == message {
                true => vec![&bytes[..at], &bytes[at..]],
                false => vec![bytes],
            });
            assert_eq!(cut.exchanges, whole.exchanges, "message {message} cut at {at}");
        }
    }
    whole.exchanges
}
