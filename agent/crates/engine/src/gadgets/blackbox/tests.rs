use std::sync::Arc;

use tracelet_core::event::Event;
use tracelet_core::output::budget::stored_size;
use tracelet_records::blackbox::{Happening, flag, kind};
use zerocopy::FromZeros as _;

use super::entry::Kind;
use super::incident::Incident;
use super::recording::Recording;
use super::register::Register;
use super::verdict::Case;
use crate::containers::life::{Life, Plan};
use crate::output::{Destination, Output, Source};

const SECOND: u64 = 1_000_000_000;
const MAIN: u32 = 10;

/// A container's life, told record by record.
#[derive(Default)]
struct Story {
    recording: Recording,
    time: u64,
}

impl Story {
    fn by(&mut self, pid: u32, flags: u16, (kind, code, amount): (u16, i32, u64), tail: &[u8]) -> &mut Self {
        self.time += 1000;
        let mut happening = Happening { kind, code, amount, flags, count: 1, ..Happening::new_zeroed() };
        (happening.header.time, happening.process.pid) = (self.time, pid);
        happening.process.comm[..3].copy_from_slice(b"app");
        self.recording.note_ending(&happening);
        self.recording.note(&happening, tail, false);
        self
    }

    fn then(&mut self, what: (u16, i32, u64), tail: &[u8]) -> &mut Self {
        self.by(MAIN, flag::ROOT, what, tail)
    }

    fn wait(&mut self, seconds: u64) -> &mut Self {
        self.time += seconds * SECOND;
        self
    }

    fn misses(&mut self, path: &str) -> &mut Self {
        self.then((kind::OPEN, libc::ENOENT, 0), path.as_bytes())
    }

    fn is_refused(&mut self, port: u64) -> &mut Self {
        self.then((kind::CONNECT, libc::ECONNREFUSED, port), &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 192, 0, 2, 1])
    }

    /// A query, and the response with this code if there is one.
    fn looks_up(&mut self, name: &str, code: Option<u8>) -> &mut Self {
        let mut message: Vec<u8> = vec![0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
        name.split('.').for_each(|label| message.extend([label.len() as u8].into_iter().chain(label.bytes())));
        message.extend([0, 0, 1, 0, 1]);
        self.then((kind::DNS, 0, 0), &message);
        let Some(code) = code else { return self };
        (message[2], message[3]) = (0x81, 0x80 | code);
        self.then((kind::DNS, 0, 0), &message)
    }

    fn is_told_to_stop(&mut self) -> &mut Self {
        self.by(MAIN, flag::ROOT | flag::FROM_OUTSIDE, (kind::SIGNAL, libc::SIGTERM, 1), b"runc")
    }

    fn ends(&mut self, status: i32) -> &mut Self {
        self.then((kind::EXIT, status, 1), b"");
        self.recording.lookups.settle(u64::MAX, &mut self.recording.history);
        self
    }

    fn exits(&mut self, code: i32) -> &mut Self {
        self.ends(code << 8)
    }

    fn case<'a>(&'a self, life: Option<&'a Life>) -> Case<'a> {
        Case {
            recording: &self.recording,
            container_id: "id",
            container_name: "main",
            time: self.time,
            has_pod: true,
            life,
        }
    }

    fn cause_in(&self, life: &Life) -> Option<&'static str> {
        self.case(Some(life)).verdict().map(|verdict| verdict.cause)
    }

    fn summary(&self) -> String {
        self.case(None).verdict().unwrap().summary
    }

    fn subjects(&self, kind: Kind) -> Vec<&str> {
        self.recording.history.entries().iter().filter(|it| it.kind == kind).map(|it| &*it.subject).collect()
    }
}

fn story() -> Story {
    Story::default()
}

#[test]
fn noise_of_any_shape_leaves_the_rare_failures_and_a_bounded_history() {
    let mut story = story();
    story.misses("/etc/shop/licence").misses("/var/lib/shop/state").is_refused(5432);
    for round in 0..5000 {
        story
            .misses(&format!("/var/cache/{round}/page"))
            .misses(&format!("/usr/lib/lib{round}.so"))
            .misses("/run/flag");
        story.then((kind::EXEC, 0, 0), format!("check\0{round}\0").as_bytes());
    }
    for rare in ["/etc/shop/licence", "/var/lib/shop/state", "/run/flag"] {
        assert!(story.subjects(Kind::Open).contains(&rare), "{rare}");
    }
    let entries = story.recording.history.entries();
    assert_eq!(entries.iter().find(|entry| entry.subject == "/run/flag").unwrap().count, 5000);
    assert_eq!((story.subjects(Kind::Connect), entries.len()), (vec!["192.0.2.1:5432"], 24 + 12 + 1));
}

#[test]
fn a_search_list_counts_as_one_name_and_as_none_if_any_domain_has_it() {
    let failed = |attempts: &[(&str, Option<u8>)]| {
        let mut story = story();
        attempts.iter().for_each(|(name, code)| _ = story.looks_up(name, *code));
        story.exits(1).subjects(Kind::Dns).join(" ")
    };
    let searched = [("db.shop.svc.cluster.local", Some(3)), ("db.svc.cluster.local", Some(3))];
    assert_eq!(failed(&[&searched[..], &[("db", Some(3))]].concat()), "db");
    assert_eq!(failed(&[&searched[..], &[("db", Some(0))]].concat()), "");
    assert_eq!(failed(&[("db.data.shop.svc.cluster.local", Some(3)), ("db.data.svc.cluster.local", Some(0))]), "");
    assert_eq!(failed(&[("db", Some(3)), ("cache", Some(0))]), "db");
    assert_eq!(story().looks_up("db", None).exits(1).summary(), "app got no answer from DNS for db");
}

#[test]
fn the_guess_is_the_last_failure_that_the_container_has_not_got_over() {
    let (of_file, of_port) = ("app could not open /a (ENOENT)", "It could not connect to 192.0.2.1:80 (ECONNREFUSED)");
    assert_eq!(story().misses("/a").is_refused(80).exits(1).summary(), of_port);
    assert_eq!(story().misses("/a").is_refused(80).then((kind::CONNECTED, 0, 80), b"").exits(1).summary(), of_file);
    assert_eq!(story().misses("/a").misses("/usr/share/locale/de/app.mo").exits(1).summary(), of_file);
    assert_eq!(story().is_refused(80).wait(600).misses("/a").is_refused(80).exits(1).summary(), of_file);
    assert_eq!(
        story().misses("/a").by(77, flag::ROOT, (kind::OPEN, libc::ENOENT, 0), b"/probe").exits(1).summary(),
        of_file
    );
    assert!(story().misses("/a").wait(31).exits(1).summary().contains("nothing that was recorded says why"));
    assert_eq!(story().misses("/lib/libpq.so.5").exits(127).summary(), "app could not find the library libpq.so.5");
    assert!(story().misses("/a").exits(0).case(None).verdict().is_none());
}

#[test]
fn a_stop_is_a_failure_unless_it_was_planned() {
    let plan = Plan { name: "main".into(), fatal_probes: Some("liveness probe"), ..Plan::default() };
    let probed = Life { containers: vec![plan.clone()], ..Life::default() };
    let deleted = Life { leaving_since: Some(u64::MAX), ..probed.clone() };
    let mut stopped = story();
    stopped.is_told_to_stop().ends(libc::SIGTERM);
    assert_eq!(stopped.cause_in(&probed), Some("probe"));
    assert_eq!(stopped.cause_in(&Life { reason: "Evicted".into(), ..probed.clone() }), Some("killed"));
    assert_eq!(stopped.cause_in(&Life::default()), Some("killed"));
    assert_eq!(stopped.cause_in(&deleted), None);
    assert!(stopped.case(None).verdict().is_none() && !stopped.case(None).is_ripe());
    let new_image = Plan { replaced_at: Some(500), ..plan.clone() };
    assert_eq!(stopped.cause_in(&Life { containers: vec![new_image], ..Life::default() }), None);
    let sidecar = Plan { is_sidecar: true, ..plan };
    assert_eq!(stopped.cause_in(&Life { containers: vec![sidecar], is_finished: true, ..Life::default() }), None);

    // A pod that failed and was deleted afterwards, and one that crashed as it was stopping.
    assert_eq!(story().misses("/a").exits(1).cause_in(&deleted), Some("file"));
    let crash = (kind::CRASH, libc::SIGSEGV, 0);
    assert_eq!(story().is_told_to_stop().then(crash, b"").ends(libc::SIGSEGV).cause_in(&deleted), Some("crash"));
}

#[test]
fn an_incident_fits_its_room_and_keeps_the_latest() {
    let mut story = story();
    (0..24).for_each(|file| _ = story.misses(&format!("/{file}/{}", "\"".repeat(200))));
    story.misses("/last").exits(1);
    let verdict = story.case(None).verdict().unwrap();
    let tally = serde_json::from_str(r#"{"count":1,"firstTimestamp":0,"timestamp":0}"#).unwrap();
    for room in [1000, 4000, 12_000] {
        let incident = Incident::new("id", tally, &verdict, &story.recording).within(room);
        let text = Event::json(|event| incident.write(event));
        assert!(
            (room / 4..=room).contains(&stored_size(text.as_bytes())) && text.contains(r#""subject":"/last""#),
            "{text}"
        );
    }
}

#[test]
fn a_status_has_each_incident_once_and_only_the_newest() {
    let mut output = Output::open(Destination::Status, 1 << 20).unwrap();
    let (mut register, mut story) = (Register::default(), story());
    story.exits(1);
    let verdict = story.case(None).verdict().unwrap();
    for name in (0..100).chain([99, 99]) {
        let container = tracelet_core::containers::Container { name: format!("c{name}"), ..Default::default() };
        let now = crate::kernel::clock::since_boot();
        register.enter(&Source::new(Arc::new(container)), now, &verdict, &story.recording, &mut output);
        register.tidy(3600, &mut output);
    }
    let text = output.report().output.unwrap();
    let lines: Vec<&str> = text.lines().collect();
    assert!(lines.len() == 64 && lines[0].contains("\"c36\"") && lines[63].contains("\"count\":3"), "{text}");
}
