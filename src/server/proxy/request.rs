//! The HTTP side of a request: reading its body, sending it, and passing on the response.

use std::{mem, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header::CONTENT_ENCODING};
use hyper::body::{Body as _, Incoming};
use tokio::time::Instant;
use tracing::warn;

use super::{
    Outbound, Proxy,
    body::Received,
    error::ProxyError,
    exchange::{Call, Exchange, Outgoing, RequestBody, Transport},
    fail_open::unless_it_panics,
    headers::{self, RequestFlags},
    idle_timeout::IdleTimeout,
};
use crate::{
    domain::{
        dialect::{DROP_BLOCK_BETA, Endpoint, RecentCalls},
        provider::Upstream,
        recovery::{Refusal, Reply},
    },
    server::admin::{Content, OpenRecord},
    services::{
        http::{Body, encoding::ContentEncoding},
        models::HeldResponse,
    },
    util::log_once,
};

/// Advice that would fit every request is logged at most once in this time.
const ADVICE_INTERVAL: Duration = Duration::from_secs(60);

/// An error whose body takes longer than this is judged by its start.
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// A response that is no stream and at most this long is read before it is passed on, since it may hide an error.
const SHORT_RESPONSE_BYTES: u64 = 16 << 10;

/// The opening events of a stream are held back for at most this long, since a refusal may follow them.
const OPENING_TIMEOUT: Duration = Duration::from_secs(5);

struct Http<'a> {
    outbound: &'a Outbound,
    /// The body as it came, which may be compressed.
    received: Bytes,
}

impl Proxy {
    pub(super) async fn forward(
        self: Arc<Self>,
        outbound: Outbound,
        endpoint: Option<Endpoint>,
        flags: RequestFlags,
        body: Incoming,
        open_record: OpenRecord,
    ) -> Response<Body> {
        let upstream = outbound.upstream.clone();
        let dialect = outbound.dialect;
        let endpoint = if outbound.head.method == Method::POST { endpoint } else { None };
        let is_model_route = endpoint.is_some();
        let forwarded = match (endpoint, reason_not_to_edit(&upstream, flags)) {
            (Some(endpoint), None) => self.read_and_send(outbound, endpoint, flags, body, &open_record).await,
            (_, reason) => {
                if let Some(reason) = reason
                    && is_model_route
                {
                    record_unedited(&open_record, reason);
                }
                let body = if body.is_end_stream() {
                    Body::default()
                } else {
                    Body::boxed(IdleTimeout::new(body, self.client_timeout))
                };
                outbound.send_unedited(body).await.map(|response| relay(response, &open_record))
            }
        };

        let mut response = forwarded.unwrap_or_else(|error| error.respond(dialect, &open_record));
        if is_model_route {
            log_setup_hint(&upstream, response.status());
        }
        let report = open_record.update(|record| record.report.clone());
        if let Some(summary) = report.and_then(|report| HeaderValue::try_from(report.header()).ok()) {
            response.headers_mut().insert(headers::REPORT, summary);
        }
        response
    }

    async fn read_and_send(
        self: &Arc<Self>,
        outbound: Outbound,
        endpoint: Endpoint,
        flags: RequestFlags,
        body: Incoming,
        open_record: &OpenRecord,
    ) -> Result<Response<Body>, ProxyError> {
        let mut received = self.body_reader.read(body, flags.awaits_continue).await?;
        let mut exchange = Exchange::new(self, open_record.clone(), received.bytes.len());
        let body = match received.text_only.take_if(|_| !outbound.head.headers.contains_key(CONTENT_ENCODING)) {
            Some(text_only) => RequestBody::Text(text_only, received.bytes.clone()),
            None => {
                let parsed = unless_it_panics(&self.services.panics, Box::pin(self.parse(&outbound, &received))).await;
                parsed.unwrap_or(Ok(RequestBody::Unreadable))?
            }
        };
        let allowance = self.body_reader.allowance(&received);
        let call = Call { outbound: &outbound, endpoint, flags, recent_calls: RecentCalls::default(), allowance };
        let (response, reply) =
            exchange.run(&call, body, &mut Http { outbound: &outbound, received: received.bytes }).await?;

        let response = response?;
        open_record.update(|record| record.status = Some(response.head.status.as_u16()));
        let on_break = open_record.on_break();
        let Some(reply) = reply else { return Ok(response.watch(|reply| _ = exchange.finish(reply), on_break)) };
        open_record.finish(&reply);
        Ok(response.watch_rest(on_break))
    }

    /// Decompresses and indexes a body. One that cannot be read is left to the provider.
    async fn parse(&self, outbound: &Outbound, received: &Received) -> Result<RequestBody, ProxyError> {
        let reason = match ContentEncoding::of(&outbound.head.headers) {
            _ if received.bytes.is_empty() => return Ok(RequestBody::Unreadable),
            None => "its content-encoding is not gzip, deflate, br or zstd".to_owned(),
            Some(encoding) => match self.body_reader.inflate(encoding, received.clone()).await? {
                Some(Received { text_only: Some(text_only), bytes, .. }) => {
                    return Ok(RequestBody::Text(text_only, bytes));
                }
                Some(inflated) => match inflated.scan().await? {
                    Ok(json) => return Ok(RequestBody::Indexed(json)),
                    Err(error) => error.to_string(),
                },
                None => "it is not compressed as its content-encoding says".to_owned(),
            },
        };
        warn!("{}: a request's body goes out uninspected, because {reason}", outbound.upstream.name);
        Ok(RequestBody::Unreadable)
    }
}

impl Transport for Http<'_> {
    type Response = Result<HeldResponse, ProxyError>;

    async fn send(&mut self, outgoing: Outgoing) -> (Self::Response, Option<Reply>) {
        let received = if outgoing.may_be_resent { self.received.clone() } else { mem::take(&mut self.received) };
        let mut request = match outgoing.body {
            Some(edited) => self.outbound.with_body(edited),
            None => Request::from_parts(self.outbound.head.clone(), received.into()),
        };
        if outgoing.drops_bound_thinking {
            headers::add_token(request.headers_mut(), "anthropic-beta", DROP_BLOCK_BETA);
        }
        let mut response = self.outbound.send(request).await.map(HeldResponse::new);
        let reply = match &mut response {
            _ if !outgoing.may_be_resent => None,
            Ok(response) => Box::pin(early_reply(response)).await,
            Err(error) if error.is_hang_up() => Some(Reply::Refused(Refusal::hang_up())),
            Err(_) => Some(Reply::Unclear),
        };
        (response, reply)
    }
}

/// Reads as much of a response as can be read without delaying any output.
async fn early_reply(response: &mut HeldResponse) -> Option<Reply> {
    let is_stream = response.is_stream();
    let is_short = response.length().is_some_and(|length| length <= SHORT_RESPONSE_BYTES);
    if !response.head.status.is_success() || (is_short && !is_stream) {
        Some(response.read_reply(Instant::now() + ERROR_BODY_TIMEOUT).await)
    } else if is_stream {
        response.read_opening(Instant::now() + OPENING_TIMEOUT).await
    } else {
        None
    }
}

/// Why the request goes out unedited whatever it holds, if it does.
pub(super) fn reason_not_to_edit(upstream: &Upstream, flags: RequestFlags) -> Option<Content> {
    if flags.off {
        Some(Content::TurnedOff)
    } else if !upstream.enabled {
        Some(Content::Disabled)
    } else if flags.signed {
        Some(Content::Signed)
    } else {
        None
    }
}

fn record_unedited(open_record: &OpenRecord, reason: Content) {
    open_record.update(|record| record.content = reason);
    if reason == Content::Signed && log_once::not_within(ADVICE_INTERVAL, "signed") {
        warn!(
            "a request signed with SigV4 goes out unedited, but AWS refuses a signature that was made for pixgate's \
             address; use a Bedrock API key (AWS_BEARER_TOKEN_BEDROCK)"
        );
    }
}

/// Passes on the response to a request that pixgate did not edit, and reads along to complete its record.
pub(super) fn relay(response: Response<Incoming>, open_record: &OpenRecord) -> Response<Body> {
    let calls_model = open_record.update(|record| {
        record.status = Some(response.status().as_u16());
        record.calls_model
    });
    // On any other route, a status that is no error is all there is to know.
    if !calls_model && response.status().as_u16() < 400 {
        open_record.finish(&Reply::Answered);
        return response.map(Body::Relayed);
    }
    let (on_break, open_record) = (open_record.on_break(), open_record.clone());
    HeldResponse::new(response).watch(move |reply| open_record.finish(&reply), on_break)
}

/// A client shows these errors too, but it cannot tell where its request went.
fn log_setup_hint(upstream: &Upstream, status: StatusCode) {
    let hint = match status {
        StatusCode::UNAUTHORIZED => "check that the client's key is for this provider",
        StatusCode::NOT_FOUND => "check the model's name, and whether the upstream's URL needs /v1",
        _ => return,
    };
    if log_once::not_within(ADVICE_INTERVAL, &format!("{} {status}", upstream.name)) {
        warn!("{} answered {status}; {hint}", upstream.url);
    }
}
