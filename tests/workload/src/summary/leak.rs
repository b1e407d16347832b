//! Memory that is allocated, and partly never freed.

use std::hint::black_box;
use std::time::Duration;

/// Leaks five blocks of 200,000 bytes in [`forget`], frees as many in [`tidy`], says so, and stays.
pub fn run() -> ! {
    for _ in 0..5 {
        forget();
        tidy();
    }
    println!("leaked");
    loop {
        std::thread::sleep(Duration::MAX);
    }
}

#[inline(never)]
fn forget() {
    black_box(Vec::<u8>::with_capacity(200_000).leak());
}

#[inline(never)]
fn tidy() {
    let mut block: Vec<u8> = black_box(vec![0; 10_000]);
    block.reserve(200_000);
}
