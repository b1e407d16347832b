//! Actions for the tests of the network gadgets. Each prints what a test cannot know, as JSON Lines.

mod collector;
mod delays;
pub mod dns;
mod serve;
pub mod socket;
pub mod tcp;

use std::net::{IpAddr, SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;

use anyhow::{Result, bail};
use socket::Socket;

pub fn run(args: &[String]) -> Result<()> {
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    // Several actions in one process cost one exec.
    args.split(|arg| *arg == "+").try_for_each(act)
}

fn act(args: &[&str]) -> Result<()> {
    match *args {
        ["serve"] => serve::run(),
        ["collect", port] => collector::run(port.parse()?),
        ["hold", port] => serve::hold(port.parse()?),
        ["connect", address, port] => tcp::connect(at(address, port)?),
        ["abandon", address, port] => {
            drop(TcpStream::connect_timeout(&at(address, port)?, Duration::from_millis(200)));
            Ok(())
        }
        ["pair", address, port] => tcp::pair(at(address, port)?),
        ["unanswered", port, patience] => tcp::unanswered(port.parse()?, patience),
        ["unroutable", port] => tcp::unroutable(port.parse()?),
        ["deaf-sender", address, port] => tcp::deaf_sender(at(address, port)?),
        ["hello", address, port, name, how] => tcp::hello(at(address, port)?, name, how),
        ["echo", address, port] => echo(at(address, port)?),
        ["query", protocol, address, name, kind] => dns::query(protocol, at(address, "53")?, name, kind.parse()?),
        ["query-at", address, port, name] => dns::query("udp", at(address, port)?, name, 1),
        ["multipath", port] => tcp::multipath(port.parse()?),
        ["round-trip", port] => delays::round_trip(port.parse()?),
        ["delayed", port, milliseconds] => delays::delayed(port.parse()?, milliseconds.parse()?),
        ["chat", address, port] => serve::chat(at(address, port)?),
        ["no-backlog", port] => serve::without_backlog(port.parse()?),
        ["bind", protocol, address, port, options] => bind(protocol, at(address, port)?, options),
        _ => bail!("unknown network action: {args:?}"),
    }
}

fn at(address: &str, port: &str) -> Result<SocketAddr> {
    Ok((address.parse::<IpAddr>()?, port.parse()?).into())
}

fn print_port(port: u16) {
    println!(r#"{{"port":{port}}}"#);
}

fn udp_client(server: SocketAddr) -> Result<UdpSocket> {
    let socket = UdpSocket::bind(if server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
    socket.set_read_timeout(Some(Duration::from_secs(60)))?;
    Ok(socket)
}

fn echo(server: SocketAddr) -> Result<()> {
    let socket = udp_client(server)?;
    socket.send_to(b"echo", server)?;
    socket.recv(&mut [0; 4])?;
    Ok(())
}

/// `options` has the letters of bindsnoop's `opts`, and `d` to bind to the loopback device.
fn bind(protocol: &str, address: SocketAddr, options: &str) -> Result<()> {
    let socket = Socket::new(address, if protocol == "tcp" { libc::SOCK_STREAM } else { libc::SOCK_DGRAM })?;
    for letter in options.chars() {
        match letter {
            'r' => socket.set(libc::SOL_SOCKET, libc::SO_REUSEPORT, &1)?,
            'R' => socket.set(libc::SOL_SOCKET, libc::SO_REUSEADDR, &1)?,
            'N' => socket.set(libc::SOL_IP, libc::IP_BIND_ADDRESS_NO_PORT, &1)?,
            'T' => socket.set(libc::SOL_IP, libc::IP_TRANSPARENT, &1)?,
            'F' => socket.set(libc::SOL_IP, libc::IP_FREEBIND, &1)?,
            'd' => socket.set(libc::SOL_SOCKET, libc::SO_BINDTODEVICE, b"lo\0")?,
            _ => {}
        }
    }
    // A failure is one of the things to be seen.
    drop(socket.with_address(libc::bind, address));
    print_port(socket.0.local_addr()?.port());
    Ok(())
}
