//! Changes that are tried on the real request, without a probe. Each guess replaces the one before it, so a wrong
//! guess costs nothing but its retry.

use super::{
    Hint, ModelMemory, Refusal, Sent, SentAttachment,
    feature::{Feature, Quantity, testable_features},
    probe::Baseline,
};
use crate::domain::{
    digest::Digest,
    provider::{Finding, Workaround},
};

/// What the error's text suggests, least loss first. This is for when probes are turned off or cannot be sent.
pub(super) fn from_text(refusal: &Refusal, sent: &Sent) -> Vec<Vec<Finding>> {
    if !refusal.mentions_attachment && refusal.status != 413 {
        return Vec::new();
    }
    let features = testable_features(sent, Baseline::Small);
    let mut guesses = Vec::new();
    for &hint in &refusal.hints {
        match hint {
            Hint::NoUrls => guesses.push(vec![Finding::NoRemoteUrls]),
            Hint::TextOnly => guesses.push(vec![Finding::Sees(false)]),
            _ => {
                let hinted = features.iter().filter(|feature| feature.matches(hint));
                guesses.extend(hinted.filter_map(|&feature| avoid(feature, sent)).map(|finding| vec![finding]));
            }
        }
    }
    if refusal.mentions_attachment {
        // The older attachments have gone through on earlier turns, so the newest is suspected if none is named.
        let newest = sent.attachments.last().map(|attachment| attachment.id);
        let suspects = if refusal.named.is_empty() { newest.as_slice() } else { &refusal.named };
        guesses.extend([Workaround::Reencode, Workaround::Omit].map(|workaround| for_each(suspects, workaround)));
    }
    guesses
}

fn avoid(feature: Feature, sent: &Sent) -> Option<Finding> {
    let avoided = match feature {
        // That would take every image from an agent, which is too much to lose on a guess.
        Feature::Tools => return None,
        Feature::Amount(Quantity::ShortEdge, _) => Feature::Amount(Quantity::ShortEdge, Baseline::Small.side().into()),
        Feature::Amount(quantity, amount) => Feature::Amount(quantity, amount.div_ceil(2)),
        other => other,
    };
    Some(avoided.finding(sent.dialect))
}

/// The attachments to withhold after a second refusal on content policy, fewest first.
pub(super) fn for_policy(refusal: &Refusal, sent: &Sent, memory: &ModelMemory) -> Vec<Vec<Finding>> {
    if !refusal.named.is_empty() {
        return vec![for_each(&refusal.named, Workaround::Withhold)];
    }
    let never_accepted = || sent.attachments.iter().filter(|attachment| !memory.has_accepted(&attachment.id));
    let withhold = |attachment: &SentAttachment| Finding::Workaround(attachment.id, Workaround::Withhold);
    // After a restart no attachment is known to have been accepted, so the newest are withheld first. Some agents
    // write the refusal into the history as the model's output, which leaves none in the current turn.
    let newest_turn = never_accepted().next_back().map(|attachment| attachment.turn);
    let mut guesses: Vec<Vec<_>> = vec![
        never_accepted().filter(|own| own.in_current_turn || Some(own.turn) == newest_turn).map(withhold).collect(),
        never_accepted().map(withhold).collect(),
    ];
    guesses.retain(|guess| !guess.is_empty());
    guesses.dedup();
    guesses
}

pub(super) fn for_each(attachments: &[Digest], workaround: Workaround) -> Vec<Finding> {
    attachments.iter().map(|&id| Finding::Workaround(id, workaround)).collect()
}
