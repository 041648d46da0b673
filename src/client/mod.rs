//! Outgoing HTTP: pooled connections, TLS, and the way through a corporate proxy.

mod body;
mod connect;
mod fetch;
mod roots;

use std::{error::Error, fmt, iter, path::Path, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper_util::{
    client::legacy,
    rt::{TokioExecutor, TokioTimer},
};

pub use body::Body;
pub use fetch::{FetchError, FetchSettings, Fetcher};

use self::connect::Connector;
use crate::{dialect::Dialect, json::Fragment, profile::Upstream};

pub type BoxError = Box<dyn Error + Send + Sync>;

/// Providers have been measured to close idle connections after 15 s. A request that met that close could not be
/// sent again, since the provider might have read it, so pixgate lets go first.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(12);

/// The most that is read of an answer to a request of pixgate's own.
const MAX_ANSWER_BYTES: usize = 32 << 20;

/// The headers by which providers know and bill a client.
const CREDENTIAL_HEADERS: [&str; 12] = [
    "authorization",
    "x-api-key",
    "api-key",
    "x-goog-api-key",
    "x-goog-user-project",
    "chatgpt-account-id",
    "openai-organization",
    "openai-project",
    "anthropic-version",
    "anthropic-beta",
    "originator",
    "user-agent",
];

#[derive(Clone)]
pub struct Client {
    pooled: legacy::Client<Connector, Body>,
    /// HTTP/1.1 alone, which upgrades need.
    upgrading: legacy::Client<Connector, Body>,
    tls: rustls::ClientConfig,
}

impl Client {
    pub fn new(ca_file: Option<&Path>) -> anyhow::Result<Self> {
        let tls = roots::tls_config(ca_file)?;
        let (negotiating, http1) = Connector::pair(tls.clone())?;
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder.timer(TokioTimer::new()).pool_timer(TokioTimer::new()).pool_idle_timeout(POOL_IDLE_TIMEOUT);
        // These find a dead HTTP/2 connection, which would take every stream on it along in silence.
        builder.http2_keep_alive_interval(Duration::from_secs(60)).http2_keep_alive_timeout(Duration::from_secs(30));
        Ok(Self { pooled: builder.build(negotiating), upgrading: builder.pool_max_idle_per_host(0).build(http1), tls })
    }

    /// Sends a request once. Only one that a closed pooled connection never took is tried again.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>, SendError> {
        let client = if request.headers().contains_key(header::UPGRADE) { &self.upgrading } else { &self.pooled };
        client.request(request).await.map_err(|error| SendError::new(&error, error.is_connect()))
    }

    /// Makes a request of pixgate's own, a POST if there is `json`, and reads the whole answer.
    pub async fn ask(
        &self,
        uri: Uri,
        headers: &HeaderMap,
        json: Option<Bytes>,
    ) -> Result<(StatusCode, Bytes), SendError> {
        let mut request = Request::new(Body::default());
        (*request.uri_mut(), *request.headers_mut()) = (uri, headers.clone());
        request.headers_mut().entry(header::USER_AGENT).or_insert(HeaderValue::from_static("pixgate"));
        if let Some(json) = json {
            *request.method_mut() = http::Method::POST;
            request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
            *request.body_mut() = Fragment::from(json).into();
        }
        let (head, body) = self.send(request).await?.into_parts();
        let body =
            Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(|error| SendError::new(&*error, false))?;
        Ok((head.status, body.to_bytes()))
    }
}

/// An upstream with the credentials that are meant for it, and for no other.
#[derive(Clone)]
pub struct Account {
    pub upstream: Arc<Upstream>,
    /// The dialect that the credentials are presented in.
    pub dialect: Dialect,
    pub headers: HeaderMap,
    /// Whether pixgate may make requests of its own with it. A dry run may not.
    pub may_ask: bool,
}

impl Account {
    /// The account that a client's request uses.
    pub fn of_client(upstream: Arc<Upstream>, dialect: Dialect, headers: &HeaderMap, query: Option<&str>) -> Self {
        let credentials = headers.iter().filter(|(name, _)| CREDENTIAL_HEADERS.contains(&name.as_str()));
        let mut headers: HeaderMap = credentials.map(|(name, value)| (name.clone(), value.clone())).collect();
        if let Some(key) = query_key(query).and_then(|key| HeaderValue::from_str(key).ok()) {
            headers.entry("x-goog-api-key").or_insert(key);
        }
        Self { upstream, dialect, headers, may_ask: true }
    }

    /// Presents `key` as `dialect` expects. A key that no header can hold counts as none.
    pub fn with_key(upstream: Arc<Upstream>, dialect: Dialect, key: Option<&str>) -> Self {
        let mut headers = HeaderMap::new();
        let (name, scheme) = match dialect {
            Dialect::Anthropic => ("x-api-key", ""),
            Dialect::Gemini => ("x-goog-api-key", ""),
            Dialect::Chat | Dialect::Responses | Dialect::Ollama | Dialect::Converse => ("authorization", "Bearer "),
        };
        if let Some(mut value) = key.and_then(|key| HeaderValue::from_str(&format!("{scheme}{}", key.trim())).ok()) {
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        if dialect == Dialect::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        Self { upstream, dialect, headers, may_ask: true }
    }

    pub fn for_dry_run(upstream: Arc<Upstream>, dialect: Dialect) -> Self {
        Self { upstream, dialect, headers: HeaderMap::new(), may_ask: false }
    }

    /// The URL of `target`, a path and perhaps a query as this account's SDK would write them.
    pub fn uri(&self, target: &str) -> Option<Uri> {
        let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        self.upstream.url.join(path, query, Some(self.dialect)).ok()
    }
}

/// The key that Gemini's clients may put in the query.
pub fn query_key(query: Option<&str>) -> Option<&str> {
    query?.split('&').find_map(|pair| pair.strip_prefix("key="))
}

/// Why a request got no response. It names no URL, since a query may hold a key.
#[derive(Debug)]
pub struct SendError {
    cause: String,
    /// The upstream cannot have seen the request.
    pub unsent: bool,
}

impl SendError {
    fn new(error: &(dyn Error + 'static), unsent: bool) -> Self {
        // The outermost error of hyper's client says only which phase failed.
        let outermost = error.source().filter(|_| error.is::<legacy::Error>()).unwrap_or(error);
        let causes: Vec<_> =
            iter::successors(Some(outermost), |error| (*error).source()).map(ToString::to_string).collect();
        Self { cause: causes.join(": "), unsent }
    }
}

impl fmt::Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        if self.cause.contains("UnknownIssuer") {
            f.write_str(" (to trust its issuer, name the CA's PEM file in ca_file or SSL_CERT_FILE)")?;
        }
        Ok(())
    }
}

impl Error for SendError {}
