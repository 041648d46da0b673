//! Chooses the next probe from the results so far, or draws the conclusion.
//!
//! The search keeps no state of its own, so it can go on after a rewrite or on the client's next try. It asks, in this
//! order: does a request without attachments pass? Do the real attachments? Which feature is refused, or is even a
//! known-good image? Which file?

mod amount;
mod features;
mod files;

use std::collections::HashSet;

use super::{
    Class, Hint, Refusal, Sent,
    feature::{Feature, Quantity},
    probe::{Baseline, Experiment},
    probe_results::{ProbeResult, ProbeResults},
    sent::SentVersion,
};
use crate::domain::digest::Digest;

/// A repeat that is not needed to store a finding leaves this many probes, in case the retry is refused too.
const PROBES_FOR_ANOTHER_CAUSE: usize = 4;

pub(super) struct Search<'a> {
    pub sent: &'a Sent,
    pub refusal: &'a Refusal,
    pub results: &'a ProbeResults,
    /// The features of the requests that this model has recently answered. They are tested last.
    pub recently_accepted: &'a [Feature],
    /// The attachments that no probe is to carry, since they have just been accepted.
    pub spared: &'a HashSet<SentVersion>,
    /// The attachments that have been blamed so far in this recovery.
    pub blamed: &'a [Digest],
    /// Whether something has been found already, which shows that the attachments are involved.
    pub has_findings: bool,
    /// Whether these very attachments were refused. After a change that has not been sent yet, they were not.
    pub was_refused: bool,
    /// How many more probes this try may send.
    pub probes_left: usize,
}

pub(super) enum Next {
    Probe(Experiment),
    Conclude(Conclusion),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Conclusion {
    /// The attachments are not the cause.
    AttachmentsAccepted,
    /// The attachments are accepted in user messages, and probes cannot test their real positions.
    AcceptedFromUser,
    /// Every known-good image is refused. `by_failure` tells that the provider answers them with a 5xx.
    TextOnly { by_failure: bool },
    /// This feature is refused. If it is an amount, it holds the limit.
    Feature(Feature),
    /// The attachment with this index is refused by itself.
    File(usize),
    /// Each attachment passes, but not all of them together, and no limit that a probe can test explains that.
    Together,
}

impl Search<'_> {
    pub fn next(&self) -> Next {
        self.check_control()
            .or_else(|| self.check_real_attachments())
            .or_else(|| self.find_feature_with_control())
            .unwrap_or_else(|| self.find_file())
    }

    /// The machine acts on a refusal of `NoAttachment` at once, so the results only ever hold accepted ones.
    fn check_control(&self) -> Option<Next> {
        let made_up_turns = self.results.outcome(&Experiment::MadeUpTurns);
        if made_up_turns.is_none() && self.sent.other_roles().next().is_some() {
            return Some(Next::Probe(Experiment::MadeUpTurns));
        }
        // A 5xx after a 4xx is probably an outage, which the control shows before more probes are wasted on it.
        let may_be_down = self.refusal.class == Class::Invalid && self.results.ends_in_failure();
        let has_control =
            made_up_turns == Some(ProbeResult::Accepted) || self.results.outcome(&Experiment::NoAttachment).is_some();
        (may_be_down || !has_control).then_some(Next::Probe(Experiment::NoAttachment))
    }

    fn check_real_attachments(&self) -> Option<Next> {
        // If this probe is accepted it costs as much as the request. After a 413, the size is tested more cheaply.
        if self.has_findings || self.refusal.status == 413 {
            return None;
        }
        let all = self.whole_request();
        match self.results.outcome(&all) {
            None => Some(Next::Probe(all)),
            Some(ProbeResult::Accepted) => Some(self.all_accepted()),
            Some(ProbeResult::Invalid | ProbeResult::Failed) => None,
        }
    }

    /// The plain test image is the control for each feature of an image. A probe for other features often has it too,
    /// so it is sent by itself, and billed, only when it is needed.
    fn find_feature_with_control(&self) -> Option<Next> {
        let next = self.find_feature();
        let style = self.results.style();
        let accepted = self.results.accepted().filter(|own| own.real_attachments().is_none());
        let images: Vec<_> = accepted.flat_map(|own| own.probe(self.sent, style).into_test_images()).collect();
        if self.sent.image_attachments().next().is_none() || images.contains(&style.baseline.image(self.sent)) {
            return next;
        }
        let is_of_an_image = |own| !matches!(own, Feature::Kind(_) | Feature::Amount(Quantity::RequestBytes, _));
        let may_be_text_only = self.refusal.hints.contains(&Hint::TextOnly)
            // A conclusion from a 5xx takes six more probes, which leaves none to spare.
            || self.refusal.class == Class::Failed
            || self.results.refused_feature_sets().count() >= 2
            || next.is_none();
        let is_needed = self.results.outcome(&Experiment::KnownGood(Baseline::Small)).is_some()
            || self.refused_alone().any(is_of_an_image)
            || (images.is_empty() && may_be_text_only);
        if is_needed { self.check_known_good_image().or(next) } else { next }
    }

    fn check_known_good_image(&self) -> Option<Next> {
        for experiment in Baseline::ALL.map(Experiment::KnownGood) {
            match self.results.outcome(&experiment) {
                None => return Some(Next::Probe(experiment)),
                // After a 4xx, one 5xx is rather an outage than a reason to go on with a larger image.
                Some(ProbeResult::Failed)
                    if self.refusal.class == Class::Invalid && self.results.count(&experiment) == 1 =>
                {
                    return Some(Next::Probe(experiment));
                }
                Some(ProbeResult::Accepted) => return None,
                Some(ProbeResult::Invalid | ProbeResult::Failed) => {}
            }
        }
        let last = Experiment::KnownGood(Baseline::Jpeg);
        let has_failed = |own| self.results.outcome(&Experiment::KnownGood(own)) == Some(ProbeResult::Failed);
        let by_failure = Baseline::ALL.into_iter().all(has_failed);
        Some(self.confirm(&last, Conclusion::TextOnly { by_failure }))
    }

    /// Draws `conclusion` from the refusal of `decisive`, once that refusal is shown to be no outage and no accident.
    fn confirm(&self, decisive: &Experiment, conclusion: Conclusion) -> Next {
        // These conclusions take every file of a kind from a model, so text must be seen to pass after the refusal.
        let needs_control =
            matches!(conclusion, Conclusion::TextOnly { .. } | Conclusion::Feature(Feature::Kind(_) | Feature::Tools));
        // A refused probe is not billed, so repeating it costs only time. Halving real attachments ends on some file
        // after almost any run of accidents, so that takes more repeats, and one probe is kept for its new encoding.
        let (wanted, reserved) = match conclusion {
            Conclusion::File(_) | Conclusion::Together => (4, 1),
            _ if self.results.missing_repeats() > 0 => (usize::MAX, usize::from(needs_control)),
            _ => (3, PROBES_FOR_ANOTHER_CAUSE),
        };
        let needs_repeat = self.results.repeats() < wanted && self.probes_left > reserved;
        let confirmation = self.results.confirmation(decisive, needs_control, needs_repeat);
        confirmation.map_or(Next::Conclude(conclusion), Next::Probe)
    }

    fn all_accepted(&self) -> Next {
        if !self.results.style().keeps_positions && self.sent.other_roles().next().is_some() {
            self.confirm(&Experiment::MadeUpTurns, Conclusion::AcceptedFromUser)
        } else {
            Next::Conclude(Conclusion::AttachmentsAccepted)
        }
    }

    /// The probe that stands for the request with all its attachments.
    fn whole_request(&self) -> Experiment {
        let mut versions = self.all_versions();
        versions.retain(|version| !self.spared.contains(version));
        if self.spared.is_empty() { Experiment::Real(versions) } else { Experiment::RealAndStandIns(versions) }
    }

    /// Each distinct attachment, in the order of the conversation.
    fn all_versions(&self) -> Vec<SentVersion> {
        let mut seen = HashSet::new();
        self.sent
            .attachments
            .iter()
            .map(|attachment| attachment.version())
            .filter(|version| seen.insert(*version))
            .collect()
    }
}
