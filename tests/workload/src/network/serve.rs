//! Actions that last as long as their pod.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use std::{fs, thread};

use anyhow::Result;

use super::dns;
use super::tcp::sized;

const DNS_PORT: u16 = 53;
/// TCP reads to the end and closes; UDP echoes.
const SINK_PORT: u16 = 7000;

/// Serves IPv4 and IPv6, and prints a line with `ready` once it does.
pub fn run() -> Result<()> {
    serve_datagrams(DNS_PORT, dns::response)?;
    serve_datagrams(SINK_PORT, |datagram| Some(datagram.into()))?;
    serve_streams(DNS_PORT, |stream| {
        let response = dns::response(&dns::read_message(stream)?).unwrap_or_default();
        Ok(stream.write_all(&sized(&response))?)
    })?;
    serve_streams(SINK_PORT, |stream| Ok(io::copy(stream, &mut io::sink()).map(drop)?))?;
    stay()
}

/// Keeps a socket in each common state, around `port`.
pub fn hold(port: u16) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    let ended = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?);
    drop(ended);
    let client = TcpStream::connect(listener.local_addr()?)?;
    let _accepted = listener.accept()?;
    let _listener6 = TcpListener::bind((Ipv6Addr::LOCALHOST, port))?;
    let _idle = UdpSocket::bind((Ipv4Addr::LOCALHOST, port))?;
    let connected = UdpSocket::bind((Ipv6Addr::LOCALHOST, port))?;
    connected.connect(connected.local_addr()?)?;
    let inode = fs::metadata(format!("/proc/self/fd/{}", listener.as_raw_fd()))?.ino();
    println!(r#"{{"port":{},"inode":{inode}}}"#, client.local_addr()?.port());
    stay()
}

/// Accepts one connection from a listener whose backlog is 0, and reads it for good.
pub fn without_backlog(port: u16) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))?;
    // SAFETY: takes no pointers.
    super::socket::checked(unsafe { libc::listen(listener.as_raw_fd(), 0) })?;
    println!(r#"{{"ready":true}}"#);
    Ok(io::copy(&mut listener.accept()?.0, &mut io::sink()).map(drop)?)
}

/// Keeps one connection busy.
pub fn chat(server: SocketAddr) -> Result<()> {
    let mut stream = TcpStream::connect(server)?;
    println!(r#"{{"ready":true}}"#);
    loop {
        stream.write_all(b".")?;
        thread::sleep(Duration::from_millis(300));
    }
}

fn stay() -> ! {
    println!(r#"{{"ready":true}}"#);
    loop {
        thread::park();
    }
}

fn serve_datagrams(port: u16, answer: fn(&[u8]) -> Option<Vec<u8>>) -> Result<()> {
    let socket = UdpSocket::bind((Ipv6Addr::UNSPECIFIED, port))?;
    thread::spawn(move || {
        let mut buffer = [0; 512];
        while let Ok((len, client)) = socket.recv_from(&mut buffer) {
            if let Some(answer) = answer(&buffer[..len]) {
                drop(socket.send_to(&answer, client));
            }
        }
    });
    Ok(())
}

fn serve_streams(port: u16, serve: fn(&mut TcpStream) -> Result<()>) -> Result<()> {
    let listener = TcpListener::bind((Ipv6Addr::UNSPECIFIED, port))?;
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            thread::spawn(move || serve(&mut stream));
        }
    });
    Ok(())
}
