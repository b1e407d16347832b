use serde_json::{Value, json};
use tracelet_core::api::CustomGadget;
use tracelet_core::declaration::Form;
use tracelet_records::declared::{Declared, NONE, Read, action};
use zerocopy::{FromZeros as _, IntoBytes as _};

use super::*;

fn compiled(spec: Value) -> Result<Compiled, String> {
    for_sample_kernel(&Declaration::of(&CustomGadget::new("test", serde_json::from_value(spec).unwrap()))?)
}

fn of_field(function: &str, field: Value) -> Result<Compiled, String> {
    compiled(json!({"probes": [{"function": function, "fields": {"value": field}}]}))
}

fn offsets(read: &Read) -> &[i32] {
    &read.offsets[..read.steps.into()]
}

/// What the probe makes of the word that its last step has read.
fn shifted(read: &Read, word: u64) -> i64 {
    let word = if read.swaps_bytes != 0 { word.swap_bytes() } else { word } << read.shift_left;
    if read.is_signed != 0 { word as i64 >> read.shift_right } else { (word >> read.shift_right) as i64 }
}

#[test]
fn a_path_follows_pointers_and_adds_up_embedded_structs() {
    let read = of_field("vfs_unlink", json!("dentry->d_parent.d_name.name")).unwrap().plan.reads[0];
    assert_eq!((read.word, offsets(&read), read.action), (1, &[24, 40][..], action::STRING));
    let read = of_field("vfs_write", json!("arg0")).unwrap().plan.reads[0];
    assert_eq!((offsets(&read), read.addend, read.action), (&[][..], 64, action::PATH));
    let read = of_field("vfs_write", json!("task.comm")).unwrap().plan.reads[0];
    assert_eq!((read.addend, read.size), (3000, 17));
}

#[test]
fn a_struct_that_is_passed_or_returned_in_memory_is_not_looked_for_in_a_register() {
    let register = |function, from| of_field(function, json!(from)).unwrap().plan.reads[0].register;
    assert_ne!(register("takes_a_struct_last", "arg4"), NONE);
    assert_eq!(register("takes_a_struct_last", "name.len"), NONE);
    let usual = if cfg!(target_arch = "aarch64") { "arg0" } else { "arg1" };
    assert_eq!(register("returns_a_struct", "first"), register("takes_a_struct_last", usual));
    assert!(of_field("returns_a_struct", json!("return.kind")).is_err());
}

#[test]
fn a_number_keeps_its_width_its_sign_and_its_byte_order() {
    for (from, offset, word, value) in [
        ("sk.port", 12, 0xdead_0000_0000_901f, 8080),
        ("sk.state", 17, 0xffff_ff00 | 0b101 << 5, -3),
        ("sk.(tcp_sock).srtt_us >> 3", 400, 0xdead_beef_0000_0050, 10),
    ] {
        let read = of_field("tcp_rcv", json!(from)).unwrap().plan.reads[0];
        assert_eq!((offsets(&read), shifted(&read, word)), (&[offset][..], value), "{from}");
    }
}

#[test]
fn the_kernels_type_gives_the_form() {
    for (function, from, form) in [
        ("vfs_unlink", "dentry", Form::Path),
        ("vfs_unlink", "dentry.d_name", Form::String),
        ("vfs_write", "file.f_uid", Form::Integer),
        ("vfs_write", "duration", Form::Nanoseconds),
        ("tcp_rcv", "sk", Form::Socket),
        ("tcp_rcv", "gone | sk.kind", Form::Enum),
    ] {
        assert_eq!(of_field(function, json!(from)).unwrap().forms["value"], form, "{from}");
    }
}

#[test]
fn an_address_says_whose_memory_it_is_in_only_for_admins() {
    let space = |function: &str, from: &str, namespaces: &[&str]| {
        let spec = json!({"namespaces": namespaces, "probes": [{"function": function, "fields": {"value": from}}]});
        let read = compiled(spec).unwrap().plan.reads[0];
        (read.user_from, read.by_address)
    };
    assert_eq!(space("do_open", "filename", &[]), (NONE, 1));
    assert_eq!(space("do_open", "filename.(__kernel)", &["shop"]), (NONE, 0));
    assert_eq!(space("vfs_unlink", "dentry.d_name", &["shop"]), (NONE, 0));
    let unsaid =
        compiled(json!({"namespaces": ["*"], "probes": [{"function": "do_open", "fields": {"value": "filename"}}]}));
    assert!(unsaid.err().unwrap().contains("must add .(__user)"));
    assert_eq!(space("do_open", "filename.(__user)", &["shop"]), (0, 0));
    assert_eq!(space("vfs_write", "buf", &["shop"]), (0, 0));
    let call = compiled(json!({"probes": [{"syscall": "unlinkat", "fields": {"value": "pathname"}}]})).unwrap();
    assert_eq!((call.plan.reads[0].steps, call.plan.reads[0].user_from), (1, 1));
}

#[test]
fn a_call_leaves_a_note_only_where_its_end_needs_one() {
    let programs = |probe: Value| {
        let hooks = compiled(json!({"probes": [probe]})).unwrap().hooks;
        Vec::from_iter(
            hooks.iter().map(|hook| format!("{}{}", hook.program, if hook.only_on_kprobes { "?" } else { "" })),
        )
    };
    let of_fields = |fields: Value| programs(json!({"function": "do_open", "fields": fields}));
    assert_eq!(of_fields(json!({"a": "dfd"})), ["start_0"]);
    assert_eq!(of_fields(json!({"a": "return"})), ["end_0"]);
    assert_eq!(of_fields(json!({"a": "return", "b": "dfd"})), ["end_0", "start_0?"]);
    assert_eq!(of_fields(json!({"a": "duration"})), ["end_0", "start_0"]);
    assert_eq!(
        programs(json!({"tracepoint": "sent", "since": {"tracepoint": "queued", "key": "sk"}})),
        ["point_0", "since_0"]
    );
}

#[test]
fn a_mistake_is_named_with_the_nearest_real_one() {
    let field = |function: &str, field: Value| json!([{"function": function, "fields": {"value": field}}]);
    let long = json!({"from": "buf", "size": 2048});
    for (probes, cause) in [
        (json!([{"function": "vfs_unlnk"}]), r#"did you mean "vfs_unlink"?"#),
        (json!([{"function": "gone", "optional": true}]), r#"no function "gone""#),
        (json!([{"tracepoint": "net:sendt"}]), r#"did you mean "sent"?"#),
        (json!([{"tracepoint": "syscalls:sys_enter_openat"}]), "did you mean syscall: openat?"),
        (json!([{"syscall": "unlinkta"}]), r#"did you mean "unlinkat"?"#),
        (json!([{"function": "_raw_spin_lock"}]), "could hang the node"),
        (json!([{"function": "do_exit", "at": "return"}]), "never returns"),
        (json!([{"function": "tcp_rcv", "when": "sk.kind < 0"}]), "can never hold"),
        (json!([{"function": "do_open", "owner": "dfd"}]), "must be a sock"),
        (json!([{"function": "vfs_write", "fields": {"a": long, "b": long}}]), "over the limit of 4096"),
        (field("vfs_unlink", json!("dentri")), r#"but dir, dentry; did you mean "dentry"?"#),
        (field("vfs_unlink", json!("arg2")), "vfs_unlink has 2"),
        (field("vfs_unlink", json!("dentry.d_nam")), r#"struct dentry has no member "d_nam"; did you mean "d_name"?"#),
        (field("vfs_unlink", json!("dir")), "it is void *, so name a member"),
        (field("vfs_unlink", json!(format!("dentry{}", ".d_parent".repeat(9)))), "at most 8 pointers"),
        (field("tcp_rcv", json!("sk.(tcp_sok).srtt_us")), r#"did you mean "tcp_sock"?"#),
        (field("tcp_rcv", json!("return")), "returns nothing"),
        (field("do_open", json!("dfd.8")), "int is no pointer"),
        (field("do_open", json!("task.comm[16]")), "has 16 items"),
        (field("do_open", json!({"from": "dfd", "as": "flags"})), r#"needs "values""#),
        (field("do_open", json!({"from": "filename", "as": "path"})), "relativeTo"),
        (field("do_open", json!({"from": "dfd", "size": 4})), "does not go with the form integer"),
        (field("do_open", json!({"from": "filename.(__user).(file)"})), "in a process's memory"),
        (json!([field("do_open", json!("dfd"))[0], field("tcp_rcv", json!("sk"))[0]]), "integer in an earlier probe"),
    ] {
        let error = compiled(json!({"probes": probes})).err().unwrap_or_default();
        assert!(error.contains(cause), "{probes}: {error}");
    }
}

#[test]
fn what_the_probe_runs_on_is_refused_and_the_usual_hooks_are_not() {
    for name in [
        "_raw_spin_lock_irqsave",
        "queued_spin_lock_slowpath",
        "contention_begin",
        "htab_map_update_elem",
        "irq_work_queue",
        "bpf_ringbuf_output",
        "copy_from_kernel_nofault",
        "__rcu_read_unlock",
        "ktime_get_mono_fast_ns",
        "exc_page_fault",
    ] {
        assert!(refused::reason(name).is_some(), "{name}");
    }
    for name in
        ["vfs_read", "tcp_sendmsg", "sched_switch", "security_bpf", "handle_mm_fault", "mutex_lock", "raw_sendmsg"]
    {
        assert_eq!(refused::reason(name), None, "{name}");
    }
}

#[test]
fn a_record_shows_each_form_and_marks_what_is_unreadable() {
    let fields = json!({
        "a": {"from": "dfd", "as": "flags", "values": {"ONE": 1, "FOUR": "0x4"}},
        "b": {"from": "dfd", "as": "enum", "values": "colour"},
        "c": {"from": "dfd", "as": "hex"},
        "d": {"from": "filename", "size": 3},
        "e": "dfd",
    });
    let compiled = compiled(json!({"probes": [{"function": "do_open", "fields": fields}]})).unwrap();
    let head = Declared { unreadable: 1 << 4, ..Declared::new_zeroed() };
    let record = [head.as_bytes(), [0x15, 2, u64::MAX, 40 | 5 << 16, 0].as_bytes(), b"a\x1bcd\0"].concat();
    let expected = json!({
        "flags": ["ONE", "FOUR", "0x10"], "enum": "BLUE", "hex": "0xffffffff", "string": "a\x1bc",
        "unreadable": ["integer"], "truncated": ["string"],
    });
    assert_eq!(serde_json::from_str::<Value>(&compiled.decoded(&record)).unwrap(), expected);
}

#[test]
fn the_probe_tests_the_fields_that_have_conditions() {
    let fields = json!({"a": "dfd", "b": "dfd", "c": "dfd", "d": "dfd", "e": "task.nvcsw", "name": "filename"});
    let object = CustomGadget::new(
        "tested",
        serde_json::from_value(json!({"probes": [{"function": "do_open", "fields": fields}]})).unwrap(),
    );
    let declaration = Declaration::of(&object).unwrap();
    let compiled = for_sample_kernel(&declaration).unwrap();
    let gadget = Gadget::outlined(declaration.outline(&compiled.forms)).unwrap();
    let params = gadget.parse_parameters(Some(&[("where".into(), "e>5,name^=/etc".into())].into())).unwrap();
    let (tests, _) = implement(gadget, compiled).unwrap().testable.prefilter(&gadget.query(&params).unwrap());
    assert_eq!([tests.places[0].slot, tests.places[6].slot], [4, 5]);
    // The last stands for a number above all signed ones.
    assert_eq!([5, 6, -1].map(|number| tests.numbers[0].passes(number)), [false, true, true]);
    assert_eq!(
        [*b"/etc/abc", *b"/var/abc"].map(|text| tests.text.passes(&[u64::from_ne_bytes(text), 0, 0, 0])),
        [true, false]
    );
}
