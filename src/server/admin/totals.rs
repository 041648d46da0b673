//! The counts since the process started, for the inspector and for the summary of `pixgate run`.

use std::collections::HashSet;

use serde::Serialize;

use super::RequestRecord;
use crate::domain::{digest::Handle, withheld::Withheld};

/// Beyond this many, further attachments are counted on every turn that carries them.
const MAX_DISTINCT_ATTACHMENTS: usize = 100_000;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Totals {
    pub requests: u64,
    /// The requests that were routed to an upstream.
    pub routed_requests: u64,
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
    pub bytes_saved: i64,
    pub tokens_saved: i64,
    pub recoveries: u64,
}

#[derive(Default)]
pub(super) struct TotalsCounter {
    pub totals: Totals,
    changed: HashSet<Handle>,
}

impl TotalsCounter {
    pub fn count(&mut self, record: &RequestRecord) {
        let totals = &mut self.totals;
        totals.requests += 1;
        totals.routed_requests += u64::from(record.upstream.is_some());
        totals.last_withheld = record.withheld.or(totals.last_withheld);
        if record.has_failed() {
            totals.failed_requests += 1;
            totals.last_failure.clone_from(&record.cause);
        }
        let Some(report) = record.answered_report() else { return };
        totals.changed_requests += u64::from(report.changed() || !report.recovered.is_empty());
        totals.changed_images += report.changed_images() as u64;
        totals.bytes_saved += report.bytes_saved();
        totals.tokens_saved += report.tokens_saved();
        totals.recoveries += u64::from(!report.recovered.is_empty());
        for change in report.changes() {
            totals.changed_attachments += u64::from(!self.changed.contains(&change.handle));
            if self.changed.len() < MAX_DISTINCT_ATTACHMENTS {
                self.changed.insert(change.handle);
            }
        }
    }
}
