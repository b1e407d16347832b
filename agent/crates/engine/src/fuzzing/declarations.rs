//! Any declaration is refused in one line, or gives a plan within the probe's bounds, whose decoder takes any record.

use serde_json::{Map, Value, json};
use tracelet_core::api::{CustomGadget, Stored};
use tracelet_core::declaration::Declaration;
use tracelet_records::declared::{NONE, Plan, Read, SLOTS, STEPS, TEXT_BYTES, action, word};

use super::{assert_plain, input, pick, spelled};
use crate::gadgets::declared::for_sample_kernel;

const HOOKS: [(&str, &str); 9] = [
    ("function", "vfs_unlink"),
    ("function", "vfs_write"),
    ("function", "do_open"),
    ("function", "gone|tcp_rcv"),
    ("syscall", "unlinkat"),
    ("tracepoint", "sent"),
    ("tracepoint", "since"),
    ("uprobe", "main.greet"),
    ("uprobe", "greet"),
];
const PROBE_KEYS: [&str; 7] = ["when", "owner", "at", "optional", "name", "function", "fields"];
const FIELD_KEYS: [&str; 6] = ["as", "length", "size", "relativeTo", "values", "help"];
const WORDS: &str = "arg0 arg1 arg2 return duration task dentry file buf count dfd filename sk pathname .d_name .name \
    .d_parent .f_path .f_uid .port .state .kind .comm .srtt_us .(tcp_sock) .(sock) .(file) .(int) .(__user) .(__kernel) [1] [-1] .8 \
    .2147483647 >>3 +4 -1 | > != 0x10 2048 entry true string bytes path socket sockaddr go-string hex errno enum flags \
    bool int8 u64 size colour";

type Keys<'a> = Vec<(u8, &'a [u8])>;
/// A hook, the probe's keys, and each field's name, source and keys.
type Probe<'a> = (u8, Keys<'a>, Vec<(u8, &'a [u8], Keys<'a>)>);

/// Reads `data` as a manifest's text, or as the choices that make one and a record of it.
pub fn check(data: &[u8]) {
    let words: Vec<&str> = WORDS.split_whitespace().collect();
    let Some((form, probes, record)) = input::<(u8, Vec<Probe<'_>>, &[u8])>(data) else { return };
    let declaration = if form % 16 == 15 {
        Declaration::from_yaml(&format!("kind: CustomGadget\nmetadata: {{name: a}}\nspec: {}", spelled(data, &words)))
    } else {
        let probes: Vec<Value> = probes.iter().map(|probe| spec_of(probe, &words)).collect();
        let spec: Value = json!({"probes": probes, "namespaces": Vec::from_iter((form % 2 == 1).then_some("*"))});
        let Stored::<CustomGadget>(object) =
            serde_json::from_value(json!({"metadata": {"name": "a"}, "spec": spec})).unwrap();
        Declaration::of(&object)
    };
    match declaration.and_then(|declaration| Ok((for_sample_kernel(&declaration)?, declaration.has_tenants))) {
        Err(error) => assert_plain(&error),
        Ok((compiled, has_tenants)) => {
            check_plan(&compiled.plan, has_tenants);
            let json: String = compiled.decoded(record);
            assert!(serde_json::from_str::<Value>(&json).unwrap().is_object() && !json.contains(char::is_control));
        }
    }
}

fn spec_of((hook, keys, fields): &Probe<'_>, words: &[&str]) -> Value {
    let members = |names: &[&str], keys: &Keys<'_>| -> Map<String, Value> {
        let value = |text: String| serde_json::from_str(&text).unwrap_or(text.into());
        keys.iter().map(|(key, text)| (pick(names, *key).into(), value(spelled(text, words)))).collect()
    };
    let mut probe: Value = match pick(&HOOKS, *hook) {
        ("uprobe", symbol) => json!({"uprobe": {"path": "/bin/a", "symbol": symbol}}),
        (_, "since") => json!({"tracepoint": "sent", "since": {"tracepoint": "queued", "key": "sk"}}),
        (kind, name) => json!({kind: name}),
    };
    for (name, from, keys) in fields {
        let field: &mut Value = &mut probe["fields"][format!("f{}", name % 20)];
        *field = members(&FIELD_KEYS, keys).into();
        field["from"] = spelled(from, words).into();
    }
    probe.as_object_mut().unwrap().extend(members(&PROBE_KEYS, keys));
    probe
}

fn check_plan(plan: &Plan, has_tenants: bool) {
    for probe in &plan.probes {
        assert!(probe.first <= probe.middle && probe.middle <= probe.end && usize::from(probe.slots) <= SLOTS);
        for read in &plan.reads[probe.first.into()..probe.end.into()] {
            let Read { steps, last_bytes, shift_left, shift_right, size, slot, length, .. } = *read;
            assert!(usize::from(steps) <= STEPS && last_bytes <= 8 && shift_left < 64 && shift_right < 64, "{read:?}");
            assert!([read.word, read.register].iter().any(|start| usize::from(*start) < word::COUNT), "{read:?}");
            assert!(read.action == action::TEST || (slot < probe.slots && size <= TEXT_BYTES as u64 + 2), "{read:?}");
            assert!((length == NONE || length < probe.slots) && !(has_tenants && read.by_address != 0), "{read:?}");
            // No byte that a narrow read has left as it was may reach the value.
            assert!(steps == 0 || 64 - shift_left <= 8 * last_bytes || read.swaps_bytes != 0, "{read:?}");
        }
    }
}
