//! Serves the routes under `/_pixgate/`: health, metrics and the inspector. It also records and logs each request.

mod inspector;
mod log;
mod metrics;
mod preview;
mod recent;
mod record;
mod totals;

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use http::{HeaderName, HeaderValue, Method, Response, StatusCode, header, request::Parts};
pub use record::{Content, LearnedFinding, OpenRecord, RequestOutcome, RequestRecord};
pub use totals::{NamedLoss, Totals};

use self::{metrics::Metrics, recent::RecentRequests, totals::TotalsCounter};
use crate::{
    domain::{activity::OwnCall, stats::CountedRequest},
    services::{Services, http::Body, models::unix_now, stats::Stats},
    util::sync::lock,
};

/// `pixgate service status` reads the running version from this header of the health check.
const SERVER: &str = concat!("pixgate/", env!("CARGO_PKG_VERSION"));

const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

/// These headers go on every response. An `<img>` on another site sends no `Origin`, so only the resource policy stops
/// that site from showing the user's images.
const SECURITY_HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

pub struct Admin {
    pub services: Arc<Services>,
    /// When the process started, in seconds since 1970.
    started: u64,
    metrics: Metrics,
    recent: Mutex<RecentRequests>,
    totals: Mutex<TotalsCounter>,
    stats: Stats,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Page<'a> {
    Health,
    Metrics,
    /// Holds the rest of the path after `/_pixgate`.
    Inspector(&'a str),
}

/// Returns the page at `path`, or `None` if the path is to be proxied.
pub fn page(path: &str) -> Option<Page<'_>> {
    Some(match path.strip_prefix("/_pixgate").filter(|rest| rest.is_empty() || rest.starts_with('/'))? {
        "/healthz" => Page::Health,
        "/metrics" => Page::Metrics,
        rest => Page::Inspector(rest),
    })
}

impl Admin {
    pub fn new(services: Arc<Services>) -> io::Result<Self> {
        let stats = Stats::new(services.store.clone())?;
        let started = unix_now();
        Ok(Self {
            services,
            started,
            metrics: Metrics::default(),
            recent: Mutex::default(),
            totals: Mutex::default(),
            stats,
        })
    }

    pub async fn answer(&self, page: Page<'_>, head: &Parts) -> Response<Body> {
        // The inspector's futures are boxed, or their size would be added to that of every proxied request.
        match page {
            Page::Inspector(path) if head.method == Method::DELETE && path.starts_with("/models/") => {
                Box::pin(self.forget_lesson(path)).await
            }
            _ if !matches!(head.method, Method::GET | Method::HEAD) => {
                let mut response = plain(StatusCode::METHOD_NOT_ALLOWED, "this page can only be read\n");
                response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
                response
            }
            Page::Health => {
                let mut response = plain(StatusCode::OK, "ok\n");
                response.headers_mut().insert(header::SERVER, HeaderValue::from_static(SERVER));
                response
            }
            Page::Metrics => content(metrics::MEDIA_TYPE, self.metrics.encode(&self.services)),
            Page::Inspector(path) => Box::pin(self.inspect(path, head.uri.query())).await,
        }
    }

    pub fn totals(&self) -> Totals {
        lock(&self.totals).totals.clone()
    }

    /// The attachments that reached no model whole, oldest first.
    pub fn losses(&self) -> Vec<NamedLoss> {
        lock(&self.totals).losses.clone()
    }

    /// Writes the statistics to the store, which is otherwise done every few seconds.
    pub async fn save_stats(&self) {
        self.stats.save().await;
    }

    /// Hands a completed record to every view.
    fn add(&self, record: RequestRecord) {
        log::log(&record);
        self.metrics.count(&record);
        lock(&self.totals).count(&record);
        if let Some(request) = counted_request(&record).filter(|_| record.calls_model) {
            self.stats.update(record.time / 1000, |day| day.count(&request));
        }
        lock(&self.recent).add(record);
    }

    /// Tells every view that an answer, which they have counted, has broken off.
    fn add_break(&self, record: RequestRecord) {
        log::log_break(&record);
        self.metrics.count_break();
        lock(&self.totals).count_failure(&record);
        if let Some(request) = counted_request(&record).filter(|_| record.calls_model) {
            self.stats.update(record.time / 1000, |day| day.count_break(&request));
        }
        lock(&self.recent).correct(record);
    }

    /// Counts a request that pixgate has made for the one in `record`.
    fn add_call(&self, record: &RequestRecord, call: OwnCall) {
        lock(&self.totals).totals.own_calls.count(call);
        if let Some(request) = counted_request(record) {
            self.stats.update(record.time / 1000, |day| day.count_call(&request, call.kind));
        }
        if record.outcome != RequestOutcome::Waiting {
            lock(&self.recent).correct(record.clone());
        }
    }
}

fn counted_request(record: &RequestRecord) -> Option<CountedRequest<'_>> {
    let upstream = record.upstream.as_ref()?;
    Some(CountedRequest {
        provider: (!upstream.is_local()).then(|| upstream.provider.catalogue_id()),
        model: record.model.as_deref().unwrap_or_default(),
        has_failed: record.has_failed(),
        report: record.answered_report(),
    })
}

/// Answers what a browser asks for by itself or cannot read as JSON. Returns `None` for any other request.
///
/// `is_admitted` is false if the request lacks the access token.
pub fn answer_browser(head: &Parts, is_admitted: bool) -> Option<Response<Body>> {
    let accepts = |media_type: &str| {
        head.headers.get(header::ACCEPT).is_some_and(|own| own.as_bytes().starts_with(media_type.as_bytes()))
    };
    // A tab that shows one of the inspector's images has no icon of its own, so the browser asks for this one.
    if head.uri.path() == "/favicon.ico" && accepts("image/") {
        return Some(plain(StatusCode::NO_CONTENT, ""));
    }
    if head.uri.path() == "/" && head.method == http::Method::GET && accepts("text/html") {
        let mut response = plain(StatusCode::FOUND, "");
        response.headers_mut().insert(header::LOCATION, HeaderValue::from_static("/_pixgate/"));
        return Some(response);
    }
    if !is_admitted && page(head.uri.path()).is_some() && accepts("text/html") {
        let mut response = content("text/html; charset=utf-8", include_str!("page/no-access.html"));
        *response.status_mut() = StatusCode::FORBIDDEN;
        return Some(response);
    }
    None
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}

fn content(media_type: &'static str, body: impl Into<Body>) -> Response<Body> {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    response.headers_mut().extend(SECURITY_HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn plain(status: StatusCode, text: impl Into<Body>) -> Response<Body> {
    let mut response = content(PLAIN_TEXT, text);
    *response.status_mut() = status;
    response
}
