//! Finds text for all the images of one request, within its deadline and its limit on new descriptions.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, future::join_all, stream};
use tokio::time::{Instant, timeout, timeout_at};
use tracing::warn;

use super::{
    ClientRequest, DescribeJob, Describer, DescriberSettings, ImageText,
    backoff::ImageBackoff,
    call::Candidates,
    find_tesseract, ocr,
    stored::{self, Entry, StoredText},
};
use crate::{
    domain::{
        attachment::{Recipe, Rendition},
        note::OmitReason,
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

/// The texts that a batch has found, by description key. Copies of an image with the same words share one.
type Texts = HashMap<Key, ImageText>;

impl Describer {
    /// Returns one text for each of `jobs`, which are ordered oldest first.
    pub async fn describe_all(
        &self,
        settings: &DescriberSettings,
        jobs: &[DescribeJob],
        client: ClientRequest<'_>,
    ) -> Vec<ImageText> {
        let deadline = Instant::now() + settings.timeout;
        let mut entries = self.load_entries(jobs, settings.max_images).await;
        if entries.iter().any(|entry| entry.text.is_none()) {
            let models = self.vision_models(settings, client).await;
            let candidates = Candidates::new(self, models, settings.credentials.is_none()).map(Arc::new);
            Batch { describer: self, settings, candidates, deadline }.fill_in(&mut entries).await;
        }
        entries.into_iter().map(|entry| entry.text.unwrap_or(ImageText::None(OmitReason::DescriberFailed))).collect()
    }
}

impl Batch<'_> {
    /// Fills in the texts that are `None`.
    async fn fill_in(&self, entries: &mut [Entry<'_>]) {
        // Stored OCR text is final only if there is no vision model that could do better.
        if self.candidates.is_none() {
            for entry in entries.iter_mut().filter(|entry| entry.text.is_none()) {
                self.describer.record_failure(entry.job, |failures| failures.describer = Some(Warning::NoVisionModel));
                entry.text = self.describer.load(entry.job.ocr_key()).await;
            }
        }

        let mut texts = Texts::new();
        let chosen = self.choose(entries, &mut texts).await;
        let chosen_keys: HashSet<_> = chosen.iter().map(|entry| entry.description_key).collect();
        let described = self.describe_chosen(chosen).await;
        let is_working = chosen_keys.is_empty() || described.values().any(|text| self.is_final(text));
        texts.extend(described);

        let mut settling = Vec::new();
        for entry in entries.iter_mut().filter(|entry| entry.text.is_none()) {
            entry.text = texts.get(&entry.description_key).cloned();
            if entry.text.is_none() {
                let may_skip = is_working && !chosen_keys.contains(&entry.description_key);
                settling.push(async move { entry.text = self.stand_in(entry, may_skip).await });
            }
        }
        join_all(settling).await;
    }

    /// Returns the newest `max_images` images that need a text and decode. An image that does not decode gets its note
    /// in `texts`. It gets the same note on every turn, so it must not use up one of the request's descriptions.
    async fn choose<'e>(&self, entries: &'e [Entry<'e>], texts: &mut Texts) -> Vec<&'e Entry<'e>> {
        let recipe = self.candidates.as_ref().map_or_else(ocr::recipe, |candidates| candidates.first().recipe());
        let mut seen = HashSet::new();
        let mut checks = Vec::new();
        for entry in entries.iter().rev() {
            if entry.text.is_none() && seen.insert(entry.description_key) && !self.backoff(entry).is_paused() {
                checks.push(self.check_decodes(entry.job, &recipe).map(move |checked| (entry, checked)));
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
            && let Some((entry, checked)) = checks.next().await
        {
            match checked {
                Ok(()) if can_describe => chosen.push(entry),
                Ok(()) => _ = texts.insert(entry.description_key, ImageText::None(without_describer.clone())),
                Err(replacement) => _ = texts.insert(entry.description_key, replacement),
            }
        }
        chosen
    }

    /// Fails, with the text that replaces the image, if the image has no pixels to describe.
    async fn check_decodes(&self, job: &DescribeJob, recipe: &Recipe) -> Result<(), ImageText> {
        match self.describer.0.renderer.render(&job.original, recipe).await.map(|rendered| rendered.rendition) {
            Some(Rendition::Kept(_) | Rendition::Redrawn { .. }) => Ok(()),
            Some(Rendition::Transcribed(text)) => Err(ImageText::SvgText(text)),
            Some(Rendition::Omitted(problem)) => {
                Err(ImageText::None(OmitReason::of(problem, job.original.payload.label())))
            }
            None => Err(ImageText::None(OmitReason::Unprocessed)),
        }
    }

    /// Tries the vision models, and then OCR. Work that misses its deadline continues in the background, so that the
    /// next turn finds the result in the store.
    async fn describe_chosen(&self, mut chosen: Vec<&Entry<'_>>) -> Texts {
        // New images go first, so that one that always fails cannot use up the request's trial call. Of those that have
        // failed before, one is tried alone, and the others only if it succeeds.
        chosen.sort_by_cached_key(|entry| self.backoff(entry).failures);
        let (new, failed) = chosen.split_at(chosen.partition_point(|entry| self.backoff(entry).failures == 0));
        let mut texts = self.descriptions(new).await;
        if let Some((first, others)) = failed.split_first()
            && let Some(description) = self.description(first).await
        {
            texts.insert(first.description_key, description);
            texts.extend(self.descriptions(others).await);
        }

        chosen.retain(|entry| !texts.contains_key(&entry.description_key));
        let mut reads = Vec::new();
        for entry in chosen {
            reads.push(async move { Some((entry.description_key, self.ocr_text(entry.job).await?)) });
        }
        texts.extend(join_all(reads).await.into_iter().flatten());
        texts
    }

    async fn descriptions(&self, entries: &[&Entry<'_>]) -> Texts {
        let mut calls = Vec::new();
        for entry in entries {
            calls.push(async move { Some((entry.description_key, self.description(entry).await?)) });
        }
        join_all(calls).await.into_iter().flatten().collect()
    }

    async fn description(&self, entry: &Entry<'_>) -> Option<ImageText> {
        let candidates = self.candidates.clone()?;
        let inner = &self.describer.0;
        let key = entry.description_key;
        let mut deadline = self.deadline;
        if candidates.timed_out() || lock(&inner.timed_out).contains(&key) {
            deadline = deadline.min(Instant::now() + WAIT_AFTER_TIMEOUT);
        }
        let describer = self.describer.clone();
        let job = entry.job.clone();
        let compute = || async move {
            stored::encode(&StoredText::Description(candidates.describe(&describer, &job, key).await?))
        };
        let described = timeout_at(deadline, inner.store.get_or_compute(key, compute)).await;
        if Instant::now() >= deadline {
            lock(&inner.timed_out).put(key, ());
            self.describer.record_failure(entry.job, |failures| failures.describer = Some(Warning::DescriberTimedOut));
        }
        stored::decode(&described.ok()??)
    }

    async fn ocr_text(&self, job: &DescribeJob) -> Option<ImageText> {
        let describer = self.describer.clone();
        let original = job.original.clone();
        let compute = || async move { stored::encode(&StoredText::Ocr(describer.read_text(&original, None).await?)) };
        let recognized = timeout(OCR_WAIT, self.describer.0.store.get_or_compute(job.ocr_key(), compute)).await;
        let warning = match recognized {
            Ok(Some(text)) => return stored::decode(&text),
            Ok(None) => find_tesseract().map(|_| Warning::OcrFailed),
            Err(_) => Some(Warning::OcrTimedOut),
        };
        self.describer.record_failure(job, |failures| failures.ocr = warning);
        None
    }

    /// Handles an image that got no text in this request. It keeps the stand-in that it has had so far. Otherwise it
    /// gets the lasting note if it was only one too many, and is postponed if the describer failed.
    async fn stand_in(&self, entry: &Entry<'_>, may_skip: bool) -> Option<ImageText> {
        for key in [entry.job.ocr_key(), entry.postponed_key()] {
            if let Some(text) = self.describer.load(key).await {
                return Some(text);
            }
        }
        match entry.skip_key {
            Some(skip_key) if may_skip => self.describer.save(skip_key, StoredText::Skipped).await,
            _ => self.describer.save(entry.postponed_key(), StoredText::Postponed).await,
        }
    }

    /// Whether `text` is the best that this batch could get, and so no stand-in.
    fn is_final(&self, text: &ImageText) -> bool {
        let only_has_ocr = self.candidates.is_none() && self.settings.credentials.is_none();
        only_has_ocr || matches!(text, ImageText::Description(_))
    }

    fn backoff(&self, entry: &Entry<'_>) -> ImageBackoff {
        lock(&self.describer.0.image_backoffs).get(&entry.description_key).copied().unwrap_or_default()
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
