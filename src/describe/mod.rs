//! Words in place of pixels, for models that cannot see: a vision model's description, or else OCR, or else a note.

mod eye;
mod ocr;

use std::{
    num::NonZeroUsize,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::join_all, stream};
use lru::LruCache;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout, timeout_at},
};
use tracing::{info, warn};

pub use eye::{Eye, EyeError};
pub use ocr::find_tesseract;

use crate::{
    client::{Account, Client},
    dialect::Dialect,
    digest::Digest,
    discover::Discovery,
    note::Reason,
    notice,
    picture::{Original, Recipe, Region, Rendition},
    store::{Key, Shelf, Store},
    sync::lock,
    worker::Renderer,
};

/// Calls to vision models that may be open at once.
const MAX_CALLS: usize = 16;

/// The wait for a description that has been late before, or a describer that hangs would hold up every later turn.
const SECOND_WAIT: Duration = Duration::from_secs(2);
const MAX_LATE: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// How long a request waits for OCR, which may follow the whole of the describer's time-out.
const OCR_WAIT: Duration = Duration::from_secs(10);

/// The describer as the config names it.
#[derive(Clone)]
pub struct Settings {
    /// `None` stands for the upstream and key of the request at hand.
    pub account: Option<Account>,
    /// Whether `account` has no key of its own.
    pub keyless: bool,
    /// `None` stands for the cheapest that sees.
    pub model: Option<String>,
    pub timeout: Duration,
    pub max_images: usize,
}

#[derive(Clone)]
pub struct Describer(Arc<Inner>);

struct Inner {
    settings: Settings,
    client: Client,
    store: Store,
    renderer: Renderer,
    discovery: Discovery,
    calls: Semaphore,
    readers: Semaphore,
    /// The descriptions that a request has waited for in vain.
    late: Mutex<LruCache<Key, ()>>,
    counters: Counters,
}

#[derive(Default)]
pub struct Counters {
    pub described: AtomicU64,
    pub failed: AtomicU64,
    pub recognized: AtomicU64,
}

/// An image that needs words.
#[derive(Clone)]
pub struct Wanted {
    pub original: Original,
    /// Those that came with it.
    pub words: String,
}

/// What a model is told instead of being shown an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Telling {
    Description(String),
    /// By OCR.
    Recognized(String),
    /// The text of an SVG that could not be drawn.
    Transcript(String),
    Nothing(Reason),
}

/// This is a stored format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stored {
    Description(String),
    Ocr(String),
    /// It was over `max_images` once, and describing it now would change the past.
    Skipped,
}

impl Describer {
    pub fn new(settings: Settings, client: Client, store: Store, renderer: Renderer, discovery: Discovery) -> Self {
        let (calls, readers) = (Semaphore::new(MAX_CALLS), Semaphore::new(renderer.pool().size()));
        Self(Arc::new(Inner {
            settings,
            client,
            store,
            renderer,
            discovery,
            calls,
            readers,
            late: Mutex::new(LruCache::sparse(MAX_LATE)),
            counters: Counters::default(),
        }))
    }

    pub fn counters(&self) -> &Counters {
        &self.0.counters
    }

    /// Only what is stored already, for requests that run no model.
    pub async fn recall(&self, wanted: &Wanted) -> Telling {
        let known = self.stored(wanted.description_key()).await;
        known.or(self.stored(wanted.ocr_key()).await).unwrap_or(Telling::Nothing(Reason::DescriberFailed))
    }

    /// A telling for each of `wanted`, which are oldest first. `client` is the account of the request at hand, if a
    /// describer may be sought there.
    pub async fn tell(&self, wanted: &[Wanted], client: Option<&Account>) -> Vec<Telling> {
        let deadline = Instant::now() + self.0.settings.timeout;
        let mut tellings = join_all(wanted.iter().map(|wanted| self.stored(wanted.description_key()))).await;
        if tellings.iter().any(Option::is_none) {
            self.tell_anew(wanted, &mut tellings, client, deadline).await;
        }
        tellings.into_iter().map(|telling| telling.unwrap_or(Telling::Nothing(Reason::DescriberFailed))).collect()
    }

    async fn tell_anew(
        &self,
        wanted: &[Wanted],
        tellings: &mut [Option<Telling>],
        client: Option<&Account>,
        deadline: Instant,
    ) {
        let eye = self.eye(client).await;
        if eye.is_none() {
            for (wanted, telling) in wanted.iter().zip(&mut *tellings).filter(|(_, telling)| telling.is_none()) {
                *telling = self.stored(wanted.ocr_key()).await;
            }
        }
        let newest_first: Vec<_> = (0..wanted.len()).rev().filter(|&index| tellings[index].is_none()).collect();
        let can_tell = eye.is_some() || (!newest_first.is_empty() && find_tesseract().is_some());
        if eye.is_none() && notice::first_time("no describer") {
            let instead = if can_tell {
                "only the text that OCR finds"
            } else {
                "only a note, since tesseract is not installed either"
            };
            let cure = match self.0.settings.account {
                Some(_) => "the describer lists no model that sees, so name one in auxiliary.vision.model",
                None => "set auxiliary.vision to have its images described",
            };
            warn!("a text-only model gets {instead}; {cure}");
        }

        // A broken image gets its note on every turn, so it must not use up one of the request's descriptions.
        let recipe = eye.as_ref().map_or_else(ocr::recipe, Eye::recipe);
        let checks = newest_first
            .iter()
            .map(|&index| self.without_looking(&wanted[index], &recipe).map(move |told| (index, told)));
        let mut checks = stream::iter(checks.collect::<Vec<_>>()).buffered(self.0.renderer.pool().size());
        let mut chosen = Vec::new();
        while !(can_tell && chosen.len() == self.0.settings.max_images)
            && let Some((index, told)) = checks.next().await
        {
            match told {
                None if can_tell => chosen.push(index),
                told => tellings[index] = told.or(Some(Telling::Nothing(Reason::NoDescriber))),
            }
        }
        drop(checks);

        let left = newest_first.iter().copied().filter(|&index| tellings[index].is_none());
        let work = left.map(|index| {
            let (wanted, eye, chosen) = (&wanted[index], eye.clone(), chosen.contains(&index));
            async move {
                (index, if chosen { self.look(wanted, eye, client, deadline).await } else { self.skip(wanted).await })
            }
        });
        for (index, telling) in join_all(work.collect::<Vec<_>>()).await {
            tellings[index] = telling;
        }
    }

    /// The first vision model to ask.
    pub async fn eye(&self, client: Option<&Account>) -> Option<Eye> {
        let settings = &self.0.settings;
        let account = match (&settings.account, client) {
            // A client's key may serve the describer only where it was going anyway.
            (Some(own), Some(client)) if settings.keyless && own.upstream.url.same_origin(&client.upstream.url) => {
                Account { headers: client.headers.clone(), ..own.clone() }
            }
            (Some(own), _) => own.clone(),
            (None, _) => return self.eye_on_upstream(client?, settings.model.clone()).await,
        };
        let model = match &settings.model {
            Some(model) => model.clone(),
            None => self.0.discovery.cheapest_sighted(&account).await?,
        };
        Some(Eye { account, model })
    }

    /// A vision model on the client's own upstream, at the client's own cost.
    async fn eye_on_upstream(&self, client: &Account, model: Option<String>) -> Option<Eye> {
        let upstream = &client.upstream;
        let model = match model {
            Some(model) => model,
            // Loading a second model would push the first out of a local server's memory.
            None if upstream.is_local() || client.dialect == Dialect::Converse => return None,
            None => self.0.discovery.cheapest_sighted(client).await?,
        };
        if notice::first_time(&format!("describer {} {model}", upstream.name)) {
            info!(
                "images for text-only models on {} will be described by {}, billed to the client's own key, at most {} new ones a request; auxiliary.vision chooses another",
                upstream.name,
                model.escape_debug(),
                self.0.settings.max_images
            );
        }
        Some(Eye { account: client.clone(), model })
    }

    /// Has `eye` answer `question` about an image, and stores nothing.
    pub async fn answer(
        &self,
        eye: &Eye,
        original: &Original,
        recipe: &Recipe,
        question: &str,
    ) -> Result<String, EyeError> {
        let rendered = self.0.renderer.render(original, recipe).await.filter(|rendered| !rendered.embeds.is_empty());
        let pictures = rendered.ok_or(EyeError::NoPicture)?.embeds;
        let call = async {
            let _permit = self.0.calls.acquire().await;
            eye.ask(&self.0.client, &pictures, question).await
        };
        let answer = timeout(self.0.settings.timeout, call).await.unwrap_or(Err(EyeError::TooSlow));
        let counters = &self.0.counters;
        if answer.is_ok() { &counters.described } else { &counters.failed }.fetch_add(1, Relaxed);
        answer
    }

    /// The telling of an image that has no picture to look at.
    async fn without_looking(&self, wanted: &Wanted, recipe: &Recipe) -> Option<Telling> {
        match self.0.renderer.render(&wanted.original, recipe).await.map(|rendered| rendered.rendition) {
            Some(Rendition::Kept(_) | Rendition::Redrawn { .. }) => None,
            Some(Rendition::Transcribed(text)) => Some(Telling::Transcript(text)),
            Some(Rendition::Omitted(flaw)) => Some(Telling::Nothing(Reason::of(flaw, wanted.original.payload.label()))),
            None => Some(Telling::Nothing(Reason::Unprocessed)),
        }
    }

    /// Goes down the chain. Work that misses the deadline goes on, so that the next turn finds it done.
    async fn look(
        &self,
        wanted: &Wanted,
        eye: Option<Eye>,
        client: Option<&Account>,
        deadline: Instant,
    ) -> Option<Telling> {
        if let Some(eye) = eye {
            let describe = || self.clone().describe(wanted.clone(), eye, client.cloned());
            let key = wanted.description_key();
            let was_late = lock(&self.0.late).contains(&key);
            let deadline = if was_late { deadline.min(Instant::now() + SECOND_WAIT) } else { deadline };
            let described = timeout_at(deadline, self.0.store.get_or_compute(key, describe)).await;
            if Instant::now() >= deadline {
                lock(&self.0.late).put(key, ());
            }
            if let Some(telling) = described.ok().flatten().and_then(read) {
                return Some(telling);
            }
        }
        let recognize = || self.clone().recognize(wanted.original.clone());
        timeout(OCR_WAIT, self.0.store.get_or_compute(wanted.ocr_key(), recognize)).await.ok().flatten().and_then(read)
    }

    async fn describe(self, wanted: Wanted, first: Eye, client: Option<Account>) -> Option<Bytes> {
        let attempt = async |eye: &Eye| {
            let answer = self.answer(eye, &wanted.original, &eye.recipe(), &wanted.words).await;
            answer
                .inspect_err(|error| warn!("{eye} could not describe {}: {error}", wanted.original.digest.handle()))
                .ok()
        };
        let description = match attempt(&first).await {
            Some(description) => description,
            None => {
                attempt(&self.eye_on_upstream(&client?, None).await.filter(|second| second.model != first.model)?)
                    .await?
            }
        };
        write(&Stored::Description(description))
    }

    async fn recognize(self, original: Original) -> Option<Bytes> {
        write(&Stored::Ocr(self.read_text(&original, None).await?))
    }

    /// What OCR finds in an image or a part of it. It stores nothing.
    pub async fn read_text(&self, original: &Original, region: Option<Region>) -> Option<String> {
        let tesseract = find_tesseract()?;
        let pictures = self.0.renderer.render(original, &Recipe { region, ..ocr::recipe() }).await?.embeds;
        let _permit = self.0.readers.acquire().await;
        let text =
            ocr::read(&tesseract, &pictures).await.inspect_err(|error| warn!("tesseract failed: {error}")).ok()?;
        self.0.counters.recognized.fetch_add(1, Relaxed);
        Some(text)
    }

    /// What an image over `max_images` gets: the OCR that it has had so far, or else a lasting note.
    async fn skip(&self, wanted: &Wanted) -> Option<Telling> {
        match self.stored(wanted.ocr_key()).await {
            Some(recognized) => Some(recognized),
            None => read(self.0.store.add(wanted.description_key(), write(&Stored::Skipped)?).await),
        }
    }

    async fn stored(&self, key: Key) -> Option<Telling> {
        self.0.store.get(key).await.and_then(read)
    }
}

impl Wanted {
    /// The describer is no part of it: the first description stands, whoever wrote it.
    fn description_key(&self) -> Key {
        Shelf::Descriptions.key(Digest::of_parts(&[
            b"description",
            self.original.digest.as_bytes(),
            self.words.as_bytes(),
        ]))
    }

    fn ocr_key(&self) -> Key {
        Shelf::Descriptions.key(Digest::of_parts(&[b"ocr", self.original.digest.as_bytes()]))
    }
}

fn read(stored: Bytes) -> Option<Telling> {
    Some(match serde_json::from_slice(&stored).ok()? {
        Stored::Description(text) => Telling::Description(text),
        Stored::Ocr(text) => Telling::Recognized(text),
        Stored::Skipped => Telling::Nothing(Reason::TooManyToDescribe),
    })
}

fn write(stored: &Stored) -> Option<Bytes> {
    serde_json::to_vec(stored).ok().map(Bytes::from)
}
