//! Writes one line to the log for each request that was changed or did not succeed.

use tracing::{debug, info, warn};

use super::{RequestOutcome, RequestRecord, milliseconds};
use crate::util::log_once;

/// The text log shows only the message, and the JSON log shows the fields too.
pub(super) fn log(record: &RequestRecord) {
    let RequestRecord { id, added, .. } = record;
    let status = record.status_or_499();
    let outcome: &str = record.outcome.into();
    let cause = record.cause.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
    let is_failure = record.outcome != RequestOutcome::Answered;

    // The agent's words stay in the history, so every later request has them too.
    if let Some(withheld) = record.withheld
        && log_once::first_time(&withheld.to_string())
    {
        warn!(id, "#{id} {withheld}");
    }

    // An upgrade that is sent back to HTTP, and a body that broke off, are part of normal use.
    if record.outcome == RequestOutcome::ProxyError && !matches!(status, 408 | 426) {
        warn!(id, status, outcome, "#{id} status {status}: {}", record.cause.as_deref().unwrap_or_default());
    } else if let Some(report) = &record.report
        && (is_failure || report.changed() || !report.recovered.is_empty())
    {
        info!(
            id,
            upstream = report.upstream,
            model = report.model,
            status,
            outcome,
            images = report.images.len(),
            changed_images = report.changed_images(),
            files = report.files.len(),
            changed_files = report.changed_files(),
            bytes_in = report.bytes_in,
            bytes_out = report.bytes_out,
            tokens_saved = record.answered_report().map_or(0, |report| report.tokens_saved()),
            recovered = report.recovered.len(),
            added_ms = milliseconds(*added),
            report = report.header(),
            "#{id} {report}; took {added:.0?}; status {status}{cause}",
        );
    } else if is_failure {
        let upstream = record.upstream_name();
        let model = record.model.as_deref().unwrap_or_default();
        // Agents try routes that a provider may not have, so a failure on those is not news.
        if record.calls_model {
            info!(
                id,
                upstream,
                model,
                status,
                outcome,
                "#{id} {upstream} {}: status {status}{cause}",
                model.escape_debug()
            );
        } else {
            debug!(id, upstream, status, outcome, "#{id} {upstream}: status {status}{cause}");
        }
    }
}

/// The request may have had its line already, when its answer began.
pub(super) fn log_break(record: &RequestRecord) {
    let (id, upstream, model) = (record.id, record.upstream_name(), record.model.as_deref().unwrap_or_default());
    let outcome: &str = record.outcome.into();
    let cause = record.cause.as_deref().unwrap_or_default();
    info!(id, upstream, model, outcome, "#{id} {upstream} {}: {cause}", model.escape_debug());
}
