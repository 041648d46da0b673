//! What is known of one request. The record is opened when the request starts and completed once, when its outcome is
//! known. The log, the metrics, the inspector and the statistics are all made from the completed record. Only a break in
//! the answer, and a description or transcript that comes late, are added afterwards.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use serde::{Serialize, Serializer};

use super::{Admin, milliseconds};
use crate::{
    domain::{
        activity::{CallsByPayer, Stage},
        provider::Upstream,
        recovery::{Break, Reply, StopReason},
        report::Report,
        withheld::Withheld,
    },
    services::{
        http::MIN_KEY_BYTES,
        observer::{Activity, Observer},
    },
    util::sync::lock,
};

#[derive(Clone, Default, Serialize)]
pub struct RequestRecord {
    /// The request's sequence number in this process.
    pub id: u64,
    /// When the request started, in milliseconds since 1970.
    pub time: u64,
    /// It is `None` if pixgate refused the request before routing it.
    #[serde(skip)]
    pub upstream: Option<Arc<Upstream>>,
    pub model: Option<String>,
    /// Whether the request asks a model for an answer, rather than for a token count, a list or an upgrade.
    /// A WebSocket handshake that pixgate sent nowhere counts as asking.
    pub calls_model: bool,
    pub content: Content,
    /// The agent whose words show that it has kept an attachment back.
    #[serde(skip)]
    pub withheld: Option<&'static Withheld>,
    /// The status that the client got, if it has got one.
    pub status: Option<u16>,
    pub outcome: RequestOutcome,
    /// The stage that was entered last. [`Self::current_stage`] also knows those before the first.
    #[serde(skip)]
    pub stage: Option<Stage>,
    /// pixgate's own error came before the request had reached the upstream.
    pub is_unsent: bool,
    /// The requests that pixgate made for this one.
    pub own_calls: CallsByPayer,
    /// What went wrong, in pixgate's own words.
    pub cause: Option<String>,
    /// The provider's message may quote the prompt, so only the inspector shows it. It is never logged or stored.
    pub provider_message: Option<String>,
    /// What was sent and answered during a recovery, in order. The list is empty if nothing was refused.
    pub steps: Vec<RecoveryStep>,
    /// Why recovery did no more.
    #[serde(skip)]
    pub stop_reason: Option<StopReason>,
    /// The findings that this request led to.
    pub learned: Vec<LearnedFinding>,
    /// The size of the body as it arrived, or 0 if it was streamed through.
    pub bytes: usize,
    /// The time from the last byte of the client's body to the first attempt to send it.
    #[serde(rename = "added_ms", serialize_with = "as_milliseconds")]
    pub added: Duration,
    /// Only a request with attachments has a report.
    #[serde(skip)]
    pub report: Option<Arc<Report>>,
}

/// What pixgate found in the body, or why it did not look.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    /// The route carries no attachments, or the body has not arrived yet.
    #[default]
    NotRead,
    /// The body has arrived, and its scan has not ended.
    Unscanned,
    NoAttachments,
    Attachments,
    /// The request has the header `x-pixgate: off`.
    TurnedOff,
    /// The config has `enabled: false` for the upstream or the model.
    Disabled,
    Signed,
    Unreadable,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(into = "&str")]
pub enum RequestOutcome {
    #[default]
    Waiting,
    Answered,
    /// The provider sent an error, with whatever status.
    Refused,
    /// The model began to answer, and then an error came or the connection broke.
    BrokeOff,
    /// The response had neither output nor an error.
    NoAnswer,
    /// pixgate sent an error of its own, as it does for an upstream that it cannot reach.
    ProxyError,
    ClientLeft,
}

#[derive(Clone, Serialize)]
pub struct RecoveryStep {
    pub action: String,
    pub result: String,
    pub provider_message: Option<String>,
}

#[derive(Clone, Serialize)]
pub struct LearnedFinding {
    /// The inspector names the lesson by this when the user asks to forget it.
    pub id: String,
    pub known: String,
    /// To whom it applies.
    pub owner: String,
    pub evidence: String,
}

/// A handle on an open record. If every clone is dropped before [`Self::finish`], the client has left.
#[derive(Clone)]
pub struct OpenRecord(Arc<Open>);

struct Open {
    admin: Arc<Admin>,
    record: Arc<Mutex<RequestRecord>>,
    /// The client's credentials, which are masked in whatever the provider says.
    secrets: Vec<http::HeaderValue>,
}

impl OpenRecord {
    pub fn start(admin: &Arc<Admin>, upstream: Option<&Arc<Upstream>>, secrets: Vec<http::HeaderValue>) -> Self {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let record =
            lock(&admin.recent).open(RequestRecord { time, upstream: upstream.cloned(), ..RequestRecord::default() });
        Self(Arc::new(Open { admin: admin.clone(), record, secrets }))
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut RequestRecord) -> T) -> T {
        change(&mut lock(&self.0.record))
    }

    /// Adds a step of a recovery: what pixgate sent, and what the provider replied.
    pub fn add_step(&self, action: String, reply: &Reply) {
        let step = RecoveryStep { action, result: reply.to_string(), provider_message: self.provider_message(reply) };
        self.update(|record| record.steps.push(step));
    }

    /// Completes the record with the reply that the client gets.
    pub fn finish(&self, reply: &Reply) {
        let message = self.provider_message(reply);
        self.update(|record| record.provider_message = message);
        match reply {
            Reply::Answered => self.0.complete(RequestOutcome::Answered, None),
            Reply::Refused(refusal) => self.0.complete(RequestOutcome::Refused, Some(refusal.summary())),
            Reply::Unclear | Reply::WebPage => {
                let cause = match self.update(|record| record.status) {
                    _ if *reply == Reply::WebPage => "the upstream sent a web page, perhaps for a login, and no answer",
                    Some(300..400) => "the upstream sent a redirect, and no answer",
                    _ => "the response ended before any output",
                };
                self.0.complete(RequestOutcome::NoAnswer, Some(cause.to_owned()));
            }
        }
    }

    /// Completes the record with an error of pixgate's own.
    pub fn finish_with_error(&self, status: u16, message: String, was_sent: bool) {
        self.update(|record| (record.status, record.is_unsent) = (Some(status), !was_sent));
        self.0.complete(RequestOutcome::ProxyError, Some(message));
    }

    pub fn on_break(&self) -> impl FnOnce(Break) + use<> {
        let open_record = self.clone();
        move |cause| open_record.break_off(cause)
    }

    /// Corrects the record of a request whose answer had begun. Any other record stays as it is.
    pub fn break_off(&self, cause: Break) {
        let (cause, message) = match cause {
            Break::Connection => ("the connection to the upstream broke".to_owned(), None),
            Break::Error(refusal) => (refusal.summary(), self.provider_message(&Reply::Refused(refusal))),
        };
        let mut record = lock(&self.0.record);
        if record.outcome != RequestOutcome::Answered {
            return;
        }
        record.outcome = RequestOutcome::BrokeOff;
        record.cause = Some(format!("the answer broke off: {cause}"));
        record.provider_message = message;
        let corrected = record.clone();
        drop(record);
        self.0.admin.add_break(corrected);
    }

    /// The observer does not keep the record open, since a description goes on after its client has left.
    pub fn observer(&self) -> Observer {
        let (admin, record) = (self.0.admin.clone(), self.0.record.clone());
        Observer::new(move |activity| match activity {
            Activity::Entered(stage) => lock(&record).stage = Some(stage),
            Activity::Called(call) => {
                let mut record = lock(&record);
                record.own_calls.count(call);
                let counted = record.clone();
                drop(record);
                admin.add_call(&counted, call);
            }
        })
    }

    fn provider_message(&self, reply: &Reply) -> Option<String> {
        let Reply::Refused(refusal) = reply else { return None };
        // `authorization` has a scheme before its key, and `cookie` has a name before each value.
        let values = self.0.secrets.iter().filter_map(|value| str::from_utf8(value.as_bytes()).ok());
        let keys = values.flat_map(|value| value.split([' ', ';', ',', '=', '"']));
        // Masking a placeholder would garble the message.
        refusal.message(keys.filter(|key| key.len() >= MIN_KEY_BYTES))
    }
}

impl Open {
    /// Only the first call counts.
    fn complete(&self, outcome: RequestOutcome, cause: Option<String>) {
        let mut record = lock(&self.record);
        if record.outcome != RequestOutcome::Waiting {
            return;
        }
        record.outcome = outcome;
        record.cause = match (cause, record.stop_reason) {
            (Some(cause), Some(reason)) if outcome == RequestOutcome::Refused => Some(format!("{cause}; {reason}")),
            (cause, _) => cause,
        };
        // A change that was made after a refusal has healed it only if the model then answered.
        if outcome != RequestOutcome::Answered
            && let Some(report) = &mut record.report
        {
            Arc::make_mut(report).recovered.clear();
        }
        let completed = record.clone();
        drop(record);
        self.admin.add(completed);
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if lock(&self.record).outcome == RequestOutcome::Waiting {
            self.complete(RequestOutcome::ClientLeft, Some("the client left before the model answered".to_owned()));
        }
    }
}

impl RequestRecord {
    /// The upstream's name, which is empty if the request was not routed.
    pub fn upstream_name(&self) -> &str {
        self.upstream.as_ref().map_or("", |upstream| &upstream.name)
    }

    /// It is `None` once the request has an outcome.
    pub fn current_stage(&self) -> Option<Stage> {
        let before_first = match self.content {
            Content::NotRead if self.calls_model => Stage::Receiving,
            Content::Unscanned => Stage::Preparing,
            _ => Stage::Sending,
        };
        (self.outcome == RequestOutcome::Waiting).then(|| self.stage.unwrap_or(before_first))
    }

    /// The report, if the model answered. A request that failed has saved nothing.
    pub fn answered_report(&self) -> Option<&Report> {
        self.report.as_deref().filter(|_| matches!(self.outcome, RequestOutcome::Answered | RequestOutcome::BrokeOff))
    }

    /// Whether a model was asked and gave no whole answer. A client that leaves may only have been interrupted by its user.
    pub fn has_failed(&self) -> bool {
        self.calls_model
            && !matches!(self.outcome, RequestOutcome::Waiting | RequestOutcome::Answered | RequestOutcome::ClientLeft)
    }

    /// The status for views that need a number. 499 is what nginx logs for a client that left.
    pub fn status_or_499(&self) -> u16 {
        self.status.unwrap_or(499)
    }
}

impl From<RequestOutcome> for &str {
    fn from(outcome: RequestOutcome) -> Self {
        match outcome {
            RequestOutcome::Waiting => "waiting",
            RequestOutcome::Answered => "answered",
            RequestOutcome::Refused => "refused",
            RequestOutcome::BrokeOff => "broke_off",
            RequestOutcome::NoAnswer => "no_answer",
            RequestOutcome::ProxyError => "proxy_error",
            RequestOutcome::ClientLeft => "client_left",
        }
    }
}

fn as_milliseconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(milliseconds(*duration))
}
