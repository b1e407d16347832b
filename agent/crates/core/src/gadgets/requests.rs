//! The description of `requests`.

use std::time::Duration;

use super::Gadget;
use crate::event::common::{COMM, GID, MOUNT_NAMESPACE, PID, UID};
use crate::event::network::{DST_ADDR, DST_PORT, IP_VERSION, NETWORK_NAMESPACE, SRC_ADDR, SRC_PORT};
use crate::parameters::{Kind, Parameter, accept_duration, accept_size};

/// The key of the parameter `payload`.
pub const PAYLOAD: &str = "payload";

/// The key of the parameter `timeout`.
pub const TIMEOUT: &str = "timeout";

crate::fields! {
    FIELDS:
    SIDE: Text = "side", "`client` if the traced process asked, `server` if it was asked", column(6),
        one_of(&["client", "server"]);
    PROTOCOL: Text = "protocol", "`http` (1.0 and 1.1), `http2`, `grpc`, `redis`, `postgres` or `mysql`", column(8),
        one_of(&["http|http1", "http2|h2", "grpc", "redis|valkey", "postgres|postgresql", "mysql|mariadb"]);
    PEER: Text = "peer", "The other end: `pod/<name>`, `svc/<name>`, or else its address", column(20);
    METHOD: Text = "method", "The HTTP method, the Redis command, or a statement's first word", column(7), keyword();
    STATUS: Integer = "status", "The HTTP status, the gRPC code, or MySQL's error number, which is 0 for success", column(6);
    ERROR: Text = "error",
        "Set for a failure: the reason of an HTTP status from 500 on, the name of a gRPC code or of a stream's reset, a Redis \
        error's first word, an SQLSTATE, `skipped`, `timeout`, `closed` or `reset`", column(12), keyword();
    LATENCY: Nanoseconds = "latency", "Nanoseconds from the request's first byte to the response's last", column(10);
    PATH: Text = "path", "The path without its query, the Redis key, or the statement with `?` for each literal", column(40);
    ROUTE: Text = "route", "The same with `{id}` for each id, and one `?` for each list of values";
    UNANSWERED: Flag = "unanswered", "Set if no response had begun. `latency` is then the time that it had waited";
    UNFINISHED: Flag = "unfinished", "Set if the response had begun but not ended, as that of a stream";
    INCOMPLETE: Flag = "incomplete",
        "Set if it refers to headers or a prepared statement from before the Trace, so that fields may be missing";
    REQUEST_BYTES: Bytes = "requestBytes", "The request's size, with its headers and before any encryption";
    RESPONSE_BYTES: Bytes = "responseBytes", "The response's size, likewise";
    BYTES: Bytes = "bytes", "The sum of both";
    TLS: Flag = "tls", "Set if it was encrypted";
    TRACE_ID: Text = "traceId", "From the request's `traceparent` header", keyword();
    PARENT_ID: Text = "parentId", "The span that the same header names", keyword();
    REQUEST: Text = "request", "With `payload`: the request's first bytes; in HTTP/2, those of its body";
    RESPONSE: Text = "response", "The same for the response";
    PEER_NAMESPACE: Text = "peerNamespace", "The namespace of that pod or Service";
    PID, wide_only();
    COMM, wide_only();
    SRC_ADDR, wide_only();
    SRC_PORT, wide_only();
    DST_ADDR, wide_only();
    DST_PORT, wide_only();
    IP_VERSION;
    UID;
    GID;
    MOUNT_NAMESPACE;
    NETWORK_NAMESPACE;
}

/// The description.
pub static GADGET: Gadget = Gadget {
    name: "requests",
    summary: "Each HTTP, gRPC, Redis, PostgreSQL and MySQL request with its response, also through TLS.",
    notes: "An event is written when its response ends, with the time when its request began. [Requests](requests.md) says \
        what is read of each protocol, what is kept private, and what happens when data is missing.",
    parameters: &[
        Parameter::new(
            PAYLOAD,
            Kind::Custom { values: "a size up to 4Ki, such as 256", accept: |value| accept_size(value, 0..=4096) },
            "How many bytes of each request and response to show, with whatever secrets they hold",
        )
        .default("0"),
        Parameter::new(
            TIMEOUT,
            Kind::Custom {
                values: "whole seconds from 1 to 3600, such as 30 or 2m",
                accept: |value| accept_duration(value, Duration::from_secs(1), 1..=3600),
            },
            "The time after which a request is reported as it stands, and not again",
        )
        .default("60"),
    ],
    fields: FIELDS,
    ..Gadget::EVENTS
};
