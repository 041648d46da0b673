//! The convert stage turns each file that the target does not take into sections of text and images. Each image becomes
//! an item of its own, which follows its file and goes through the later stages like any other.

use futures_util::{StreamExt, stream};

use super::{
    ScannedRequest, fetch,
    inspect::inspect,
    item::{Converted, ImageTask, Item, Outcome, Progress, Section, Task},
    select::{self, ModelSupport},
};
use crate::{
    domain::{
        attachment::Original,
        note::{self, DocumentLabels, OmitReason},
        policy::Excerpt,
        provider::Workaround,
    },
    services::{Services, memory_limit::MemoryError},
};

/// A file's text is in its sections, in its edit and in the new body.
const COPIES_OF_TEXT: usize = 3;

/// Settles every file, so that only images are left to work on.
pub(super) async fn convert<'a>(
    services: &Services,
    request: &ScannedRequest<'_>,
    support: &ModelSupport<'_>,
    items: Vec<Item<'a, Progress<Task>>>,
) -> Result<Vec<Item<'a, Progress<ImageTask>>>, MemoryError> {
    let mut settled = Vec::with_capacity(items.len());
    let mut jobs = Vec::new();
    for item in items {
        let (mut item, to_inspect) = match item.split() {
            (item, Progress::Done(outcome)) => {
                settled.push(vec![item.done(outcome)]);
                continue;
            }
            (item, Progress::Pending(Task::Image(task))) => {
                settled.push(vec![item.pending(task)]);
                continue;
            }
            (item, Progress::Pending(Task::Inspect(original))) => (item, Some(original)),
            (item, Progress::Pending(Task::Convert)) => (item, None),
        };
        let index = settled.len();
        settled.push(Vec::new());
        jobs.push(async move {
            if let Some(original) = to_inspect
                && let Some(kept) =
                    inspect(services, request.context.endpoint.dialect, support, &mut item, &original).await
            {
                return (index, vec![item.done(kept)]);
            }
            (index, file_and_its_images(services, request, support, item).await)
        });
    }
    let mut running = stream::iter(jobs).buffer_unordered(services.renderer.pool().size());
    while let Some((index, items)) = running.next().await {
        let text_bytes = items.iter().filter_map(|item| item.outcome.done()).map(Outcome::converted_bytes).sum();
        request.context.allowance.add(text_bytes, COPIES_OF_TEXT).await?;
        settled[index] = items;
    }
    Ok(settled.into_iter().flatten().collect())
}

async fn file_and_its_images<'a>(
    services: &Services,
    request: &ScannedRequest<'_>,
    support: &ModelSupport<'_>,
    mut file: Item<'a, ()>,
) -> Vec<Item<'a, Progress<ImageTask>>> {
    let original = match file.original.clone() {
        Some(original) => original,
        None => match fetch::download_for(services, request, file.attachment).await {
            Ok(original) => file.original.insert(original).clone(),
            Err(reason) => return vec![file.done(Outcome::Omitted(reason))],
        },
    };
    let (converted, images) = match document(services, request, support, &file, &original).await {
        Ok(sections) => sections,
        Err(reason) => return vec![file.done(Outcome::Omitted(reason))],
    };
    let mut items = Vec::with_capacity(images.len() + 1);
    for image in images {
        let image = file.section_image(image);
        let task = select::image_task(&image, request, support);
        items.push(image.with(task));
    }
    items.insert(0, file.done(Outcome::Converted(converted)));
    items
}

/// Returns the sections, and an image for each [`Section::Image`] among them.
async fn document(
    services: &Services,
    request: &ScannedRequest<'_>,
    support: &ModelSupport<'_>,
    item: &Item<'_, ()>,
    original: &Original,
) -> Result<(Converted, Vec<Original>), OmitReason> {
    let conversion = match services.renderer.convert(original).await.ok_or(OmitReason::Unprocessed)? {
        Ok(conversion) => conversion,
        Err(_) if support.lesson.workaround(&item.id) == Some(Workaround::Omit) => return Err(OmitReason::Refused),
        Err(problem) => return Err(OmitReason::BadDocument(problem)),
    };

    let excerpt = Excerpt::new(&conversion, 1..=u32::MAX, &request.model_settings.documents, support.context_tokens);
    let name = item.name();
    let description = item.slot().description();
    let labels = DocumentLabels { name: name.as_deref(), description: description.as_deref() };
    let document_type = conversion.overview.document_type;
    let mut sections = Vec::new();
    let mut images = Vec::new();
    for note::Section { text, image } in note::converted(item.handle(), labels, &excerpt) {
        sections.extend((!text.is_empty()).then_some(Section::Text(text)));
        if let Some(number) = image {
            sections.push(Section::Image { caption: note::image_caption(item.handle(), document_type, number) });
            images.push(original.page(number));
        }
    }
    let media_type = document_type.mime();
    Ok((
        Converted { sections, media_type, pages: conversion.page_count(), pages_sent: excerpt.pages.len() as u32 },
        images,
    ))
}
