//! The convert stage turns each file that the target does not take into sections of text and images. Each image becomes
//! an item of its own, which follows its file and goes through the later stages like any other.

use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::{
    ScannedRequest, fetch,
    inspect::inspect,
    item::{Converted, Extent, ImageTask, Item, Outcome, Progress, Section, Task},
    recording::{Converter, Sections},
    select::{self, ModelSupport},
};
use crate::{
    domain::{
        attachment::Original,
        note::{self, DocumentLabels, OmitReason},
        policy::Excerpt,
        provider::Workaround,
    },
    services::{
        Services,
        memory_limit::{Allowance, MemoryError},
    },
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
    let converter = Converter { services, request, support, began: Instant::now() };
    let mut settled = Vec::with_capacity(items.len());
    let mut jobs = Vec::new();
    for (index, item) in items.into_iter().enumerate() {
        settled.push(match item.split() {
            (item, Progress::Done(outcome)) => vec![item.done(outcome)],
            (item, Progress::Pending(Task::Image(task))) => vec![item.pending(task)],
            (item, Progress::Pending(task)) => {
                jobs.push(async move { (index, settle(converter, item, task).await) });
                Vec::new()
            }
        });
    }
    let mut running = stream::iter(jobs).buffer_unordered(services.renderer.pool().size());
    while let Some((index, items)) = running.next().await {
        for item in &items {
            count(&request.context.allowance, item).await?;
        }
        settled[index] = items;
    }
    Ok(settled.into_iter().flatten().collect())
}

async fn count(allowance: &Allowance, item: &Item<'_, Progress<ImageTask>>) -> Result<(), MemoryError> {
    if item.frame.is_some() {
        return allowance.add(item.base64_len(), 1).await;
    }
    let Some(outcome) = item.outcome.done() else { return Ok(()) };
    match outcome.new_file() {
        Some(file) => allowance.add(file.base64.len(), 1).await,
        None => allowance.add(outcome.converted_bytes(), COPIES_OF_TEXT).await,
    }
}

/// Returns the file's own item, and after it those of its images.
async fn settle<'a>(
    converter: Converter<'_>,
    mut file: Item<'a, ()>,
    task: Task,
) -> Vec<Item<'a, Progress<ImageTask>>> {
    let Converter { services, request, support, .. } = converter;
    let sections = match task {
        Task::Image(task) => return vec![file.pending(task)],
        Task::Play(original, task) => match converter.gif(&mut file, &original).await {
            Some(sections) => Ok(sections),
            None => return vec![file.pending(task)],
        },
        Task::Inspect(original) => {
            let kept = if file.kind.is_document() {
                inspect(services, request.context.endpoint.dialect, support, &mut file, &original).await
            } else {
                converter.as_file(&mut file, &original).await
            };
            match kept {
                Some(outcome) => return vec![file.done(outcome)],
                None => sections(converter, &mut file).await,
            }
        }
        Task::Convert => sections(converter, &mut file).await,
    };
    let (converted, images) = match sections {
        Ok(sections) => sections,
        Err(reason) => return vec![file.done(Outcome::Omitted(reason))],
    };
    let with_task = |image: Item<'a, ()>| {
        let task = select::image_task(&image, request, support);
        image.with(task)
    };
    [file.done(Outcome::Converted(converted))].into_iter().chain(images.into_iter().map(with_task)).collect()
}

async fn sections<'a>(converter: Converter<'_>, file: &mut Item<'a, ()>) -> Result<Sections<'a>, OmitReason> {
    let Converter { services, request, support, .. } = converter;
    let original = match file.original.clone() {
        Some(original) => original,
        None => file.original.insert(fetch::download_for(services, request, file.attachment).await?).clone(),
    };
    if !file.kind.is_document() {
        return converter.sound_or_video(file, &original).await;
    }
    let (converted, images) = document(services, request, support, file, &original).await?;
    Ok((converted, images.into_iter().map(|image| file.section_image(image)).collect()))
}

/// Returns the sections, and an image for each [`Section::Image`] among them.
async fn document(
    services: &Services,
    request: &ScannedRequest<'_>,
    support: &ModelSupport<'_>,
    item: &mut Item<'_, ()>,
    original: &Original,
) -> Result<(Converted, Vec<Original>), OmitReason> {
    let conversion = match services.renderer.convert(original).await.ok_or(OmitReason::Unprocessed)? {
        Ok(conversion) => conversion,
        Err(_) if support.lesson.workaround(&item.id) == Some(Workaround::Omit) => return Err(OmitReason::Refused),
        Err(problem) => return Err(OmitReason::BadDocument(problem)),
    };

    let excerpt = Excerpt::new(&conversion, 1..=u32::MAX, &request.model_settings.documents, support.context_tokens);
    item.warnings = excerpt.warnings();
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
    let extent =
        Extent::Document { media_type, pages: conversion.page_count(), pages_sent: excerpt.pages.len() as u32 };
    Ok((Converted { sections, extent }, images))
}
