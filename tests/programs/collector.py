"""An OTLP collector that writes down each log, metric and span as a line of JSON, decoded by OpenTelemetry's own package.

It takes gRPC on port 4317 and HTTP on 4318, both over mutual TLS with the files in /dev/shm, and wants a bearer token.
"""

import gzip
import json
import ssl
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Iterable

import grpc
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2_grpc as logs_grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2_grpc as metrics_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as spans
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as spans_grpc

TOKEN: str = "Bearer sesame"
FILES: Path = Path("/dev/shm")
# Under emulation, writing a batch down can take longer than a sender waits, and it would then arrive twice.
WRITER: ThreadPoolExecutor = ThreadPoolExecutor(1)
# The request, the response, and the names of the three levels of a request.
SIGNALS: dict[str, tuple[Any, Any, str, str, str]] = {
    "logs": (logs.ExportLogsServiceRequest, logs.ExportLogsServiceResponse, "resource_logs", "scope_logs", "log_records"),
    "metrics": (
        metrics.ExportMetricsServiceRequest, metrics.ExportMetricsServiceResponse, "resource_metrics", "scope_metrics", "metrics",
    ),
    "traces": (spans.ExportTraceServiceRequest, spans.ExportTraceServiceResponse, "resource_spans", "scope_spans", "spans"),
}


def plain(value: Any) -> Any:
    inner = getattr(value, value.WhichOneof("value"))
    return [plain(item) for item in inner.values] if value.HasField("array_value") else inner


def by_key(attributes: Iterable[Any]) -> dict[str, Any]:
    return {attribute.key: plain(attribute.value) for attribute in attributes}


def take(signal: str, protocol: str, request: Any) -> Any:
    WRITER.submit(write_down, signal, protocol, request).add_done_callback(lambda done: done.result())
    return SIGNALS[signal][1]()


def write_down(signal: str, protocol: str, request: Any) -> None:
    _, _, resources, scopes, items = SIGNALS[signal]
    lines: list[str] = []
    for resource in getattr(request, resources):
        for scope in getattr(resource, scopes):
            for item in getattr(scope, items):
                line: dict[str, Any] = MessageToDict(item)
                line.update(signal=signal, protocol=protocol, resource=by_key(resource.resource.attributes))
                line.update(scope=by_key(scope.scope.attributes), attributes=by_key(getattr(item, "attributes", [])))
                if signal == "traces":
                    line.update(traceId=item.trace_id.hex(), parentSpanId=item.parent_span_id.hex())
                lines.append(json.dumps(line) + "\n")
    with open(FILES / "received", "a") as received:
        received.writelines(lines)


class Service:
    def __init__(self, signal: str) -> None:
        self.signal: str = signal

    def Export(self, request: Any, context: grpc.ServicerContext) -> Any:
        if ("authorization", TOKEN) not in context.invocation_metadata():
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "no token")
        return take(self.signal, "grpc", request)


class Handler(BaseHTTPRequestHandler):
    protocol_version: str = "HTTP/1.1"

    def do_POST(self) -> None:
        signal: str = self.path.removeprefix("/v1/")
        body: bytes = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
        is_allowed: bool = self.headers["Authorization"] == TOKEN
        if is_allowed:
            take(signal, "http", SIGNALS[signal][0].FromString(body))
        self.send_response(200 if is_allowed else 401)
        self.send_header("Content-Length", "0")
        self.end_headers()


def main() -> None:
    server: grpc.Server = grpc.server(ThreadPoolExecutor(2))
    logs_grpc.add_LogsServiceServicer_to_server(Service("logs"), server)
    metrics_grpc.add_MetricsServiceServicer_to_server(Service("metrics"), server)
    spans_grpc.add_TraceServiceServicer_to_server(Service("traces"), server)
    key, certificate, authority = [(FILES / name).read_bytes() for name in ["tls.key", "tls.crt", "ca.crt"]]
    server.add_secure_port("0.0.0.0:4317", grpc.ssl_server_credentials([(key, certificate)], authority, True))
    server.start()

    tls: ssl.SSLContext = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=FILES / "ca.crt")
    tls.load_cert_chain(FILES / "tls.crt", FILES / "tls.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    http: ThreadingHTTPServer = ThreadingHTTPServer(("", 4318), Handler)
    http.socket = tls.wrap_socket(http.socket, server_side=True)
    print("listening", flush=True)
    http.serve_forever()


main()
