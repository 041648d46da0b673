//! Finds a refused feature. All features are tested in one probe, and a refused set is halved until one is left.

use super::{Conclusion, Next, Search};
use crate::domain::recovery::{
    feature::{Feature, testable_features},
    probe::Experiment,
};

impl Search<'_> {
    /// Returns `None` once every feature of the request has been accepted.
    pub(super) fn find_feature(&self) -> Option<Next> {
        let style = self.results.style();
        let mut suspects = testable_features(self.sent, style.baseline);
        suspects.retain(|own| !self.is_accepted(own) && (style.keeps_positions || !matches!(own, Feature::Role(_))));

        // Only a feature that was refused by itself is blamed.
        for suspect in &suspects {
            let is_refused_alone = self.refused_alone().any(|refused| suspect.covers(&refused));
            match *suspect {
                _ if !is_refused_alone => {}
                Feature::Amount(quantity, _) => return self.find_limit(quantity),
                feature => {
                    return Some(self.confirm(&Experiment::Features(vec![feature]), Conclusion::Feature(feature)));
                }
            }
        }
        let group = self.half_of_a_refused_set(&suspects).or_else(|| self.hinted(&suspects));
        let group = group.or_else(|| self.new_in_this_request(&suspects)).unwrap_or(suspects);
        (!group.is_empty()).then_some(Next::Probe(Experiment::Features(group)))
    }

    /// The features that were refused by themselves, and have not been accepted since.
    pub(super) fn refused_alone(&self) -> impl Iterator<Item = Feature> {
        let alone = self.results.refused_feature_sets().filter(|set| set.len() == 1).map(|set| set[0]);
        alone.filter(|feature| !self.is_accepted(feature))
    }

    fn is_accepted(&self, feature: &Feature) -> bool {
        self.results.accepted_features().any(|accepted| accepted.covers(feature))
    }

    /// The first half of the suspects in the smallest refused set that the request still has.
    fn half_of_a_refused_set(&self, suspects: &[Feature]) -> Option<Vec<Feature>> {
        let is_in_request = |feature: &Feature| suspects.iter().any(|suspect| suspect.covers(feature));
        // A set with a feature that a rewrite has removed is explained by that feature.
        let unexplained = self
            .results
            .refused_feature_sets()
            .filter(|set| set.iter().all(|feature| is_in_request(feature) || self.is_accepted(feature)));
        let remaining = |set: &[Feature]| -> Vec<Feature> {
            suspects.iter().copied().filter(|suspect| set.iter().any(|feature| suspect.covers(feature))).collect()
        };
        let mut smallest = unexplained.map(remaining).filter(|set| !set.is_empty()).min_by_key(Vec::len)?;
        smallest.truncate(smallest.len().div_ceil(2));
        Some(smallest)
    }

    /// The suspects that no recently answered request had. The others come later, as a provider may change its limits.
    fn new_in_this_request(&self, suspects: &[Feature]) -> Option<Vec<Feature>> {
        let is_new = |suspect: &Feature| !self.recently_accepted.iter().any(|accepted| accepted.covers(suspect));
        Some(suspects.iter().copied().filter(is_new).collect::<Vec<_>>()).filter(|group| !group.is_empty())
    }

    /// The suspects that the error's text points at.
    fn hinted(&self, suspects: &[Feature]) -> Option<Vec<Feature>> {
        let matching = |&hint| suspects.iter().copied().filter(|suspect| suspect.matches(hint)).collect::<Vec<_>>();
        self.refusal.hints.iter().map(matching).find(|group| !group.is_empty())
    }
}
