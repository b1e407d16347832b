//! One request to a collector, over gRPC or HTTP, and what OTLP says its answer means.

use std::error::Error as _;
use std::io::Write as _;
use std::time::{Duration, SystemTime};

use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::{BodyExt as _, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use prost::Message as _;
use tonic::body::Body;
use tonic::client::Grpc;
use tonic::codec::CompressionEncoding;
use tonic::metadata::MetadataMap;
use tonic::{Code, Extensions, Status};
use tonic_prost::ProstCodec;
use tonic_types::StatusExt as _;

use super::credentials::Credentials;
use super::queue::{Batch, Response, Signal};
use super::target::Collector;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const RESPONSE_BYTES: usize = 64 << 10;
const AGENT: &str = concat!("tracelet/", env!("CARGO_PKG_VERSION"));

/// Why a batch was not taken.
#[derive(Debug)]
pub struct Refusal {
    /// `None` if it must not be sent again. Otherwise the least that the collector wants to be left alone.
    pub retry_after: Option<Duration>,
    /// For any Trace's owner.
    pub brief: String,
    /// For admins, since it may name the collector.
    pub detail: String,
}

impl Refusal {
    pub fn passing(brief: &str, detail: impl std::fmt::Display) -> Self {
        Self { retry_after: Some(Duration::ZERO), brief: brief.into(), detail: format!("{detail:#}") }
    }

    fn unreachable(error: impl Into<anyhow::Error>) -> Self {
        Self::passing("its collector cannot be reached", error.into().root_cause())
    }
}

pub struct Transport {
    client: Client<HttpsConnector<HttpConnector>, Body>,
    collector: Collector,
    headers: HeaderMap,
}

impl Transport {
    pub fn new(collector: &Collector, credentials: &Credentials) -> anyhow::Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let tls = HttpsConnectorBuilder::new().with_tls_config(credentials.tls()?).https_or_http();
        let connector = if collector.is_grpc {
            tls.enable_http2().wrap_connector(tcp)
        } else {
            tls.enable_http1().wrap_connector(tcp)
        };
        let client = Client::builder(TokioExecutor::new()).http2_only(collector.is_grpc).build(connector);
        let mut headers: HeaderMap = credentials.headers()?;
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(AGENT));
        Ok(Self { client, collector: collector.clone(), headers })
    }

    pub async fn send(&self, batch: &Batch) -> Result<Response, Refusal> {
        let exchange = async { if self.collector.is_grpc { self.call(batch).await } else { self.post(batch).await } };
        let late =
            |_| Err(Refusal::passing("its collector does not answer", format_args!("waited {REQUEST_TIMEOUT:?}")));
        tokio::time::timeout(REQUEST_TIMEOUT, exchange).await.unwrap_or_else(late)
    }

    async fn call(&self, batch: &Batch) -> Result<Response, Refusal> {
        let method = PathAndQuery::from_static(match batch.signal {
            Signal::Logs => "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
            Signal::Metrics => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
            Signal::Spans => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
        });
        let mut grpc =
            Grpc::with_origin(self.client.clone(), self.collector.endpoint.parse().map_err(Refusal::unreachable)?)
                .send_compressed(CompressionEncoding::Gzip)
                .accept_compressed(CompressionEncoding::Gzip)
                .max_decoding_message_size(RESPONSE_BYTES);
        grpc.ready().await.map_err(Refusal::unreachable)?;
        let metadata = MetadataMap::from_headers(self.headers.clone());
        let request = tonic::Request::from_parts(metadata, Extensions::new(), batch.request.clone());
        grpc.unary(request, method, ProstCodec::default()).await.map(tonic::Response::into_inner).map_err(grpc_refusal)
    }

    async fn post(&self, batch: &Batch) -> Result<Response, Refusal> {
        let path: &str = match batch.signal {
            Signal::Logs => "logs",
            Signal::Metrics => "metrics",
            Signal::Spans => "traces",
        };
        let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
        let body: Vec<u8> = packer
            .write_all(&batch.request.encode_to_vec())
            .and_then(|()| packer.finish())
            .map_err(Refusal::unreachable)?;
        let request = http::Request::post(format!("{}/v1/{path}", self.collector.endpoint));
        let mut request = request.body(Body::new(Full::<bytes::Bytes>::from(body))).map_err(Refusal::unreachable)?;
        request.headers_mut().clone_from(&self.headers);
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        request.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        let (head, body) = self.client.request(request).await.map_err(Refusal::unreachable)?.into_parts();
        // The status alone says whether the batch was taken, so a body that breaks off must not have it sent again.
        let body = Limited::new(body, RESPONSE_BYTES).collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        if head.status.is_success() {
            return Ok(Response::decode(body).unwrap_or_default());
        }
        let detail: String =
            tonic_types::Status::decode(&*body).map_or_else(|_| String::from_utf8_lossy(&body).into(), |it| it.message);
        let retry_after: Option<Duration> =
            is_retryable(head.status).then(|| asked_pause(&head.headers).unwrap_or_default());
        Err(Refusal { retry_after, brief: format!("its collector answers {}", head.status), detail })
    }
}

fn is_retryable(status: StatusCode) -> bool {
    matches!(status.as_u16(), 429 | 502 | 503 | 504)
}

/// The header has seconds, or a date.
fn asked_pause(headers: &HeaderMap) -> Option<Duration> {
    let text: &str = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

fn grpc_refusal(status: Status) -> Refusal {
    // One that the collector has sent has no cause of its own.
    if status.source().is_some() {
        return Refusal::unreachable(status);
    }
    let asked: Option<Duration> = status.get_details_retry_info().map(|info| info.retry_delay.unwrap_or_default());
    let retry_after: Option<Duration> = match status.code() {
        Code::Cancelled
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::OutOfRange
        | Code::Unavailable
        | Code::DataLoss => Some(asked.unwrap_or_default()),
        // Only if the collector says that it will recover.
        Code::ResourceExhausted => asked,
        _ => None,
    };
    Refusal {
        retry_after,
        brief: format!("its collector answers {:?}", status.code()),
        detail: status.message().into(),
    }
}

#[cfg(test)]
mod tests {
    use tonic_types::ErrorDetails;

    use super::*;

    #[test]
    fn grpc_is_retried_as_its_code_and_retry_info_say() {
        let pause = Duration::from_secs(7);
        let after = |code| Status::with_error_details(code, "", ErrorDetails::with_retry_info(Some(pause)));
        for (status, expected) in [
            (Status::unavailable(""), Some(Duration::ZERO)),
            (after(Code::Unavailable), Some(pause)),
            (after(Code::ResourceExhausted), Some(pause)),
            (Status::resource_exhausted(""), None),
            (after(Code::InvalidArgument), None),
        ] {
            assert_eq!(grpc_refusal(status).retry_after, expected);
        }
    }

    #[test]
    fn retry_after_may_be_a_date() {
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
        let pause = asked_pause(&HeaderMap::from_iter([(RETRY_AFTER, date.parse().unwrap())])).unwrap();
        assert!((3000..=3600).contains(&pause.as_secs()));
    }
}
