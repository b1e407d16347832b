//! Where OpenSSL and Go's crypto/tls are probed.

use std::ops::Range;

use crate::gadgets::uprobes::{Point, Target};
use crate::symbols::elf::Elf;
use crate::symbols::go;
use crate::symbols::instructions::{self, Kind};

/// More than any of these functions has.
const MAX_RETURNS: usize = 16;

/// Since OpenSSL 3.3 the first only jumps to the second, and so has no return of its own.
const WRITE_EX: &str = "SSL_write_ex";
const WRITE_EX2: &str = "SSL_write_ex2";

pub const SSL_RETURNS: &str = "ssl_returns";
/// The functions whose start alone is probed, and their programs.
pub const MILESTONES: [(&str, &str); 2] = [("SSL_free", "ssl_frees"), ("SSL_do_handshake", "ssl_shakes_hands")];
/// Each function, and the program for its start.
pub const TRANSFERS: [(&str, &str); 6] = [
    ("SSL_read", "ssl_reads"),
    ("SSL_write", "ssl_writes"),
    ("SSL_read_ex", "ssl_reads_ex"),
    (WRITE_EX, "ssl_writes_ex"),
    (WRITE_EX2, "ssl_writes_ex2"),
    ("SSL_sendfile", "ssl_sends_file"),
];
pub const GO_SHAKES_HANDS: &str = "go_shakes_hands";
pub const GO_WRITES: &str = "go_writes";
pub const GO_HAS_READ: &str = "go_has_read";

pub static TARGET: Target = Target {
    name: "TLS libraries",
    libraries: &["libssl", "libnode"],
    // Debian and Ubuntu, Red Hat, and Alpine.
    paths: &[
        if cfg!(target_arch = "aarch64") {
            "/usr/lib/aarch64-linux-gnu/libssl.so.3"
        } else {
            "/usr/lib/x86_64-linux-gnu/libssl.so.3"
        },
        "/usr/lib64/libssl.so.3",
        "/usr/lib/libssl.so.3",
    ],
    in_programs: true,
    points: &|elf| Ok([openssl(elf), go(elf)].into_iter().flatten().flatten().collect()),
    max_files: 32,
};

fn at(offset: u64, program: &'static str) -> Point {
    Point { offset, program, on_return: false }
}

fn returns(code: &[(u64, Kind)], program: &'static str) -> Option<Vec<Point>> {
    let all = code.iter().filter(|(_, kind)| *kind == Kind::Return).map(|(offset, _)| at(*offset, program));
    Some(all.collect()).filter(|all: &Vec<Point>| (1..=MAX_RETURNS).contains(&all.len()))
}

/// `None` unless each function that it has can be probed, since one direction alone would pair the wrong messages.
fn openssl(elf: &Elf) -> Option<Vec<Point>> {
    let all = || MILESTONES.iter().chain(&TRANSFERS);
    let (extents, mut points) = (elf.extents(&Vec::from_iter(all().map(|(name, _)| *name))), Vec::new());
    let has_ex2: bool = all().zip(&extents).any(|((name, _), extent)| *name == WRITE_EX2 && extent.is_some());
    for (function @ (name, program), extent) in all().zip(extents) {
        let Some(extent) = extent else { continue };
        let code: Vec<(u64, Kind)> = instructions::of_function(elf, &extent)?;
        if TRANSFERS.contains(function) {
            match returns(&code, SSL_RETURNS) {
                None if *name == WRITE_EX && has_ex2 => continue,
                found => points.extend(found?),
            }
        }
        points.push(at(instructions::start(&code)?, program));
    }
    (points.len() > MILESTONES.len()).then_some(points)
}

fn go(elf: &Elf) -> Option<Vec<Point>> {
    let table = go::Table::read(elf)?;
    let [read, write, handshakes @ ..] = table.find(
        &elf.file,
        [
            "crypto/tls.(*Conn).Read",
            "crypto/tls.(*Conn).Write",
            "crypto/tls.(*Conn).clientHandshake",
            "crypto/tls.(*Conn).serverHandshake",
        ],
    );
    let past_check = |(extent, description): (Range<u64>, u32)| -> Option<u64> {
        table.past_stack_check(&elf.file, description, &instructions::of_function(elf, &extent)?)
    };
    let mut points: Vec<Point> = returns(&instructions::of_function(elf, &read?.0)?, GO_HAS_READ)?;
    points.push(at(past_check(write?)?, GO_WRITES));
    points.extend(handshakes.into_iter().flatten().filter_map(past_check).map(|offset| at(offset, GO_SHAKES_HANDS)));
    Some(points)
}
