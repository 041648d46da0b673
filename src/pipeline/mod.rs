//! Rewrites one request, whether it came by HTTP, by WebSocket or from a file.
//!
//! [`scan`] finds the attachments once. [`rewrite`] then passes them through the other stages, each of which is a file
//! in this folder. The type of each stage's [`Item`]s shows which tasks are left, so the stages cannot run out of order.
//!
//! `item` and `kind` hold what the stages share, `batch` runs them for each request of a batch, and `sent` and `probe`
//! serve recovery.

mod batch;
mod convert;
mod describe;
mod edit;
mod edit_files;
mod fetch;
mod inspect;
mod item;
mod keep;
mod kind;
mod limit;
mod probe;
mod recording;
mod render;
mod report;
mod scan;
mod select;
mod sent;
mod splice;

pub use batch::rewrite_batch;
pub use scan::{RequestContext, ScannedRequest, model_name, scan};

use self::{
    item::{Describe, ImageTask, Item, Progress, Task},
    select::ModelSupport,
};
use crate::{
    domain::{
        activity::Stage,
        json::Chunks,
        policy::Policy,
        provider::Lesson,
        recording::RecordingSettings,
        recovery::{RecoverySettings, Sent},
        report::Report,
    },
    services::{
        Services, blocking::beside_sockets, describe::DescriberSettings, http::Fetcher, memory_limit::MemoryError,
        recordings::TranscriberSettings,
    },
};

/// What the config says about rewriting. A request takes one snapshot and uses it in every stage.
pub struct Settings {
    pub policy: Policy,
    pub describer: DescriberSettings,
    pub recordings: RecordingSettings,
    pub transcriber: TranscriberSettings,
    /// The HTTP client for remote images, which is built from the config's `fetch` section.
    pub fetcher: Fetcher,
    pub recovery: RecoverySettings,
}

pub struct Rewritten<'a> {
    /// The new body, or `None` if the request needs no edit.
    pub body: Option<Chunks>,
    pub report: Report,
    pub sent: Sent,
    request: &'a ScannedRequest<'a>,
    items: Vec<Item<'a>>,
}

/// Every call starts from the client's own bytes, so recovery can call it again with a stricter lesson.
pub async fn rewrite<'a>(
    services: &Services,
    request: &'a ScannedRequest<'a>,
    lesson: &Lesson,
) -> Result<Rewritten<'a>, MemoryError> {
    let profile = request.context.credentials.upstream.profile_in(request.context.endpoint.dialect, &lesson.limits);

    request.context.observer.enter(Stage::AskingAboutModel);
    let support = select::model_support(services, request, &profile, lesson).await;
    request.context.observer.enter(Stage::Preparing);

    let mut items = prepare(services, request, &support, select::select(request, &support)).await?;
    // A document that is over a limit becomes text and images, which count towards the limits in turn.
    while let Some((index, task)) = limit::apply_provider_limits(request, &support, &mut items) {
        items = Box::pin(prepare(services, request, &support, reopen(items, index, task))).await?;
    }
    keep::keep_originals(services, request, &items);
    limit::drop_repeats(request, &mut items);
    let mut items = describe::describe(services, request, lesson, items).await;
    edit::choose_edits(request, &support, &mut items);
    edit::draw_notes(services, &mut items).await;
    let text_bytes = items.iter().map(|item| item.outcome.converted_bytes()).sum();
    Ok(beside_sockets(text_bytes, || {
        let body = splice::splice(request, &support, &mut items);
        let bytes_out = body.as_ref().map_or(request.json.text().len(), Chunks::len);
        let report = report::report(request, &items, bytes_out);
        Rewritten { body, report, sent: sent::sent(request, &profile, &items, bytes_out), request, items }
    }))
}

/// Does every task but the descriptions, which cost money and so wait until the limits have dropped what they must.
async fn prepare<'a>(
    services: &Services,
    request: &ScannedRequest<'_>,
    support: &ModelSupport<'_>,
    items: Vec<Item<'a, Progress<Task>>>,
) -> Result<Vec<Item<'a, Progress<Describe>>>, MemoryError> {
    let mut items = convert::convert(services, request, support, items).await?;
    request.context.observer.enter(Stage::Preparing);
    limit::drop_beyond_replay(request, &mut items);
    let items = fetch::fetch(services, request, support.profile, items).await?;
    render::render(services, request, support.profile, items).await
}

/// Gives the item at `index` a new task.
fn reopen(items: Vec<Item<'_, Progress<Describe>>>, index: usize, task: Task) -> Vec<Item<'_, Progress<Task>>> {
    let mut reopened = Vec::with_capacity(items.len());
    for item in items {
        reopened.push(match item.split() {
            (item, Progress::Done(outcome)) => item.done(outcome),
            (item, Progress::Pending(_)) => item.pending(Task::Image(ImageTask::Describe)),
        });
    }
    reopened[index].outcome = Progress::Pending(task);
    reopened
}
