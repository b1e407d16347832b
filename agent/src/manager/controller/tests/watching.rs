//! The watch against answers that a healthy, recent API server does not give.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use http::{Request, Response};
use kube::client::Body;
use kube::runtime::watcher;
use kube::{Api, Client};
use serde_json::{Value, json};
use tracelet_core::api::{Stored, Trace};
use tracelet_core::apiserver::watch_objects;

/// Parts that the request's query must have (or, after `!`, lack), and the answer.
type Exchange = (&'static str, u16, Value);

fn page(name: &str, more: &str) -> Value {
    json!({"metadata": {"resourceVersion": "7", "continue": more}, "items": [{"metadata": {"name": name}, "spec": {}}]})
}

fn refusal(query: &'static str, code: u16, message: &str) -> Exchange {
    (query, code, json!({"kind": "Status", "status": "Failure", "code": code, "message": message}))
}

async fn assert_events(script: Vec<Exchange>, expected: &[&str]) {
    let mut script = VecDeque::from(script);
    let server = tower::service_fn(move |request: Request<Body>| {
        let (parts, code, body) = script.pop_front().expect("one request too many");
        let query = request.uri().query().unwrap_or_default();
        for part in parts.split(' ') {
            assert_eq!(query.contains(part.trim_start_matches('!')), !part.starts_with('!'), "{part} in {query}");
        }
        let response = Response::builder().status(code).body(Body::from(format!("{body}\n").into_bytes()));
        std::future::ready(Ok::<_, Infallible>(response.unwrap()))
    });
    let api = Api::<Stored<Trace>>::all(Client::new(server, "default"));
    let events = watch_objects(api, watcher::Config::default().fields("spec.node=here"));
    let events = events.take(expected.len()).map(|event| event.to_string()).collect::<Vec<_>>();
    assert_eq!(tokio::time::timeout(Duration::from_secs(30), events).await.unwrap(), expected);
}

#[tokio::test]
async fn a_server_without_selectable_fields_is_asked_for_everything() {
    let script = vec![
        refusal("fieldSelector", 400, "field label not supported: spec.node"),
        ("!fieldSelector", 200, page("a", "")),
    ];
    assert_events(script, &["Init", "Init", "InitApply(a)", "InitDone"]).await;
}

#[tokio::test]
async fn a_list_whose_next_page_has_expired_begins_again() {
    let script = vec![
        ("!continue", 200, page("a", "more")),
        refusal("continue=more", 410, "the continue token is too old"),
        ("!continue", 200, page("a", "more")),
        ("continue=more", 200, page("b", "")),
    ];
    assert_events(script, &["Init", "InitApply(a)", "Init", "InitApply(a)", "InitApply(b)", "InitDone"]).await;
}

#[tokio::test]
async fn a_watch_is_resumed_after_throttling_and_listed_again_once_it_is_too_old() {
    let script = vec![
        ("!watch", 200, page("a", "")),
        refusal("watch=true resourceVersion=7 timeoutSeconds=60", 429, "too many requests"),
        refusal("watch=true resourceVersion=7", 410, "too old resource version"),
        ("!watch", 200, page("b", "")),
    ];
    assert_events(script, &["Init", "InitApply(a)", "InitDone", "Init", "InitApply(b)", "InitDone"]).await;
}

#[tokio::test]
async fn a_missing_crd_reads_as_an_empty_list_until_it_is_back() {
    let script = vec![refusal("!watch", 404, "not found"), ("!watch", 200, page("a", ""))];
    assert_events(script, &["Init", "InitDone", "Init", "InitApply(a)", "InitDone"]).await;
}
