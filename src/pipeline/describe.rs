//! The describe stage finds text for the images that the model cannot see.

use std::{collections::HashMap, iter::zip};

use super::{
    ScannedRequest,
    item::{Describe, Item, Outcome, Progress},
};
use crate::{
    domain::{dialect::Words, note::OmitReason, policy::Mode, provider::Lesson},
    services::{
        Services,
        describe::{ClientRequest, DescribeJob, ImageText},
    },
};

pub(super) async fn describe<'a>(
    services: &Services,
    request: &ScannedRequest<'_>,
    lesson: &Lesson,
    items: Vec<Item<'a, Progress<Describe>>>,
) -> Vec<Item<'a>> {
    let (indices, jobs) = jobs(&items);
    let mut texts: HashMap<_, _> = zip(indices, zip(&jobs, texts(services, request, lesson, &jobs).await)).collect();
    let finish = |(index, item): (usize, Item<'a, _>)| match item.split() {
        (item, Progress::Done(outcome)) => item.with(outcome),
        (mut item, Progress::Pending(_)) => {
            let Some((job, text)) = texts.remove(&index) else {
                return item.with(Outcome::Omitted(OmitReason::Unprocessed));
            };
            item.warnings = services.describer.warnings(job, &text);
            item.with(match text {
                ImageText::Description(text) => Outcome::Described(text),
                ImageText::Ocr(text) => Outcome::OcrText(text),
                ImageText::SvgText(text) => Outcome::SvgText(text),
                ImageText::None(reason) => Outcome::Omitted(reason),
            })
        }
    };
    items.into_iter().enumerate().map(finish).collect()
}

/// The jobs, and the index of each one's item.
fn jobs(items: &[Item<'_, Progress<Describe>>]) -> (Vec<usize>, Vec<DescribeJob>) {
    let numbered: Vec<_> = items.iter().enumerate().collect();
    // If there are too many, the last jobs win. So the pages of a document are listed from its last to its first.
    let in_order = numbered.chunk_by(|_, (_, next)| next.is_page()).flat_map(|group| group.iter().rev());
    // A message can hold thousands of images, so its text is read only once.
    let mut texts = HashMap::new();
    let mut read = |words: Option<Words<'_>>| {
        words.map(|words| texts.entry(words.offset()).or_insert_with(|| words.text()).clone()).unwrap_or_default()
    };
    let job = |&(index, item): &(usize, &Item<'_, _>)| {
        let Progress::Pending(Describe(subject)) = &item.outcome else { return None };
        let (context_text, question) = (read(item.slot().own_words()), read(item.slot().question()));
        Some((index, DescribeJob { subject: subject.clone(), context_text, question }))
    };
    in_order.filter_map(job).unzip()
}

async fn texts(
    services: &Services,
    request: &ScannedRequest<'_>,
    lesson: &Lesson,
    jobs: &[DescribeJob],
) -> Vec<ImageText> {
    let context = &request.context;
    // A request that only counts tokens pays for no new description, unless the user has asked for every image to be
    // described.
    if context.endpoint.counts_tokens && request.model_settings.mode != Mode::Text {
        services.describer.stored_texts(jobs, context.settings.describer.max_images).await
    } else {
        // A backend that fails on images would also fail to describe them.
        let may_choose_upstream = !lesson.fails_on_images;
        let client = ClientRequest {
            credentials: &context.credentials,
            json: request.json,
            model: &request.model,
            may_choose_upstream,
            observer: &context.observer,
        };
        services.describer.describe_all(&context.settings.describer, jobs, client).await
    }
}
