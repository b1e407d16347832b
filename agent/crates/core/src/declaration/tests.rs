use serde_json::{Value, json};

use super::*;
use crate::api::{Trace, TraceSpec};
use crate::config::Config;
use crate::gadgets::{Catalogue, Entry, Gadget};
use crate::spec::ValidSpec;

const DELETES: &str = "
apiVersion: gadget.kinvolk.io/v1alpha1
kind: CustomGadget
metadata: {name: deletes}
spec:
  namespaces: [shop]
  probes:
    - function: vfs_unlink
      fields:
        file: {from: dentry.d_name.name, as: string}
        ret: {from: return, as: errno}
";

fn declared(spec: Value) -> Result<Declaration, String> {
    Declaration::from_yaml(&json!({"kind": "CustomGadget", "metadata": {"name": "test"}, "spec": spec}).to_string())
}

fn gadget(manifest: &str) -> &'static Gadget {
    Gadget::outlined(Declaration::from_yaml(manifest).unwrap().outline(&Forms::new())).unwrap()
}

#[test]
fn a_manifest_is_read_as_people_save_it() {
    let saved = format!("\u{feff}---\n# Mine.{}\n---\n", DELETES).replace('\n', "\r\n");
    assert_eq!(gadget(&saved), gadget(DELETES));
    let typed = DELETES
        .replace("string", "' String '")
        .replace("dentry.d_name", "dentry -> d_name")
        .replace("return", "Return");
    let fields = |manifest: &str| {
        let probe = Declaration::from_yaml(manifest).unwrap().probes.remove(0);
        Vec::from_iter(probe.fields.into_iter().map(|field| (field.from.paths, field.form)))
    };
    assert_eq!(fields(&typed), fields(DELETES));
}

#[test]
fn a_path_has_members_offsets_items_and_casts() {
    let [first, second] =
        &Source::parse("ARG1.96[-1].(struct sock *).a.(__user) >> 3 + 0x10 | retval").unwrap().paths[..]
    else {
        panic!("not two paths")
    };
    let steps =
        vec![Step::Offset(96), Step::Index(-1), Step::Cast("sock".into()), Step::Member("a".into()), Step::User];
    assert_eq!((first, &second.root), (&Path { root: Root::Position(1), steps, shift: 3, addend: 16 }, &Root::Return));
}

#[test]
fn a_mistake_is_named_with_its_place() {
    let field = |field: Value| json!({"probes": [{"function": "f", "fields": {"value": field}}]});
    let probe = |probe: Value| json!({"probes": [probe]});
    let many: serde_json::Map<String, Value> = (0..17).map(|number| (format!("f{number}"), json!("arg0"))).collect();
    for (spec, cause) in [
        (json!({"probe": []}), r#"did you mean "probes"?"#),
        (json!({"probes": {"function": "f"}}), "spec.probes has the wrong type"),
        (json!({"namespaces": ["a,b"], "probes": [{"function": "f"}]}), "not the name of a namespace"),
        (probe(json!({"function": "f", "syscall": "read"})), "probes[0]: give exactly one of"),
        (probe(json!({"function": "vfs_*"})), "not one whole name"),
        (probe(json!({"uprobe": {"path": "/a", "symbl": "b"}})), r#"did you mean "symbol"?"#),
        (probe(json!({"tracepoint": "t", "fields": {"a": "duration"}})), r#"needs "since""#),
        (probe(json!({"function": "f", "when": "a > b"})), "one comparison with a number"),
        (probe(json!({"function": "f", "fields": {"PID": "arg0"}})), "have a field of that name already"),
        (probe(json!({"function": "f", "fields": {"a\"b": "arg0"}})), "letters, digits and _"),
        (probe(json!({"function": "f", "fields": many})), "17 is over the limit of 16"),
        (field(json!({"form": "arg0"})), r#"field "value": unknown field "form" in the field; did you mean "from"?"#),
        (field(json!({"from": "arg0", "as": "strng"})), r#"did you mean "string"?"#),
        (field(json!({"from": "arg0", "size": "4Ki"})), "4096 is not between 1 and 2048"),
        (field(json!("file name")), "is not a value such as"),
        (field(json!(null)), "has no value"),
    ] {
        let error = declared(spec.clone()).unwrap_err();
        assert!(error.contains(cause), "{spec}: {error}");
    }
    let named = |name: &str| Gadget::outlined(Outline { name: name.into(), ..Outline::default() });
    assert!(named("dns").unwrap_err().contains("built-in") && named("a/b").is_err());
}

#[test]
fn every_shipped_manifest_is_sound_and_for_admins_only() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../deploy/gadgets")).unwrap() {
        let path = entry.unwrap().path();
        let declaration = Declaration::from_yaml(&std::fs::read_to_string(&path).unwrap()).unwrap();
        assert!(path.ends_with(format!("{}.yaml", declaration.name)) && !declaration.has_tenants);
    }
}

#[test]
fn a_run_goes_on_until_its_probes_or_its_namespace_change() {
    let mut trace = Trace::new("t", TraceSpec { gadget: " Deletes".into(), ..TraceSpec::default() });
    trace.metadata.namespace = Some("shop".into());
    let catalogue = |manifest: &str, tenant: &str| {
        let entry = Entry { gadget: Ok(gadget(manifest)), tenants: [tenant.into()].into() };
        Catalogue { entries: [("deletes".into(), entry)].into(), ..Catalogue::default() }
    };
    let config = Config::defaults("gadget");
    let run = ValidSpec::among(&trace, &config, &catalogue(DELETES, "shop")).unwrap().recorded(&trace.spec);
    let obstacle =
        |catalogue: Catalogue| ValidSpec::of_run(&run, &trace, &config, &catalogue).err().unwrap_or_default();
    assert_eq!(obstacle(catalogue(&DELETES.replace("spec:", "spec:\n  summary: New."), "*")), "");
    assert!(obstacle(catalogue(&DELETES.replace("ret:", "err:"), "shop")).contains("were edited"));
    assert!(obstacle(catalogue(DELETES, "bank")).contains("spec.namespaces"));
    assert!(obstacle(Catalogue::default()).contains("was deleted"));
    assert_eq!(ValidSpec::of_past_run(&run, &trace).unwrap().gadget, gadget(DELETES));

    // A user cannot bring a description of their own.
    trace.spec = run;
    assert!(ValidSpec::among(&trace, &config, &catalogue(DELETES, "shop")).err().unwrap().contains("unknown field"));
}

#[test]
fn what_is_enforced_for_all_gadgets_holds_for_a_declared_one() {
    let spec = json!({"enforcedParameters": {"*": {"Redact": true, "payload": 0}}});
    let config = Config::from_spec(&serde_json::from_value(spec).unwrap(), "gadget").unwrap();
    assert_eq!(config.enforced_parameters(gadget(DELETES)), [("redact".into(), "true".into())].into());
}
