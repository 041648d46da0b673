//! Outgoing HTTP, with connection pools, TLS and support for proxies.

mod body;
mod connect;
mod credentials;
mod early_response;
pub mod encoding;
mod fetch;
mod keep_alive;
mod key_id;
mod locate;
mod pools;
mod roots;
mod upload;

use std::{error::Error, fmt, iter, path::Path, time::Duration};

pub use body::Body;
use bytes::Bytes;
pub use credentials::{Credentials, MIN_KEY_BYTES, belongs_to_turn, query_key};
pub use fetch::{FetchError, FetchSettings, Fetcher};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri, Version, header, uri::Scheme};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper_util::{
    client::legacy::{self, connect::capture_connection},
    rt::{TokioExecutor, TokioTimer},
};
pub use locate::locate;
pub use pools::ClientPools;
pub use roots::CA_VARIABLES;

use self::{connect::Connector, upload::UploadGuard};
use crate::domain::json::Chunks;

pub type BoxError = Box<dyn Error + Send + Sync>;

/// Some providers close an idle connection after 15 s. A request that raced with that close could not be retried,
/// because the provider might have read it. So we close idle connections first.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(12);

/// The size limit for the response to one of pixgate's own requests.
const MAX_ANSWER_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub struct Client {
    pooled: legacy::Client<Connector, Body>,
    /// This client speaks only HTTP/1.1, which protocol upgrades need.
    upgrading: legacy::Client<Connector, Body>,
    connector: Connector,
    tls: rustls::ClientConfig,
}

impl Client {
    pub fn new(ca_file: Option<&Path>) -> anyhow::Result<Self> {
        let tls = roots::tls_config(ca_file)?;
        let (connector, http1) = Connector::pair(tls.clone());
        let upgrading = builder().pool_max_idle_per_host(0).build(http1);
        Ok(Self { pooled: builder().build(connector.clone()), upgrading, connector, tls })
    }

    fn with_own_pool(&self) -> Self {
        Self { pooled: builder().build(self.connector.clone()), ..self.clone() }
    }

    /// Sends a request. It is retried once, and only if the upstream certainly did not process it.
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>, SendError> {
        if let Some(credentials) = self.connector.proxy_authorization(request.uri()) {
            request.headers_mut().insert(header::PROXY_AUTHORIZATION, credentials);
        }
        let client = if request.headers().contains_key(header::UPGRADE) { &self.upgrading } else { &self.pooled };
        let retry = if request.uri().scheme() == Some(&Scheme::HTTPS) { try_clone(&request) } else { None };
        let mut sent = send_once(client, request).await;
        if sent.as_ref().is_err_and(was_not_processed)
            && let Some(retry) = retry
        {
            sent = send_once(client, retry).await;
        }
        sent.map_err(|error| SendError::new(&error, error.is_connect()))
    }

    /// Sends one of pixgate's own requests and reads the whole response. It is a POST if `json` is given, and otherwise
    /// a GET.
    pub async fn get_or_post(
        &self,
        uri: Uri,
        headers: &HeaderMap,
        json: Option<Bytes>,
    ) -> Result<(StatusCode, Bytes), SendError> {
        let (head, body) = self.send(own_request(uri, headers, json)).await?.into_parts();
        let body =
            Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(|error| SendError::new(&*error, false))?;
        Ok((head.status, body.to_bytes()))
    }
}

async fn send_once(
    client: &legacy::Client<Connector, Body>,
    mut request: Request<Body>,
) -> Result<Response<Incoming>, legacy::Error> {
    let uses_tls = request.uri().scheme() == Some(&Scheme::HTTPS);
    // A request can have only one capture, so the guard shares this one.
    let capture = capture_connection(&mut request);
    let upload = UploadGuard::new(request.body(), &capture);
    let sent = client.request(request).await;
    upload.finish();
    if let Ok(response) = &sent
        && response.version() < Version::HTTP_2
        && !keep_alive::may_reuse(response.headers(), uses_tls)
        && let Some(connection) = &*capture.connection_metadata()
    {
        // The response is read to its end as usual, and the pool then drops the connection.
        connection.poison();
    }
    sent
}

/// A request of pixgate's own, which is a POST if there is `json`.
pub fn own_request(uri: Uri, headers: &HeaderMap, json: Option<Bytes>) -> Request<Body> {
    let mut request = Request::new(Body::default());
    *request.uri_mut() = uri;
    *request.headers_mut() = headers.clone();
    request.headers_mut().entry(header::USER_AGENT).or_insert(HeaderValue::from_static("pixgate"));
    if let Some(json) = json {
        *request.method_mut() = http::Method::POST;
        request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        *request.body_mut() = Chunks::from(json).into();
    }
    request
}

fn builder() -> legacy::Builder {
    let mut builder = legacy::Client::builder(TokioExecutor::new());
    builder.timer(TokioTimer::new()).pool_timer(TokioTimer::new()).pool_idle_timeout(POOL_IDLE_TIMEOUT);
    // Other clients accept these, and a 502 would waste an answer that has been billed.
    builder.http1_allow_obsolete_multiline_headers_in_responses(true);
    builder.http1_allow_spaces_after_header_name_in_responses(true);
    // Pings detect a dead HTTP/2 connection, on which every stream would otherwise hang.
    builder.http2_keep_alive_interval(Duration::from_secs(60)).http2_keep_alive_timeout(Duration::from_secs(30));
    // The connection's window is large enough for every stream's own, so that a client that stops reading does not
    // stall the others.
    builder.http2_initial_connection_window_size(256 << 20);
    builder
}

fn try_clone(request: &Request<Body>) -> Option<Request<Body>> {
    let mut copy = Request::new(request.body().try_clone()?);
    *copy.method_mut() = request.method().clone();
    *copy.uri_mut() = request.uri().clone();
    *copy.headers_mut() = request.headers().clone();
    Some(copy)
}

/// HTTP/2 promises that a refused stream, or one past a graceful GOAWAY, was not processed (RFC 9113, section 8.7).
fn was_not_processed(error: &legacy::Error) -> bool {
    let mut causes = iter::successors(error.source(), |cause| (*cause).source());
    causes.find_map(<dyn Error>::downcast_ref::<h2::Error>).is_some_and(|error| {
        let harmless = if error.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM };
        error.is_remote() && error.reason() == Some(harmless)
    })
}

/// Why a request got no response. The message has no URL, because a query may hold a key.
#[derive(Debug)]
pub struct SendError {
    cause: String,
    /// Whether it is certain that the upstream never saw the request.
    pub unsent: bool,
}

impl SendError {
    fn new(error: &(dyn Error + 'static), unsent: bool) -> Self {
        // The outermost error of hyper's client says only which phase failed, so it is skipped.
        let outermost = match error.source() {
            Some(source) if error.is::<legacy::Error>() => source,
            _ => error,
        };
        let causes: Vec<_> =
            iter::successors(Some(outermost), |error| (*error).source()).map(ToString::to_string).collect();
        Self { cause: causes.join(": "), unsent }
    }
}

impl fmt::Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const HINTS: [(&str, &str); 3] = [
            ("UnknownIssuer", "to trust its issuer, name the CA's PEM file in ca_file or SSL_CERT_FILE"),
            ("CaUsedAsEndEntity", "the server's certificate is marked as a CA's; issue it again with CA:FALSE"),
            ("InvalidContentType", "it does not seem to speak TLS; try http://"),
        ];
        match HINTS.into_iter().find(|(sign, _)| self.cause.contains(sign)) {
            Some((_, hint)) => write!(f, "{} ({hint})", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

impl Error for SendError {}
