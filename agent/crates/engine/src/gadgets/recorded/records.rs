//! Records that together reach every field of every released gadget.

use std::net::IpAddr;

use tracelet_records::network::*;
use tracelet_records::process::*;
use tracelet_records::summary::*;
use tracelet_records::syscall::*;
use tracelet_records::system::*;
use tracelet_records::{Header, Process, WALK_CUT, WALK_WHOLE};
use zerocopy::{FromZeros, Immutable, IntoBytes};

use crate::gadgets::network::endpoint::words;

pub const GADGETS: &str = "audit-seccomp bindsnoop biolatency biotop capabilities dns ebpftop execsnoop filetop fsslower \
    mountsnoop network-graph objectsnoop oomkill opensnoop process-collector profile seccomp sigsnoop snisnoop \
    socket-collector tcpconnect tcpdrop tcpretrans tcptop tcptracer traceloop";

/// A time that has not come yet, so that nothing has been waiting for long.
const HEADER: Header = Header { cgroup: 9, time: 1 << 62, mount_namespace: 4_026_532_001 };
const PROCESS: Process = Process { pid: 4321, tid: 4322, uid: 1000, gid: 0, comm: *b"web\0\0\0\0\0\0\0\0\0\0\0\0\0" };
const ACTOR: Actor = Actor { mount_namespace: 4_026_532_001, pid: 4321, comm: PROCESS.comm };
const AWKWARD: &[u8] = b"a \"b\"\\\n\x1b\xff\xc3\xa9<";

fn padded<const N: usize>(text: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| text.get(index).copied().unwrap_or(0))
}

fn bytes(record: impl IntoBytes + Immutable, tail: &[u8]) -> Vec<u8> {
    [record.as_bytes(), tail].concat()
}

fn ends(local: &str, local_port: u16, remote: &str, remote_port: u16) -> Ends {
    let [local, remote] = [local, remote].map(|address| words(address.parse::<IpAddr>().unwrap()));
    Ends { local, remote, local_port, remote_port, namespace: 4_026_532_002 }
}

fn ipv4() -> Ends {
    ends("10.0.0.5", 40000, "10.0.0.10", 443)
}

fn ipv6() -> Ends {
    ends("fd00::5", 80, "fd00::9", 40001)
}

pub fn of(gadget: &str) -> Vec<Vec<u8>> {
    match gadget {
        "audit-seccomp" => audit_seccomp(),
        "bindsnoop" => bindsnoop(),
        "biolatency" => vec![bytes(
            Latencies { buckets: std::array::from_fn(|at| [0, 7, 0, 900, 1].get(at).copied().unwrap_or(0)), lost: 0 },
            b"",
        )],
        "biotop" => biotop(),
        "capabilities" => capabilities(),
        "dns" => dns(),
        "ebpftop" => [(26, 7, &b"open_returned"[..]), (2, 50_000, AWKWARD), (99, 0, b"")]
            .map(|(program, pid, name)| bytes(Holder { program, pid, comm: padded(name) }, b""))
            .into(),
        "execsnoop" => execsnoop(),
        "filetop" => filetop(),
        "fsslower" => fsslower(),
        "mountsnoop" => mountsnoop(),
        "network-graph" => network_graph(),
        "objectsnoop" => vec![b"apps/v1 Deployment shop web 3 kubectl,helm".into(), b"v1 Node  node-1".into()],
        "oomkill" => {
            let kill = OomKill { header: HEADER, victim: PROCESS, trigger: Process { pid: 7, ..PROCESS }, pages: 8192 };
            with_zeroes([bytes(OomVictim { kill, resident_pages: 8000, was_chosen: 1 }, b"")], size_of::<OomVictim>())
        }
        "opensnoop" => opensnoop(),
        "process-collector" => with_zeroes(
            [bytes(LiveTask { header: HEADER, process: PROCESS, parent_pid: 1 }, b"")],
            size_of::<LiveTask>(),
        ),
        "profile" => profile(),
        "seccomp" => [(0, 0), (257, 0), (5, 1), (999, 0), (CONTAINER_CREATED, 0)]
            .map(|(number, is_32_bit)| bytes(SyscallUse { header: HEADER, number, is_32_bit }, b""))
            .into(),
        "sigsnoop" => sigsnoop(),
        "snisnoop" => snisnoop(),
        "socket-collector" => [(TCP, 10, ipv6()), (UDP, 1, ipv4()), (UDP, 7, ipv4())]
            .map(|(protocol, state, ends)| {
                bytes(LiveSocket { cgroup: 9, inode: 555, ends, protocol: protocol.into(), state }, b"")
            })
            .into(),
        "tcpconnect" | "tcptracer" => connections(),
        "tcpdrop" => [(3, 0, 2), (77, 1, 0x18), (NO_DROP_REASON, 10, 0)]
            .map(|(reason, state, tcp_flags)| {
                bytes(Dropped { header: HEADER, ends: ipv4(), reason, state, tcp_flags, padding: [0; 2] }, b"")
            })
            .into(),
        "tcpretrans" => with_zeroes(
            [bytes(
                Retransmission {
                    header: HEADER,
                    ends: ipv6(),
                    bytes: 14_480,
                    state: 1,
                    tcp_flags: 0x18,
                    padding: [0; 2],
                },
                b"",
            )],
            size_of::<Retransmission>(),
        ),
        "tcptop" => tcptop(),
        "traceloop" => traceloop(),
        other => panic!("no records of {other}"),
    }
}

fn with_zeroes(records: impl IntoIterator<Item = Vec<u8>>, size: usize) -> Vec<Vec<u8>> {
    [vec![0; size]].into_iter().chain(records).collect()
}

fn audit_seccomp() -> Vec<Vec<u8>> {
    let verdict = |(syscall, action, is_32_bit)| {
        bytes(SeccompVerdict { header: HEADER, process: PROCESS, syscall, action, is_32_bit }, b"")
    };
    with_zeroes(
        [(83, 0x7ffc_0000, 0), (39, 0x8000_0000, 1), (9999, 0x0005_0001, 0)].map(verdict),
        size_of::<SeccompVerdict>(),
    )
}

fn bindsnoop() -> Vec<Vec<u8>> {
    let bind = Bind { header: HEADER, process: PROCESS, ends: ipv4(), protocol: 6, ..Bind::new_zeroed() };
    let failed = Bind {
        ends: ipv6(),
        device_name: padded(b"eth0"),
        device_index: 2,
        result: -98,
        protocol: 17,
        options: [1, 0, 1, 0, 1],
        ..bind
    };
    with_zeroes([bytes(bind, b""), bytes(failed, b"")], size_of::<Bind>())
}

fn biotop() -> Vec<Vec<u8>> {
    let row = |write, counters, actor, disk| {
        bytes(
            DiskKey { slot: Slot::default(), pid: 1, major: 259, minor: 0, write },
            DiskUse { counters, actor, disk: padded(disk) }.as_bytes(),
        )
    };
    vec![row(0, [2, 8192, 350], Actor::default(), b""), row(1, [40, 5 << 20, 49_294], ACTOR, b"nvme0n1")]
}

fn capabilities() -> Vec<Vec<u8>> {
    let check = CapabilityCheck {
        header: HEADER,
        process: PROCESS,
        effective: 0x401,
        own_namespace: 11,
        target_namespace: 12,
        capability: 21,
        options: 0,
        syscall: 165,
        is_32_bit: 0,
        denied: 1,
    };
    let unusual =
        CapabilityCheck { capability: 99, options: CAP_OPT_NOAUDIT | CAP_OPT_INSETID, syscall: -7, denied: 0, ..check };
    with_zeroes([bytes(check, b""), bytes(unusual, b"")], size_of::<CapabilityCheck>())
}

fn packet(protocol: u8, packet_type: u8, ends: Ends, payload: &[u8]) -> Packet {
    let owner = tracelet_records::network::Owner {
        process: PROCESS,
        parent_comm: padded(b"sh"),
        parent_pid: 4000,
        mount_namespace: 1,
    };
    Packet { header: HEADER, protocol, packet_type, length: payload.len() as u32, ends, owner, ..Packet::new_zeroed() }
}

fn dns() -> Vec<Vec<u8>> {
    const QUESTION: &[u8] = b"\x02db\x04data\0\0\x01\0\x01";
    const ANSWER: &[u8] = b"\xc0\x0c\0\x01\0\x01\0\0\0\x1e\0\x04\x0a\0\0";
    let message = |id: u8, flags: u16, answers: u8, later: u64| {
        let mut payload = [&[0xab, id][..], &flags.to_be_bytes(), &[0, 1, 0, answers, 0, 0, 0, 0], QUESTION].concat();
        (0..answers).for_each(|last| payload.extend(ANSWER.iter().chain([&last])));
        let direction = if flags >> 15 == 0 { PACKET_OUTGOING } else { PACKET_HOST };
        let packet = packet(UDP, direction, ends("10.0.0.5", 40000, "10.96.0.10", 53), &payload);
        bytes(Packet { header: Header { time: HEADER.time + later, ..HEADER }, ..packet }, &payload)
    };
    let paths = OwnerPaths {
        header: HEADER,
        cwd_walk: WALK_WHOLE,
        exe_walk: WALK_CUT,
        cwd_len: 4,
        pid: PROCESS.pid,
        ..OwnerPaths::new_zeroed()
    };
    vec![
        message(1, 0x0100, 0, 0),
        message(1, 0x8180, 2, 49_294_285),
        bytes(paths, b"srv\0web\0bin\0"),
        message(2, 0x8383, 0, 0),
        message(3, 0x0100, 0, 0),
    ]
}

fn execsnoop() -> Vec<Vec<u8>> {
    let exec = |items: &[u8], base: Exec, walked: &[u8]| {
        bytes(Exec { items_len: items.len() as u16, ..base }, &[items, walked].concat())
    };
    let plain = Exec {
        header: HEADER,
        process: PROCESS,
        parent: Process { pid: 4000, tid: 4001, comm: padded(b"sh"), ..PROCESS },
        login_uid: u32::MAX,
        session: 3,
        ..Exec::new_zeroed()
    };
    let failed = Exec {
        result: -2,
        incomplete: 1,
        upper_layer: 1,
        cwd_len: 4,
        cwd_walk: WALK_WHOLE,
        exe_walk: WALK_CUT,
        ..plain
    };
    let records = [
        exec(b"/bin/echo\0a b\0c\0\0", plain, b""),
        exec(&[AWKWARD, b"\0"].concat(), failed, b"srv\0sh\0bin\0"),
        exec(&[b'x'; 257], plain, b""),
    ];
    with_zeroes(records, size_of::<Exec>())
}

fn filetop() -> Vec<Vec<u8>> {
    let row = |inode, counters, mode, name| {
        bytes(
            FileKey { slot: Slot::default(), inode, device: 1, tid: 4322, name_hash: 0 },
            FileTraffic { moved: [7, 0], usage: FileUse { counters, actor: ACTOR, mode, name: padded(name) } }
                .as_bytes(),
        )
    };
    vec![
        row(1, [1, 9, 512, 3 << 30], 0o100_644 | 16 << 32, &b"z.log\0z.log\0var\0"[..]),
        row(2, [30, 0, 122_880, 0], 0o140_000, AWKWARD),
        row(3, [1, 0, 1, 0], 0o010_000, b""),
        row(1, [1, 0, 512, 0], 0o100_644, b"z.log"),
    ]
}

fn fsslower() -> Vec<Vec<u8>> {
    let call = |(operation, result, offset, length): (u8, _, _, _)| {
        bytes(
            SlowFileCall {
                header: HEADER,
                process: PROCESS,
                latency: 49_294_285,
                offset,
                length,
                result,
                operation: operation.into(),
            },
            if operation == b'O' { b"data.db\0data.db\0srv\0\x01" } else { b"data.db\0" },
        )
    };
    with_zeroes(
        [(b'R', 65_536, 0, 0), (b'W', -28, 4096, 0), (b'F', 0, 8192, 100), (b'O', 0, 0, 0)].map(call),
        size_of::<SlowFileCall>(),
    )
}

fn mountsnoop() -> Vec<Vec<u8>> {
    let call = |call, result, texts: [&str; 5]| {
        let start: &str = if call == mount_call::MOUNT { "mnt\0\x01" } else { "" };
        let tail: String = texts.iter().map(|text| format!("{text}\0")).collect::<String>() + start;
        let (text_lens, text_unreadable) = (texts.map(|text| text.len() as u16 + 1), (result < 0).into());
        bytes(
            MountCall {
                header: HEADER,
                process: PROCESS,
                latency: 1_500_000,
                arguments: [3, 1, 1, 7, 4],
                attributes: [1, 2, 1 << 18],
                call,
                result,
                text_lens,
                text_unreadable,
                padding: 0,
            },
            tail.as_bytes(),
        )
    };
    let each = (0..10).map(|number| call(number, 5, ["a", "b", "source", "d", "e"]));
    with_zeroes(each.chain([call(mount_call::FSCONFIG, -22, ["", "", "ro", "", ""])]), size_of::<MountCall>())
}

fn network_graph() -> Vec<Vec<u8>> {
    let edges =
        [(TCP, PACKET_OUTGOING, "10.0.0.1"), (UDP, PACKET_OUTGOING, "10.96.0.2"), (TCP, PACKET_HOST, "2001:db8::7")];
    edges
        .map(|(protocol, direction, peer)| {
            bytes(packet(protocol, direction, ends("10.0.0.5", 8080, peer, 5432), b""), b"")
        })
        .into()
}

fn opensnoop() -> Vec<Vec<u8>> {
    let open = |path: &[u8], base: Open, walked: &[u8]| {
        bytes(Open { path_len: path.len() as u16, ..base }, &[path, walked].concat())
    };
    let plain = Open { header: HEADER, process: PROCESS, flags: 0o100_000, result: 3, ..Open::new_zeroed() };
    let records = [
        open(b"/etc/passwd\0", plain, b""),
        open(b"new\0", Open { flags: 0o2_101_101, mode: 0o640, walk: WALK_WHOLE, ..plain }, b"new\0tmp\0"),
        open(AWKWARD, Open { result: -2, path_unreadable: 1, walk: WALK_CUT, ..plain }, b"deep\0"),
        open(&[b'x'; 256], plain, b""),
    ];
    with_zeroes(records, size_of::<Open>())
}

fn profile() -> Vec<Vec<u8>> {
    let stack = |count, comm, user: &[u64], kernel: &[u64]| {
        let mut samples = Samples { count, actor: Actor { comm: padded(comm), ..ACTOR }, ..Samples::new_zeroed() };
        samples.stack.user[..user.len()].copy_from_slice(user);
        samples.stack.kernel[..kernel.len()].copy_from_slice(kernel);
        bytes(samples, b"")
    };
    vec![
        stack(30, b"web", &[0xa, 0xc], &[]),
        stack(5, AWKWARD, &[0xb], &[0xe0, 0xe2]),
        stack(5, b"[x];y 1", &[], &[]),
        stack(1, b"", &[0xa], &[]),
    ]
}

fn sigsnoop() -> Vec<Vec<u8>> {
    let signal = |(signal, target, result, route)| {
        bytes(Signal { header: HEADER, sender: PROCESS, signal, target, result, route }, &PROCESS.comm)
    };
    let signals =
        [(15, 77, 0, 0), (11, 4322, 0, 1), (9, -5, -3, 2), (40, 4, -1, 5), (15, 9, 0, signal_route::RECEIVED)];
    with_zeroes(signals.map(signal), size_of::<Signal>())
}

fn snisnoop() -> Vec<Vec<u8>> {
    let sized = |body: &[u8]| [&(body.len() as u16).to_be_bytes(), body].concat();
    let hello = |(sequence, name): (u32, &[u8])| {
        let extension = if name.is_empty() {
            vec![]
        } else {
            [vec![0, 0], sized(&sized(&[vec![0], sized(name)].concat()))].concat()
        };
        let body = [&[3, 3][..], &[7; 32], &[0, 0, 2, 0x13, 1, 1, 0], &sized(&extension)].concat();
        let payload = [vec![22, 3, 1], sized(&[vec![1, 0], sized(&body)].concat())].concat();
        bytes(Packet { sequence, ..packet(TCP, PACKET_OUTGOING, ipv4(), &payload) }, &payload)
    };
    [(1, &b"example.com"[..]), (2, b""), (3, &[b'x'; 300])].map(hello).into()
}

fn connections() -> Vec<Vec<u8>> {
    let connection = |(step, error, ends)| {
        bytes(Connection { header: HEADER, process: PROCESS, ends, latency: 49_294_285, error, step }, b"")
    };
    let steps = [
        (0, 0, ipv4()),
        (1, 111, ipv6()),
        (1, 0, ipv4()),
        (1, 110, ipv4()),
        (1, 113, ipv4()),
        (1, 1, ipv4()),
        (2, 0, ipv6()),
        (3, 0, ipv4()),
        (4, 0, ipv4()),
    ];
    with_zeroes(steps.map(connection), size_of::<Connection>())
}

fn tcptop() -> Vec<Vec<u8>> {
    let row = |(ends, counters)| {
        bytes(TrafficKey { slot: Slot::default(), ends, pid: 1 }, Traffic { counters, actor: ACTOR }.as_bytes())
    };
    [
        (ipv6(), [9, 1, 1_500_000, 80, 1_400_000]),
        (ipv4(), [2, 2, 900, 2048, 900]),
        (ends("10.0.0.5", 1, "10.0.0.9", 2), [1, 0, 1, 0, 1]),
    ]
    .map(row)
    .into()
}

fn traceloop() -> Vec<Vec<u8>> {
    let call = |(time, number, result, finished, text): (u64, _, _, _, &[u8])| {
        let content = Content { len: text.len() as u16 + 1, bytes: padded(text) };
        let (comm, arguments) = (zerocopy::transmute!(PROCESS.comm), [3, 0x7ffc_1000, 64, 0, 0, 0]);
        bytes(
            Call {
                stamp: 1,
                time,
                arguments,
                result,
                comm,
                mount_namespace: 5,
                pid: 4321,
                tid: 4322,
                number,
                cpu: 1,
                is_32_bit: 0,
                finished,
                contents: [content, Content::new_zeroed()],
            },
            b"",
        )
    };
    let calls = [
        (6, 231, 0, 0, &b""[..]),
        (5, 2000, 0, 0, b""),
        (4, 39, 7, 1, b""),
        (3, 0, -512, 1, b""),
        (2, 1, 64, 1, &[b'x'; 129]),
        (1, 257, -2, 1, AWKWARD),
    ];
    calls.map(call).into()
}
