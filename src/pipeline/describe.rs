//! The describe stage finds text for the images that the model cannot see.

use std::collections::HashMap;

use super::{
    ScannedRequest,
    item::{Item, Outcome},
};
use crate::{
    domain::{policy::Mode, provider::Lesson},
    services::{
        Services,
        describe::{ClientRequest, DescribeJob, ImageText},
    },
};

pub(super) async fn describe(
    services: &Services,
    request: &ScannedRequest<'_>,
    lesson: &Lesson,
    items: &mut [Item<'_>],
) {
    let mut jobs = Vec::new();
    let mut described = Vec::new();
    // A message can hold thousands of images, so its text is read only once.
    let mut context_texts = HashMap::new();
    // If there are too many, the last jobs win. So the pages of a document are listed from its last to its first.
    let documents_and_images = items.chunk_by_mut(|_, next| next.is_page());
    for item in documents_and_images.flat_map(|group| group.iter_mut().rev()) {
        if let Outcome::ToDescribe = item.outcome
            && let Some(original) = item.original.clone()
        {
            let slot = item.slot();
            let context_text =
                context_texts.entry(slot.context_offset()).or_insert_with(|| slot.context_text()).clone();
            jobs.push(DescribeJob { original, context_text });
            described.push(item);
        }
    }

    let context = &request.context;
    // A request that only counts tokens pays for no new description, unless the user has asked for every image to be
    // described.
    let texts = if context.endpoint.counts_tokens && request.model_settings.mode != Mode::Text {
        services.describer.stored_texts(&jobs, context.settings.describer.max_images).await
    } else {
        // A backend that fails on images would also fail to describe them.
        let may_choose_upstream = !lesson.fails_on_images;
        let client = ClientRequest { credentials: &context.credentials, json: request.json, may_choose_upstream };
        services.describer.describe_all(&context.settings.describer, &jobs, client).await
    };

    for ((item, job), text) in described.into_iter().zip(&jobs).zip(texts) {
        item.warnings = services.describer.warnings(job, &text);
        item.outcome = match text {
            ImageText::Description(text) => Outcome::Described(text),
            ImageText::Ocr(text) => Outcome::OcrText(text),
            ImageText::SvgText(text) => Outcome::SvgText(text),
            ImageText::None(reason) => Outcome::Omitted(reason),
        };
    }
}
