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
    ("path", "url.path"),
    ("status", "http.response.status_code"),
    ("requestBytes", "http.request.size"),
    ("responseBytes", "http.response.size"),
];

/// Any other is `_OTHER`, so that a client cannot make up names of spans.
const HTTP_METHODS: [&str; 10] =
    ["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH", "QUERY"];
/// The highest of gRPC's codes. A higher status is HTTP's, from a proxy.
const LAST_GRPC_CODE: u16 = 16;
/// With these a server has only refused a call, which is its client's failure.
const GRPC_REFUSALS: [u16; 10] = [1, 3, 5, 6, 7, 8, 9, 10, 11, 16];

pub fn of_request(began: u64, request: &Value) -> Span {
    let is_client: bool = request.text(SIDE) == Some("client");
    let mut attributes: Vec<KeyValue> =
        renamed(request, PROCESS).chain(renamed(request, if is_client { OF_CLIENT } else { OF_SERVER })).collect();
    let (method, protocol) = (request.text(METHOD), request.text(PROTOCOL).unwrap_or_default());
    let mut error: Option<String> = request.text(ERROR).map(String::from);
    let status: Option<u16> = request.get(STATUS).and_then(Value::as_integer);
    let name: String = match protocol {
        "http" | "http2" => {
            // A status of 4xx is a client's failure, and not its server's.
            error =
                status.filter(|status| *status >= if is_client { 400 } else { 500 }).map(|it| it.to_string()).or(error);
            http(request, is_client, &mut attributes)
        }
        "grpc" => {
            let code = status.filter(|code| *code <= LAST_GRPC_CODE).map(|_| error.as_deref().unwrap_or("OK"));
            attributes.extend(code.map(|code| text("rpc.response.status_code", code)));
            error = error.filter(|_| is_client || status.is_none_or(|code| !GRPC_REFUSALS.contains(&code)));
            grpc(request, &mut attributes)
        }
        database => {
            attributes.push(text("db.system.name", if database == "postgres" { "postgresql" } else { database }));
            attributes.extend(renamed(request, &[("method", "db.operation.name")]));
            attributes.extend(renamed(request, if database == "redis" { &[] } else { &[("path", "db.query.text")] }));
            // MySQL's is its number. Errors in lower case, such as `timeout`, are not the database's.
            let answered = error.clone().filter(|error| !error.contains(|letter: char| letter.is_ascii_lowercase()));
            let code: Option<String> = answered.map(|code| status.map_or(code, |number| number.to_string()));
            attributes.extend(code.map(|code| text("db.response.status_code", &code)));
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
    let method: Option<&str> = request.text(METHOD).filter(|method| HTTP_METHODS.contains(method));
    attributes.push(text("http.request.method", method.unwrap_or("_OTHER")));
    attributes
        .extend(request.text(METHOD).filter(|_| method.is_none()).map(|it| text("http.request.method_original", it)));
    [method.unwrap_or("HTTP")].into_iter().chain(request.text(ROUTE)).collect::<Vec<&str>>().join(" ")
}

/// Gives the span's name.
fn grpc(request: &Value, attributes: &mut Vec<KeyValue>) -> String {
    let method: Option<&str> = request.text(PATH).map(|path| path.trim_start_matches('/'));
    attributes.push(text("rpc.system.name", "grpc"));
    attributes.extend(method.map(|method| text("rpc.method", method)));
    method.unwrap_or("grpc").into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Its name, and whether it is marked as failed.
    #[track_caller]
    fn span(request: serde_json::Value, expected: &[(&str, &str)]) -> (String, bool) {
        let span = of_request(1, &request.into());
        for (key, value) in expected {
            assert!(span.attributes.contains(&text(key, value)), "{key}: {:?}", span.attributes);
        }
        (span.name, span.status.is_some())
    }

    #[test]
    fn a_refused_grpc_call_is_only_the_clients_failure() {
        let call = |side, status, error| {
            let request =
                json!({"protocol": "grpc", "path": "/kv.KV/Get", "side": side, "status": status, "error": error});
            span(request, &[("rpc.method", "kv.KV/Get"), ("rpc.response.status_code", error)]).1
        };
        assert_eq!(
            [call("client", 5, "NOT_FOUND"), call("server", 5, "NOT_FOUND"), call("server", 13, "INTERNAL")],
            [true, false, true]
        );
    }

    #[test]
    fn an_unknown_http_method_names_no_span() {
        let request = json!({"protocol": "http", "method": "BREW", "route": "/pot", "status": 418});
        let expected = [("http.request.method", "_OTHER"), ("http.request.method_original", "BREW")];
        assert_eq!(span(request, &expected), ("HTTP /pot".into(), false));
    }

    #[test]
    fn a_database_has_its_own_code() {
        for (protocol, status, code) in [("postgres", None, "42S02"), ("mysql", Some(1146), "1146")] {
            let request = json!({"protocol": protocol, "method": "SELECT", "status": status, "error": "42S02"});
            assert_eq!(span(request, &[("db.response.status_code", code)]), ("SELECT".into(), true));
        }
    }
}
