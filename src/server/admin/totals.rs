//! The counts since the process started, for the inspector and for the summary of `pixgate run`.

use std::collections::HashSet;

use serde::Serialize;

use super::RequestRecord;
use crate::domain::{activity::CallsByPayer, digest::Handle, loss::Loss, report::Report, withheld::Withheld};

/// Beyond this many, further attachments are counted on every turn that carries them.
const MAX_DISTINCT_ATTACHMENTS: usize = 100_000;

/// Further losses are only counted.
const MAX_NAMED_LOSSES: usize = 256;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Totals {
    pub requests: u64,
    /// The requests that were routed to an upstream.
    pub routed_requests: u64,
    /// The requests for a model's answer, with those that pixgate refused. Only these can count as failed.
    #[serde(skip)]
    pub model_calls: u64,
    pub failed_requests: u64,
    /// The cause of the last failure, in pixgate's own words.
    pub last_failure: Option<String>,
    #[serde(skip)]
    pub last_withheld: Option<&'static Withheld>,
    pub changed_requests: u64,
    /// An image counts here on every turn that carries it.
    pub changed_images: u64,
    /// An attachment counts here once.
    pub changed_attachments: u64,
    /// The attachments of which a model did not get all.
    pub lost_attachments: u64,
    /// The attachments that were dropped from a history.
    pub dropped_attachments: u64,
    pub own_calls: CallsByPayer,
    pub bytes_saved: i64,
    pub tokens_saved: i64,
    pub recoveries: u64,
}

#[derive(Clone)]
pub struct NamedLoss {
    pub loss: Loss,
    /// A later request had the attachment without a loss, as when its description came late.
    pub has_ended: bool,
}

#[derive(Default)]
pub(super) struct TotalsCounter {
    pub totals: Totals,
    pub losses: Vec<NamedLoss>,
    changed: Distinct,
    lost: Distinct,
    dropped: Distinct,
}

#[derive(Default)]
struct Distinct(HashSet<Handle>);

impl TotalsCounter {
    pub fn count(&mut self, record: &RequestRecord) {
        self.count_failure(record);
        let totals = &mut self.totals;
        totals.requests += 1;
        totals.routed_requests += u64::from(record.upstream.is_some());
        totals.model_calls += u64::from(record.calls_model);
        totals.last_withheld = record.withheld.or(totals.last_withheld);
        let Some(report) = record.answered_report() else { return };
        totals.changed_requests += u64::from(report.changed() || !report.recovered.is_empty());
        totals.changed_images += report.changed_images() as u64;
        totals.bytes_saved += report.bytes_saved();
        totals.tokens_saved += report.tokens_saved();
        totals.recoveries += u64::from(!report.recovered.is_empty());
        for change in report.changes() {
            totals.changed_attachments += self.changed.count(change.handle);
            totals.dropped_attachments += if change.was_dropped { self.dropped.count(change.handle) } else { 0 };
        }
        // A count of tokens gets no descriptions or transcripts, and needs none.
        if record.calls_model {
            self.count_losses(report);
        }
    }

    pub fn count_failure(&mut self, record: &RequestRecord) {
        if record.has_failed() {
            self.totals.failed_requests += 1;
            self.totals.last_failure.clone_from(&record.cause);
        }
    }

    fn count_losses(&mut self, report: &Report) {
        let losses = report.losses();
        for named in self.losses.iter_mut().filter(|named| !named.has_ended) {
            let handle = named.loss.handle;
            named.has_ended = report.has_sent(handle) && losses.iter().all(|loss| loss.handle != handle);
        }
        for loss in losses {
            self.totals.lost_attachments += if loss.is_missing { self.lost.count(loss.handle) } else { 0 };
            let has_room = self.losses.len() < MAX_NAMED_LOSSES;
            match self.losses.iter_mut().find(|named| named.loss.handle == loss.handle) {
                // The first cause is the real one. On later turns a describer is only said to be paused.
                Some(named) if !named.has_ended && named.loss.is_missing >= loss.is_missing => {}
                Some(named) => *named = NamedLoss { loss, has_ended: false },
                None if has_room => self.losses.push(NamedLoss { loss, has_ended: false }),
                None => {}
            }
        }
    }
}

impl Distinct {
    /// Returns 1 for an attachment that is new, and else 0.
    fn count(&mut self, handle: Handle) -> u64 {
        let is_new =
            if self.0.len() < MAX_DISTINCT_ATTACHMENTS { self.0.insert(handle) } else { !self.0.contains(&handle) };
        is_new.into()
    }
}
