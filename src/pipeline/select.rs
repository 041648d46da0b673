//! The select stage finds out what the model takes, and decides which stage each attachment goes to first.

use std::collections::HashSet;

use super::{
    ScannedRequest,
    item::{ImageTask, Item, Outcome, Progress, Task},
    recording::may_be_recording,
    scan::Attachment,
};
use crate::{
    domain::{
        attachment::AttachmentKind,
        dialect::SlotContent,
        note::OmitReason,
        policy::{
            SlotNeeds,
            files::{FileSupport, ModelFacts},
            screenshots::Coordinates,
        },
        provider::{Lesson, Profile, Workaround},
    },
    services::{Services, models::DocumentFacts},
};

/// What is known of the model that a request goes to.
pub(super) struct ModelSupport<'a> {
    pub lesson: &'a Lesson,
    pub profile: &'a Profile,
    pub sees: bool,
    pub files: FileSupport<'static>,
    pub context_tokens: Option<usize>,
}

pub(super) async fn model_support<'a>(
    services: &Services,
    request: &ScannedRequest<'_>,
    profile: &'a Profile,
    lesson: &'a Lesson,
) -> ModelSupport<'a> {
    let ScannedRequest { context, model, model_settings, attachments, .. } = request;
    let vision = services.discovery.vision_support(&context.credentials, model, model_settings, lesson).await;
    // A lesson never overrides a config that says that the model sees.
    let refuses_images_with_tools = lesson.no_images_with_tools && request.has_tools && model_settings.sees().is_none();

    let mut documents = DocumentFacts::default();
    if attachments.iter().any(|attachment| attachment.kind.is_document()) {
        documents = services.discovery.document_facts(&context.credentials, model).await;
    }
    let facts = ModelFacts {
        sees: vision.sees,
        lesson_takes_pdf: lesson.takes_pdf,
        lesson_takes_audio: lesson.takes_audio,
        lesson_takes_video: lesson.takes_video,
        upstream_takes_pdf: documents.upstream_takes_pdf,
        catalogue_lists_pdf: documents.catalogue_lists_pdf,
    };
    let dialect = context.endpoint.dialect;
    let rules = context.credentials.upstream.provider.file_rules(dialect, model);
    ModelSupport {
        lesson,
        profile,
        sees: vision.sees && !refuses_images_with_tools,
        files: FileSupport::new(dialect, rules, model_settings, facts),
        context_tokens: documents.context_for((dialect.quirks().context_tokens)(request.json.root())),
    }
}

pub(super) fn select<'a>(request: &'a ScannedRequest<'a>, support: &ModelSupport<'_>) -> Vec<Item<'a, Progress<Task>>> {
    let copies = serialized_copies(request);
    let first_task = |(index, item): (usize, Item<'a, ()>)| match support.lesson.workaround(&item.id) {
        // This comes before all else, because a conversion would be a way around the content filter.
        Some(Workaround::Withhold) => item.done(Outcome::Omitted(OmitReason::Policy)),
        _ if copies.contains(&index) => item.done(Outcome::Omitted(OmitReason::AlreadyShown)),
        workaround if item.kind == AttachmentKind::Image => match image_task(&item, request, support) {
            Progress::Pending(task) => match item.original.clone().filter(|_| may_be_recording(&item, request)) {
                Some(gif) if workaround != Some(Workaround::NoExpansion) => item.pending(Task::Play(gif, task)),
                _ => item.pending(Task::Image(task)),
            },
            Progress::Done(outcome) => item.done(outcome),
        },
        workaround => {
            let task = file_task(&item, workaround, support);
            item.with(task)
        }
    };
    request.attachments.iter().map(Item::new).enumerate().map(first_task).collect()
}

/// The indices of the attachments in a tool's text that the same result has once already. An agent may put a result's
/// parts into the message that follows it.
fn serialized_copies(request: &ScannedRequest<'_>) -> HashSet<usize> {
    let is_serialized = |attachment: &Attachment<'_>| attachment.slot.content.is_serialized();
    if !request.attachments.iter().any(is_serialized) {
        return HashSet::new();
    }
    let parts = request.attachments.iter().filter(|attachment| !is_serialized(attachment));
    let mut shown: HashSet<_> = parts.map(|part| (part.id, part.slot.turn())).collect();
    let is_copy = |attachment: &Attachment<'_>| {
        let (id, turn) = (attachment.id, attachment.slot.turn());
        is_serialized(attachment) && (shown.contains(&(id, turn + 1)) || !shown.insert((id, turn)))
    };
    request
        .attachments
        .iter()
        .map(is_copy)
        .enumerate()
        .filter_map(|(index, is_copy)| is_copy.then_some(index))
        .collect()
}

/// The convert stage also calls this, for the images of a file's sections.
pub(super) fn image_task(
    item: &Item<'_, ()>,
    request: &ScannedRequest<'_>,
    support: &ModelSupport<'_>,
) -> Progress<ImageTask> {
    match support.lesson.workaround(&item.id) {
        // A description would be a way around the content filter too.
        Some(Workaround::Withhold) => Progress::Done(Outcome::Omitted(OmitReason::Policy)),
        _ if !support.sees => Progress::Pending(ImageTask::Describe),
        Some(Workaround::Describe) if request.model_settings.sees().is_none() => Progress::Pending(ImageTask::Describe),
        Some(Workaround::Drop) => Progress::Done(item.dropped()),
        Some(Workaround::Omit) => Progress::Done(refused(item)),
        workaround => Progress::Pending(ImageTask::Render(SlotNeeds {
            keep_dimensions: item.coordinates() == Coordinates::Pixels,
            single: !item.slot().takes_several_parts()
                || item.frame.is_some()
                || item.coordinates() == Coordinates::Grid
                || workaround == Some(Workaround::NoExpansion),
            reencode: workaround == Some(Workaround::Reencode),
        })),
    }
}

fn file_task(item: &Item<'_, ()>, workaround: Option<Workaround>, support: &ModelSupport<'_>) -> Progress<Task> {
    let is_document = item.kind.is_document();
    let cannot_fetch = matches!(item.slot().content, SlotContent::Remote(_)) && !support.profile.remote_urls;
    match (workaround, &item.original) {
        (Some(Workaround::NoExpansion), _) if item.slot().content.is_serialized() => {
            Progress::Done(Outcome::Omitted(OmitReason::TooLong))
        }
        (Some(Workaround::Reencode), Some(_)) if is_document => Progress::Pending(Task::Convert),
        (Some(Workaround::Drop | Workaround::Omit), Some(_)) => Progress::Pending(Task::Convert),
        (Some(Workaround::Drop), None) => Progress::Done(item.dropped()),
        (Some(Workaround::Omit), None) => Progress::Done(refused(item)),
        (_, Some(original)) => Progress::Pending(Task::Inspect(original.clone())),
        _ if (is_document && cannot_fetch) || support.files.refuses(item.kind) => Progress::Pending(Task::Convert),
        _ => Progress::Done(Outcome::Linked),
    }
}

fn refused(item: &Item<'_, ()>) -> Outcome {
    Outcome::Omitted(if item.original.is_some() { OmitReason::Refused } else { OmitReason::FetchFailed })
}
