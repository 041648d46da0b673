//! Finds text for all the images of one request, within its deadline and its limit on new descriptions.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, future::join_all, stream};
use tokio::time::{Instant, timeout_at};
use tracing::warn;

use super::{
    ClientRequest, DescribeJob, Describer, DescriberSettings, ImageText, Subject, backoff::ImageBackoff,
    call::Candidates, find_tesseract, ocr, stored::Image,
};
use crate::{
    domain::{
        activity::Stage,
        attachment::{Recipe, Rendition},
        digest::Digest,
        note::OmitReason,
        text_entry::{StoredText, TextEntry},
        warning::Warning,
    },
    services::store::Key,
    util::{log_once, sync::lock},
};

/// How long a request waits for a description that has timed out before. Without this shorter wait, a describer that
/// hangs would delay every later turn by its full timeout.
const WAIT_AFTER_TIMEOUT: Duration = Duration::from_secs(2);

/// How long a request waits for OCR, which may start only after the describer's timeout has passed.
const OCR_WAIT: Duration = Duration::from_secs(10);

/// What the images of one request share.
struct Batch<'a> {
    describer: &'a Describer,
    settings: &'a DescriberSettings,
    candidates: Option<Arc<Candidates>>,
    deadline: Instant,
}

/// What a batch has found, by the key of each image. Copies of an image with the same words share one.
type Found<T> = HashMap<Key, T>;

impl Describer {
    /// Returns one text for each of `jobs`, which are ordered oldest first.
    pub async fn describe_all(
        &self,
        settings: &DescriberSettings,
        jobs: &[DescribeJob],
        client: ClientRequest<'_>,
    ) -> Vec<ImageText> {
        let deadline = Instant::now() + settings.timeout;
        let mut images = self.load(jobs, settings.max_images).await;
        let mut replacements = Found::new();
        if !images.iter().all(Image::is_settled) {
            client.observer.enter(Stage::Describing);
            let models = self.vision_models(settings, client).await;
            let candidates = Candidates::new(self, models, settings.credentials.is_none(), client).map(Arc::new);
            replacements =
                Box::pin(Batch { describer: self, settings, candidates, deadline }.upgrade(&mut images)).await;
        }
        let text = |image: Image<'_>| match replacements.get(&image.key) {
            Some(replacement) if !image.is_settled() => replacement.clone(),
            _ => image.into_text(),
        };
        images.into_iter().map(text).collect()
    }
}

impl Batch<'_> {
    /// Upgrades the entries that are not settled. Returns the texts that are not stored, such as the note for an image
    /// that does not decode.
    async fn upgrade(&self, images: &mut [Image<'_>]) -> Found<ImageText> {
        let mut open: Vec<_> = images.iter_mut().filter(|image| !image.is_settled()).collect();
        // OCR text is enough only if there is no vision model that could do better.
        if self.candidates.is_none() {
            for image in &open {
                self.describer.record_failure(image.job, |failures| failures.describer = Some(Warning::NoVisionModel));
            }
            open.retain(|image| !image.has_ocr_text());
        }

        let mut replacements = Found::new();
        let mut chosen = self.choose(&open, &mut replacements).await;
        let chosen_keys: HashSet<_> = chosen.iter().map(|image| image.key).collect();
        let mut described = self.describe_chosen(&mut chosen).await;
        let ocr_deadline = Instant::now() + OCR_WAIT;
        let mut reads = Vec::new();
        for image in chosen.into_iter().filter(|image| !described.contains_key(&image.key) && !image.has_ocr_text()) {
            reads.push(async move { Some((image.key, self.ocr_text(image, ocr_deadline).await?)) });
        }
        described.extend(join_all(reads).await.into_iter().flatten());
        let only_has_ocr = self.candidates.is_none() && self.settings.credentials.is_none();
        let is_working = chosen_keys.is_empty() || described.values().any(|entry| only_has_ocr || entry.is_final());

        let (mut skipping, mut postponing) = (Vec::new(), Vec::new());
        for image in open.into_iter().rev().filter(|image| !replacements.contains_key(&image.key)) {
            match described.get(&image.key) {
                Some(entry) => image.entry.clone_from(entry),
                // An image keeps the stand-in that it has had so far.
                None if image.entry.text.is_some() => {}
                None => match image.place.filter(|_| is_working && !chosen_keys.contains(&image.key)) {
                    Some(place) => skipping.push(self.skip(image, place, ocr_deadline)),
                    None => postponing.push(self.postpone(image)),
                },
            }
        }
        join_all(postponing).await;
        stream::iter(skipping).buffer_unordered(self.describer.0.renderer.pool().size()).count().await;
        replacements
    }

    /// Returns the newest `max_images` images that can be described. Any other gets its note in `replacements`. It gets
    /// the same note on every turn, so it must not use up one of the request's descriptions.
    async fn choose<'i>(&self, open: &'i [&mut Image<'_>], replacements: &mut Found<ImageText>) -> Vec<&'i Image<'i>> {
        let recipe = self.candidates.as_ref().map_or_else(ocr::recipe, |candidates| candidates.first().recipe());
        let mut seen = HashSet::new();
        let mut checks = Vec::new();
        for image in open.iter().rev() {
            if seen.insert(image.key) && !self.backoff(image).is_paused() {
                checks.push(self.check_has_pixels(image.job, &recipe).map(move |checked| (&**image, checked)));
            }
        }
        if checks.is_empty() {
            return Vec::new();
        }
        let can_describe = self.candidates.is_some() || find_tesseract().is_some();
        if self.candidates.is_none() {
            self.warn_of_no_vision_model(can_describe);
        }
        // A configured describer that lists no model may only be down.
        let without_describer =
            if self.settings.credentials.is_some() { OmitReason::DescriberFailed } else { OmitReason::NoDescriber };

        let mut checks = stream::iter(checks).buffered(self.describer.0.renderer.pool().size());
        let mut chosen = Vec::new();
        while !(can_describe && chosen.len() == self.settings.max_images)
            && let Some((image, checked)) = checks.next().await
        {
            match checked {
                Ok(()) if can_describe => chosen.push(image),
                Ok(()) => _ = replacements.insert(image.key, ImageText::None(without_describer.clone())),
                Err(replacement) => _ = replacements.insert(image.key, replacement),
            }
        }
        chosen
    }

    /// Fails, with the text that replaces the image, if the describer could get no pixels from it.
    async fn check_has_pixels(&self, job: &DescribeJob, recipe: &Recipe) -> Result<(), ImageText> {
        let original = match &job.subject {
            Subject::File(original) => original,
            Subject::Link(_) if self.candidates.as_ref().is_some_and(|models| models.first().takes_links()) => {
                return Ok(());
            }
            Subject::Link(_) => return Err(ImageText::None(OmitReason::FetchDisabled)),
        };
        match self.describer.0.renderer.render(original, recipe).await.map(|rendered| rendered.rendition) {
            Some(Rendition::Kept(_) | Rendition::Redrawn { .. }) => Ok(()),
            Some(Rendition::Transcribed(text)) => Err(ImageText::SvgText(text)),
            Some(Rendition::Omitted(problem)) => {
                Err(ImageText::None(OmitReason::of(problem, original.payload.label())))
            }
            None => Err(ImageText::None(OmitReason::Unprocessed)),
        }
    }

    /// Tries the vision models. Work that misses its deadline continues in the background, so that the
    /// next turn finds the result in the store.
    async fn describe_chosen(&self, chosen: &mut [&Image<'_>]) -> Found<TextEntry> {
        // New images go first, so that one that always fails cannot use up the request's trial call. Of those that have
        // failed before, one is tried alone, and the others only if it succeeds.
        chosen.sort_by_cached_key(|image| self.backoff(image).failures);
        let (new, failed) = chosen.split_at(chosen.partition_point(|image| self.backoff(image).failures == 0));
        let mut entries = self.descriptions(new).await;
        if let Some((first, others)) = failed.split_first()
            && let Some(entry) = self.description(first).await
        {
            entries.insert(first.key, entry);
            entries.extend(self.descriptions(others).await);
        }
        entries
    }

    async fn descriptions(&self, images: &[&Image<'_>]) -> Found<TextEntry> {
        let mut calls = Vec::new();
        for image in images {
            calls.push(async move { Some((image.key, self.description(image).await?)) });
        }
        join_all(calls).await.into_iter().flatten().collect()
    }

    async fn description(&self, image: &Image<'_>) -> Option<TextEntry> {
        let candidates = self.candidates.clone()?;
        let inner = &self.describer.0;
        let key = image.key;
        let mut deadline = self.deadline;
        if candidates.timed_out() || lock(&inner.timed_out).contains(&key) {
            deadline = deadline.min(Instant::now() + WAIT_AFTER_TIMEOUT);
        }
        let (describer, job) = (self.describer.clone(), image.job.clone());
        let describe = async move { candidates.describe(&describer, &job, key).await.map(StoredText::Final) };
        let described = timeout_at(deadline, inner.store.upgrade_text_entry_once(key, "description", describe)).await;
        if Instant::now() >= deadline {
            lock(&inner.timed_out).put(key, ());
            self.describer.record_failure(image.job, |failures| failures.describer = Some(Warning::DescriberTimedOut));
        }
        described.ok()?
    }

    async fn ocr_text(&self, image: &Image<'_>, deadline: Instant) -> Option<TextEntry> {
        let Subject::File(original) = image.job.subject.clone() else { return None };
        let describer = self.describer.clone();
        let read = async move { describer.read_text(&original, None).await.map(StoredText::Ocr) };
        let store = &self.describer.0.store;
        let warning = match timeout_at(deadline, store.upgrade_text_entry_once(image.key, "ocr", read)).await {
            Ok(Some(entry)) => return Some(entry),
            Ok(None) => find_tesseract().map(|_| Warning::OcrFailed),
            Err(_) => Some(Warning::OcrTimedOut),
        };
        self.describer.record_failure(image.job, |failures| failures.ocr = warning);
        None
    }

    /// An image that is one too many keeps for good what OCR finds by `deadline`, or else its note. No later turn waits
    /// for it or changes it.
    async fn skip(&self, image: &mut Image<'_>, place: Digest, deadline: Instant) {
        let text = match &image.job.subject {
            Subject::File(original) if Instant::now() < deadline => {
                timeout_at(deadline, self.describer.read_text(original, None)).await.ok().flatten()
            }
            _ => None,
        };
        if text.is_some() {
            self.describer.record_failure(image.job, |failures| failures.describer = Some(Warning::TooManyToDescribe));
        }
        let store = &self.describer.0.store;
        // An empty text is stored too, so that a request that runs beside this one sends the same.
        let found = StoredText::Ocr(text.unwrap_or_default()).into();
        image.text_if_skipped = store.upgrade_text_entry(image.key_at(place), &found).await.text;
        image.entry = store.upgrade_text_entry(image.key, &TextEntry { text: None, skipped_at: vec![place] }).await;
    }

    async fn postpone(&self, image: &mut Image<'_>) {
        image.entry = self.describer.0.store.upgrade_text_entry(image.key, &StoredText::Postponed.into()).await;
    }

    fn backoff(&self, image: &Image<'_>) -> ImageBackoff {
        lock(&self.describer.0.image_backoffs).get(&image.key).copied().unwrap_or_default()
    }

    fn warn_of_no_vision_model(&self, has_ocr: bool) {
        if !log_once::first_time("no describer") {
            return;
        }
        let instead = if has_ocr {
            "only the text that OCR finds"
        } else {
            "only a note, since tesseract is not installed either"
        };
        let hint = match self.settings.credentials {
            Some(_) => "the describer lists no model that sees, so name one in auxiliary.vision.model",
            None => "set auxiliary.vision to have its images described",
        };
        warn!("a text-only model gets {instead}; {hint}");
    }
}
