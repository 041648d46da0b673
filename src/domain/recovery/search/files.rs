//! Finds the attachment that is refused by itself, by halving a refused set. This runs only after every feature has
//! been accepted, so the number and size of the attachments in a probe do not matter.

use std::collections::HashSet;

use super::{Conclusion, Next, Search};
use crate::domain::{
    attachment::AttachmentKind,
    recovery::{SentAttachment, probe::Experiment, probe_results::ProbeResult, sent::SentVersion},
};

impl Search<'_> {
    pub(super) fn find_file(&self) -> Next {
        let attachments = &self.sent.attachments;
        let accepted: HashSet<_> = self.results.accepted_attachments().chain(self.spared.iter().copied()).collect();
        let all = self.all_versions();

        for (index, attachment) in attachments.iter().enumerate() {
            let alone = Experiment::Real(vec![attachment.version()]);
            if matches!(self.results.outcome(&alone), Some(ProbeResult::Invalid | ProbeResult::Failed)) {
                return self.confirm(&alone, Conclusion::File(index));
            }
        }

        let untested = |set: &[SentVersion]| -> Vec<SentVersion> {
            set.iter().copied().filter(|own| !accepted.contains(own)).collect()
        };
        let present: HashSet<_> = all.iter().collect();
        let refused_sets =
            self.results.refused_attachment_sets().filter(|(_, set)| set.iter().all(|own| present.contains(own)));
        if let Some((experiment, smallest)) = refused_sets.min_by_key(|(_, set)| untested(set).len()) {
            let suspects = untested(smallest);
            if suspects.is_empty() {
                return self.confirm(experiment, Conclusion::Together);
            }
            return Next::Probe(Experiment::Real(self.likelier_half(&suspects)));
        }

        // No probe that still applies was refused. A file that was blamed and then changed is the likeliest cause.
        let suspects = untested(&all);
        let changed = attachments.iter().find(|own| self.blamed.contains(&own.id) && suspects.contains(&own.version()));
        if let Some(changed) = changed {
            return Next::Probe(Experiment::Real(vec![changed.version()]));
        }
        if !suspects.is_empty() {
            return Next::Probe(Experiment::Real(suspects));
        }
        let whole = self.whole_request();
        if self.was_refused && self.results.outcome(&whole).is_none() {
            Next::Probe(whole)
        } else if self.was_refused && self.refusal.status == 413 {
            // A gateway that parses the body drops a probe's padding, so a probe cannot show its backend's size limit.
            Next::Conclude(Conclusion::Together)
        } else {
            self.all_accepted()
        }
    }

    /// At most half of `suspects`, and fewer if those are much likelier than the rest. A refused probe is not billed, so
    /// testing the likeliest first also saves money.
    fn likelier_half(&self, suspects: &[SentVersion]) -> Vec<SentVersion> {
        let mut unseen: HashSet<_> = suspects.iter().collect();
        let newest_first = self.sent.attachments.iter().rev();
        let mut ranked: Vec<_> = newest_first.filter(|own| unseen.remove(&own.version())).collect();
        ranked.sort_by_key(|attachment| self.rank(attachment));

        let first_rank = ranked.first().map(|attachment| self.rank(attachment));
        let half = ranked.iter().take(suspects.len().div_ceil(2));
        half.take_while(|attachment| Some(self.rank(attachment)) == first_rank).map(|own| own.version()).collect()
    }

    fn rank(&self, attachment: &SentAttachment) -> Suspicion {
        if self.refusal.named.contains(&attachment.id) || self.blamed.contains(&attachment.id) {
            Suspicion::Named
        } else if attachment.is_link || attachment.kind != AttachmentKind::Image {
            Suspicion::Unchecked
        } else if attachment.in_current_turn {
            Suspicion::New
        } else {
            Suspicion::Old
        }
    }
}

/// The likeliest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suspicion {
    Named,
    /// pixgate has decoded every inline image, but links expire and other files have formats of their own.
    Unchecked,
    New,
    Old,
}
