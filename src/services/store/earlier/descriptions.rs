//! Releases 0.1.0 and 0.2.0 kept an image's description, its OCR text and its notes under several write-once keys.

use serde::Deserialize;

use crate::{
    domain::{
        digest::Digest,
        text_entry::{ModelText, StoredText, TextEntry},
    },
    services::store::{Namespace, Store},
};

/// The default of `auxiliary.vision.max_images` in those releases.
const DEFAULT_MAX_IMAGES: usize = 16;

/// An image of a request, with the text of its own message or tool call.
pub type Image<'a> = (Digest, &'a str);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stored {
    Description(String),
    Ocr(String),
    Skipped,
    Postponed,
}

/// Gathers what is stored about `images[index]`. `place` is where it stands today, if it is old enough to be skipped.
pub async fn find(
    store: &Store,
    images: &[Image<'_>],
    index: usize,
    max_images: usize,
    place: Option<Digest>,
) -> TextEntry {
    let first = description_key(images[index]);
    let second = derived_key(b"second description", &[first]);
    let mut keys = vec![first, second, derived_key(b"ocr", &[images[index].0])];
    keys.extend([first, second].map(|key| derived_key(b"postponed", &[key])));
    // The key of a skip names the image that came `max_images` later.
    let later_images = [max_images, DEFAULT_MAX_IMAGES].map(|distance| images.get(index.saturating_add(distance)));
    keys.extend(
        later_images.into_iter().flatten().map(|&later| derived_key(b"skipped", &[first, description_key(later)])),
    );

    let mut entry = TextEntry::default();
    let mut is_skipped = false;
    for key in keys {
        let stored = store.get(Namespace::Descriptions.key(key)).await;
        match stored.and_then(|stored| serde_json::from_slice(&stored).ok()) {
            Some(Stored::Description(text)) => entry.upgrade(&StoredText::Final(ModelText { text, gaps: None }).into()),
            Some(Stored::Ocr(text)) => entry.upgrade(&StoredText::Ocr(text).into()),
            Some(Stored::Postponed) => entry.upgrade(&StoredText::Postponed.into()),
            Some(Stored::Skipped) => is_skipped = true,
            None => {}
        }
    }
    entry.skipped_at.extend(place.filter(|_| is_skipped));
    entry
}

fn description_key((digest, text): Image<'_>) -> Digest {
    Digest::of_parts(&[b"description", digest.as_bytes(), text.as_bytes()])
}

fn derived_key(purpose: &[u8], keys: &[Digest]) -> Digest {
    let mut parts = vec![purpose];
    parts.extend(keys.iter().map(|key| key.as_bytes().as_slice()));
    Digest::of_parts(&parts)
}
