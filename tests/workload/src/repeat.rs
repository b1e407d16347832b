//! Repeats one operation: `bench OPERATION COUNT` flat out, or `paced OPERATION COUNT` 10 ms apart.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read as _, Write as _};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::FileExt as _;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use crate::summary::{Block, open_direct};
use crate::system::call;

/// Read by nothing else, so that the benchmark can count its own events.
const FILE: &CStr = c"/etc/group";
/// No process has this id, and no descriptor this number.
const NOBODY: u64 = 5_000_000;
const CLOSED_PORT: u16 = 7999;

/// Is given its number, from 0.
type Operation = Box<dyn FnMut(u64) -> Result<()>>;

pub fn run(args: &[String], pause: Duration) -> Result<()> {
    let [name, count] = args else {
        bail!("usage: workload bench|paced OPERATION COUNT");
    };
    let mut operation: Operation = prepare(name)?;
    for number in 0..count.parse::<u64>()? {
        operation(number)?;
        if !pause.is_zero() {
            std::thread::sleep(pause);
        }
    }
    Ok(())
}

/// `numbered MILLISECONDS`: tries to open one numbered path after another until `/tmp/enough` exists, and says how many.
pub fn numbered(args: &[String]) -> Result<()> {
    let [pause] = args else { bail!("usage: workload numbered MILLISECONDS") };
    let (pause, mut open, mut count): (Duration, Operation, u64) =
        (Duration::from_millis(pause.parse()?), prepare("numbered-open")?, 0);
    while !std::fs::exists("/tmp/enough")? {
        open(count)?;
        count += 1;
        std::thread::sleep(pause);
    }
    println!("{count}");
    Ok(())
}

fn prepare(name: &str) -> Result<Operation> {
    Ok(match name {
        "open" => Box::new(|_| open_and_close()),
        "getppid" => Box::new(|_| Ok(call!(SYS_getppid).map(drop)?)),
        "sleep" => Box::new(|_| {
            std::thread::sleep(Duration::from_secs(1));
            Ok(())
        }),
        "exec" => Box::new(|_| exec()),
        "numbered-open" => Box::new(|number| must_fail(File::open(format!("/numbered/{number}")))),
        "close" => Box::new(|number| must_fail(call!(SYS_close, NOBODY + number))),
        "kill" => Box::new(|number| must_fail(call!(SYS_kill, NOBODY + number, libc::SIGHUP))),
        "umount" => Box::new(|_| must_fail(call!(SYS_umount2, c"/absent".as_ptr(), 0))),
        "chroot" => Box::new(|_| Ok(std::os::unix::fs::chroot("/")?)),
        "denied-chroot" => Box::new(|_| must_fail(std::os::unix::fs::chroot("/"))),
        "bind" => Box::new(|_| Ok(UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).map(drop)?)),
        "connect" => Box::new(|_| must_fail(TcpStream::connect((Ipv4Addr::LOCALHOST, CLOSED_PORT)))),
        "write" => write_to_file()?,
        "disk-read" => read_from_null_disk()?,
        "send" => send_to_itself()?,
        "peek" => read_again()?,
        "switch" => take_turns()?,
        "malloc" => Box::new(|_| {
            drop(std::hint::black_box(Vec::<u8>::with_capacity(100)));
            Ok(())
        }),
        "map-lookup" => look_up_in_map()?,
        _ => bail!("unknown operation {name:?}"),
    })
}

fn must_fail<T>(result: io::Result<T>) -> Result<()> {
    ensure!(result.is_err(), "it was meant to fail");
    Ok(())
}

fn open_and_close() -> Result<()> {
    // SAFETY: the path is a C string.
    let file = unsafe { libc::open(FILE.as_ptr(), libc::O_RDONLY) };
    ensure!(file >= 0, io::Error::last_os_error());
    // SAFETY: nothing else knows the descriptor.
    unsafe { libc::close(file) };
    Ok(())
}

fn exec() -> Result<()> {
    ensure!(Command::new("/proc/self/exe").args(["bench", "getppid", "0"]).status()?.success());
    Ok(())
}

/// Three bytes to `/tmp/repeated`.
fn write_to_file() -> Result<Operation> {
    let file = File::create("/tmp/repeated")?;
    Ok(Box::new(move |_| Ok(file.write_all_at(&[0; 3], 0)?)))
}

/// One block of the `null_blk` driver's disk, past the page cache.
fn read_from_null_disk() -> Result<Operation> {
    let disk: File = open_direct("/dev/nullb0")?;
    let mut block: Box<Block> = Box::new(Block([0; 4096]));
    Ok(Box::new(move |_| Ok(disk.read_exact_at(&mut block.0, 0)?)))
}

fn connection() -> Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    Ok((TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0))
}

/// Three bytes over TCP.
fn send_to_itself() -> Result<Operation> {
    let (mut client, mut server) = connection()?;
    Ok(Box::new(move |_| Ok(client.write_all(&[0; 3]).and_then(|()| server.read_exact(&mut [0; 3]))?)))
}

/// A read over TCP that needs no write, since it leaves its bytes in the socket.
fn read_again() -> Result<Operation> {
    let (mut client, server) = connection()?;
    client.write_all(&[0; 3])?;
    Ok(Box::new(move |_| Ok(server.peek(&mut [0; 3]).map(drop)?)))
}

/// Reads a large value of a BPF array, during which the kernel runs no kprobe on this CPU.
fn look_up_in_map() -> Result<Operation> {
    const CREATE: u32 = 0;
    const LOOK_UP: u32 = 1;
    const ARRAY: u32 = 2;
    const VALUE_BYTES: u32 = 64 << 10;
    let definition: [u32; 4] = [ARRAY, 4, VALUE_BYTES, 1];
    let map: libc::c_long = call!(SYS_bpf, CREATE, definition.as_ptr(), size_of_val(&definition))?;
    let mut value: Vec<u8> = vec![0; VALUE_BYTES as usize];
    Ok(Box::new(move |_| {
        let key: u32 = 0;
        let request: [u64; 3] = [map as u64, &raw const key as u64, value.as_mut_ptr() as u64];
        Ok(call!(SYS_bpf, LOOK_UP, request.as_ptr(), size_of_val(&request)).map(drop)?)
    }))
}

/// Passes a byte to another thread and back, so that each of the two blocks once.
fn take_turns() -> Result<Operation> {
    let (mut own, mut other) = std::os::unix::net::UnixStream::pair()?;
    std::thread::spawn(move || while other.read_exact(&mut [0]).and_then(|()| other.write_all(&[0])).is_ok() {});
    Ok(Box::new(move |_| Ok(own.write_all(&[0]).and_then(|()| own.read_exact(&mut [0]))?)))
}
