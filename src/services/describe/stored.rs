//! Finds each image's entry in the store. The keys are part of the store's format.

use futures_util::future::join_all;

use super::{DescribeJob, Describer, ImageText};
use crate::{
    domain::{
        digest::Digest,
        note::OmitReason,
        text_entry::{StoredText, TextEntry},
    },
    services::store::{Key, Namespace, earlier},
};

/// One image of a request, with what the store has for it.
pub(super) struct Image<'a> {
    pub job: &'a DescribeJob,
    pub key: Key,
    /// Names the image's place in its conversation. The newest `max_images` images have none, and are never skipped.
    pub place: Option<Digest>,
    pub entry: TextEntry,
    /// What OCR had found when the image was skipped in this place.
    pub text_if_skipped: Option<StoredText>,
}

impl Describer {
    /// Returns the texts that are already stored, and calls no model. Requests that only count tokens use this.
    pub async fn stored_texts(&self, jobs: &[DescribeJob], max_images: usize) -> Vec<ImageText> {
        self.load(jobs, max_images).await.into_iter().map(Image::into_text).collect()
    }

    pub(super) async fn load<'a>(&self, jobs: &'a [DescribeJob], max_images: usize) -> Vec<Image<'a>> {
        let store = &self.0.store;
        let keys: Vec<_> = jobs.iter().map(DescribeJob::key).collect();
        let as_earlier: Vec<_> = jobs.iter().map(|job| (job.subject.digest(), job.context_text.as_str())).collect();
        let load = async |index: usize| {
            let key = keys[index];
            // An image is skipped because of the images that follow it, so one of those names its place. The image is
            // still described anywhere else.
            let place = keys.get(index.saturating_add(max_images)).map(|later| later.digest);
            let mut entry = store.text_entry(key).await.unwrap_or_default();
            if entry == TextEntry::default() {
                entry = Box::pin(earlier::descriptions::find(store, &as_earlier, index, max_images, place)).await;
                if entry != TextEntry::default() {
                    entry = Box::pin(store.upgrade_text_entry(key, &entry)).await;
                }
            }
            let mut image = Image { job: &jobs[index], key, place, entry, text_if_skipped: None };
            if let Some(place) = place.filter(|_| image.is_skipped()) {
                image.text_if_skipped = Box::pin(store.text_entry(image.key_at(place))).await.and_then(|it| it.text);
            }
            image
        };
        join_all((0..jobs.len()).map(load)).await
    }
}

impl Image<'_> {
    /// Whether the image has a text or a note that is to last.
    pub fn is_settled(&self) -> bool {
        self.is_skipped() || self.entry.is_final()
    }

    pub fn has_ocr_text(&self) -> bool {
        matches!(self.entry.text, Some(StoredText::Ocr(_)))
    }

    /// The text of a skipped image has a key of its own, so that a description elsewhere does not replace it.
    pub fn key_at(&self, place: Digest) -> Key {
        self.key.namespace.key(Digest::of_parts(&[b"skipped", self.key.digest.as_bytes(), place.as_bytes()]))
    }

    fn is_skipped(&self) -> bool {
        self.place.is_some_and(|place| self.entry.skipped_at.contains(&place))
    }

    pub fn into_text(self) -> ImageText {
        match self.entry.text {
            _ if self.is_skipped() => match self.text_if_skipped {
                Some(StoredText::Ocr(text)) if !text.is_empty() => ImageText::Ocr(text),
                _ => ImageText::None(OmitReason::TooManyToDescribe),
            },
            Some(StoredText::Final(description)) => ImageText::Description(description),
            Some(StoredText::Ocr(text)) => ImageText::Ocr(text),
            Some(StoredText::Postponed) | None => ImageText::None(OmitReason::DescriberFailed),
        }
    }
}

impl DescribeJob {
    /// The key leaves out the vision model, so that changing the describer does not change earlier turns.
    fn key(&self) -> Key {
        let image = self.subject.digest();
        let parts = [&b"text entry"[..], image.as_bytes(), self.context_text.as_bytes(), self.question.as_bytes()];
        Namespace::Descriptions.key(Digest::of_parts(&parts))
    }
}
