//! The state machine. It is handed each [`Event`] of one conversation, and answers with the next [`Step`].
//!
//! [`Recovery::next`] has every transition. `replies` has the rules for a reply to the request, and `investigate` those
//! for finding a fix.

mod investigate;
mod replies;
#[cfg(test)]
mod tests;

use std::{
    mem,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use self::investigate::Evidence;
use super::{
    Class, ClientGets, Knowledge, LessonChanges, ModelMemory, Probe, Refusal, Reply, Sent, StopReason,
    fix::Fix,
    memory::{Investigation, RECENT},
    probe::Experiment,
    refusal::Fingerprint,
    sent::SentVersion,
};
use crate::domain::{
    digest::Digest,
    provider::{Finding, Lesson},
};

/// The most probes and retries for one request of the client.
pub(super) const MAX_PROBES: u8 = 12;
pub(super) const MAX_RETRIES: u8 = 3;

/// The config's `recovery` section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecoverySettings {
    pub probes: bool,
}

/// What a request's route allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Route {
    WithProbes,
    #[default]
    WithoutProbes,
    /// No model runs, so no probe is sent, and an answer proves nothing.
    CountsTokens,
}

/// What each step is decided from.
pub struct Situation<'a> {
    /// The request as it was last rewritten.
    pub sent: &'a Sent,
    pub knowledge: &'a Knowledge,
    pub memory: &'a mut ModelMemory,
    pub now: Instant,
}

#[derive(Debug)]
pub enum Event {
    /// The request has been rewritten with [`Recovery::lesson`]. Each try of the client begins with this.
    Rewritten,
    /// The paths lead to these attachments.
    Located(Vec<Digest>),
    Waited,
    Probed(Reply),
    /// The request got this reply, and nothing of it has reached the client.
    Replied(Reply),
    /// The request got this reply, which is already on its way to the client, so it cannot be sent again.
    RepliedLate(Reply),
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// The lesson has changed, so the request is to be rewritten.
    Rewrite,
    /// These paths of an error are to be followed in the request.
    Locate(Vec<String>),
    /// Another request is investigating the same refusal. This one waits for its news, at most this long.
    Wait(Duration),
    Probe(Probe),
    /// The request is to be sent, or sent again, as it was last rewritten.
    Send,
    GiveUp(StopReason, ClientGets),
    /// The model has answered.
    Finish(LessonChanges),
}

/// What a recovery is waiting for.
#[derive(Debug, Default)]
enum Phase {
    /// No refusal is open, so the request is sent as soon as it is rewritten.
    #[default]
    Idle,
    /// The request is out, with any fixes so far.
    Trying,
    /// The request is out, but the work of this try has stopped for this reason.
    TryingLast(StopReason),
    Locating(Refusal),
    Waiting(Refusal),
    Probing(Refusal, Experiment),
    /// The request is being rewritten with a new fix. Before, it was this version.
    Fixing(Refusal, SentVersion),
    /// The request is being rewritten without a fix that did not help.
    Withdrawing(Refusal),
    /// Nothing helps, so the request is being rewritten without any fix, to go out once as it is.
    Restoring(StopReason),
    /// The work on the refusal goes on with the client's next try.
    Deferred(Refusal),
}

/// The efforts to get one conversation through. It lasts over the client's tries, until the model answers.
#[derive(Debug, Default)]
pub struct Recovery {
    phase: Phase,
    /// The client's attachments that were in the last refused request.
    attachments: Vec<Digest>,
    /// The fixes that no answer has confirmed yet, oldest first.
    fixes: Vec<Fix>,
    /// Fixes that worked but are not stored, each with the time until which it holds for this conversation.
    carried: Vec<(Finding, Instant)>,
    streak: Option<Streak>,
    evidence: Evidence,
    this_try: ClientTry,
}

/// The last refusal, and how often it has come in a row.
#[derive(Clone, Copy, Debug)]
struct Streak {
    class: Class,
    fingerprint: Fingerprint,
    length: usize,
    /// It came too late for a retry, so the next one probably will too.
    was_late: bool,
}

/// What one request of the client may do, and has done.
#[derive(Debug, Default)]
struct ClientTry {
    route: Route,
    probes: u8,
    sends: u8,
    /// When it first probed, or waited for another request's probes.
    probing_since: Option<Instant>,
    has_waited: bool,
    /// The refusal that it is investigating on behalf of all requests of its scope.
    leads: Option<Fingerprint>,
}

impl Recovery {
    /// Begins a request of the client. The caller then rewrites it with [`Self::lesson`], and reports that.
    pub fn start_try(&mut self, route: Route, now: Instant) {
        self.carried.retain(|(_, until)| now < *until);
        if self.evidence.since.is_some_and(|since| now - since > RECENT) {
            self.evidence = Evidence::default();
            self.fixes.clear();
        }
        self.this_try = ClientTry { route, ..ClientTry::default() };
    }

    /// The stored lessons that apply, with this conversation's fixes.
    pub fn lesson(&self, knowledge: &Knowledge) -> Lesson {
        knowledge.in_force().chain(self.own_findings()).collect()
    }

    pub fn next(&mut self, event: Event, at: &mut Situation<'_>) -> Step {
        let step = match (mem::take(&mut self.phase), event) {
            (Phase::Deferred(refusal), Event::Rewritten) => {
                // No fix was applied after the refusal, so this version counts as refused too, even if it has grown.
                self.mark_refused(at);
                self.locate(refusal, at)
            }
            (Phase::Locating(refusal), Event::Located(named)) => self.advance(refusal.naming(named), at),
            (Phase::Waiting(refusal), Event::Waited) => self.on_wait(refusal, at),
            (Phase::Probing(refusal, experiment), Event::Probed(reply)) => {
                self.on_probe(refusal, experiment, reply, at)
            }
            (Phase::Fixing(refusal, before), Event::Rewritten) => self.on_fix(refusal, before, at),
            (Phase::Withdrawing(refusal), Event::Rewritten) => self.locate(refusal, at),
            (Phase::Restoring(reason), Event::Rewritten) => self.send(Phase::TryingLast(reason)),
            (phase, Event::Replied(reply)) => self.on_reply(reply, phase.stop_reason(), false, at),
            (phase, Event::RepliedLate(reply)) => self.on_reply(reply, phase.stop_reason(), true, at),
            _ => self.send(Phase::Trying),
        };
        match step {
            // Others go on at once, since the model's answer can take minutes. They wait again only if a fix fails them too.
            Step::Send => self.share(self.phase.stop_reason().is_some() || !self.fixes.iter().any(Fix::is_proven), at),
            Step::GiveUp(..) => self.share(true, at),
            _ => {}
        }
        step
    }

    /// The first finding of each fix that no answer has confirmed yet.
    pub fn pending_fixes(&self) -> impl Iterator<Item = &Finding> {
        self.fixes.iter().filter_map(|fix| fix.findings.first())
    }

    /// The refusal that the client's previous try has left open.
    pub fn deferred(&self) -> Option<&Refusal> {
        if let Phase::Deferred(refusal) = &self.phase { Some(refusal) } else { None }
    }

    /// Whether other requests may be waiting for this one's probes.
    pub fn is_leading(&self) -> bool {
        self.this_try.leads.is_some()
    }

    /// If the client has left in the middle of the work, its next request is sent first, and the evidence is kept.
    pub(super) fn end_try(&mut self, memory: &mut ModelMemory) {
        if let Some(refusal) = self.this_try.leads.take() {
            memory.set_investigation(refusal, None);
        }
        if self.deferred().is_none() {
            self.phase = Phase::Idle;
        }
    }

    pub(super) fn attachments(&self) -> &[Digest] {
        &self.attachments
    }

    /// Whether a new recovery would act just like this one.
    pub(super) fn is_idle(&self) -> bool {
        self.attachments.is_empty() || (self.streak.is_none() && self.fixes.is_empty() && self.carried.is_empty())
    }

    /// If this request leads an investigation, tells the others what its probes have shown.
    fn share(&mut self, has_ended: bool, at: &mut Situation<'_>) {
        let Some(refusal) = self.this_try.leads else { return };
        let findings = self.fixes.iter().filter(|fix| fix.is_proven()).flat_map(|fix| fix.findings.clone()).collect();
        at.memory.set_investigation(refusal, Some(Investigation { findings, ended_at: has_ended.then_some(at.now) }));
        self.this_try.leads.take_if(|_| has_ended);
    }

    fn own_findings(&self) -> impl Iterator<Item = &Finding> {
        self.carried.iter().map(|(finding, _)| finding).chain(self.fixes.iter().flat_map(|fix| &fix.findings))
    }

    /// The version of the request. Three fixes change no attachment, so `sent` does not show them.
    fn version(&self, at: &Situation<'_>) -> SentVersion {
        let has = |wanted: Finding| self.own_findings().any(|finding| *finding == wanted);
        at.sent.version().and([Finding::DropBoundThinking, Finding::NoContentLists, Finding::StrictMessages].map(has))
    }

    fn mark_refused(&mut self, at: &Situation<'_>) {
        self.evidence.since.get_or_insert(at.now);
        self.evidence.refused.insert(self.version(at));
    }

    fn was_refused(&self, at: &Situation<'_>) -> bool {
        self.evidence.refused.contains(&self.version(at))
    }

    fn enter(&mut self, phase: Phase, step: Step) -> Step {
        self.phase = phase;
        step
    }

    fn send(&mut self, phase: Phase) -> Step {
        self.this_try.sends += 1;
        self.enter(phase, Step::Send)
    }

    /// Ends the try, and leaves `refusal` to the next one.
    fn defer(&mut self, refusal: Refusal, reason: StopReason) -> Step {
        let step = give_up(&refusal, reason);
        self.enter(Phase::Deferred(refusal), step)
    }

    /// Withdraws every unconfirmed fix, since the request was refused with them too and may be refused for them.
    ///
    /// The results behind proven fixes are kept, so that these cost no probe if the first refusal comes back.
    fn abandon(&mut self, refusal: &Refusal, reason: StopReason) -> Step {
        let withdrawn = mem::take(&mut self.fixes);
        let evidence = mem::take(&mut self.evidence);
        if withdrawn.iter().any(Fix::is_proven) && reason != StopReason::Inconsistent {
            self.evidence = evidence.with_only_results();
        }
        match self.this_try.sends {
            0 if withdrawn.is_empty() => self.send(Phase::TryingLast(reason)),
            0 => self.enter(Phase::Restoring(reason), Step::Rewrite),
            _ => give_up(refusal, reason),
        }
    }
}

/// `refusal` is the reply to the request as it was last sent.
fn give_up(refusal: &Refusal, reason: StopReason) -> Step {
    let client_gets = match refusal.class {
        Class::Invalid | Class::BoundThinking => ClientGets::FirstReply,
        Class::Unrelated | Class::ContentPolicy | Class::Failed => ClientGets::LastReply,
    };
    Step::GiveUp(reason, client_gets)
}

impl Phase {
    fn stop_reason(&self) -> Option<StopReason> {
        if let Self::TryingLast(reason) = *self { Some(reason) } else { None }
    }
}

impl Default for RecoverySettings {
    fn default() -> Self {
        Self { probes: true }
    }
}
