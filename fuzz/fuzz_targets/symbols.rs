#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| tracelet::fuzzing::symbols::check(data));
