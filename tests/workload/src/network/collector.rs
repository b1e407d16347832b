//! Takes OTLP over HTTP, and prints the `path` of each event in it.

use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use anyhow::{Context as _, Result};
use flate2::read::GzDecoder;

pub fn run(port: u16) -> Result<()> {
    for stream in TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))?.incoming().flatten() {
        std::thread::spawn(move || serve(&stream));
    }
    Ok(())
}

/// Ends with the connection.
fn serve(mut stream: &TcpStream) -> Result<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let head: Vec<String> =
            (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).context("no length")?;
        let (mut packed, mut body): (Vec<u8>, Vec<u8>) = (vec![0; length.parse()?], Vec::new());
        reader.read_exact(&mut packed)?;
        GzDecoder::new(&packed[..]).read_to_end(&mut body)?;
        for rest in String::from_utf8_lossy(&body).split(r#""path":""#).skip(1) {
            println!("{}", rest.split('"').next().unwrap_or_default());
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")?;
    }
}
