//! The rules for finding a fix: first those that need no probe, and then the probes, within their budget.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use super::{MAX_PROBES, MAX_RETRIES, Phase, Recovery, Route, Situation, Step};
use crate::domain::{
    attachment::AttachmentKind,
    digest::Digest,
    provider::Finding,
    recovery::{
        Class, Refusal, Reply, SentAttachment, StopReason,
        fix::{self, Basis, Fix},
        probe::{Baseline, Experiment},
        probe_results::{ProbeResult, ProbeResults},
        search::{Conclusion, Next, Search},
        sent::SentVersion,
    },
};

/// No probe starts later than this after the first, since clients give up on a request after five minutes.
const PROBING_TIME: Duration = Duration::from_secs(120);

/// What the work on one unexplained refusal, and on those that follow it, has shown.
#[derive(Debug, Default)]
pub(super) struct Evidence {
    pub since: Option<Instant>,
    /// The versions of the request that have been refused.
    pub refused: HashSet<SentVersion>,
    pub results: ProbeResults,
    /// Every fix that has been tried, so that none is tried twice on the same basis.
    pub tried: Vec<(Vec<Finding>, Basis)>,
    pub blamed: Vec<Digest>,
    /// The provider refuses even a probe without attachments, and with a different error.
    pub probes_are_useless: bool,
}

impl Evidence {
    pub fn with_only_results(self) -> Self {
        Self { results: self.results, since: self.since, ..Self::default() }
    }

    fn is_untried(&self, fix: &Fix) -> bool {
        !self.tried.iter().any(|(findings, basis)| *findings == fix.findings && *basis == fix.basis)
    }
}

impl Recovery {
    pub(super) fn locate(&mut self, refusal: Refusal, at: &mut Situation<'_>) -> Step {
        if refusal.paths.is_empty() || !refusal.named.is_empty() {
            return self.advance(refusal, at);
        }
        let step = Step::Locate(refusal.paths.clone());
        self.enter(Phase::Locating(refusal), step)
    }

    /// Decides what to do next about the open refusal.
    pub(super) fn advance(&mut self, refusal: Refusal, at: &mut Situation<'_>) -> Step {
        let may_probe = self.this_try.route == Route::WithProbes && !self.evidence.probes_are_useless;
        let can_search =
            may_probe && matches!(refusal.class, Class::Invalid | Class::Failed) && !at.sent.attachments.is_empty();
        if !self.was_refused(at) {
            // A retry is the cheapest test of a fix. Where it is the last chance, probes look for further causes first.
            let is_last_chance = self.expects_late_reply() || self.this_try.sends == MAX_RETRIES;
            let looks_further = is_last_chance && can_search && self.fixes.last().is_some_and(Fix::is_proven);
            return if looks_further { self.search(refusal, at) } else { self.send(Phase::Trying) };
        }

        let untested = fix::untested(&refusal, may_probe, self.this_try.sends > 0, at);
        if let Some(fix) = untested.into_iter().find(|fix| self.evidence.is_untried(fix) && !self.has_all(fix)) {
            return self.apply(fix, refusal, at);
        }
        if !can_search {
            return self.close(refusal, StopReason::NothingHelps, at);
        }
        let known_good = Experiment::KnownGood(Baseline::Small);
        let text_only = fix::borrowed_text_only(&refusal, at).filter(|fix| self.evidence.is_untried(fix));
        match (text_only, self.evidence.results.outcome(&known_good)) {
            (Some(_), None) if self.probes_left(at) > 0 => self.probe(known_good, refusal, at),
            (Some(fix), Some(ProbeResult::Invalid | ProbeResult::Failed)) => self.apply(fix, refusal, at),
            _ => self.search(refusal, at),
        }
    }

    fn search(&mut self, refusal: Refusal, at: &mut Situation<'_>) -> Step {
        let was_refused = self.was_refused(at);
        let probes_left = self.probes_left(at);
        let could_be_any = could_be_any_attachment(&refusal, at);
        // An accepted probe is billed, so what has just been accepted is left out, unless the refusal persists.
        let persists = could_be_any && self.in_a_row() > 1;
        let is_spared = |attachment: &&SentAttachment| {
            let is_suspect = persists || attachment.is_link || refusal.named.contains(&attachment.id);
            !is_suspect && at.memory.has_just_accepted_attachment(attachment, at.now)
        };
        let spared: HashSet<_> = at.sent.attachments.iter().filter(is_spared).map(SentAttachment::version).collect();
        let search = Search {
            sent: at.sent,
            refusal: &refusal,
            results: &self.evidence.results,
            recently_accepted: &at.memory.accepted_features(at.now).collect::<Vec<_>>(),
            spared: &spared,
            blamed: &self.evidence.blamed,
            has_findings: self.fixes.iter().any(Fix::is_proven),
            was_refused,
            probes_left,
        };
        let conclusion = match search.next() {
            Next::Conclude(conclusion) => conclusion,
            Next::Probe(experiment) if probes_left > 0 => return self.probe(experiment, refusal, at),
            Next::Probe(_) => {
                return match fix::for_the_rest(&refusal, &self.fixes, &self.evidence.results, at) {
                    Some(fix) if self.evidence.is_untried(&fix) => self.apply(fix, refusal, at),
                    _ if was_refused && self.this_try.sends > 0 => self.defer(refusal, StopReason::Deferred),
                    _ => self.send(Phase::Trying),
                };
            }
        };

        if let Conclusion::File(index) = conclusion {
            self.evidence.blamed.push(at.sent.attachments[index].id);
        }
        let fix = fix::concluded(&conclusion, &refusal, at).into_iter().find(|fix| self.evidence.is_untried(fix));
        let are_accepted = matches!(conclusion, Conclusion::AttachmentsAccepted | Conclusion::AcceptedFromUser);
        match fix {
            Some(fix) if was_refused || fix.is_proven() => self.apply(fix, refusal, at),
            _ if !was_refused => self.send(Phase::Trying),
            // The spared attachments are tested if the refusal comes again.
            _ if are_accepted && could_be_any && !spared.is_empty() => self.abandon(&refusal, StopReason::JustAccepted),
            _ if are_accepted => self.close(refusal, StopReason::AttachmentsAccepted, at),
            _ => self.close(refusal, StopReason::NothingHelps, at),
        }
    }

    /// Sends a probe, unless another request is already probing for the same refusal.
    fn probe(&mut self, experiment: Experiment, refusal: Refusal, at: &mut Situation<'_>) -> Step {
        let spent = at.now - *self.this_try.probing_since.get_or_insert(at.now);
        if self.this_try.leads != Some(refusal.fingerprint) {
            self.share(true, at);
            let other = at.memory.investigation(refusal.fingerprint, at.now);
            let is_running = other.is_some_and(|other| other.ended_at.is_none());
            // If the other request's outcome has nothing to do with this one, nobody gains by waiting in turn.
            let has_outcome = other.is_some_and(|other| !is_running || !other.findings.is_empty());
            let has_another_cause = has_outcome && fix::shared(&refusal, at).is_empty();
            if is_running && !has_another_cause && self.this_try.probes == 0 {
                return self.enter(Phase::Waiting(refusal), Step::Wait(PROBING_TIME.saturating_sub(spent)));
            }
            if !(is_running || (has_another_cause && self.this_try.has_waited)) {
                self.this_try.leads = Some(refusal.fingerprint);
                self.share(false, at);
            }
        }
        self.this_try.probes += 1;
        let step = Step::Probe(experiment.probe(at.sent, self.evidence.results.style()));
        self.enter(Phase::Probing(refusal, experiment), step)
    }

    pub(super) fn on_wait(&mut self, refusal: Refusal, at: &mut Situation<'_>) -> Step {
        self.this_try.has_waited = true;
        if at.memory.is_unfixable(&refusal, at.sent, at.now) {
            return self.close(refusal, StopReason::AlreadyInvestigated, at);
        }
        self.advance(refusal, at)
    }

    pub(super) fn on_probe(
        &mut self,
        refusal: Refusal,
        experiment: Experiment,
        reply: Reply,
        at: &mut Situation<'_>,
    ) -> Step {
        let result = match reply {
            Reply::Answered => ProbeResult::Accepted,
            Reply::Unclear | Reply::WebPage | Reply::Refused(Refusal { status: 429, .. }) => {
                return self.pause(refusal, at);
            }
            // Kimi and Gemini refuse a tool call that lacks its reasoning or its signature.
            Reply::Refused(Refusal { class: Class::Invalid, .. }) if experiment == Experiment::MadeUpTurns => {
                ProbeResult::Invalid
            }
            Reply::Refused(control) if matches!(experiment, Experiment::NoAttachment | Experiment::MadeUpTurns) => {
                return self.on_refused_control(refusal, &control, at);
            }
            Reply::Refused(Refusal { class: Class::Invalid, .. }) => ProbeResult::Invalid,
            Reply::Refused(Refusal { class: Class::Failed, .. }) => ProbeResult::Failed,
            // A probe must never search for a way past a content filter, and the others say nothing of attachments.
            Reply::Refused(_) => return self.close(refusal, StopReason::NothingHelps, at),
        };
        let earlier = self.evidence.results.outcome(&experiment);
        self.evidence.results.add(experiment, result);
        match (earlier, result) {
            (Some(ProbeResult::Invalid), ProbeResult::Accepted) => self.close(refusal, StopReason::Inconsistent, at),
            (Some(ProbeResult::Failed), ProbeResult::Accepted) => {
                self.evidence.results.forget_failures();
                self.pause(refusal, at)
            }
            _ => self.advance(refusal, at),
        }
    }

    fn on_refused_control(&mut self, refusal: Refusal, control: &Refusal, at: &mut Situation<'_>) -> Step {
        let results = &mut self.evidence.results;
        let is_first = results.accepted().next().is_none();
        if control.is_hang_up && refusal.status < 500 {
            // The upstream is up, but it may serve this route only over WebSocket.
            self.this_try.route = Route::WithoutProbes;
        } else if control.status >= 500 {
            results.forget_failures();
            return self.pause(refusal, at);
        } else if control.fingerprint != refusal.fingerprint {
            // The provider objects to the probe itself, as it does where a key is valid for one program only.
            self.evidence.probes_are_useless = true;
        } else if is_first {
            at.memory.mark_unfixable(&refusal, None, at.now);
            return self.close(refusal, StopReason::ControlRefused, at);
        } else {
            return self.close(refusal, StopReason::Inconsistent, at);
        }
        self.advance(refusal, at)
    }

    fn apply(&mut self, fix: Fix, refusal: Refusal, at: &Situation<'_>) -> Step {
        let before = self.version(at);
        self.evidence.tried.push((fix.findings.clone(), fix.basis));
        self.fixes.push(fix);
        self.enter(Phase::Fixing(refusal, before), Step::Rewrite)
    }

    pub(super) fn on_fix(&mut self, refusal: Refusal, before: SentVersion, at: &mut Situation<'_>) -> Step {
        // If a proven rule leaves the request unchanged, the config overrides it, so no other fix can help.
        if before == self.version(at) && self.fixes.pop().is_some_and(|useless| useless.basis == Basis::Rule) {
            return self.close(refusal, StopReason::OverriddenByConfig, at);
        }
        self.advance(refusal, at)
    }

    /// Stops probing for this try. A request that has not been sent in its present version is still sent.
    fn pause(&mut self, refusal: Refusal, at: &Situation<'_>) -> Step {
        if self.this_try.sends == 0 || !self.was_refused(at) {
            self.send(Phase::TryingLast(StopReason::ProbeUnclear))
        } else {
            self.defer(refusal, StopReason::ProbeUnclear)
        }
    }

    /// Marks the refusal as unfixable, so that it costs no further probe for a while.
    fn close(&mut self, refusal: Refusal, reason: StopReason, at: &mut Situation<'_>) -> Step {
        // A try that could not probe does not show it to be unfixable, since the next one may be able to probe.
        if self.this_try.route == Route::WithProbes || refusal.class == Class::ContentPolicy {
            at.memory.mark_unfixable(&refusal, Some(at.sent), at.now);
        }
        if self.was_refused(at) || reason == StopReason::Inconsistent {
            self.abandon(&refusal, reason)
        } else {
            self.send(Phase::TryingLast(reason))
        }
    }

    /// Whether the request already has every finding of `fix`, as it does those that it has shared itself.
    fn has_all(&self, fix: &Fix) -> bool {
        fix.findings.iter().all(|finding| self.own_findings().any(|own| own == finding))
    }

    fn expects_late_reply(&self) -> bool {
        self.streak.is_some_and(|streak| streak.was_late)
    }

    fn probes_left(&self, at: &Situation<'_>) -> usize {
        let is_out_of_time = self.this_try.probing_since.is_some_and(|since| at.now - since >= PROBING_TIME);
        if is_out_of_time { 0 } else { (MAX_PROBES - self.this_try.probes).into() }
    }
}

/// Whether the refusal could be about an attachment that has just been accepted, or about the total of several files.
fn could_be_any_attachment(refusal: &Refusal, at: &Situation<'_>) -> bool {
    let files = at.sent.attachments.iter().filter(|attachment| attachment.kind != AttachmentKind::Image);
    refusal.mentions_attachment || refusal.status == 413 || files.count() > 1
}
