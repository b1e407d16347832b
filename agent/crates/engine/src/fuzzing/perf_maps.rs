//! A perf map may hold anything, and grow or be written anew at any moment. Its newest line always counts.

use std::fs::File;
use std::os::unix::fs::FileExt as _;

use super::{input, spelled};
use crate::symbols::perf_map::PerfMap;
use crate::symbols::{demangle, samples};

/// Room for 64 entries, beside what an open file is charged.
const MAP_BYTES: usize = 33 << 10;
const WORDS: &[&str] = &["\n100 80 ", "\n0x", "ffffffffffffffff", "ffffffff", " JS:*", "LazyCompile:~", "\r\n"];

/// Reads `data` as what is written to the file, piece by piece.
pub fn check(data: &[u8]) {
    let Some((address, pieces)) = input::<(u64, Vec<(bool, &[u8])>)>(data) else { return };
    let (file, mut end): (File, u64) = (samples::file_with(b""), 0);
    let mut map = PerfMap::of(file.try_clone().unwrap());
    let mut write = |is_anew: bool, text: &str| {
        end = if is_anew { 0 } else { end };
        file.set_len(end).and_then(|()| file.write_all_at(text.as_bytes(), end)).unwrap();
        end += text.len() as u64;
        map.refresh(MAP_BYTES);
        assert!(map.bytes() <= MAP_BYTES);
        [address, 0, 0x110, u64::MAX].map(|address| map.name(address))
    };
    for (is_anew, bytes) in pieces.into_iter().take(8) {
        for name in write(is_anew, &spelled(bytes, WORDS)).into_iter().flatten() {
            assert!(name.len() <= demangle::MAX_BYTES && !name.contains('\n'));
        }
    }
    assert_eq!(write(false, &format!("\n{address:x} 1 newest\n"))[0].as_deref(), Some("newest"));
}
