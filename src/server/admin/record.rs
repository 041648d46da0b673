//! What is known of one request. The record is opened when the request starts and completed once, when its outcome is
//! known. The log, the metrics, the inspector and the statistics are all made from the completed record.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use serde::{Serialize, Serializer};

use super::{Admin, milliseconds};
use crate::{
    domain::{
        provider::Upstream,
        recovery::{Reply, StopReason},
        report::Report,
        withheld::Withheld,
    },
    util::sync::lock,
};

/// A shorter key is a placeholder, such as `ollama`, and masking it would garble the provider's message.
const MIN_SECRET_BYTES: usize = 8;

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
    pub calls_model: bool,
    pub content: Content,
    /// The agent whose words show that it has kept an attachment back.
    #[serde(skip)]
    pub withheld: Option<&'static Withheld>,
    /// The status that the client got, if it has got one.
    pub status: Option<u16>,
    pub outcome: RequestOutcome,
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
    /// The response ended before any output or error.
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
    pub evidence: String,
}

/// A handle on an open record. If every clone is dropped before [`Self::finish`], the client has left.
#[derive(Clone)]
pub struct Recording(Arc<Open>);

struct Open {
    admin: Arc<Admin>,
    record: Arc<Mutex<RequestRecord>>,
    /// The client's credentials, which are masked in whatever the provider says.
    secrets: Vec<http::HeaderValue>,
}

impl Recording {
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
            Reply::Unclear => {
                self.0.complete(RequestOutcome::NoAnswer, Some("the response ended before any output".to_owned()))
            }
        }
    }

    /// Completes the record with an error of pixgate's own.
    pub fn finish_with_error(&self, status: u16, message: String) {
        self.update(|record| record.status = Some(status));
        self.0.complete(RequestOutcome::ProxyError, Some(message));
    }

    fn provider_message(&self, reply: &Reply) -> Option<String> {
        let Reply::Refused(refusal) = reply else { return None };
        // `authorization` has a scheme before its key, and `cookie` has a name before each value.
        let values = self.0.secrets.iter().filter_map(|value| str::from_utf8(value.as_bytes()).ok());
        let keys = values.flat_map(|value| value.split([' ', ';', ',', '=', '"']));
        refusal.message(keys.filter(|key| key.len() >= MIN_SECRET_BYTES))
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

    /// The report, if the model answered. A request that failed has saved nothing.
    pub fn answered_report(&self) -> Option<&Report> {
        if self.outcome == RequestOutcome::Answered { self.report.as_deref() } else { None }
    }

    /// Whether a model was asked and did not answer. A client that leaves may only have been interrupted by its user.
    pub fn has_failed(&self) -> bool {
        self.calls_model
            && matches!(self.outcome, RequestOutcome::Refused | RequestOutcome::NoAnswer | RequestOutcome::ProxyError)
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
            RequestOutcome::NoAnswer => "no_answer",
            RequestOutcome::ProxyError => "proxy_error",
            RequestOutcome::ClientLeft => "client_left",
        }
    }
}

fn as_milliseconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(milliseconds(*duration))
}
