//! Just enough DNS for a client and a server. The first label of a name chooses what the server does.

use std::io::{Read, Write};
use std::net::{Ipv6Addr, SocketAddr, TcpStream};

use anyhow::Result;

use super::tcp::sized;
use super::{print_port, udp_client};

const HEADER_BYTES: usize = 12;
const AAAA: u8 = 28;

/// The message id is the question's type.
pub fn question(name: &str, kind: u8) -> Vec<u8> {
    let mut query = vec![0, kind, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    name.split('.').for_each(|label| query.extend([label.len() as u8].into_iter().chain(label.bytes())));
    query.extend([0, 0, kind, 0, 1]);
    query
}

/// The name `malformed` sends a message that ends too early.
pub fn query(protocol: &str, server: SocketAddr, name: &str, kind: u8) -> Result<()> {
    let mut query: Vec<u8> = question(name, kind);
    if name == "malformed" {
        query.truncate(HEADER_BYTES + 3);
    }
    if protocol == "tcp" {
        let mut stream = TcpStream::connect(server)?;
        stream.set_nodelay(true)?;
        // Some resolvers do send the length in a segment of its own.
        stream.write_all(&sized(&query)[..2])?;
        stream.write_all(&query)?;
        read_message(&mut stream)?;
        print_port(stream.local_addr()?.port());
    } else {
        let socket = udp_client(server)?;
        socket.send_to(&query, server)?;
        if response(&query).is_some() {
            socket.recv(&mut [0; 512])?;
        }
        print_port(socket.local_addr()?.port());
    }
    Ok(())
}

pub fn read_message(stream: &mut TcpStream) -> Result<Vec<u8>> {
    let mut length = [0; 2];
    stream.read_exact(&mut length)?;
    let mut message = vec![0; u16::from_be_bytes(length).into()];
    stream.read_exact(&mut message)?;
    Ok(message)
}

pub fn response(query: &[u8]) -> Option<Vec<u8>> {
    let question = query.get(HEADER_BYTES..)?;
    let &[.., 0, 0, kind, 0, 1] = question else { return None };
    let mut response = query.to_vec();
    response[2..4].copy_from_slice(&[0x81, 0x80]);
    match question.get(1..=usize::from(question[0]))? {
        b"silent" => return None,
        b"missing" => response[3] |= 3,
        _ => {
            let ipv6 = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 7).octets();
            response[7] = 1;
            response.extend([0xc0, HEADER_BYTES as u8, 0, kind, 0, 1, 0, 0, 0, 5]);
            response.extend(sized(if kind == AAAA { &ipv6 } else { &[192, 0, 2, 7] }));
        }
    }
    Some(response)
}
