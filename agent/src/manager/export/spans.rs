//! Requests as OTLP's spans, each under the span that its `traceparent` names.

use data_encoding::HEXLOWER_PERMISSIVE;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use tracelet_core::event::Value;
use tracelet_core::gadgets::requests::{
    ERROR, LATENCY, METHOD, PARENT_ID, PATH, PROTOCOL, ROUTE, SIDE, STATUS, TLS, TRACE_ID,
};

use super::conventions::{PROCESS, renamed, text};

const OF_CLIENT: &[(&str, &str)] = &[("dst.addr", "server.address"), ("dst.port", "server.port")];
const OF_SERVER: &[(&str, &str)] = &[
    ("src.addr", "server.address"),
    ("src.port", "server.port"),
    ("dst.addr", "client.address"),
    ("dst.port", "client.port"),
];
const OF_HTTP: &[(&str, &str)] = &[
    ("method", "http.request.method"),
    ("path", "url.path"),
    ("status", "http.response.status_code"),
    ("requestBytes", "http.request.size"),
    ("responseBytes", "http.response.size"),
];

pub fn of_request(began: u64, request: &Value) -> Span {
    let is_client: bool = request.text(SIDE) == Some("client");
    let mut attributes: Vec<KeyValue> =
        renamed(request, PROCESS).chain(renamed(request, if is_client { OF_CLIENT } else { OF_SERVER })).collect();
    let (method, protocol) = (request.text(METHOD), request.text(PROTOCOL).unwrap_or_default());
    let mut error: Option<String> = request.text(ERROR).map(String::from);
    let name: String = match protocol {
        "http" | "http2" => {
            // A status of 4xx is a client's failure, and not its server's.
            let status: Option<u16> = request.get(STATUS).and_then(Value::as_integer);
            error =
                status.filter(|status| *status >= if is_client { 400 } else { 500 }).map(|it| it.to_string()).or(error);
            http(request, is_client, &mut attributes)
        }
        "grpc" => grpc(request, &mut attributes),
        database => {
            attributes.push(text("db.system.name", if database == "postgres" { "postgresql" } else { database }));
            attributes.extend(renamed(request, &[("method", "db.operation.name")]));
            attributes.extend(renamed(request, if database == "redis" { &[] } else { &[("path", "db.query.text")] }));
            method.unwrap_or(database).into()
        }
    };
    attributes.extend(error.as_ref().map(|error| text("error.type", error)));
    let id = |key| {
        HEXLOWER_PERMISSIVE.decode(request.text(key)?.as_bytes()).ok().filter(|id| id.iter().any(|byte| *byte != 0))
    };
    let (trace_id, parent): (Option<Vec<u8>>, Option<Vec<u8>>) = (id(TRACE_ID), id(PARENT_ID));
    Span {
        parent_span_id: parent.filter(|_| trace_id.is_some()).unwrap_or_default(),
        trace_id: trace_id.unwrap_or_else(|| fastrand::u128(1..).to_be_bytes().into()),
        span_id: fastrand::u64(1..).to_be_bytes().into(),
        name,
        kind: if is_client { SpanKind::Client } else { SpanKind::Server }.into(),
        start_time_unix_nano: began,
        end_time_unix_nano: began.saturating_add(request.get(LATENCY).and_then(Value::as_integer).unwrap_or(0)),
        attributes,
        status: error.map(|_| Status { code: StatusCode::Error.into(), ..Status::default() }),
        ..Span::default()
    }
}

/// Gives the span's name.
fn http(request: &Value, is_client: bool, attributes: &mut Vec<KeyValue>) -> String {
    attributes.extend(renamed(request, OF_HTTP));
    attributes.push(text("url.scheme", if request.get(TLS) == Some(&Value::Flag(true)) { "https" } else { "http" }));
    attributes.extend((request.text(PROTOCOL) == Some("http2")).then(|| text("network.protocol.version", "2")));
    attributes
        .extend(request.text(ROUTE).map(|route| text(if is_client { "url.template" } else { "http.route" }, route)));
    [request.text(METHOD).unwrap_or("HTTP")].into_iter().chain(request.text(ROUTE)).collect::<Vec<&str>>().join(" ")
}

fn grpc(request: &Value, attributes: &mut Vec<KeyValue>) -> String {
    let name: &str = request.text(PATH).map_or("grpc", |path| path.trim_start_matches('/'));
    attributes.push(text("rpc.system", "grpc"));
    attributes.extend(
        name.split_once('/')
            .into_iter()
            .flat_map(|(service, method)| [text("rpc.service", service), text("rpc.method", method)]),
    );
    attributes.extend(renamed(request, &[("status", "rpc.grpc.status_code")]));
    name.into()
}
