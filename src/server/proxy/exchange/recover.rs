//! Does the I/O that a [`Recovery`] asks for, and records each step. It decides nothing.

use std::{
    mem,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use http::{HeaderValue, Method, Request, header};
use tokio::{sync::Notify, time::timeout};
use tracing::{debug, info};

use super::{Call, Exchange};
use crate::{
    domain::{
        activity::{CallKind, Payer, Stage},
        provider::{Finding, Lesson, ModelKey, Scope},
        recovery::{
            Event, Knowledge, LessonChanges, MemoryKey, Probe, Recovery, RecoveryMemory, Refusal, Reply, Route, Sent,
            Situation, Step, StopReason, StoredLesson,
        },
        report::Report,
    },
    pipeline::{self, RequestContext, Rewritten, ScannedRequest},
    server::{
        admin::LearnedFinding,
        proxy::{Outbound, headers},
    },
    services::{
        http::Body,
        memory_limit::MemoryError,
        models::{AskError, ReadUntil, ask, lesson_id},
    },
    util::sync::lock,
};

/// A provider refuses within seconds. A probe that takes longer than this shows nothing.
const PROBE_TIMEOUT: Duration = Duration::from_secs(60);

/// What all exchanges share.
#[derive(Default)]
pub struct Recoveries {
    memory: Mutex<RecoveryMemory>,
    /// It is notified at each step of a request that others may be waiting for.
    news: Notify,
}

/// When it is dropped, which includes a client that leaves, the recovery is kept for the conversation's next request.
pub(super) struct Recovering {
    recovery: Recovery,
    key: MemoryKey,
    knowledge: Knowledge,
    shared: Arc<Recoveries>,
}

impl Exchange {
    /// Rewrites `request`. If its conversation has a refusal that came too late for a retry, that is worked on first.
    pub(super) async fn first_rewrite<'a>(
        &mut self,
        call: &Call<'_>,
        request: &'a ScannedRequest<'a>,
    ) -> Result<Rewritten<'a>, MemoryError> {
        let key = MemoryKey { scope: request.scope(), counts_tokens: call.endpoint.counts_tokens };
        let route = match (key.counts_tokens, request.context.settings.recovery.probes) {
            (true, _) => Route::CountsTokens,
            (false, true) => Route::WithProbes,
            (false, false) => Route::WithoutProbes,
        };
        let knowledge = self.proxy.services.lessons.about(key.scope.clone()).await;
        let shared = self.proxy.recoveries.clone();
        let mut recovery = lock(&shared.memory).take(&key, request.attachment_ids(), Instant::now());
        recovery.start_try(route, Instant::now());
        if let Some(refusal) = recovery.deferred() {
            self.add_step("The client's previous try".to_owned(), &Reply::Refused(refusal.clone()));
        }
        self.recovering = Some(Box::new(Recovering { recovery, key, knowledge, shared }));

        let mut rewritten = pipeline::rewrite(&self.proxy.services, request, &self.lesson()).await?;
        self.take_steps(Event::Rewritten, call, request, &mut rewritten).await?;
        Ok(rewritten)
    }

    /// For a WebSocket message that has no attachments itself, but continues a history on the server that has `sent`.
    /// Those can still be refused, as they are after a change of model.
    pub fn continue_history(&mut self, call: &Call<'_>, sent: Arc<Sent>) {
        let model = ModelKey::new(&call.outbound.upstream, call.endpoint.model.as_deref().unwrap_or_default());
        let scope = Scope { model, key: call.credentials().key_id(), dialect: call.endpoint.dialect };
        // The history was written under other lessons than today's, so its reply tests none of them.
        let knowledge = Knowledge::new(scope.clone(), Vec::new(), 0);
        let (key, shared) = (MemoryKey { scope, counts_tokens: false }, self.proxy.recoveries.clone());
        self.recovering = Some(Box::new(Recovering { recovery: Recovery::default(), key, knowledge, shared }));
        self.sent = Some(sent);
    }

    /// Works on a reply of which nothing has reached the client. Returns the step that ends this work.
    pub(super) async fn judge<'a>(
        &mut self,
        call: &Call<'_>,
        request: &'a ScannedRequest<'a>,
        rewritten: &mut Rewritten<'a>,
        reply: &mut Reply,
    ) -> Result<Step, MemoryError> {
        if let Reply::Refused(refusal) = reply {
            refusal.relate_to(&rewritten.sent, &request.model, Some(request.json.root()));
        }
        self.add_request_step(reply);
        self.take_steps(Event::Replied(reply.clone()), call, request, rewritten).await
    }

    /// Returns whether recovery goes on with the client's next try.
    pub(super) fn judge_late(&mut self, reply: &mut Reply) -> bool {
        let (Some(sent), Some(recovering)) = (self.sent.take(), &self.recovering) else { return false };
        if let Reply::Refused(refusal) = reply {
            refusal.relate_to(&sent, &recovering.key.scope.model.model, None);
        }
        self.add_request_step(reply);
        match self.next(Event::RepliedLate(reply.clone()), &sent) {
            Step::Finish(changes) if changes != LessonChanges::default() => _ = tokio::spawn(self.save(changes)),
            Step::GiveUp(StopReason::Deferred, _) => return true,
            _ => {}
        }
        false
    }

    /// Carries out steps until the request is to be sent or the client has its reply, and returns the last one.
    async fn take_steps<'a>(
        &mut self,
        mut event: Event,
        call: &Call<'_>,
        request: &'a ScannedRequest<'a>,
        rewritten: &mut Rewritten<'a>,
    ) -> Result<Step, MemoryError> {
        let shared = self.proxy.recoveries.clone();
        loop {
            let news = shared.news.notified();
            event = match self.next(event, &rewritten.sent) {
                Step::Rewrite => {
                    *rewritten = Box::pin(pipeline::rewrite(&self.proxy.services, request, &self.lesson())).await?;
                    Event::Rewritten
                }
                Step::Locate(paths) => Event::Located(rewritten.attachments_at(&paths)),
                Step::Wait(limit) => {
                    request.context.observer.enter(Stage::Probing);
                    let _ = timeout(limit, news).await;
                    Event::Waited
                }
                Step::Probe(probe) => Event::Probed(Box::pin(self.probe(&probe, call, request, rewritten)).await),
                Step::Finish(changes) => {
                    self.save(changes).await;
                    return Ok(Step::Finish(LessonChanges::default()));
                }
                step @ (Step::Send | Step::GiveUp(..)) => return Ok(step),
            };
        }
    }

    fn next(&mut self, event: Event, sent: &Sent) -> Step {
        let Some(Recovering { recovery, key, knowledge, shared }) = self.recovering.as_deref_mut() else {
            return Step::Send;
        };
        let was_leading = recovery.is_leading();
        let mut memory = lock(&shared.memory);
        let step =
            recovery.next(event, &mut Situation { sent, knowledge, memory: memory.model(key), now: Instant::now() });
        if was_leading {
            shared.news.notify_waiters();
        }
        if let Step::GiveUp(reason, _) = step {
            self.open_record.update(|record| {
                record.stop_reason = Some(reason);
                debug!("#{} is not retried: {reason}", record.id);
            });
        }
        step
    }

    pub(super) fn lesson(&self) -> Lesson {
        self.recovering.as_ref().map(|own| own.recovery.lesson(&own.knowledge)).unwrap_or_default()
    }

    async fn probe(
        &self,
        probe: &Probe,
        call: &Call<'_>,
        request: &ScannedRequest<'_>,
        rewritten: &Rewritten<'_>,
    ) -> Reply {
        let RequestContext { observer, credentials, .. } = &request.context;
        observer.enter(Stage::Probing);
        let Some(sending) = probe_request(call.outbound, rewritten, probe).await else { return Reply::Unclear };
        let mut reply = match ask(&call.outbound.client, sending, ReadUntil::FirstOutput, PROBE_TIMEOUT).await {
            Ok((reply, _)) => reply,
            Err(AskError::NoResponse(error)) if !error.unsent => Reply::Refused(Refusal::hang_up()),
            Err(_) => Reply::Unclear,
        };
        let payer = if reply == Reply::Answered { credentials.payer(Some(credentials)) } else { Payer::Nobody };
        observer.count(CallKind::Probe, payer);
        if let Reply::Refused(refusal) = &mut reply {
            refusal.relate_to(&rewritten.sent, &request.model, None);
        }
        self.add_step(format!("Probe with {probe}"), &reply);
        reply
    }

    /// The changes apply in this process at once. They are stored when the result is awaited.
    fn save(&self, changes: LessonChanges) -> impl Future<Output = ()> + use<> {
        for lesson @ StoredLesson { model, finding, owner, evidence, .. } in &changes.learned {
            info!("learned of {model}: {finding}, for {owner} ({evidence}); `pixgate models forget` undoes it");
            let id = lesson_id(lesson).to_string();
            let learned =
                LearnedFinding { id, known: finding.to_string(), owner: owner.to_string(), evidence: evidence.clone() };
            self.open_record.update(|record| record.learned.push(learned));
        }
        for StoredLesson { model, finding, owner, .. } in &changes.disproved {
            info!("{model} has answered without this lesson, so it ends: {finding}, for {owner}");
        }
        let saving = self.proxy.services.lessons.apply(changes);
        // The store logs its own failures.
        async { _ = saving.await }
    }

    fn pending_fixes(&self) -> impl Iterator<Item = &Finding> {
        self.recovering.iter().flat_map(|own| own.recovery.pending_fixes())
    }

    /// Records the request as it is about to be sent, with the refusals that were answered on the way to that.
    pub(super) fn record_report(&self, rewritten: &Rewritten<'_>) -> Arc<Report> {
        let recovered = self.pending_fixes().map(Finding::cause).collect();
        let report = Arc::new(Report { recovered, ..rewritten.report.clone() });
        self.open_record.update(|record| {
            record.report = Some(report.clone());
            record.stage = Some(Stage::Sending);
        });
        report
    }

    /// A request that is answered as it first went out has no steps.
    fn add_request_step(&self, reply: &Reply) {
        let changes: Vec<_> = self.pending_fixes().map(ToString::to_string).collect();
        if !changes.is_empty() {
            self.add_step(format!("The request, changed for: {}", changes.join("; ")), reply);
        } else if matches!(reply, Reply::Refused(_)) || self.open_record.update(|record| !record.steps.is_empty()) {
            self.add_step("The request".to_owned(), reply);
        }
    }

    fn add_step(&self, action: String, reply: &Reply) {
        debug!("#{} {action}: {reply}", self.open_record.update(|record| record.id));
        self.open_record.add_step(action, reply);
    }
}

/// A probe has the client's headers, since some backends demand particular ones.
async fn probe_request(outbound: &Outbound, rewritten: &Rewritten<'_>, probe: &Probe) -> Option<Request<Body>> {
    let mut request = outbound.with_body(rewritten.probe_body(probe).await?);
    // It is an ordinary POST, even if the refused request was a WebSocket message or a compaction.
    *request.method_mut() = Method::POST;
    *request.uri_mut() = request.uri().to_string().replacen("/responses/compact", "/responses", 1).parse().ok()?;
    headers::remove_conversation_headers(request.headers_mut());
    request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Some(request)
}

impl Drop for Recovering {
    fn drop(&mut self) {
        let was_leading = self.recovery.is_leading();
        lock(&self.shared.memory).put(&self.key, mem::take(&mut self.recovery), Instant::now());
        if was_leading {
            self.shared.news.notify_waiters();
        }
    }
}
