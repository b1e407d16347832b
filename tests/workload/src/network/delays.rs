//! Packets whose times are known.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::sync::mpsc;

use anyhow::Result;

use super::socket::Socket;
use crate::system::call;

const LOOPBACK: u32 = 1;
const ROOT_QUEUE: u32 = u32::MAX;
/// netem counts in units of 64 ns.
const TICKS_PER_MILLISECOND: u32 = 15_625;

/// Prints the round-trip time that a client has as a segment reaches it.
pub fn round_trip(port: u16) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    let (mut client, (mut server, _)) = (Socket(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?), listener.accept()?);
    let (sender, time) = mpsc::channel::<u32>();
    client.wait_for(|info| sender.send(info.tcpi_rtt).is_ok())?;
    server.write_all(b"x")?;
    client.0.read_exact(&mut [0])?;
    println!(r#"expect {{"rtt":{},"socket":{{"src":{{"port":{}}}}}}}"#, time.recv()?, client.0.local_addr()?.port());
    Ok(())
}

/// Sends itself 1,000 bytes, which the loopback device holds back for a while.
pub fn delayed(port: u16, milliseconds: u32) -> Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, port))?;
    // The attributes of the queue's kind, and of its options: the delay and the room.
    let kind: [u32; 3] = [10 | 1 << 16, u32::from_ne_bytes(*b"nete"), b'm'.into()];
    let options: [u32; 7] = [28 | 2 << 16, milliseconds * TICKS_PER_MILLISECOND, 1000, 0, 0, 0, 0];
    change_queue(libc::RTM_NEWQDISC, libc::NLM_F_CREATE, &[&kind[..], &options].concat())?;
    socket.send_to(&[0; 1000], socket.local_addr()?)?;
    socket.recv(&mut [0; 1000])?;
    change_queue(libc::RTM_DELQDISC, 0, &[])
}

fn change_queue(request: u16, flags: i32, attributes: &[u32]) -> Result<()> {
    let kind: u32 = u32::from(request) | ((flags | libc::NLM_F_REQUEST) as u32) << 16;
    let head: [u32; 9] = [36 + 4 * attributes.len() as u32, kind, 0, 0, 0, LOOPBACK, 0, ROOT_QUEUE, 0];
    let message: Vec<u32> = [&head, attributes].concat();
    let netlink = call!(SYS_socket, libc::AF_NETLINK, libc::SOCK_RAW, libc::NETLINK_ROUTE)?;
    call!(SYS_write, netlink, message.as_ptr(), 4 * message.len())?;
    Ok(())
}
