//! TCP connections that go well or badly.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};

use anyhow::{Result, ensure};

use super::print_port;
use super::socket::{Socket, checked, set_deaf};

const ESTABLISHED: u8 = 1;

/// Prints the local port, or 0 if the attempt failed.
pub fn connect(server: SocketAddr) -> Result<()> {
    print_port(TcpStream::connect(server).and_then(|stream| stream.local_addr()).map_or(0, |local| local.port()));
    Ok(())
}

/// Connects to itself, accepts, and closes both ends.
pub fn pair(address: SocketAddr) -> Result<()> {
    let listener = TcpListener::bind(address)?;
    let client = TcpStream::connect(address)?;
    let accepted = listener.accept()?;
    print_port(client.local_addr()?.port());
    drop((client, accepted));
    Ok(())
}

/// Sends 4,321 bytes to itself over MPTCP.
pub fn multipath(port: u16) -> Result<()> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let new = || Socket::of_protocol(address, libc::SOCK_STREAM, libc::IPPROTO_MPTCP);
    let (listener, mut client) = (new()?, new()?);
    listener.with_address(libc::bind, address)?;
    // SAFETY: takes no pointers.
    checked(unsafe { libc::listen(listener.0.as_raw_fd(), 1) })?;
    client.with_address(libc::connect, address)?;
    let (mut accepted, _) = TcpListener::from(OwnedFd::from(listener.0)).accept()?;
    client.0.write_all(&[0; 4321])?;
    Ok(accepted.read_exact(&mut [0; 4321])?)
}

/// Connects to a listener that hears nothing, until a `timeout` of the kernel, an `abort`, or `forever`.
pub fn unanswered(port: u16, patience: &str) -> Result<()> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let listener = TcpListener::bind(address)?;
    set_deaf(&listener, true)?;
    let client = Socket::new(address, libc::SOCK_STREAM)?;
    match patience {
        "timeout" => client.set(libc::SOL_TCP, libc::TCP_USER_TIMEOUT, &1500)?,
        "abort" => client.0.set_nonblocking(true)?,
        _ => {}
    }
    ensure!(client.with_address(libc::connect, address).is_err(), "the listener answered");
    Ok(())
}

/// Leaves the process in a network namespace of its own, where no device is up.
pub fn unroutable(port: u16) -> Result<()> {
    // SAFETY: takes no pointers.
    checked(unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNET) })?;
    connect((Ipv4Addr::LOCALHOST, port).into())
}

/// Misses the answers to its SYN and to 100 bytes, so that both ends send something again.
pub fn deaf_sender(address: SocketAddr) -> Result<()> {
    let listener = TcpListener::bind(address)?;
    let client = Socket::new(address, libc::SOCK_STREAM | libc::SOCK_NONBLOCK)?;
    set_deaf(&client.0, true)?;
    drop(client.with_address(libc::connect, address));
    client.wait_for(|info| info.tcpi_retransmits > 0)?;
    set_deaf(&client.0, false)?;
    client.wait_for(|info| info.tcpi_state == ESTABLISHED)?;
    let (mut accepted, _) = listener.accept()?;

    set_deaf(&client.0, true)?;
    (&client.0).write_all(&[0; 100])?;
    accepted.read_exact(&mut [0; 100])?;
    client.wait_for(|info| info.tcpi_retransmits > 0)?;
    set_deaf(&client.0, false)?;
    // This brings the acknowledgement at once. The next retransmission would be many seconds away.
    accepted.write_all(&[0])?;
    client.0.set_nonblocking(false)?;
    (&client.0).read_exact(&mut [0])?;
    print_port(client.0.local_addr()?.port());
    Ok(())
}

pub fn sized(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u16).to_be_bytes(), body].concat()
}

/// Sends a ClientHello that is `whole`, `split` after its name, `cut` before it, or whose name comes `late`, in a
/// second segment.
pub fn hello(server: SocketAddr, name: &str, how: &str) -> Result<()> {
    let name = [vec![0, 0], sized(&sized(&[vec![0], sized(name.as_bytes())].concat()))].concat();
    let padding = [vec![0, 21], sized(&[0; 500])].concat();
    let extensions = if how == "late" { [padding, name] } else { [name, padding] };
    let body = [&[3, 3][..], &[7; 32], &[0, 0, 2, 0x13, 1, 1, 0], &sized(&extensions.concat())].concat();
    let record = [vec![22, 3, 1], sized(&[vec![1, 0], sized(&body)].concat())].concat();
    let mut stream = TcpStream::connect(server)?;
    stream.set_nodelay(true)?;
    let (first, rest) = record.split_at(match how {
        "split" | "late" => 300,
        "cut" => 30,
        _ => record.len(),
    });
    stream.write_all(first)?;
    if how != "cut" {
        stream.write_all(rest)?;
    }
    // The server closes once it has read everything.
    stream.shutdown(Shutdown::Write)?;
    stream.read_to_end(&mut Vec::new())?;
    print_port(stream.local_addr()?.port());
    Ok(())
}
