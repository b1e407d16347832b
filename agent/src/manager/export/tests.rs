//! A collector's faults, from a mock. The suite `export` has real ones.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::Read as _;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt as _, Full};
use opentelemetry_proto::tonic::logs::v1::LogsData;
use parking_lot::Mutex;
use prost::Message as _;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tracelet_core::containers::Container;
use tracelet_core::event::Value;
use tracelet_core::gadgets::opensnoop;
use tracelet_engine::output::Outlet;

use super::credentials::{Credentials, Secrets};
use super::queue::{PartialSuccess, Response};
use super::target::{Collector, Destination, Entry, Targets};
use super::{Hub, Origin, Records};

type Answer = http::Response<Full<Bytes>>;

fn entry(spec: serde_json::Value) -> Entry {
    Entry::of(&serde_json::from_value(spec).unwrap())
}

/// One run of opensnoop, with one Exporter.
struct Run {
    hub: Arc<Hub>,
    outlet: Box<dyn Outlet>,
    container: Arc<Container>,
    _targets: watch::Sender<Arc<Targets>>,
}

impl Run {
    fn new(spec: serde_json::Value, parameters: serde_json::Value, is_tenant: bool) -> Self {
        let (targets, receiver) = watch::channel(Arc::new(Targets([("out".into(), entry(spec))].into())));
        let no_server = tower::service_fn(async |_| Err::<Answer, _>(std::io::Error::other("no API server")));
        let hub = Hub::new(receiver, Secrets::new(kube::Client::new(no_server, ""), ""), Records::default());
        let gadget = &opensnoop::GADGET;
        let params = gadget.parse_parameters(Some(&serde_json::from_value(parameters).unwrap())).unwrap();
        let origin = Origin { trace: "opens".into(), namespace: "shop".into(), node: "node".into(), gadget, is_tenant };
        let outlet = hub.for_run(origin).open("out", &gadget.query(&params).unwrap());
        Self { hub, outlet, container: Arc::default(), _targets: targets }
    }

    fn log(&mut self, path: &str) {
        self.outlet.event(&self.container, 1, &Value::from_json(&json!({"path": path}).to_string()).unwrap());
    }

    fn count(&self, outcome: &'static str) -> u64 {
        self.hub.records.0.get_or_create(&[("outcome", outcome)]).get()
    }

    async fn until(&self, condition: impl Fn(&Self) -> bool) {
        let began = Instant::now();
        while !condition(self) {
            assert!(began.elapsed() < Duration::from_secs(120), "{:?}", self.outlet.warning());
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

/// Gives these answers, and then success. It notes when it was asked, and how many logs it was offered.
async fn collector(answers: Vec<Answer>) -> (serde_json::Value, Arc<Mutex<Vec<(Instant, usize)>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let spec = json!({"otlp": {"endpoint": format!("http://{}", listener.local_addr().unwrap())}, "namespaces": ["*"]});
    let (answers, requests) = (Arc::new(Mutex::new(VecDeque::from(answers))), Arc::<Mutex<Vec<_>>>::default());
    let noted = Arc::clone(&requests);
    let service = hyper::service::service_fn(move |request: http::Request<hyper::body::Incoming>| {
        let (answers, noted) = (Arc::clone(&answers), Arc::clone(&noted));
        async move {
            let (packed, mut body) = (request.collect().await.unwrap().to_bytes(), Vec::new());
            flate2::read::GzDecoder::new(&*packed).read_to_end(&mut body).unwrap();
            let logs = LogsData::decode(&*body).unwrap().resource_logs[0].scope_logs[0].log_records.len();
            noted.lock().push((Instant::now(), logs));
            Ok::<Answer, Infallible>(answers.lock().pop_front().unwrap_or_default())
        }
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let server = hyper::server::conn::http1::Builder::new();
            tokio::spawn(server.serve_connection(hyper_util::rt::TokioIo::new(stream), service.clone()));
        }
    });
    (spec, requests)
}

fn answer(status: u16, retry_after: &str, body: Vec<u8>) -> Answer {
    http::Response::builder().status(status).header("retry-after", retry_after).body(body.into()).unwrap()
}

#[tokio::test]
async fn a_batch_is_sent_again_no_sooner_than_the_collector_asks() {
    let (spec, requests) = collector(vec![answer(429, "3", Vec::new()), answer(503, "soon", Vec::new())]).await;
    let mut run = Run::new(spec, json!({}), false);
    run.log("/a");
    run.until(|run| run.outlet.warning().is_some_and(|warning| warning.contains("answers 429"))).await;
    run.until(|run| run.count("sent") == 1).await;
    let requests = requests.lock();
    assert!(requests.len() == 3 && requests[1].0 - requests[0].0 >= Duration::from_secs(3), "{requests:?}");
    assert_eq!((run.outlet.warning(), run.count("dropped")), (None, 0));
}

#[tokio::test]
async fn what_is_rejected_is_counted_and_not_sent_again_and_a_tenant_gets_no_details() {
    let partial = Response { partial_success: Some(PartialSuccess { rejected: 1, message: "too old".into() }) };
    for is_tenant in [false, true] {
        let answers = vec![answer(500, "1", b"broken".into()), answer(200, "", partial.encode_to_vec())];
        let (spec, requests) = collector(answers).await;
        let mut run = Run::new(spec, json!({}), is_tenant);
        for (dropped, detail) in [(1, "broken"), (2, "too old")] {
            run.log("/a");
            run.until(|run| run.count("dropped") == dropped).await;
            let warning = run.outlet.warning().unwrap();
            assert!(
                warning.starts_with(&format!("{dropped} records")) && warning.contains(detail) != is_tenant,
                "{warning}"
            );
        }
        run.log("/b");
        run.until(|run| run.count("sent") == 1).await;
        assert_eq!(Vec::from_iter(requests.lock().iter().map(|request| request.1)), [1, 1, 1]);
    }
}

#[tokio::test]
async fn a_collector_that_never_answers_costs_a_bounded_queue() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let spec = json!({"otlp": {"endpoint": format!("http://{}", silent.local_addr().unwrap())}});
    let mut run = Run::new(spec, json!({}), false);
    (0..10_000).for_each(|_| run.log(&"x".repeat(1000)));
    let channel = run.hub.channels().remove(0);
    let bytes = channel.state.lock().queue.bytes();
    let waiting = channel.state.lock().queue.items();
    assert!((7 << 20..=8 << 20).contains(&bytes) && waiting + run.count("dropped") == 10_000);
    assert!(run.outlet.warning().unwrap().contains("too many were waiting"));
}

#[tokio::test]
async fn series_stay_below_their_cap_and_still_add_up() {
    let mut run = Run::new(json!({"prometheus": {}, "maxSeries": " 10 "}), json!({"by": "path"}), false);
    for file in 0..100 {
        let event = json!({"path": format!("/\"}}\n{file}")}).to_string();
        run.outlet.grouped(&run.container, &Value::from_json(&event).unwrap());
    }
    let page = run.hub.scrape().unwrap();
    let series: Vec<&str> = page.lines().filter(|line| !line.starts_with('#')).collect();
    let events = series.iter().filter(|line| line.starts_with("tracelet_opensnoop_events_total{"));
    let sum: u64 = events.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum();
    assert!((9..=10).contains(&series.len()) && sum == 100 && page.contains(r#"path="/\"}\n0"} 1"#), "{page}");
}

#[test]
fn an_endpoint_is_taken_as_people_write_it_or_its_mistake_is_named() {
    let of =
        |endpoint: &str, protocol: &str| entry(json!({"otlp": {"endpoint": endpoint, "protocol": protocol}})).target;
    for (typed, protocol, endpoint, is_grpc) in [
        (" HTTPS://Collector:4317/\r\n", "", "https://collector:4317", true),
        ("http://collector:4318/v1/logs", "", "http://collector:4318", false),
        ("http://[::1]:9090/api/v1/otlp/v1/metrics/", "HTTP/protobuf", "http://[::1]:9090/api/v1/otlp", false),
        ("https://collector", " gRPC", "https://collector", true),
    ] {
        let collector = Collector { endpoint: endpoint.into(), is_grpc, secret: None };
        assert_eq!(of(typed, protocol).unwrap().destination, Destination::Otlp(collector));
    }
    for (typed, protocol, cause) in [
        ("collector:4317", "", "https://"),
        ("http://collector:99999", "", "not a URL"),
        ("https://user:hunter2@collector", "", "Secret"),
        ("https://collector:4317/otlp", "", "gRPC does not take"),
        ("https://collector", "http/json", "neither grpc nor http"),
    ] {
        let error = of(typed, protocol).unwrap_err();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
    assert!(entry(json!({"otpl": {}})).target.unwrap_err().contains("otlp"));
    assert!(entry(json!({"otlp": {}, "prometheus": {}})).target.unwrap_err().contains("either"));
}

#[test]
fn a_secrets_mistake_is_named_without_its_value() {
    let of = |key: &str, value: &str| Credentials([(key.into(), value.into())].into());
    assert_eq!(of("X-Key", "hunter2\r\n").headers().unwrap()["x-key"], "hunter2");
    let errors = [
        of("x-key", "hunter2\nmore").headers().err(),
        of("ca.crt", "hunter2").tls().err(),
        of("tls.key", "hunter2").tls().err(),
    ];
    for (error, key) in errors.into_iter().zip(["x-key", "ca.crt", "tls.key"]) {
        let text = format!("{:#}", error.unwrap());
        assert!(text.contains(key) && !text.contains("hunter2"), "{text}");
    }
}
