use std::fs;
use std::process::Command;

use proptest::prelude::*;

use super::*;
use crate::symbols::samples::{file_with, stripped_go, stripped_go_with, with_frames, with_symbols};

const MAX_BYTES: usize = 1 << 20;

/// Builds `app` in a new folder with the tools that linked this test, runs `script` there, and gives what the middle of
/// a function that is not exported is then called.
fn hidden_function(script: &str) -> (Result<String, u64>, u64) {
    let root = tempfile::tempdir().unwrap();
    let source = "static int hidden(int x) { return x * 3; } int main(int n) { return hidden(n); }";
    fs::write(root.path().join("app.c"), source).unwrap();
    let script = format!(
        "cc -w -Wl,--build-id=0xabcdef12 app.c -o app; nm app | sed -n 's/ t hidden$//p'
         objcopy --only-keep-debug app app.dbg; strip app; {script}"
    );
    let output = Command::new("sh").args(["-ec", &script]).current_dir(&root).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let address = u64::from_str_radix(str::from_utf8(&output.stdout).unwrap().trim(), 16).unwrap();
    let file = File::open(root.path().join("app")).unwrap();
    let module = Module::read(file, Some((root.path(), Path::new("/app"))), MAX_BYTES).unwrap();
    assert_eq!(module.build_id.as_deref(), Some("abcdef12"));
    (module.place(address + 4).name, address)
}

#[test]
fn a_stripped_function_is_known_by_its_address() {
    let (name, address) = hidden_function("");
    assert_eq!(name, Err(address));
}

#[test]
fn names_come_from_minidebuginfo_and_from_debug_files() {
    for script in [
        "xz app.dbg; objcopy --add-section .gnu_debugdata=app.dbg.xz app",
        "objcopy --add-gnu-debuglink=app.dbg app; mkdir .debug; mv app.dbg .debug",
        "mkdir -p usr/lib/debug/.build-id/ab; ln -s /app.dbg usr/lib/debug/.build-id/ab/cdef12.debug",
    ] {
        assert_eq!(hidden_function(script).0.as_deref(), Ok("hidden"), "{script}");
    }
}

#[test]
fn another_builds_debug_file_and_an_oversized_one_are_passed_over() {
    for script in [
        "objcopy --add-gnu-debuglink=app.dbg app; cc -w -Wl,--build-id=0x1234 app.c -o app.dbg",
        "head -c 2M /dev/zero >big; objcopy --add-section .big=big app.dbg; xz app.dbg
         objcopy --add-section .gnu_debugdata=app.dbg.xz app",
    ] {
        assert!(hidden_function(script).0.is_err(), "{script}");
    }
}

#[test]
fn a_rule_follows_the_functions_frame() {
    let module = Module::read(file_with(&with_frames()), None, MAX_BYTES).unwrap();
    let sizes = [0x5100, 0x5103, 0x5104, 0x510f].map(|address| module.place(address).rule.unwrap().size);
    assert_eq!(sizes, [8, 8, 48, 48]);
    assert_eq!(module.place(0x5110).rule, Some(Rule::FRAME_POINTER));
}

proptest! {
    #![proptest_config(crate::seeded_cases())]
    #[test]
    fn a_damaged_file_is_read_or_refused(
        damage in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![Just(255), any::<u8>()]), 1..24),
        sample in 0_usize..3,
    ) {
        let mut bytes = [stripped_go, with_symbols, with_frames][sample]();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Some(module) = Module::read(file_with(&bytes), None, 999) {
            prop_assert!(module.bytes() <= 999 + module.elf.bytes());
            prop_assert!(module.place(0x5184).name.into_iter().chain(module.place(0x5104).name).all(|name| name.len() <= 512));
        }
    }
}

#[test]
fn a_go_program_with_cgo_is_placed_by_its_module_or_not_at_all() {
    let name = |text: u64| {
        let module = [&[0; 176][..], &text.to_ne_bytes()].concat();
        let program = stripped_go_with(&[(".init", 1, b""), (".go.module", 1, &module)]);
        Module::read(file_with(&program), None, 4096).unwrap().place(0x5204).name.ok()
    };
    assert_eq!([name(0x5100), name(0)], [Some("main.main".into()), None]);
}
