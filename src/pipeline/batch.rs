//! Rewrites a batch of Anthropic's, in which each request has its own model and history.
//!
//! The provider reports a refusal only hours later, among the batch's results. So lessons apply here, but there is no
//! recovery.

use std::ops::Range;

use futures_util::future::join_all;
use tokio::task::spawn_blocking;

use super::{RequestContext, rewrite, scan};
use crate::{
    domain::{
        dialect::Dialect,
        json::{Chunks, Patch, ScannedJson},
        report::Report,
    },
    services::{Services, memory_limit::MemoryError},
};

/// This many requests are rewritten at a time. A batch may have 100,000.
const REQUESTS_AT_ONCE: usize = 16;

/// The report names this as the model if the requests name different ones.
const SEVERAL_MODELS: &str = "(several models)";

pub struct RewrittenBatch {
    /// The new body, or `None` if no request needs an edit.
    pub body: Option<Chunks>,
    /// One report for the attachments of all requests.
    pub report: Report,
}

/// Returns `None` if `json` is no batch, or if none of its requests has an attachment.
pub async fn rewrite_batch(
    services: &Services,
    dialect: Dialect,
    json: &ScannedJson,
    context: impl Fn() -> RequestContext,
) -> Result<Option<RewrittenBatch>, MemoryError> {
    let spans: Vec<Range<usize>> = dialect.batched_requests(json.root()).map(|request| request.span()).collect();
    let mut patch = Patch::default();
    let mut total: Option<Report> = None;
    for spans in spans.chunks(REQUESTS_AT_ONCE) {
        let texts: Vec<_> = spans.iter().map(|span| json.text().slice(span.clone())).collect();
        let scan_all = move || texts.into_iter().map(ScannedJson::scan).collect::<Result<Vec<_>, _>>();
        let Ok(Ok(requests)) = spawn_blocking(scan_all).await else { return Ok(None) };
        let rewrites = requests.iter().map(|request| rewrite_one(services, dialect, request, &context));
        for (span, rewritten) in spans.iter().zip(join_all(rewrites).await) {
            let Some((body, report)) = rewritten? else { continue };
            if let Some(body) = body {
                patch.replace(span.clone(), body);
            }
            match &mut total {
                Some(total) => add_report(total, report),
                None => total = Some(report),
            }
        }
    }

    let body = (!patch.is_empty()).then(|| patch.apply(json.text()));
    let bytes_in = json.text().len();
    let bytes_out = body.as_ref().map_or(bytes_in, Chunks::len);
    Ok(total.map(|total| RewrittenBatch { body, report: Report { bytes_in, bytes_out, ..total } }))
}

async fn rewrite_one(
    services: &Services,
    dialect: Dialect,
    json: &ScannedJson,
    context: impl FnOnce() -> RequestContext,
) -> Result<Option<(Option<Chunks>, Report)>, MemoryError> {
    let Some(request) = scan(services, dialect, json, context).await else { return Ok(None) };
    let lesson = services.lessons.about(request.scope()).await.lesson();
    let rewritten = rewrite(services, &request, &lesson).await?;
    Ok(Some((rewritten.body, rewritten.report)))
}

fn add_report(total: &mut Report, mut report: Report) {
    if total.model != report.model {
        total.model = SEVERAL_MODELS.to_owned();
    }
    let earlier = total.images.len() + total.files.len();
    report.images.iter_mut().for_each(|image| image.position += earlier);
    report.files.iter_mut().for_each(|file| file.position += earlier);
    total.images.extend(report.images);
    total.files.extend(report.files);
}
