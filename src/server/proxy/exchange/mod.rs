//! Takes one request from its body to its outcome, whether that came by HTTP, by WebSocket or as a batch.

mod recover;

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use futures_util::future::join;
pub use recover::Recoveries;
use tokio::task::yield_now;

use self::recover::Recovering;
use super::{Outbound, Proxy, fail_open::unless_it_panics, headers::RequestFlags};
use crate::{
    domain::{
        activity::Stage,
        dialect::{Endpoint, RecentCalls, TextOnly},
        json::{Chunks, ScannedJson, Value},
        recovery::{ClientGets, Reply, Sent, Step},
        withheld::Withheld,
    },
    pipeline::{self, RequestContext, Rewritten, ScannedRequest},
    server::admin::{Content, OpenRecord},
    services::{
        blocking::beside_sockets,
        http::Credentials,
        memory_limit::{Allowance, MemoryError},
    },
};

/// Searching a shorter text takes less time than waking its task once more.
const MIN_DEFERRED_BYTES: usize = 32 << 10;

/// If it is dropped before its outcome is recorded, the client has left.
pub struct Exchange {
    proxy: Arc<Proxy>,
    pub open_record: OpenRecord,
    /// When the body had arrived.
    received_at: Instant,
    /// Only a request that involves attachments has these.
    recovering: Option<Box<Recovering>>,
    pub sent: Option<Arc<Sent>>,
}

/// What is known of a request to a model, apart from its body.
pub struct Call<'a> {
    pub outbound: &'a Outbound,
    pub endpoint: Endpoint,
    pub flags: RequestFlags,
    pub recent_calls: RecentCalls,
    pub allowance: Arc<Allowance>,
}

/// A request's body, as far as it has been read.
pub enum RequestBody {
    Text(TextOnly, Bytes),
    Indexed(ScannedJson),
    Unreadable,
}

pub trait Transport {
    type Response;

    /// Sends the request. It also returns the reply, if that shows before anything has to go to the client.
    async fn send(&mut self, outgoing: Outgoing) -> (Self::Response, Option<Reply>);
}

#[derive(Default)]
pub struct Outgoing {
    /// It is `None` if the client's own body is to go out.
    pub body: Option<Chunks>,
    pub drops_bound_thinking: bool,
    /// Whether a refusal could be healed by another send, so that it is worth looking for one.
    pub may_be_resent: bool,
}

impl Exchange {
    /// Begins with a body of this length.
    pub fn new(proxy: &Arc<Proxy>, open_record: OpenRecord, bytes: usize) -> Self {
        open_record.update(|record| {
            record.bytes = bytes;
            record.content = Content::Unscanned;
        });
        Self { proxy: proxy.clone(), open_record, received_at: Instant::now(), recovering: None, sent: None }
    }

    /// Scans, rewrites and sends the request, and returns the client's response. If the reply is not known yet, the
    /// caller reports it to [`Self::finish`].
    ///
    /// The futures are boxed, so that requests without attachments do not carry their state around.
    pub async fn run<T: Transport>(
        &mut self,
        call: &Call<'_>,
        body: RequestBody,
        transport: &mut T,
    ) -> Result<(T::Response, Option<Reply>), MemoryError> {
        let services = self.proxy.services.clone();
        let panics = &services.panics;
        let (mut edited, mut text) = (None, None);
        match body {
            RequestBody::Unreadable => self.open_record.update(|record| record.content = Content::Unreadable),
            RequestBody::Text(TextOnly { model }, bytes) => text = self.record_text(call, model.as_deref(), &bytes),
            RequestBody::Indexed(json) if call.endpoint.dialect.batched_requests(json.root()).next().is_some() => {
                let batch = Box::pin(self.rewrite_batch(call, &json));
                edited = unless_it_panics(panics, batch).await.unwrap_or(Ok(None))?;
            }
            RequestBody::Indexed(json) => match unless_it_panics(panics, Box::pin(self.scan(call, &json))).await {
                Some(Some(request)) => {
                    if let Some(first) = unless_it_panics(panics, Box::pin(self.first_rewrite(call, &request))).await {
                        return Ok(Box::pin(self.send_and_judge(call, &request, first?, transport)).await);
                    }
                }
                _ => {
                    text =
                        self.record_text(call, json.root().get("model").and_then(Value::text).as_deref(), json.text())
                }
            },
        }
        self.record_added_time();
        let sending = transport.send(Outgoing { body: edited, ..Outgoing::default() });
        Ok(join(sending, self.record_withheld(text)).await.0)
    }

    /// Sends a request that has attachments, and sends it again, changed, for as long as recovery asks for that.
    async fn send_and_judge<'a, T: Transport>(
        &mut self,
        call: &Call<'_>,
        request: &'a ScannedRequest<'a>,
        mut rewritten: Rewritten<'a>,
        transport: &mut T,
    ) -> (T::Response, Option<Reply>) {
        let services = self.proxy.services.clone();
        let mut first = None;
        self.record_added_time();
        loop {
            let report = self.record_report(&rewritten);
            let drops_bound_thinking = self.lesson().drop_bound_thinking;
            let outgoing = Outgoing { body: rewritten.body.clone(), drops_bound_thinking, may_be_resent: true };
            let (response, reply) = transport.send(outgoing).await;
            let Some(mut reply) = reply else {
                self.sent = Some(rewritten.sent.into());
                return (response, None);
            };
            let step = unless_it_panics(&services.panics, self.judge(call, request, &mut rewritten, &mut reply)).await;
            let this = (response, reply, report);
            let (response, reply, report) = match step {
                Some(Ok(Step::Send)) => {
                    first.get_or_insert(this);
                    continue;
                }
                Some(Ok(Step::GiveUp(_, ClientGets::FirstReply)) | Err(_)) => first.unwrap_or(this),
                _ => this,
            };
            self.open_record.update(|record| record.report = Some(report));
            return (response, Some(reply));
        }
    }

    /// Takes a reply that is already on its way to the client, and records the outcome. Returns whether recovery goes
    /// on with the client's next try.
    pub fn finish(mut self, mut reply: Reply) -> bool {
        let is_deferred = self.judge_late(&mut reply);
        self.open_record.finish(&reply);
        is_deferred
    }

    async fn scan<'a>(&self, call: &Call<'_>, json: &'a ScannedJson) -> Option<ScannedRequest<'a>> {
        let request = pipeline::scan(&self.proxy.services, call.endpoint.dialect, json, || self.context(call)).await?;
        self.open_record.update(|record| {
            record.model = Some(request.model.clone());
            record.content = Content::Attachments;
        });
        Some(request)
    }

    /// Records a request in which there is nothing to edit. Returns its body, unless the config turns edits off for it.
    fn record_text(&self, call: &Call<'_>, model_in_body: Option<&str>, body: &Bytes) -> Option<Bytes> {
        let model = pipeline::model_name(model_in_body, &call.endpoint);
        let is_enabled = self.proxy.settings.load().policy.is_enabled_for(&model);
        self.open_record.update(|record| {
            record.model = Some(model);
            record.content = if is_enabled { Content::NoAttachments } else { Content::Disabled };
        });
        is_enabled.then(|| body.clone())
    }

    /// An agent that withholds attachments sends none, so only text is searched for its words.
    async fn record_withheld(&self, text: Option<Bytes>) {
        let Some(text) = text else { return };
        // The request is written first, and is searched while the provider reads it.
        if text.len() >= MIN_DEFERRED_BYTES {
            yield_now().await;
        }
        if let Some(withheld) = beside_sockets(text.len(), || Withheld::find(&text)) {
            self.open_record.update(|record| record.withheld = Some(withheld));
        }
    }

    async fn rewrite_batch(&self, call: &Call<'_>, json: &ScannedJson) -> Result<Option<Chunks>, MemoryError> {
        let batch =
            pipeline::rewrite_batch(&self.proxy.services, call.endpoint.dialect, json, || self.context(call)).await?;
        let Some(batch) = batch else {
            self.open_record.update(|record| record.content = Content::NoAttachments);
            return Ok(None);
        };
        self.open_record.update(|record| {
            record.content = Content::Attachments;
            record.model = Some(batch.report.model.clone());
            record.report = Some(batch.report.into());
        });
        Ok(batch.body)
    }

    /// Takes the request's snapshot of the settings.
    fn context(&self, call: &Call<'_>) -> RequestContext {
        RequestContext {
            settings: self.proxy.settings.load_full(),
            credentials: call.credentials(),
            endpoint: call.endpoint.clone(),
            subagent: call.flags.subagent,
            whole_history: !call.outbound.is_upgrade(),
            recent_calls: call.recent_calls.clone(),
            allowance: call.allowance.clone(),
            observer: self.open_record.observer(),
        }
    }

    fn record_added_time(&self) {
        self.open_record.update(|record| {
            record.added = self.received_at.elapsed();
            record.stage = Some(Stage::Sending);
        });
    }
}

impl Call<'_> {
    fn credentials(&self) -> Credentials {
        Credentials::of_client(self.outbound.upstream.clone(), self.endpoint.dialect, &self.outbound.head)
    }
}
