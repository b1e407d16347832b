#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| tracelet_engine::fuzzing::redaction::check(data));
