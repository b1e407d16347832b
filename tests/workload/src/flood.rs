//! `flood KIND`: does one thing without end, each time with a new and long name, so that a gadget's tables fill up.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::Write as _;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::FileExt as _;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::network::socket::{Socket, set_deaf};
use crate::network::{dns, tcp};
use crate::summary::{Block, open_direct};
use crate::system::{call, in_child, wait_for};

/// How many connections or threads are kept.
const HELD: usize = 8000;
const PORT: u16 = 7000;

/// Is given its number, from 0.
type Step = Box<dyn FnMut(u32) -> Result<()>>;

pub fn run(args: &[String]) -> Result<()> {
    let files: [u64; 2] = [4 * HELD as u64; 2];
    call!(SYS_prlimit64, 0, libc::RLIMIT_NOFILE, files.as_ptr(), 0)?;
    let step: Step = match Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["files"] => Box::new(use_file),
        ["execs"] => {
            Box::new(|number| Ok(Command::new("/bin/true").args(vec![name(number); 15]).status().map(drop)?))
        }
        ["disk", device] => read_in_children(open_direct(device)?),
        ["threads"] => Box::new(add_thread),
        ["processes"] => Box::new(add_process),
        ["stacks", "spin"] => Box::new(|number| descend(number, 24, &spin)),
        ["stacks", "sleep"] => {
            Box::new(|number| descend(number, 24, &|| std::thread::sleep(Duration::from_micros(50))))
        }
        ["stacks", "leak"] => Box::new(|number| descend(number, 24, &|| _ = black_box(vec![1_u8; 64].leak()))),
        ["queries"] => ask_deaf_server()?,
        ["requests"] => connect(|number| format!("GET /{} HTTP/1.1\r\n\r\n", name(number).repeat(4)).repeat(8).into())?,
        // Each lacks its end.
        ["hellos"] => connect(|_| {
            [&[22, 3, 1][..], &tcp::sized(&[&[1, 0, 0x3e, 0x7c][..], &[3; 15_996]].concat())[..9000]].concat()
        })?,
        ["unanswered"] => connect_to_deaf_listener()?,
        _ => bail!("unknown flood: {args:?}"),
    };
    (0..).try_for_each(step)
}

fn name(number: u32) -> String {
    format!("{number:x<240}")
}

/// The test routes all of 198.18.0.0/15 to the pod's own loopback device.
fn peer(number: u32, port: u16) -> SocketAddr {
    (Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 1).to_bits() + number % 130_000), port).into()
}

fn use_file(number: u32) -> Result<()> {
    let path: String = format!("/dev/shm/{}", name(number));
    drop(File::open(&path));
    fs::write(&path, "x")?;
    Ok(fs::remove_file(path)?)
}

fn read_in_children(disk: File) -> Step {
    Box::new(move |_| wait_for(in_child(|| Ok(disk.read_exact_at(&mut Block([0; 4096]).0, 0)?))?))
}

fn add_thread(number: u32) -> Result<()> {
    if number as usize >= HELD {
        std::thread::park();
    }
    let wake_now_and_then = || loop {
        std::thread::sleep(Duration::from_secs(5));
    };
    Ok(std::thread::Builder::new().stack_size(16 << 10).spawn::<_, ()>(wake_now_and_then).map(drop)?)
}

fn add_process(number: u32) -> Result<()> {
    let stay = || Ok(call!(SYS_ppoll, 0, 0, 0, 0).map(drop)?);
    if number as usize >= HELD / 2 { stay() } else { in_child(stay).map(drop) }
}

/// Each bit of `path` chooses a function, so no two paths have the same stack.
#[inline(never)]
fn descend(path: u32, depth: u32, leaf: &dyn Fn()) -> Result<()> {
    #[inline(never)]
    fn detour(path: u32, depth: u32, leaf: &dyn Fn()) -> Result<()> {
        black_box(descend(path, depth, leaf))
    }
    if depth == 0 {
        leaf();
        return Ok(());
    }
    black_box(if path & 1 == 0 { descend(path >> 1, depth - 1, leaf) } else { detour(path >> 1, depth - 1, leaf) })
}

fn spin() {
    let began = Instant::now();
    while began.elapsed() < Duration::from_micros(300) {}
}

fn ask_deaf_server() -> Result<Step> {
    let (server, client) =
        (UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 53))?, UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?);
    Ok(Box::new(move |number| {
        let query: Vec<u8> = dns::question(&vec![format!("{number:x<60}"); 4].join("."), 1);
        Ok(client.send_to(&query, peer(number, server.local_addr()?.port())).map(drop)?)
    }))
}

/// Sends a message on each connection, which the server neither reads nor answers.
fn connect(message: fn(u32) -> Vec<u8>) -> Result<Step> {
    let (listener, mut held) = (TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT))?, VecDeque::new());
    Ok(Box::new(move |number| {
        let mut client = TcpStream::connect(peer(number, PORT))?;
        client.write_all(&message(number))?;
        held.truncate(HELD);
        held.push_front((client, listener.accept()?));
        Ok(())
    }))
}

fn connect_to_deaf_listener() -> Result<Step> {
    let (listener, mut held) = (TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT))?, VecDeque::new());
    set_deaf(&listener, true)?;
    Ok(Box::new(move |number| {
        let server: SocketAddr = peer(number, listener.local_addr()?.port());
        let client = Socket::new(server, libc::SOCK_STREAM | libc::SOCK_NONBLOCK)?;
        drop(client.with_address(libc::connect, server));
        held.truncate(HELD);
        held.push_front(client);
        Ok(())
    }))
}
