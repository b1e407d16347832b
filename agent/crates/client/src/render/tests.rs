use std::sync::Arc;

use parking_lot::Mutex;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

tracelet_core::fields! {
    FIELDS:
    PID: Integer = "pid", "A column", column(5);
    UID: Integer = "uid", "A column of wide tables";
    RET: Errno = "ret", "An errno", column(3);
    ARGS: Arguments = "args", "The last column", column(20);
}
const EVENTS: Gadget = Gadget { name: "test", fields: FIELDS, ..Gadget::EVENTS };
const PIPE: Terminal = Terminal { interactive: false, colour: false };
const SCREEN: Terminal = Terminal { interactive: true, colour: true };

#[derive(Clone, Default)]
struct Capture(Arc<Mutex<Vec<u8>>>);

impl Write for Capture {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn options(output: Format, columns: &str) -> Options {
    Options { output, columns: columns.split_terminator(',').map(String::from).collect(), no_headers: false }
}

fn render(gadget: &Gadget, options: &Options, terminal: Terminal, values: &[Value]) -> Result<String, String> {
    let out = Capture::default();
    let mut renderer =
        Renderer::writing_to(Box::new(out.clone()), terminal, gadget, &Default::default(), options, Extent::Namespace)?;
    values.iter().for_each(|value| renderer.show_documents(vec![value.to_string().into()]).unwrap());
    renderer.finish(None).unwrap();
    Ok(String::from_utf8(out.0.lock().clone()).unwrap())
}

fn event(args: &[&str]) -> Value {
    json!({ "k8s": { "podName": "web-0" }, "pid": 7, "uid": 0, "ret": -2, "args": args })
}

#[test]
fn a_table_has_one_heading_and_colour_only_on_a_terminal() {
    let (usual, events) = (options(Format::Table, "-time"), [event(&["ls", "-l"]), event(&[])]);
    let expected = "\
POD    CONTAINER  PID    RET  ARGS
web-0  -          7      -2   ls -l
web-0  -          7      -2   -
";
    assert_eq!(render(&EVENTS, &usual, PIPE, &events).unwrap(), expected);
    assert!(
        render(&EVENTS, &usual, SCREEN, &events).unwrap().contains("\x1b[31mweb-0  -          7      ENOENT  ls -l")
    );
}

#[test]
fn columns_are_chosen_adjusted_or_corrected() {
    let heading = |format, columns| {
        let text = render(&EVENTS, &options(format, columns), PIPE, &[event(&[])])?;
        Ok::<_, String>(text.lines().next().unwrap().split_whitespace().collect::<Vec<_>>().join(" "))
    };
    assert_eq!(heading(Format::Table, "UID,k8s.podName").unwrap(), "UID POD");
    assert_eq!(heading(Format::Table, "-time,-args,+uid").unwrap(), "POD CONTAINER PID RET UID");
    assert_eq!(heading(Format::Wide, "").unwrap(), "TIME NODE NAMESPACE POD CONTAINER PID RET UID ARGS");
    assert_eq!(heading(Format::Table, "arg").unwrap_err(), r#"test has no column "arg"; did you mean "args"?"#);
    assert!(heading(Format::Json, "pid").is_err() && heading(Format::Svg, "").is_err());
}

#[test]
fn a_top_overwrites_its_last_frame_only_on_a_terminal() {
    let (top, pid) = (Gadget { shape: Shape::Top, ..EVENTS }, options(Format::Table, "pid"));
    let frames = [json!({ "stats": [{ "pid": 1 }, { "pid": 2 }] }), json!({})];
    assert_eq!(render(&top, &pid, PIPE, &frames).unwrap(), "PID\n1\n2\n\nPID\n");
    let plain = Terminal { colour: false, ..SCREEN };
    assert_eq!(render(&top, &pid, plain, &frames).unwrap(), "PID\n1\n2\n\r\x1b[3A\x1b[JPID\n");
}

#[test]
fn a_histogram_scales_its_bars_and_still_shows_an_outlier() {
    let buckets = [(0, 0, 1), (1000, 2, 3), (500, 4, 7), (0, 8, 15), (1, 16, 31)];
    let intervals = buckets.map(|(count, start, end)| json!({ "count": count, "start": start, "end": end }));
    let histogram = [json!({ "unit": "µs", "intervals": intervals })];
    let text = render(&Gadget { shape: Shape::Histogram, ..EVENTS }, &Options::default(), PIPE, &histogram).unwrap();
    assert_eq!(text.lines().map(|line| line.matches('█').count()).collect::<Vec<_>>(), [0, 40, 20, 0, 1]);
}

#[test]
fn a_profile_ranks_functions_by_their_own_samples() {
    let stacks = json!([
        { "comm": "db", "count": 1, "kernelStack": ["copy"], "userStack": ["main"] },
        { "comm": "db", "count": 3, "userStack": ["sort", "sort", "main"] },
    ]);
    let text = render(&Gadget { shape: Shape::Stacks, ..EVENTS }, &Options::default(), PIPE, &[stacks]).unwrap();
    let expected = "\
POD  COMM  SAMPLES  SELF    TOTAL   FUNCTION
-    db    3         75.0%   75.0%  sort
-    db    1         25.0%   25.0%  copy [kernel]
-    db    0          0.0%  100.0%  main
";
    assert_eq!(text, expected);
}

#[test]
fn a_graph_points_from_client_to_server_and_quotes_names() {
    let packet = |direction: &str, port: u16, peer: Value| {
        let pod = json!({ "namespace": "shop", "podName": "web" });
        json!({ "k8s": pod, "pktType": direction, "proto": "TCP", "port": port, "dst": peer })
    };
    let database = json!({ "addr": "10.0.0.9", "kind": "svc", "namespace": "shop", "podname": "db" });
    let packets = [
        packet("OUTGOING", 5432, database.clone()),
        packet("OUTGOING", 5433, database),
        packet("HOST", 80, json!({ "addr": "x\"\\", "kind": "raw" })),
    ];
    let text =
        render(&tracelet_core::gadgets::network_graph::GADGET, &options(Format::Dot, ""), PIPE, &packets).unwrap();
    assert!(text.contains(r#""pod/shop/web" -> "svc/shop/db" [label="5432/TCP, 5433/TCP"];"#), "{text}");
    assert!(text.contains(r#""x\"\\" -> "pod/shop/web" [label="80/TCP"];"#), "{text}");
}

/// Scripts read tables from a pipe, so those stay as `agent/tests/recorded` has them.
#[test]
fn piped_output_is_as_recorded() {
    let folders =
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().map(|folder| folder.join("tests/recorded"));
    let folder = folders.into_iter().find(|folder| folder.exists()).unwrap();
    let epoch = jiff::Timestamp::UNIX_EPOCH.to_zoned(jiff::tz::TimeZone::system()).strftime("%H:%M:%S%.3f").to_string();
    let mut compared = 0;
    for gadget in tracelet_core::gadgets::all() {
        let Ok(json) = std::fs::read_to_string(folder.join(format!("{}.json", gadget.name))) else { continue };
        let mut values: Vec<Value> =
            serde_json::Deserializer::from_str(&json).into_iter().map(Result::unwrap).collect();
        // A policy, after the events that it was made from.
        values.retain(|value| value.get("spec").is_none());
        let shown = |format, columns| render(gadget, &options(format, columns), PIPE, &values).unwrap_or_default();
        let others =
            [Format::Table, Format::Wide, Format::Dot, Format::Folded].map(|format| shown(format, "")).concat();
        let text =
            (others + &shown(Format::Table, "workload,labels,image,containerId")).replace(&epoch, "00:00:00.000");
        let path = folder.join(format!("{}.txt", gadget.name));
        assert_eq!(text, std::fs::read_to_string(path).unwrap(), "{}", gadget.name);
        compared += 1;
    }
    assert_eq!(compared, 27);
}

proptest! { #![proptest_config(crate::seeded_cases())]
    #[test]
    fn no_control_reaches_a_terminal_and_data_keeps_its_meaning(text in "[a-c :#\"'\\\\\\x00-\\x1f\\x7f-\\xa0\u{202e}\u{2066}]{0,12}") {
        let (plain, sent) = (Terminal { colour: false, ..SCREEN }, [event(&[&text])]);
        let shown = |format| render(&EVENTS, &options(format, ""), plain, &sent).unwrap();
        for output in [Format::Table, Format::Json, Format::Yaml].map(shown) {
            prop_assert!(!output.contains(|c: char| c != '\n' && (c.is_control() || c > '\u{2000}')), "{output:?}");
        }
        prop_assert_eq!(shown(Format::Table).lines().count(), 2);
        prop_assert_eq!(&serde_json::from_str::<Value>(&shown(Format::Json)).unwrap(), &sent[0]);
        prop_assert_eq!(&serde_saphyr::from_str::<Value>(&shown(Format::Yaml)).unwrap(), &sent[0]);
    }
}

#[test]
fn a_histogram_is_summed_over_the_intervals_and_drawn_at_the_end() {
    let (out, given) =
        (Capture::default(), [("histogram", "uid"), ("by", "args")].map(|(key, it)| (key.into(), it.into())));
    let (params, table) = (EVENTS.parse_parameters(Some(&given.into())).unwrap(), options(Format::Table, ""));
    let mut renderer =
        Renderer::writing_to(Box::new(out.clone()), PIPE, &EVENTS, &params, &table, Extent::Host).unwrap();
    let interval = |start: u64, count: u64| json!({"stats": [{"args": ["a\x1b"], "count": 2, "buckets": [{"start": start, "end": 2 * start - 1, "count": count}]}]});
    renderer.show_values(&[interval(1, 2), interval(4, 1), interval(1, 2)].map(Into::into)).unwrap();
    assert!(out.0.lock().is_empty());
    renderer.finish(None).unwrap();
    let text = String::from_utf8(out.0.lock().clone()).unwrap().replace('█', "");
    let lines = Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    let expected = [
        r"args=a\x1b",
        "uid COUNT DISTRIBUTION",
        "1 .. 1 4",
        "2 .. 3 0",
        "4 .. 7 1",
        "1 more had no uid, or one below 0.",
    ];
    assert_eq!(lines, expected);
}
