//! One WebSocket can carry several conversations, each in the lane that its messages' `stream_id` names. A reply must
//! be matched with the message of its own lane.

use std::{num::NonZeroUsize, sync::Arc};

use lru::LruCache;

use crate::{
    domain::{
        digest::Digest,
        json::Value,
        recovery::{Break, Refusal, Reply, Sent},
    },
    server::{
        admin::OpenRecord,
        proxy::exchange::{Call, Exchange},
    },
};

/// The lanes beyond this number are forgotten, least recently used first. Their messages are still rewritten.
const MAX_LANES: NonZeroUsize = NonZeroUsize::new(64).unwrap();

pub struct Lanes(LruCache<Digest, Lane>);

#[derive(Default)]
pub struct Lane {
    /// `response.steer` names no model, so the last one is kept.
    model: Option<String>,
    /// The lane's last message that had attachments. They stay in the history on the server.
    sent: Option<Arc<Sent>>,
    /// The last `response.create`, until it has its outcome.
    response: Option<Exchange>,
    /// The record of the last `response.create`, until its response has ended.
    unended: Option<OpenRecord>,
    /// A later message of another kind that has attachments. The response's outcome is its outcome too.
    addition: Option<Exchange>,
    /// The last message held only the end of the history, so an error's paths do not lead into the whole of it.
    is_incremental: bool,
}

impl Lanes {
    /// The lane of a client's message or a server's event. Those without a `stream_id` share one.
    pub fn id_of(message: Option<Value<'_>>) -> Digest {
        Digest::of(message.map(|message| message.text_of("stream_id")).unwrap_or_default().as_bytes())
    }

    pub fn get(&mut self, id: Digest) -> &mut Lane {
        self.0.get_or_insert_mut(id, Lane::default)
    }

    /// The upstream has ended the connection, so no open message will be answered.
    pub fn abandon(&mut self) {
        for (_, lane) in &mut self.0 {
            lane.finish(Reply::Unclear);
            lane.unended.take().into_iter().for_each(|open_record| open_record.break_off(Break::Connection));
        }
    }
}

impl Lane {
    /// Notes a client's message, and returns the model that it is for.
    pub fn begin(&mut self, message: Value<'_>, creates_response: bool) -> Option<String> {
        if let Some(model) = message.get("model").and_then(Value::text) {
            self.model = Some(model.into_owned());
        }
        if creates_response {
            self.is_incremental = message.string("previous_response_id").is_some();
            self.sent.take_if(|_| !self.is_incremental);
            (self.response, self.unended, self.addition) = (None, None, None);
        }
        self.model.clone()
    }

    pub fn await_reply(&mut self, mut exchange: Exchange, call: &Call<'_>, creates_response: bool) {
        match (&exchange.sent, &self.sent) {
            (Some(sent), _) => self.sent = Some(sent.clone()),
            (None, Some(sent)) if creates_response => exchange.continue_history(call, sent.clone()),
            (None, _) => {}
        }
        if creates_response {
            self.unended = Some(exchange.open_record.clone());
            self.response = Some(exchange);
            return;
        }
        // No event answers any other kind of message by itself.
        exchange.open_record.finish(&Reply::Answered);
        if exchange.sent.is_some() {
            self.addition = Some(exchange);
        }
    }

    /// Takes the last event of a response.
    pub fn end(&mut self, event: Value<'_>) {
        if let Some((open_record, refusal)) = self.unended.take().zip(Refusal::in_event(event)) {
            open_record.break_off(Break::Error(refusal));
        }
    }

    pub fn is_open(&self) -> bool {
        self.response.is_some() || self.addition.is_some()
    }

    /// Records the outcome of the open messages, and returns whether recovery wants the client to try again.
    pub fn finish(&mut self, mut reply: Reply) -> bool {
        if let Reply::Refused(refusal) = &mut reply
            && self.is_incremental
        {
            refusal.paths.clear();
        }
        // Recovery follows only the newest attachments.
        let Some(newest) = self.addition.take().or_else(|| self.response.take()) else { return false };
        let should_try_again = newest.finish(reply.clone());
        if let Some(response) = self.response.take() {
            response.open_record.finish(&reply);
        }
        should_try_again
    }
}

impl Default for Lanes {
    fn default() -> Self {
        Self(LruCache::sparse(MAX_LANES))
    }
}
