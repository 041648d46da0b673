//! The results of one conversation's probes, and what follows from them directly.

use std::collections::HashSet;

use super::{
    feature::{Feature, Quantity},
    probe::{Baseline, Experiment, SHORTEST_STRIP, Style},
    sent::SentVersion,
};

/// Beyond this, the oldest results are forgotten. The budgets keep a real recovery far below it.
const MAX_RESULTS: usize = 256;

/// A 5xx may be an outage. It counts once it has recurred this often, each time right after an accepted control.
const REPEATS_OF_A_FAILURE: usize = 3;

/// A gateway may send a 4xx at random, as when one of its backends is broken. So what probes show is stored only after
/// this many repeats of a refused one, or after so many refusals that no budget is left for repeats.
const CONCLUSIVE_REPEATS: usize = 2;
const CONCLUSIVE_REFUSALS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ProbeResult {
    Accepted,
    Invalid,
    /// The probe got a 5xx that names no attachment, or a hang-up.
    Failed,
}

#[derive(Clone, Debug, Default)]
pub(super) struct ProbeResults {
    results: Vec<(Experiment, ProbeResult)>,
    refuses_strips: bool,
}

impl ProbeResults {
    pub fn add(&mut self, experiment: Experiment, outcome: ProbeResult) {
        if self.results.len() == MAX_RESULTS {
            self.results.remove(0);
        }
        if !self.refuses_strips && outcome != ProbeResult::Accepted && experiment == Experiment::shortest_strip() {
            // It may be the strips' shape that is refused, so no probe with one has shown anything.
            self.refuses_strips = true;
            let has_strip = |features: &[Feature]| features.iter().any(is_strip);
            self.results.retain(|(own, _)| !matches!(own, Experiment::Features(features) if has_strip(features)));
            return;
        }
        if experiment == Experiment::KnownGood(Baseline::Small)
            && self.outcome(&experiment).is_none()
            && outcome != ProbeResult::Accepted
        {
            // The features were put on this image, so their refusals have shown nothing.
            self.results.retain(|(own, _)| !matches!(own, Experiment::Features(_)));
        }
        self.results.push((experiment, outcome));
    }

    /// How probes must be written for this provider, as far as the controls have shown.
    pub fn style(&self) -> Style {
        let is_accepted =
            |&baseline: &Baseline| self.outcome(&Experiment::KnownGood(baseline)) == Some(ProbeResult::Accepted);
        Style {
            baseline: Baseline::ALL.into_iter().find(is_accepted).unwrap_or(Baseline::Small),
            keeps_positions: self.outcome(&Experiment::MadeUpTurns) != Some(ProbeResult::Invalid),
            uses_strips: !self.refuses_strips,
        }
    }

    /// Whether strips are in use, and none has been accepted yet. A refused one may then be refused for its shape.
    pub fn lacks_control_for_strips(&self) -> bool {
        !self.refuses_strips && !self.accepted_features().any(|feature| is_strip(&feature))
    }

    /// Whether the refusals are too consistent to be accidents, so that what they show may be stored.
    pub fn are_conclusive(&self) -> bool {
        self.missing_repeats() == 0 || self.experiments(false).count() >= CONCLUSIVE_REFUSALS
    }

    pub fn missing_repeats(&self) -> usize {
        // A refused set whose members were all accepted later rather speaks for accidents.
        let is_accepted = |feature: &Feature| self.accepted_features().any(|accepted| accepted.covers(feature));
        let of_features = self.refused_feature_sets().filter(|set| set.iter().all(is_accepted));
        let accepted: HashSet<_> = self.accepted_attachments().collect();
        let of_files = self.refused_attachment_sets().filter(|(_, set)| set.iter().all(|own| accepted.contains(own)));
        (CONCLUSIVE_REPEATS + of_features.count() + of_files.count()).saturating_sub(self.repeats())
    }

    pub fn accepted(&self) -> impl Iterator<Item = &Experiment> {
        self.experiments(true)
    }

    /// How often a refused probe was refused again.
    pub fn repeats(&self) -> usize {
        let refused: Vec<_> = self.experiments(false).collect();
        (1..refused.len()).filter(|&index| refused[..index].contains(&refused[index])).count()
    }

    /// An outage has shown itself, so no failure so far proves anything.
    pub fn forget_failures(&mut self) {
        self.results.retain(|(_, outcome)| *outcome != ProbeResult::Failed);
    }

    pub fn ends_in_failure(&self) -> bool {
        self.results.last().is_some_and(|(_, outcome)| *outcome == ProbeResult::Failed)
    }

    pub fn count(&self, experiment: &Experiment) -> usize {
        self.results.iter().filter(|(own, _)| own == experiment).count()
    }

    pub fn outcome(&self, experiment: &Experiment) -> Option<ProbeResult> {
        self.results.iter().rfind(|(own, _)| own == experiment).map(|&(_, outcome)| outcome)
    }

    /// The features of all accepted probes.
    pub fn accepted_features(&self) -> impl Iterator<Item = Feature> {
        self.feature_sets(true).flatten().copied()
    }

    pub fn refused_feature_sets(&self) -> impl Iterator<Item = &[Feature]> {
        self.feature_sets(false)
    }

    fn feature_sets(&self, accepted: bool) -> impl Iterator<Item = &[Feature]> {
        self.experiments(accepted).filter_map(|experiment| match experiment {
            Experiment::Features(features) => Some(features.as_slice()),
            _ => None,
        })
    }

    /// The real attachments of all accepted probes.
    pub fn accepted_attachments(&self) -> impl Iterator<Item = SentVersion> {
        self.experiments(true).filter_map(Experiment::real_attachments).flatten().copied()
    }

    /// The refused probes that had real attachments, with those.
    pub fn refused_attachment_sets(&self) -> impl Iterator<Item = (&Experiment, &[SentVersion])> {
        self.experiments(false).filter_map(|experiment| Some((experiment, experiment.real_attachments()?)))
    }

    fn experiments(&self, accepted: bool) -> impl Iterator<Item = &Experiment> {
        let matching = self.results.iter().filter(move |(_, outcome)| (*outcome == ProbeResult::Accepted) == accepted);
        matching.map(|(experiment, _)| experiment)
    }

    /// The next probe that is needed before a conclusion may rest on the refusal of `decisive`, if any is.
    ///
    /// `needs_control` asks for an accepted control after the refusal, even if that was no 5xx. `needs_repeat` asks
    /// for a 4xx to come once more.
    pub fn confirmation(&self, decisive: &Experiment, needs_control: bool, needs_repeat: bool) -> Option<Experiment> {
        let first =
            self.results.iter().position(|(own, outcome)| own == decisive && *outcome != ProbeResult::Accepted)?;
        let count =
            |experiment: &Experiment| self.results[first + 1..].iter().filter(|(own, _)| own == experiment).count();
        let controls = count(&Experiment::NoAttachment);
        let repeats = count(decisive);

        if self.outcome(decisive) != Some(ProbeResult::Failed) {
            if needs_repeat {
                return Some(decisive.clone());
            }
            (needs_control && controls == 0).then_some(Experiment::NoAttachment)
        } else if repeats >= REPEATS_OF_A_FAILURE {
            None
        } else if self.results.last().is_some_and(|(last, _)| *last == Experiment::NoAttachment) {
            Some(decisive.clone())
        } else {
            Some(Experiment::NoAttachment)
        }
    }
}

fn is_strip(feature: &Feature) -> bool {
    matches!(*feature, Feature::Amount(Quantity::LongEdge, edge) if edge >= SHORTEST_STRIP)
}
