//! Known TCP traffic, by each route that the kernel has.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use anyhow::{Result, ensure};

/// Over a connection to itself, the client sends 3,000 bytes and gets 50. Prints its port, then the server's.
pub fn exchange(address: &str) -> Result<()> {
    let listener = TcpListener::bind((address, 0))?;
    let mut client = TcpStream::connect(listener.local_addr()?)?;
    let (mut server, client_address) = listener.accept()?;

    (0..2).try_for_each(|_| client.write_all(&[0; 1000]))?;
    server.peek(&mut [0; 100])?;
    server.read_exact(&mut [0; 2000])?;

    let file = File::open("/proc/self/exe")?;
    // SAFETY: both descriptors are open, and no pointer is passed.
    ensure!(unsafe { libc::sendfile(client.as_raw_fd(), file.as_raw_fd(), null_mut(), 1000) } == 1000);
    let (_pipe_reader, pipe) = std::io::pipe()?;
    // SAFETY: as above.
    ensure!(unsafe { libc::splice(server.as_raw_fd(), null_mut(), pipe.as_raw_fd(), null_mut(), 1000, 0) } == 1000);

    server.write_all(&[0; 50])?;
    client.read_exact(&mut [0; 50])?;
    println!("{} {}", client_address.port(), listener.local_addr()?.port());
    Ok(())
}
