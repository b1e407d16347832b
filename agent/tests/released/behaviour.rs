//! What a program gets from the released items whose shape is not the agent's own.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tracelet::api::{Trace, TraceSpec};
use tracelet::config::Config;
use tracelet::containers::Retry;
use tracelet::controller::requests::retry_delay;
use tracelet::controller::{ValidSpec, find_gadget, normalised_parameters};
use tracelet::gadgets::decode::{self, write_process};
use tracelet::gadgets::network::endpoint::write_ends;
use tracelet::gadgets::{self, Gadget, Operation, OutputMode, Parameter, Params, summary};
use tracelet::output::json::Object;
use tracelet::output::merge::{arrays_joined, events_by_time};
use tracelet::output::{Counts, Destination, Output, Source};
use tracelet_records::network::Ends;
use tracelet_records::process::Open;
use zerocopy::{FromZeros as _, IntoBytes as _};

#[test]
fn the_gadgets_keep_their_order_descriptions_and_probes() {
    let names: Vec<&str> = gadgets::all().map(|gadget| gadget.name).collect();
    let released = "execsnoop opensnoop process-collector tcpconnect tcptracer bindsnoop tcpretrans tcpdrop dns snisnoop \
        network-graph socket-collector sigsnoop oomkill mountsnoop capabilities audit-seccomp fsslower filetop tcptop \
        biotop ebpftop biolatency profile seccomp traceloop objectsnoop";
    assert_eq!(names.join(" "), released);
    assert_eq!(gadgets::all().filter(|gadget| gadget.format.is_some()).count(), 12);
    assert_eq!([gadgets::network::GADGETS, summary::GADGETS, gadgets::cluster::GADGETS].map(<[_]>::len), [9, 6, 1]);

    let opensnoop = find_gadget(" OpenSnoop").unwrap();
    let columns: Vec<_> = opensnoop.fields.iter().filter_map(|field| Some((field.key, field.column_width?))).collect();
    assert_eq!(columns, [("pid", 7), ("comm", 15), ("fd", 3), ("err", 3), ("path", 48)]);
    assert_eq!((decode::PID.key, decode::PID.help), ("pid", "Process id, as the host sees it"));
    assert!(opensnoop.object.starts_with(b"\x7fELF") && !opensnoop.hooks.is_empty());
    assert_eq!(find_gadget("nope").unwrap_err(), r#"Unknown gadget "nope""#);
}

#[test]
fn an_output_takes_records_events_and_lines_and_accounts_for_them() {
    let (source, format) = (Source::new(Arc::default()), gadgets::find("opensnoop").unwrap().format.unwrap());
    let open = Open { result: -2, ..Open::new_zeroed() };
    let mut output = Output::open(Destination::Status, 1 << 20).unwrap();
    output.record(&source, 1, open.as_bytes(), format);
    output.record(&source, 2, b"short", format);
    output.event(&source, 3, |object| {
        write_process(&open.header, &open.process, object.put("own", "key"));
        write_ends(&Ends { local_port: 80, ..Ends::default() }, object);
    });
    output.line(b"{}", 5);
    output.lose(2);

    let report = output.report();
    let lines: Vec<Value> = report.output.unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((&lines[0]["err"], &lines[0]["flags"]), (&json!(2), &json!(["O_RDONLY"])));
    assert_eq!((&lines[1]["own"], &lines[1]["uid"], &lines[1]["src"]["port"]), (&json!("key"), &json!(0), &json!(80)));
    assert_eq!((lines.len(), report.events), (3, Counts::new(7, 1, 2)));
}

#[test]
fn a_snapshot_is_an_array_of_the_items_that_fit() {
    let mut item = Vec::new();
    Object::write(&mut item, |object| {
        object.put("n", 1);
    });
    let mut output = Output::open(Destination::Status, 20).unwrap();
    output.snapshot(&[item.clone(), item]);
    let report = output.report();
    assert_eq!((report.output.unwrap().as_str(), report.events), ("[\n {\"n\":1}\n]", Counts::new(1, 1, 0)));
}

#[test]
fn outputs_merge_and_profiles_convert() {
    let (late, early) = ("{\"timestamp\":2}\n", "{\"timestamp\":1}\n");
    assert_eq!(events_by_time(&[late, early], &Params::default(), 1000).output, [early, late].concat());
    assert_eq!(arrays_joined(&["[1]", "[2]"], &Params::default(), 1000).output, "[\n 1,\n 2\n]");

    let filetop = gadgets::find("filetop").unwrap();
    let params = filetop.parse_parameters(Some(&[("max_rows".into(), "1".into())].into())).unwrap();
    let nodes = [r#"{"stats":[{"reads":3}],"timestamp":1}"#, r#"{"stats":[{"reads":4}],"timestamp":2}"#];
    let merged = (filetop.merge)(&nodes, &params, 1000);
    assert_eq!((merged.output.trim_end(), merged.omitted), (nodes[1], 3));

    let profile = r#"[{"comm":"db","userStack":["sort","main"],"count":3}]"#;
    assert_eq!(summary::to_folded(profile).unwrap(), "db;main;sort 3\n");
    assert!(summary::to_flame_graph(profile, "title").unwrap().contains("sort (3 samples"));
    assert!(summary::to_pprof(profile).unwrap().starts_with(&[0x1f, 0x8b]));
}

#[test]
fn a_spec_is_checked_and_may_be_pointed_at_a_gadget_of_ones_own() {
    static OWN: Gadget = Gadget { name: "own", parameters: &[Parameter::flag("all_files", "")], ..Gadget::SNAPSHOT };
    let mut trace = Trace::new("t", TraceSpec { gadget: "filetop".into(), ..TraceSpec::default() });
    trace.metadata.namespace = Some("shop".into());
    let valid = ValidSpec::new(&trace, &Config::defaults("gadget")).unwrap();
    assert_eq!((valid.gadget.name, valid.tenant.as_deref()), ("filetop", Some("shop")));
    assert_eq!(valid.params(&[("MAX-ROWS".into(), "3".into())].into()).unwrap().text("max_rows"), Some("3"));

    let mut edited = valid.clone();
    edited.output_mode = OutputMode::Stream;
    assert!(valid.can_become(&valid) && !valid.can_become(&edited));
    edited.gadget = &OWN;
    assert_eq!(edited.first_operation(), Operation::Collect);
    let given = [(" AllFiles".into(), "true ".into())].into();
    assert_eq!(normalised_parameters(&OWN, &given).unwrap(), [("all_files".into(), "true".into())].into());
}

#[test]
fn pauses_double_up_to_their_cap() {
    let (second, mut retry) = (Duration::from_secs(1), Retry::new(Duration::from_secs(1), Duration::from_secs(4)));
    for longest in [1, 2, 4, 4].map(Duration::from_secs) {
        assert!((longest / 2..=longest).contains(&retry.delay()));
    }
    retry.reset();
    assert!(retry.delay() <= second);
    assert!(retry_delay(1) < second && (8 * second..=12 * second).contains(&retry_delay(u32::MAX)));
}
