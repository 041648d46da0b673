//! The rules for a reply to the client's request: what an answer confirms, and which refusals are worked on.

use std::mem;

use super::{MAX_RETRIES, Phase, Recovery, Route, Situation, Step, Streak, give_up};
use crate::domain::recovery::{
    Class, ClientGets, Hint, LessonChanges, Refusal, Reply, StopReason,
    fix::{self, BRIEFLY, Fix, Keep},
};

/// A body of this length may have outgrown a limit by its text alone, though its attachments are the same as before.
const LARGE_BODY_BYTES: usize = 256 << 10;

impl Recovery {
    /// `stopped` is why the work of this try has stopped, if it has.
    pub(super) fn on_reply(
        &mut self,
        reply: Reply,
        stopped: Option<StopReason>,
        is_late: bool,
        at: &mut Situation<'_>,
    ) -> Step {
        // A WebSocket message that only continues the history is sent without a step that asks for it.
        self.this_try.sends = self.this_try.sends.max(1);
        match reply {
            Reply::Answered => self.on_answer(at),
            Reply::Unclear | Reply::WebPage => Step::GiveUp(StopReason::Unrelated, ClientGets::LastReply),
            Reply::Refused(refusal) => self.on_refusal(refusal, stopped, is_late, at),
        }
    }

    fn on_answer(&mut self, at: &mut Situation<'_>) -> Step {
        self.share(true, at);
        let applied: Vec<_> = self.own_findings().collect();
        let mut changes = LessonChanges { learned: Vec::new(), disproved: at.knowledge.disproved(at.sent, &applied) };
        let evidence = mem::take(&mut self.evidence);
        let is_conclusive = evidence.results.are_conclusive();
        if !is_conclusive && self.fixes.iter().any(Fix::is_proven) {
            // If the refusal comes back when the fixes lapse, that try has the probes to make sure.
            self.evidence = evidence.with_only_results();
        }
        for fix in mem::take(&mut self.fixes) {
            let lasts = match &fix.keep {
                Keep::AsLesson { evidence } if is_conclusive || !fix.is_proven() => {
                    changes.learned.extend(at.knowledge.learn(&fix.findings, fix.refusal, evidence));
                    continue;
                }
                Keep::AsLesson { .. } => BRIEFLY,
                Keep::InConversation(lasts) => *lasts,
            };
            self.carried.extend(fix.findings.into_iter().map(|finding| (finding, at.now + lasts)));
        }
        self.carried.retain(|(_, until)| at.now < *until);
        self.streak = None;
        at.memory.record_answer(at.sent, at.now);
        Step::Finish(if self.this_try.route == Route::CountsTokens { LessonChanges::default() } else { changes })
    }

    fn on_refusal(
        &mut self,
        refusal: Refusal,
        stopped: Option<StopReason>,
        is_late: bool,
        at: &mut Situation<'_>,
    ) -> Step {
        let withdrawn = self.fixes.pop_if(|fix| !fix.is_proven() && fix.refusal == refusal.fingerprint);
        if refusal.class == Class::Unrelated && withdrawn.is_none() && refusal.expansions_to_blame(at.sent).is_empty() {
            return self.pass_on(&refusal, StopReason::Unrelated);
        }
        if !(at.sent.attachments.is_empty() && at.sent.expanded.is_empty()) {
            let sources = at.sent.attachments.iter().map(|attachment| attachment.source);
            self.attachments = sources.chain(at.sent.expanded.iter().map(|(id, _)| *id)).collect();
        }
        self.extend_streak(&refusal, is_late);
        if withdrawn.is_none() {
            if let Some(reason) = self.reason_to_pass_on(&refusal, at) {
                return self.pass_on(&refusal, reason);
            }
            self.mark_refused(at);
        }

        match stopped {
            Some(reason) => self.defer(refusal, reason),
            None if is_late || self.this_try.sends > MAX_RETRIES => self.defer(refusal, StopReason::Deferred),
            None if withdrawn.is_some() => self.enter(Phase::Withdrawing(refusal), Step::Rewrite),
            None => self.locate(refusal, at),
        }
    }

    /// The fixes so far stay for the next try only if the refusal says nothing against them.
    fn pass_on(&mut self, refusal: &Refusal, reason: StopReason) -> Step {
        let is_first = matches!(reason, StopReason::FirstFailure | StopReason::FirstOnPolicy);
        if is_first || matches!(refusal.status, 401 | 402 | 429) {
            give_up(refusal, reason)
        } else {
            self.abandon(refusal, reason)
        }
    }

    fn extend_streak(&mut self, refusal: &Refusal, was_late: bool) {
        // Failures count as one kind, since an overloaded server varies between a 500, a 502 and a hang-up.
        let continues = |streak: &Streak| {
            streak.fingerprint == refusal.fingerprint || [streak.class, refusal.class] == [Class::Failed; 2]
        };
        let length = self.streak.filter(continues).map_or(1, |streak| streak.length + 1);
        self.streak = Some(Streak { class: refusal.class, fingerprint: refusal.fingerprint, length, was_late });
    }

    /// How often the last refusal has come in a row.
    pub(super) fn in_a_row(&self) -> usize {
        self.streak.map_or(0, |streak| streak.length)
    }

    fn reason_to_pass_on(&self, refusal: &Refusal, at: &Situation<'_>) -> Option<StopReason> {
        let is_unfixable = at.memory.is_unfixable(refusal, at.sent, at.now);
        let has_due_lesson = !at.knowledge.own_guesses(refusal, at.sent).is_empty();
        // With a fix in place, a probe with plain string content has been accepted, so lists are suspect.
        let suggests_lists = has_due_lesson || !self.fixes.is_empty() || refusal.hints.contains(&Hint::NoLists);
        match refusal.class {
            // These are pixgate's own doing, and their fixes cost no probe.
            Class::BoundThinking | Class::Unrelated => return None,
            Class::Invalid if suggests_lists && at.sent.has_only_text_parts() && !is_unfixable => return None,
            Class::Invalid if at.sent.has_illegal_messages && !is_unfixable => return None,
            _ if at.sent.attachments.is_empty() => return Some(StopReason::NoAttachments),
            _ if is_unfixable => return Some(StopReason::AlreadyInvestigated),
            Class::Invalid | Class::Failed if has_due_lesson => return None,
            Class::ContentPolicy if self.in_a_row() == 1 => return Some(StopReason::FirstOnPolicy),
            Class::Failed if self.in_a_row() == 1 => return Some(StopReason::FirstFailure),
            _ => {}
        }
        if refusal.status == 413
            || fix::stated_limit(refusal, at).is_some()
            || !at.memory.has_just_accepted(at.sent, at.now)
        {
            return None;
        }
        // These attachments have just been accepted. Only a refusal that persists, and could still be theirs, is probed.
        let persists = self.in_a_row() > if refusal.class == Class::Invalid { 1 } else { 2 };
        let could_be_theirs = refusal.mentions_attachment || at.sent.bytes >= LARGE_BODY_BYTES;
        if persists && could_be_theirs { None } else { Some(StopReason::JustAccepted) }
    }
}
