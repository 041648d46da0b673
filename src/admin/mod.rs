//! pixgate's own pages, under `/_pixgate/`, and the record of requests that they show.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use http::{Response, StatusCode, request::Parts};
use tracing::info;

use crate::{
    client::Body,
    report::{Report, Verdict},
    rewrite::Rewriter,
    sync::lock,
};

pub struct Admin {
    pub rewriter: Arc<Rewriter>,
    totals: Mutex<Totals>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Page<'a> {
    Health,
    Metrics,
    /// With the path below `/_pixgate`.
    Inspector(&'a str),
}

/// One request, or one message on a WebSocket.
pub struct Entry {
    /// Empty for a request that was refused before it had one.
    pub upstream: String,
    pub status: StatusCode,
    /// The size of the body as it came, if it was read whole.
    pub bytes: usize,
    /// From the body's last byte to the first attempt.
    pub added: Duration,
    /// Only requests with images have one.
    pub report: Option<Report>,
}

/// What has happened since the start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub requests: u64,
    pub changed_requests: u64,
    /// An image counts on every turn that carries it.
    pub changed_images: u64,
    pub bytes_saved: i64,
    pub tokens_saved: i64,
    pub recoveries: u64,
}

/// The page at `path`, if that is one of pixgate's own.
pub fn page(path: &str) -> Option<Page<'_>> {
    Some(match path.strip_prefix("/_pixgate").filter(|rest| rest.is_empty() || rest.starts_with('/'))? {
        "/healthz" => Page::Health,
        "/metrics" => Page::Metrics,
        rest => Page::Inspector(rest),
    })
}

impl Admin {
    pub fn new(rewriter: Arc<Rewriter>) -> Self {
        Self { rewriter, totals: Mutex::default() }
    }

    pub async fn answer(&self, page: Page<'_>, _head: &Parts) -> Response<Body> {
        let mut response = Response::new(Body::from("ok\n"));
        if page != Page::Health {
            (*response.status_mut(), *response.body_mut()) = (StatusCode::NOT_FOUND, Body::default());
        }
        response
    }

    pub fn record(&self, entry: Entry) {
        let mut totals = lock(&self.totals);
        totals.requests += 1;
        let Some(report) = entry.report.filter(Report::changed) else { return };
        totals.changed_requests += 1;
        totals.changed_images += (report.images.len() - report.count(Verdict::Untouched)) as u64;
        totals.bytes_saved += report.bytes_in as i64 - report.bytes_out as i64;
        totals.tokens_saved += report.tokens_saved();
        totals.recoveries += u64::from(!report.recovered.is_empty());
        drop(totals);
        info!("{report}; took {:.0?}; status {}", entry.added, entry.status.as_u16());
    }

    pub fn totals(&self) -> Totals {
        *lock(&self.totals)
    }
}

impl Entry {
    pub fn new(upstream: &str) -> Self {
        Self { upstream: upstream.to_owned(), status: StatusCode::OK, bytes: 0, added: Duration::ZERO, report: None }
    }
}
