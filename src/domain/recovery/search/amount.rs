//! Finds a limit by bisection, between the most that was accepted and the least that was refused.

use super::{Conclusion, Next, Search};
use crate::domain::recovery::{
    feature::{Feature, Quantity},
    probe::{Experiment, SHORTEST_STRIP},
};

/// The search stops when the refused amount is within this factor of the accepted one.
const PRECISION: f64 = 1.27;

/// This factor is good enough when the last probes are needed for repeats.
const FAIR_PRECISION: f64 = 1.6;

/// This factor is good enough when no probe is left, and for a minimum size, since padding an image loses nothing.
const ROUGH_PRECISION: f64 = 2.0;

/// A request is usually refused soon after it outgrows a limit, so no step goes below this share of the refused amount.
const LONGEST_STEP: f64 = 0.4;

impl Search<'_> {
    /// The limit that this concludes is always an amount that was accepted.
    pub(super) fn find_limit(&self, quantity: Quantity) -> Option<Next> {
        let amount = |feature| match feature {
            Feature::Amount(own, amount) if own == quantity => Some(amount),
            _ => None,
        };
        let more_extreme = |one: u64, other: u64| if quantity.is_beyond(one, other) { one } else { other };
        let less_extreme = |one: u64, other: u64| if quantity.is_beyond(one, other) { other } else { one };
        let plain = quantity.of_plain_probe(self.results.style().baseline.side());
        let refused = self.refused_alone().filter_map(amount).reduce(less_extreme)?;
        // If a recently accepted amount is refused now, the provider has lowered its limit.
        let recent =
            self.recently_accepted.iter().copied().filter_map(amount).filter(|&own| quantity.is_beyond(refused, own));
        let accepted = self.results.accepted_features().filter_map(amount).chain(recent).fold(plain, more_extreme);
        let experiment = |amount| Experiment::Features(vec![Feature::Amount(quantity, amount)]);

        // What matters of a request's size is the room that the text leaves for attachments.
        let text = if quantity == Quantity::RequestBytes { self.sent.text_bytes() as u64 } else { 0 };
        let [accepted_room, refused_room] = [accepted, refused].map(|amount| match quantity {
            Quantity::RequestBytes => amount.saturating_sub(text).max(plain),
            _ => amount,
        });
        let midpoint = self.midpoint(quantity, accepted_room, refused_room);
        let blames_a_strip = quantity == Quantity::LongEdge && refused >= SHORTEST_STRIP;
        if blames_a_strip
            && self.results.lacks_control_for_strips()
            && midpoint.is_none_or(|edge| edge < SHORTEST_STRIP)
        {
            return Some(Next::Probe(Experiment::shortest_strip()));
        }
        if let Some(room) = midpoint {
            return Some(Next::Probe(experiment(text + room)));
        }
        // If the text alone is too long, no change to the attachments can help.
        let conclusion = if accepted <= text {
            Conclusion::AttachmentsAccepted
        } else {
            Conclusion::Feature(Feature::Amount(quantity, accepted))
        };
        Some(self.confirm(&experiment(refused), conclusion))
    }

    /// The amount to try next, or `None` if the two are close enough.
    fn midpoint(&self, quantity: Quantity, accepted: u64, refused: u64) -> Option<u64> {
        let (low, high) = (accepted.min(refused), accepted.max(refused));
        let precision = match quantity {
            _ if self.probes_left == 0 => ROUGH_PRECISION,
            Quantity::ShortEdge => ROUGH_PRECISION,
            _ if self.probes_left <= self.results.missing_repeats() => FAIR_PRECISION,
            Quantity::Pixels => PRECISION * PRECISION,
            _ => PRECISION,
        };
        if high - low <= 1 || high as f64 <= low as f64 * precision {
            return None;
        }
        let mut middle = (low as f64 * high as f64).sqrt();
        if quantity != Quantity::ShortEdge {
            middle = middle.max(high as f64 * LONGEST_STEP);
        }
        Some((middle.round() as u64).clamp(low + 1, high - 1))
    }
}
