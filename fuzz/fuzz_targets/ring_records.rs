#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| tracelet::fuzzing::ring_records::check(data));
