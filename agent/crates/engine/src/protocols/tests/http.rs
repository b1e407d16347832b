use super::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

#[test]
fn keep_alive_with_each_kind_of_body() {
    let script = vec![
        client(format!("GET /a?key=secret HTTP/1.1\r\nTraceParent: 00-{TRACE}-00f067aa0ba902b7-01\r\n\r\n")),
        server("HTTP/1.1 200 OK\r\nContent-Length: 19\r\n\r\n"),
        server("HTTP/1.1 500 No\r\n\r\n"),
        client("POST /b HTTP/1.1\r\ntransfer-encoding: gzip, Chunked\r\n\r\n3;x=y\r\nGET\r\n0\r\nSum: 1\r\n\r\n"),
        server("HTTP/1.1 503 Later\r\nTransfer-Encoding: chunked\r\n\r\nA\r\n0\r\n\r\n12345\r\n0\r\n\r\n"),
        client("HEAD /c HTTP/1.1\r\n\r\n"),
        server("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n"),
        client("BREW /d HTTP/1.0\nContent-Length: 2\n\nab\r\n"),
        server("HTTP/1.1 304 Not Modified\r\nContent-Length: 99\r\n\r\n"),
        client("GET /e HTTP/1.0\r\n\r\n"),
        server("HTTP/1.0 404 Not Found\r\n\r\nuntil the end"),
    ];
    let first = format!("http GET /a 200 {TRACE}");
    let exchanges = assert_on_every_split(
        &script,
        &[&first, "http POST /b 503 Service Unavailable", "http HEAD /c 200", "http BREW /d 304", "http GET /e 404"],
    );
    let Exchange { began, ended, bytes, payloads, .. } = &exchanges[0];
    assert_eq!((*began, *ended, *bytes), (0, 2 * SECOND, [script[0].1.len() as u64, 39 + 19]));
    assert_eq!(payloads[1], b"HTTP/1.1 200 OK\r\nContent-Length: 19\r\n\r\nH");
}

#[test]
fn pipelining_continuing_and_a_response_before_the_requests_end() {
    let script = vec![
        client(
            "PROXY TCP4 10.0.0.1 10.0.0.2 1 2\r\nGET /1 HTTP/1.1\r\n\r\nHEAD /2 HTTP/1.1\r\n\r\nGET /3 HTTP/1.1\r\n\r\n",
        ),
        server(
            "HTTP/1.1 201 A\r\nContent-Length: 0\r\n\r\nHTTP/1.1 202 B\r\nContent-Length: 5\r\n\r\nHTTP/1.1 204 C\r\n\r\n",
        ),
        client("PUT /4 HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n"),
        server("HTTP/1.1 100 Continue\r\n\r\n"),
        client("ab"),
        server("HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n"),
        client("cdGET /5 HTTP/1.1\r\n\r\nGET /6 HTTP/1.1\r\n\r\n"),
        server("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nab"),
    ];
    assert_on_every_split(
        &script,
        &[
            "http GET /1 201",
            "http HEAD /2 202",
            "http GET /3 204",
            "http PUT /4 413",
            "http GET /5 200 closed Unfinished",
            "http GET /6 closed Unanswered",
        ],
    );
}

#[test]
fn what_follows_an_upgrade_or_a_tunnel_is_recognised_anew() {
    let upgraded = vec![
        client("GET /ws HTTP/1.1\r\nUpgrade: websocket\r\n\r\n"),
        server(b"HTTP/1.1 101 Switching\r\n\r\n\x81\x02hi"),
        client(b"\x81\x82abcdxy"),
    ];
    assert_on_every_split(&upgraded, &["http GET /ws 101"]);
    assert!(!uncut(&upgraded, true).0.is_foreign());

    let tunnel = vec![
        client("CONNECT shop:443 HTTP/1.1\r\n\r\n"),
        server("HTTP/1.1 200 OK\r\n\r\n"),
        client(b"\x16\x03\x01\x02\0\x01"),
    ];
    assert_on_every_split(&tunnel, &["http CONNECT shop:443 200"]);
    assert_eq!(uncut(&tunnel, true).0.standing(), Standing::Encrypted);
}

#[test]
fn a_length_may_be_repeated_and_gives_way_to_a_coding() {
    let script = vec![
        client("PUT /a HTTP/1.1\r\nContent-Length: 2, 2\r\n\r\nab"),
        server("HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\nContent-Length: 1\r\n\r\nlonger"),
    ];
    assert_eq!(
        assert_on_every_split(&script, &["http PUT /a 200"])[0].bytes,
        [script[0].1.len() as u64, script[1].1.len() as u64]
    );
}

#[test]
fn a_head_without_an_end_takes_bounded_memory() {
    let mut conversation = Conversation::new(true);
    conversation.push(CLIENT, b"GET / HTTP/1.1\r\n", 0, 0);
    for _ in 0..100 {
        conversation.push(CLIENT, &[b'a'; 8192], 0, 0);
        assert!(conversation.memory() < 200 << 10);
    }
    assert_eq!(conversation.standing(), Standing::Unknown);
}

fn frame(kind: u8, flags: u8, stream: u32, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let payload = payload.as_ref();
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// A header that joins the table, with a name from it.
fn kept(name: u8, value: &str) -> Vec<u8> {
    let mut coded = Vec::new();
    httlib_huffman::encode(value.as_bytes(), &mut coded).unwrap();
    [&[0x40 | name, 0x80 | coded.len() as u8][..], &coded].concat()
}

/// The same with a name of its own.
fn named(name: &str, value: &str) -> Vec<u8> {
    [&[0x40, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
}

fn preface() -> Vec<u8> {
    [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &frame(4, 0, 0, [])].concat()
}

#[test]
fn http2_streams_are_answered_in_any_order() {
    let traced =
        [&[0x82][..], &kept(4, "/slow?key=secret"), &named("traceparent", &format!("00-{TRACE}-1-01"))].concat();
    let script = vec![
        server(frame(4, 0, 0, [0, 3, 0, 0, 0, 100])),
        client([preface(), frame(1, 1, 1, &traced[..9]), frame(9, 4, 1, &traced[9..])].concat()),
        // Padded, with a priority, and with the path of the table's second entry.
        client(
            [
                frame(1, 0x2c, 3, [2, 0, 0, 0, 0, 9, 0x83, 0xbf, 0, 0]),
                frame(0, 1, 3, "body"),
                frame(1, 5, 5, [0x82, 0x84]),
            ]
            .concat(),
        ),
        server([frame(5, 4, 3, [&[0, 0, 0, 2][..], &kept(8, "418")].concat()), frame(1, 5, 3, [0xbe])].concat()),
        client([frame(3, 0, 5, [0, 0, 0, 8]), frame(8, 0, 0, [0, 0, 1, 0])].concat()),
        server(
            [frame(1, 4, 1, kept(8, "103")), frame(1, 4, 1, [0x8e]), frame(0, 0, 1, "o"), frame(0, 1, 1, "h")].concat(),
        ),
    ];
    let last = format!("http2 GET /slow 500 Internal Server Error {TRACE}");
    let exchanges = assert_on_every_split(&script, &["http2 POST /slow 418", "http2 GET / CANCEL Unanswered", &last]);
    assert_eq!((&exchanges[0].payloads[0][..], &exchanges[2].payloads[1][..]), (&b"body"[..], &b"oh"[..]));
}

fn grpc_calls() -> Script {
    vec![
        client(
            [preface(), frame(1, 4, 1, [vec![0x83], kept(4, "/kv.KV/Get"), kept(31, "application/grpc")].concat())]
                .concat(),
        ),
        server(
            [
                frame(4, 0, 0, []),
                frame(1, 4, 1, [0x88]),
                frame(0, 0, 1, [0; 5]),
                frame(1, 5, 1, named("grpc-status", "0")),
            ]
            .concat(),
        ),
        client(frame(1, 5, 3, [vec![0x83], kept(4, "/kv.KV/Put"), vec![0xbf]].concat())),
        server(frame(1, 5, 3, [vec![0x88], kept(62, "5")].concat())),
        client(frame(1, 5, 5, [0x83, 0xbe, 0xbf])),
        server([frame(1, 4, 5, [0x88]), frame(1, 5, 5, [0xbf])].concat()),
    ]
}

#[test]
fn grpc_web_keeps_its_http_status_and_a_streams_reserved_bit_is_ignored() {
    let request = [vec![0x83], kept(4, "/kv.KV/Get"), kept(31, "application/grpc-web+proto")].concat();
    let script = vec![client([preface(), frame(1, 5, 1 | 1 << 31, request)].concat()), server(frame(1, 5, 1, [0x88]))];
    assert_on_every_split(&script, &["http2 POST /kv.KV/Get 200"]);
}

#[test]
fn grpc_has_its_own_status() {
    assert_on_every_split(
        &grpc_calls(),
        &["grpc POST /kv.KV/Get 0", "grpc POST /kv.KV/Put 5 NOT_FOUND", "grpc POST /kv.KV/Put 0"],
    );
}

#[test]
fn in_mid_connection_only_the_headers_that_were_seen_are_known() {
    let from = |first: usize| summaries(&uncut(&grpc_calls()[first..], false).1);
    assert_eq!(from(2), ["http2 POST /kv.KV/Put 200 incomplete"; 2]);
    assert_eq!(from(4), ["http2 POST 200 incomplete"]);
}
