use super::*;

pub fn command(words: &str) -> String {
    let items: String = words.split(' ').map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
    format!("*{}\r\n{items}", words.split(' ').count())
}

#[test]
fn redis_shows_keys_and_no_values() {
    let script = vec![
        client(command("auth secret") + &command("SET cart:1 secret") + &command("GET cart:1")),
        server("+OK\r\n+OK\r\n$6\r\n-a\r\n*1\r\n"),
        client(command("LPUSH cart:1 secret") + "PING\r\n" + &command("JSON.GET secret")),
        server("-WRONGTYPE Operation against a key\r\n+PONG\r\n-secret is unknown\r\n"),
        client(command("HGETALL h") + &command("EXEC") + &command("BLPOP q 0")),
        server(
            ">2\r\n$10\r\ninvalidate\r\n*0\r\n|1\r\n+ttl\r\n:1\r\n%1\r\n$1\r\na\r\n*2\r\n_\r\n$-1\r\n*1\r\n-ERR inner\r\n",
        ),
    ];
    assert_on_every_split(
        &script,
        &[
            "redis AUTH",
            "redis SET cart:1",
            "redis GET cart:1",
            "redis LPUSH cart:1 WRONGTYPE",
            "redis PING",
            "redis JSON.GET ERR",
            "redis HGETALL h",
            "redis EXEC",
            "redis BLPOP q closed Unanswered",
        ],
    );
}

#[test]
fn messages_from_a_channel_answer_nothing() {
    let confirmation = |channel: &str| format!("*3\r\n$9\r\nsubscribe\r\n$1\r\n{channel}\r\n:1\r\n");
    let script = vec![
        client(command("SUBSCRIBE a b") + &command("SUBSCRIBE c") + &command("PING")),
        server(confirmation("a") + &confirmation("b")),
        server(command("message a hello") + &confirmation("c") + &command("message c hello")),
        server(command("pong x")),
    ];
    let exchanges = assert_on_every_split(&script, &["redis SUBSCRIBE a", "redis SUBSCRIBE c", "redis PING"]);
    assert_eq!(Vec::from_iter(exchanges.iter().map(|exchange| exchange.ended / SECOND)), [1, 2, 3]);
}

#[test]
fn a_replicas_stream_is_not_taken_for_requests() {
    let (conversation, results) = uncut(&[client(command("SET a 1")), server(command("REPLCONF ACK 7"))], false);
    assert_eq!((conversation.standing(), results.exchanges), (Standing::Abandoned, vec![]));
}

/// PostgreSQL's messages, each as its type and its body.
pub fn messages(all: &[&str]) -> Vec<u8> {
    let message =
        |text: &&str| [&text.as_bytes()[..1], &(text.len() as u32 + 3).to_be_bytes(), &text.as_bytes()[1..]].concat();
    all.iter().flat_map(message).collect()
}

fn startup() -> Script {
    vec![
        client([0, 0, 0, 8, 4, 0xd2, 0x16, 0x2f]),
        server("N"),
        client(b"\0\0\0\x10\0\x03\0\0user\0a\0\0"),
        server(messages(&["R\0\0\0\x03"])),
        client(messages(&["psecret\0"])),
    ]
}

#[test]
fn postgres_queries_simple_prepared_and_pipelined() {
    let rest = vec![
        server(messages(&["R\0\0\0\0", "Sa\0b\0", "ZI"])),
        client(messages(&["Qselect 'secret'; select 1/0\0"])),
        server(messages(&["T..", "Dsecret", "CSELECT 1\0", "ESERROR\0C22012\0Msecret\0\0", "ZI"])),
        client(messages(&["Pone\0UPDATE t SET a = $1\0\0\0", "DSone\0", "S"])),
        server(messages(&["1", "t..", "n", "ZI"])),
        client(messages(&[
            "B\0one\0secret",
            "E\0",
            "B\0one\0",
            "E\0",
            "B\0old\0",
            "E\0",
            "S",
            "P\0COPY t FROM STDIN\0",
            "B\0\0",
            "E\0",
            "S",
        ])),
        server(messages(&["2", "CUPDATE 1\0", "2", "EC23505\0\0", "ZI", "1", "2", "G..."])),
        client(messages(&["dsecret", "c", "S"])),
        server(messages(&["CCOPY 1\0", "ZI", "A...."])),
        client(messages(&["Ptwo\0SELEC\0", "DStwo\0", "H"])),
        server(messages(&["EC42601\0\0"])),
        client(messages(&["S", "QCOMMIT\0", "X"])),
        server(messages(&["ZI", "Nnote", "CCOMMIT\0", "ZI"])),
    ];
    assert_on_every_split(
        &[startup(), rest].concat(),
        &[
            "postgres SELECT select ?; select ?/? 22012",
            "postgres PREPARE UPDATE t SET a = $1",
            "postgres UPDATE UPDATE t SET a = $1",
            "postgres UPDATE UPDATE t SET a = $1 23505",
            "postgres EXECUTE skipped Unanswered incomplete",
            "postgres COPY COPY t FROM STDIN",
            "postgres PREPARE SELEC 42601",
            "postgres COMMIT COMMIT",
        ],
    );
}

#[test]
fn a_refused_login_is_reported_without_its_password() {
    let script = [startup(), vec![server(messages(&["ESFATAL\0C28P01\0\0"]))]].concat();
    assert_eq!(assert_on_every_split(&script, &["postgres CONNECT 28P01"])[0].payloads[0], b"");
    let script = vec![greeting(), login(0, 1), server(packets(2, &[b"\xff\x15\x04#28000denied"]))];
    assert_eq!(assert_on_every_split(&script, &["mysql CONNECT 1045 28000"])[0].payloads[0], b"");
}

pub fn packets(first: u8, payloads: &[&[u8]]) -> Vec<u8> {
    let packet =
        |(payload, number): (&&[u8], u8)| [&(payload.len() as u32).to_le_bytes()[..3], &[number], payload].concat();
    payloads.iter().zip(first..).flat_map(packet).collect()
}

fn greeting() -> (usize, Vec<u8>) {
    server(packets(0, &[&[&b"\x0a11.8.3-MariaDB\0"[..], &[7; 40]].concat()]))
}

fn login(flags: u8, number: u8) -> (usize, Vec<u8>) {
    client(packets(number, &[&[&[flags, 2, 0, 0, 0, 0, 0, 1, 45][..], &[0; 23], b"root\0secret"].concat()]))
}

pub const OK: &[u8] = b"\0\0\0\x02\0\0\0";

#[test]
fn mysql_results_end_with_either_marker() {
    let (old_end, new_end, column): (&[u8], &[u8], &[u8]) = (b"\xfe\0\0\x02\0", b"\xfe\0\0\x02\0\0\0", b"\x03def");
    let script = vec![
        greeting(),
        login(0, 1),
        server(packets(2, &[b"\xfeplugin\0"])),
        client(packets(3, &[b"secret"])),
        server(packets(4, &[OK])),
        client(packets(0, &[b"\x03SELECT \"secret\""])),
        server(packets(1, &[b"\x01", column, old_end, b"\0", b"\x06secret", old_end])),
        client(packets(0, &[b"\x03\0\x01call p(1)"])),
        server(packets(1, &[b"\x01", column, b"\x011", b"\xfe\0\0\x0a\0\0\0"])),
        server(packets(5, &[b"\xff\xff\xff..", b"\xff\x7a\x04#42S02secret"])),
        client([packets(0, &[b"\x16SELECT ?"]), packets(0, &[b"\x17\xff\xff\xff\xff\0\x01\0\0\0"])].concat()),
        server(
            [packets(1, &[b"\0\x07\0\0\0\x01\0\x01\0\0\0\0", column, old_end, column, old_end]), packets(1, &[OK])]
                .concat(),
        ),
        client([packets(0, &[b"\x18\x07\0\0\0secret"]), packets(0, &[b"\x17\x07\0\0\0\0\x01\0\0\0"])].concat()),
        server(packets(1, &[b"\x01", column, b"\0\0\x01", new_end])),
        client([packets(0, &[b"\x19\x07\0\0\0"]), packets(0, &[b"\x17\x07\0\0\0\0\x01\0\0\0"])].concat()),
        server(packets(1, &[b"\xff\xdb\x04#HY000"])),
        client(packets(0, &[b"\x03LOAD DATA LOCAL INFILE 'a'"])),
        server(packets(1, &[b"\xfba"])),
        client([packets(2, &[b"row"]), packets(0, &[b"\x03secret", b""])].concat()),
        server(packets(2, &[OK])),
        client(packets(0, &[b"\x03\x01\x01\0\x01\xfe\0\x01a\x06secretDO 1"])),
        server(packets(1, &[OK])),
    ];
    assert_on_every_split(
        &script,
        &[
            "mysql SELECT SELECT ? 0",
            "mysql CALL call p(?) 1146 42S02",
            "mysql PREPARE SELECT ? 0",
            "mysql SELECT SELECT ? 0",
            "mysql SELECT SELECT ? 0",
            "mysql EXECUTE 1243 HY000 incomplete",
            "mysql LOAD LOAD DATA LOCAL INFILE ? 0",
            "mysql QUERY 0 incomplete",
        ],
    );
}

#[test]
fn a_database_that_turns_to_tls_or_compression_is_left() {
    let hello = client(b"\x16\x03\x01\x02\0\x01");
    let tls_request = client(packets(1, &[&[&[0, 0x0a, 0, 0, 0, 0, 0, 1, 45][..], &[0; 23]].concat()]));
    for (script, standing) in [
        (vec![startup().remove(0), server("S"), hello.clone()], Standing::Encrypted),
        (vec![greeting(), tls_request, hello], Standing::Encrypted),
        (vec![greeting(), login(0x20, 1)], Standing::Abandoned),
    ] {
        assert_eq!(uncut(&script, true).0.standing(), standing);
    }
}

#[test]
fn within_tls_mysql_begins_with_the_login() {
    let script = [login(0, 2), server(packets(3, &[OK])), client(packets(0, &[b"\x0e"])), server(packets(1, &[OK]))];
    let (_, results) = uncut(&script, false);
    assert_eq!((summaries(&results), results.resynchronised), (vec!["mysql PING 0".to_owned()], 0));
}
