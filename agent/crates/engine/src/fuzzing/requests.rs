//! Any bytes on any connections, in segments that may be repeated, early or cut short.

use std::sync::Arc;

use tracelet_records::requests::{SESSION, Segment, flag};
use zerocopy::{FromZeros as _, IntoBytes as _};

use super::{assert_sound, input, pick, roomy_output};
use crate::gadgets::network::requests;
use crate::output::Source;

/// What a fuzzer would be slow to find. A segment may begin with one.
const STARTS: [&[u8]; 20] = [
    b"GET /a HTTP/1.1\r\n\r\n",
    b"POST /a;b?c HTTP/1.1\r\ntraceparent: 00-\r\nTransfer-Encoding: chunked\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nContent-Length: ",
    b"HTTP/1.1 101 OK\r\n\r\n",
    b"\r\n\r\n",
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    b"\0\0\x08\x01\x05\0\0\0\x01",
    b"\0\0\x08\x01\x04\0\0\0\x03\x82\x44\x85",
    b"*2\r\n$3\r\nGET\r\n$1\r\n",
    b"*2\r\n$9\r\nsubscribe\r\n",
    b"\0\0\0\x08\0\x03\0\0",
    b"Q\0\0\0\x14SELECT ",
    b"P\0\0\0\x07\0a\0B\0\0\0\x06\0\0E\0\0\0\x05\0S\0\0\0\x04",
    b"E\0\0\0\x06C1Z\0\0\0\x05I",
    b"\x10\0\0\0\x03SELECT ",
    b"\x05\0\0\0\x16DO 1",
    b"\x0c\0\0\x01\0",
    b"\x01\0\0\x01\x01\x05\0\0\x02\xfe",
    b"PROXY \r\n",
    b"\x16\x03\x01\0",
];

/// Its direction and connection, what is odd about it, its start, and the rest.
type Piece<'a> = (u8, u8, u8, &'a [u8]);

/// Reads `data` as segments.
pub fn check(data: &[u8]) {
    let Some(pieces) = input::<Vec<Piece<'_>>>(data) else { return };
    let (mut positions, mut records): ([[u32; 2]; 4], Vec<Vec<u8>>) = ([[u32::MAX - 40; 2]; 4], Vec::new());
    for (place, oddity, start, rest) in pieces {
        let bytes: Vec<u8> = [STARTS.get(usize::from(start % 32)).copied().unwrap_or_default(), rest].concat();
        let (direction, connection) = (usize::from(place % 2), usize::from(place >> 6));
        let positions: &mut [u32; 2] = &mut positions[connection];
        let odd = |kind: u8, choices: &[u32]| if oddity >> 5 == kind { pick(choices, oddity) } else { 0 };
        let flags: u32 = odd(4, &[flag::FIRST, flag::LAST, flag::CLOSED, flag::RESET, flag::GUESSED]);
        let mut segment = Segment {
            id: pick(&[1, 2, SESSION, SESSION + 1], connection as u8),
            position: positions[direction].wrapping_add(odd(5, &[1, 9, u32::MAX, u32::MAX - 9, 1 << 31])),
            acknowledged: positions[1 - direction],
            length: bytes.len() as u32 + odd(6, &[1, 9, 1 << 20]),
            flags: direction as u32 | flag::ACKNOWLEDGES | flags,
            ..Segment::new_zeroed()
        };
        segment.ends.remote_port = 1 + connection as u16 % 2;
        segment.header.time = records.len() as u64 * u64::from(1 + odd(7, &[u32::MAX - 1])) * 20;
        positions[direction] = positions[direction].wrapping_add(segment.length);
        records.push([segment.as_bytes(), &bytes].concat());
    }
    let mut output = roomy_output();
    requests::replay(&Vec::from_iter(records.iter().map(Vec::as_slice)), &Source::new(Arc::default()), &mut output);
    assert_sound(&output.report());
}
