//! Turns images into text for models that cannot see: a vision model's description, or else OCR, or else a note.
//!
//! `batch` handles all the images of one request. `choose` picks the vision models, `call` tries them within the limits
//! that `backoff` sets, and `stored` finds their entries in the store. This file has the single calls that the tools
//! make.

mod backoff;
mod batch;
mod call;
mod choose;
mod ocr;
mod stored;
mod view;
mod vision_model;
mod warnings;

use std::{
    num::NonZeroUsize,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

pub use choose::ClientRequest;
use lru::LruCache;
pub use ocr::find_tesseract;
use tokio::{sync::Semaphore, time::timeout};
use tracing::warn;
pub use vision_model::{Question, VisionError, VisionModel};

use self::{
    backoff::{ImageBackoff, ModelBackoff},
    view::View,
};
use crate::{
    domain::{
        attachment::{Original, Recipe, Region},
        digest::Digest,
        note::OmitReason,
        text_entry::ModelText,
    },
    services::{
        http::{Client, Credentials},
        models::Discovery,
        render::Renderer,
        store::{Key, Store},
    },
};

/// At most this many calls to vision models are open at once, over all requests.
const MAX_CALLS: usize = 16;

/// The capacity of each table of what the describer has seen.
const MAX_REMEMBERED: NonZeroUsize = NonZeroUsize::new(16_384).unwrap();

/// The config's `auxiliary.vision` section, with its upstream and key resolved.
#[derive(Clone)]
pub struct DescriberSettings {
    /// If this is `None`, each request uses its own upstream and key.
    pub credentials: Option<Credentials>,
    /// Whether the config says in which dialect to ask.
    pub names_dialect: bool,
    /// If this is `None`, the upstream's cheapest vision model is used.
    pub model: Option<String>,
    pub timeout: Duration,
    /// The most descriptions that one request may start.
    pub max_images: usize,
}

#[derive(Clone)]
pub struct Describer(Arc<Inner>);

struct Inner {
    client: Client,
    store: Store,
    renderer: Renderer,
    discovery: Discovery,
    model_permits: Semaphore,
    ocr_permits: Semaphore,
    /// The keys of descriptions that missed a request's deadline. Later requests wait less for them.
    timed_out: Mutex<LruCache<Key, ()>>,
    model_backoffs: Mutex<LruCache<Digest, Arc<ModelBackoff>>>,
    image_backoffs: Mutex<LruCache<Key, ImageBackoff>>,
    failures: Mutex<LruCache<Digest, warnings::Failures>>,
    counters: Counters,
}

#[derive(Default)]
pub struct Counters {
    pub described: AtomicU64,
    pub failed: AtomicU64,
    /// The number of successful OCR runs.
    pub recognized: AtomicU64,
}

/// An image that has to be replaced by text.
#[derive(Clone)]
pub struct DescribeJob {
    pub subject: Subject,
    /// The text of the image's own message or tool call, which tells the vision model what to look for.
    pub context_text: String,
    /// The user's message before the tool call, if a tool returned the image.
    pub question: String,
}

#[derive(Clone)]
pub enum Subject {
    File(Original),
    /// The request has only this URL, which the describer is to fetch.
    Link(String),
}

/// The text that a model gets in place of an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ImageText {
    Description(ModelText),
    Ocr(String),
    /// The text of an SVG that could not be drawn.
    SvgText(String),
    /// There is no text, so the model gets a note with this reason.
    None(OmitReason),
}

impl Subject {
    fn digest(&self) -> Digest {
        match self {
            Self::File(original) => original.digest,
            Self::Link(url) => Digest::of(url.as_bytes()),
        }
    }
}

impl Describer {
    pub fn new(client: Client, store: Store, renderer: Renderer, discovery: Discovery) -> Self {
        Self(Arc::new(Inner {
            model_permits: Semaphore::new(MAX_CALLS),
            ocr_permits: Semaphore::new(renderer.pool().size()),
            timed_out: Mutex::new(LruCache::sparse(MAX_REMEMBERED)),
            model_backoffs: Mutex::new(LruCache::sparse(MAX_REMEMBERED)),
            image_backoffs: Mutex::new(LruCache::sparse(MAX_REMEMBERED)),
            failures: Mutex::new(LruCache::sparse(MAX_REMEMBERED)),
            counters: Counters::default(),
            client,
            store,
            renderer,
            discovery,
        }))
    }

    pub fn counters(&self) -> &Counters {
        &self.0.counters
    }

    /// Asks `vision_model` a question about an image. The answer is not stored.
    pub async fn answer(
        &self,
        vision_model: &VisionModel,
        original: &Original,
        recipe: &Recipe,
        question: &str,
    ) -> Result<String, VisionError> {
        let without_metadata = Recipe { reencode: true, ..recipe.clone() };
        let rendered = self.0.renderer.render(original, &without_metadata).await;
        let view = rendered.and_then(View::of_rendered).ok_or(VisionError::NoImage)?;
        let call = async {
            let _permit = self.0.model_permits.acquire().await;
            vision_model.describe(&self.0.client, &view, question, "").await
        };
        let answer = timeout(vision_model.timeout, call).await.unwrap_or(Err(VisionError::TooSlow));
        self.count(&answer);
        answer
    }

    fn count(&self, answer: &Result<String, VisionError>) {
        let counter = if answer.is_ok() { &self.0.counters.described } else { &self.0.counters.failed };
        counter.fetch_add(1, Relaxed);
    }

    /// Runs OCR on an image, or on a region of it. The text is not stored.
    pub async fn read_text(&self, original: &Original, region: Option<Region>) -> Option<String> {
        let tesseract = find_tesseract()?;
        let images = self.0.renderer.render(original, &Recipe { region, ..ocr::recipe() }).await?.images;
        let _permit = self.0.ocr_permits.acquire().await;
        let text = ocr::read(&tesseract, &images, self.0.renderer.pool().caps())
            .await
            .inspect_err(|error| warn!("tesseract failed: {error}"))
            .ok()?;
        self.0.counters.recognized.fetch_add(1, Relaxed);
        Some(text)
    }
}
