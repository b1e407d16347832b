//! Each gadget's JSON for fixed records. Programs read it, so what `agent/tests/recorded` has must stay, and can
//! only gain keys.
//!
//! The files hold the names and numbers of x86-64.
#![cfg(target_arch = "x86_64")]

mod fields;
mod records;

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tracelet_core::containers::{Container, Owner, Pod};

use super::replay::replay;
use crate::output::{Destination, LineSink, Output, SinkError, Source};

#[derive(Clone, Default)]
struct Lines(Arc<Mutex<Vec<u8>>>);

impl LineSink for Lines {
    fn write(&mut self, lines: &[u8]) -> Result<(), SinkError> {
        self.0.lock().extend(lines);
        Ok(())
    }
}

fn source() -> Source {
    let pod = Pod {
        uid: "uid".into(),
        node: "node-1".into(),
        namespace: "shop".into(),
        name: "web-0".into(),
        labels: [("app".into(), "web".into()), ("tier".into(), "a \"b\"".into())].into(),
        ips: vec!["10.0.0.5".parse().unwrap()],
        host_ip: "192.168.0.5".parse().ok(),
        owners: vec![Owner { kind: "StatefulSet".into(), name: "web".into(), ..Owner::default() }],
        ..Pod::default()
    };
    let [id, name, runtime, image, image_digest] =
        ["c0ffee", "app", "containerd", "web:1", "sha256:ab"].map(String::from);
    Source::new(Arc::new(Container { id, name, runtime, image, image_digest, pod: pod.into(), ..Container::default() }))
}

/// Times follow the clock, so each becomes 0.
fn without_times(text: &str) -> String {
    let parts = text.split("\"timestamp\":").map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit()));
    parts.collect::<Vec<_>>().join("\"timestamp\":0")
}

fn json(name: &str, parameters: &[(&str, &str)]) -> String {
    let gadget = tracelet_core::gadgets::find(name).unwrap();
    let given = parameters.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    let params = gadget.parse_parameters(Some(&given)).unwrap_or_default();
    let (lines, records) = (Lines::default(), records::of(name));
    let mut output = Output::open(Destination::Lines(Box::new(lines.clone())), 0).unwrap();
    replay(gadget, &params, &records.iter().map(Vec::as_slice).collect::<Vec<_>>(), &source(), &mut output);
    output.flush();
    let lines = String::from_utf8(lines.0.lock().clone()).unwrap();
    without_times(&(lines + &output.report().output.unwrap_or_default()))
}

fn assert_recorded(file: &str, text: &str) {
    let folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().map(|folder| folder.join("tests/recorded"));
    let path = folders.into_iter().find(|folder| folder.exists()).unwrap().join(file);
    assert_eq!(text, std::fs::read_to_string(path).unwrap(), "{file}");
}

#[test]
fn each_released_gadget_writes_the_recorded_json() {
    for name in records::GADGETS.split_whitespace() {
        assert_recorded(&format!("{name}.json"), &json(name, &[]));
    }
}

#[test]
fn parameters_that_shape_the_output_give_the_recorded_one() {
    assert_recorded("profile.folded", &json("profile", &[("format", "folded")]));
    assert_recorded("filetop-by-name.json", &json("filetop", &[("sort_by", "-filename"), ("max_rows", "2")]));
    assert_recorded("tcptop-by-peer.json", &json("tcptop", &[("sort_by", "k8s.podName,dst.addr,-pid")]));
}
