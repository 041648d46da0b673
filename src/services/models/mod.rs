//! Finds out which models accept images. It consults the config, lessons, the upstream itself and a catalogue, in that
//! order.

mod ask;
mod catalogue;
mod cloud;
mod held;
mod lessons;
mod listing;
mod ollama;
mod recognise;

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

pub use ask::{AskError, ReadUntil, ask};
use bytes::Bytes;
pub use catalogue::Catalogue;
pub use cloud::is_cloud_model;
use futures_util::future::join_all;
pub use held::HeldResponse;
pub use lessons::{Lessons, ListedLesson, lesson_id};
use serde::{Deserialize, Serialize};
use tokio::{sync::OnceCell, time::timeout};

use self::{listing::ListedModel, recognise::Server};
use crate::{
    domain::{
        digest::Digest,
        policy::ModelSettings,
        provider::{KeyId, Lesson, Listing, ModelKey},
    },
    services::{
        http::{Client, Credentials},
        store::{Key, Namespace, Store},
    },
};

/// How long a request waits for the upstream's list of models.
const ASK_TIMEOUT: Duration = Duration::from_secs(3);

/// How long the upstream's answer is used before it is asked again.
const ANSWER_TTL: Duration = Duration::from_secs(24 * 3600);

/// This replaces [`ANSWER_TTL`] for an upstream that did not answer, and for local servers, where another model can
/// be loaded under the same name.
const SHORT_TTL: Duration = Duration::from_secs(300);

/// A list may name models that the key cannot use, so this many more are tried if the cheapest fails.
const MAX_RUNNERS_UP: usize = 3;

/// This replaces [`SHORT_TTL`] for a local server that did not answer, since it is probably still loading its model.
const STARTING_TTL: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Discovery {
    client: Client,
    store: Store,
    catalogue: Arc<OnceCell<Catalogue>>,
}

/// Whether a model accepts images, and how we know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VisionSupport {
    pub sees: bool,
    pub source: KnownFrom,
}

/// What the upstream and the catalogue say about a model and documents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DocumentFacts {
    pub upstream_takes_pdf: Option<bool>,
    pub catalogue_lists_pdf: bool,
    /// The most that the model can take.
    context_tokens: Option<usize>,
    /// What the server allows it unless a request says otherwise, where that is less.
    default_context_tokens: Option<usize>,
}

impl DocumentFacts {
    /// The size of the context for a request that may ask for one.
    pub fn context_for(self, requested: Option<usize>) -> Option<usize> {
        requested.or(self.default_context_tokens).into_iter().chain(self.context_tokens).min()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KnownFrom {
    Config,
    Lesson,
    Upstream,
    Catalogue,
    Nobody,
}

/// What an upstream said about a model. This is stored as JSON, so the field names must not change.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelInfo {
    pub target: ModelKey,
    /// The key that asked, since a list holds only what that key may use.
    pub key: Option<KeyId>,
    pub sees: Option<bool>,
    takes_pdf: Option<bool>,
    context_tokens: Option<usize>,
    /// The `num_ctx` in the model's own settings, on Ollama.
    num_ctx: Option<usize>,
    server: Option<Server>,
    /// The upstream's cheapest vision model.
    describer: Option<String>,
    /// The next cheapest ones, in order.
    runners_up: Vec<String>,
    /// When the upstream must be asked again, in seconds since 1970.
    expires: u64,
}

impl Discovery {
    pub fn new(client: Client, store: Store) -> Self {
        Self { client, store, catalogue: Arc::default() }
    }

    pub async fn vision_support(
        &self,
        credentials: &Credentials,
        model: &str,
        settings: &ModelSettings,
        lesson: &Lesson,
    ) -> VisionSupport {
        if let Some(sees) = settings.sees() {
            return VisionSupport { sees, source: KnownFrom::Config };
        }
        if let Some(sees) = lesson.sees {
            return VisionSupport { sees, source: KnownFrom::Lesson };
        }
        let provider = credentials.upstream.provider;
        if provider.listing.is_some()
            && !model.is_empty()
            && let Some(sees) = self.model_info(credentials, model).await.sees
        {
            return VisionSupport { sees, source: KnownFrom::Upstream };
        }
        match self.catalogue().await.sees(provider.catalogue_id(), provider.served_model(model)) {
            Some(sees) => VisionSupport { sees, source: KnownFrom::Catalogue },
            None => VisionSupport { sees: true, source: KnownFrom::Nobody },
        }
    }

    pub async fn document_facts(&self, credentials: &Credentials, model: &str) -> DocumentFacts {
        let provider = credentials.upstream.provider;
        let can_ask = provider.listing.is_some() && !model.is_empty();
        let info = if can_ask { self.model_info(credentials, model).await } else { ModelInfo::default() };
        let default_context_tokens = match info.server {
            Some(Server::Ollama) if info.num_ctx.is_none() => self.ollama_context(credentials, model).await,
            _ => info.num_ctx,
        };
        let catalogue = self.catalogue().await;
        let model = provider.served_model(model);
        DocumentFacts {
            upstream_takes_pdf: info.takes_pdf,
            default_context_tokens,
            catalogue_lists_pdf: catalogue.lists_pdf(provider.catalogue_id(), model),
            context_tokens: info.context_tokens.or_else(|| catalogue.context_tokens(provider.catalogue_id(), model)),
        }
    }

    /// Returns the cheapest few vision models that the upstream lists for these credentials, cheapest first.
    pub async fn cheapest_vision_models(&self, credentials: &Credentials) -> Vec<String> {
        let info = self.model_info(credentials, "").await;
        info.describer.into_iter().chain(info.runners_up).collect()
    }

    /// Returns the refreshed catalogue if the store has one, or else the bundled one.
    pub async fn catalogue(&self) -> &Catalogue {
        let load = || async { self.store.get(catalogue_key()).await.map_or_else(Catalogue::bundled, Catalogue::new) };
        self.catalogue.get_or_init(load).await
    }

    pub async fn replace_catalogue(&self, catalogue: &Catalogue) -> std::io::Result<()> {
        self.store.set(catalogue_key(), Some(catalogue.table().clone())).await
    }

    /// Returns every stored answer of an upstream that has not expired, with its key in the store.
    pub async fn stored_model_infos(&self) -> std::io::Result<Vec<(Key, ModelInfo)>> {
        let stored = self.store.list(Namespace::Facts).await?.into_iter();
        let infos = stored.filter_map(|(key, info)| Some((key, serde_json::from_slice::<ModelInfo>(&info).ok()?)));
        Ok(infos.filter(|(_, info)| info.expires > unix_now()).collect())
    }

    /// Returns what the upstream says about `model`, from the store if possible. If `model` is empty, only the
    /// upstream's cheapest vision model is of interest.
    async fn model_info(&self, credentials: &Credentials, model: &str) -> ModelInfo {
        let target = ModelKey::new(&credentials.upstream, model);
        let read = |stored: Bytes| serde_json::from_slice::<ModelInfo>(&stored).ok();
        let Some(key_id) = credentials.key_id() else {
            // A dry run asks nothing, and goes by the newest answer that any key has got.
            let stored = self.store.list(Namespace::Facts).await.unwrap_or_default().into_iter();
            let infos = stored.filter_map(|(_, info)| read(info));
            return infos.filter(|info| info.target == target).max_by_key(|info| info.expires).unwrap_or_default();
        };
        let key = Namespace::Facts.key(key_id.with(&target));
        let stored = self.store.get(key).await;
        let previous = stored.clone().and_then(read);
        if let Some(info) = &previous
            && info.expires > unix_now()
        {
            return info.clone();
        }
        // The expired value has to go first, or `get_or_compute` would return it.
        if stored.is_some() {
            let _ = self.store.set(key, None).await;
        }
        let discovery = self.clone();
        let credentials = credentials.clone();
        let ask = || async move {
            // If the upstream does not answer, its last answer is kept, so that an outage does not change what a
            // conversation sends.
            let info = discovery.ask(&credentials, target.clone()).await;
            let info = info.unwrap_or_else(|| ModelInfo {
                target,
                expires: expiry_after(if credentials.upstream.is_local() { STARTING_TTL } else { SHORT_TTL }),
                ..previous.unwrap_or_default()
            });
            serde_json::to_vec(&ModelInfo { key: Some(key_id), ..info }).ok().map(Bytes::from)
        };
        self.store.get_or_compute(key, ask).await.and_then(read).unwrap_or_default()
    }

    async fn ask(&self, credentials: &Credentials, target: ModelKey) -> Option<ModelInfo> {
        let upstream = &credentials.upstream;
        let listings = match upstream.provider.listing {
            Some(Listing::Guess) if upstream.is_local() => {
                // llama.cpp comes first, because some of its builds imitate Ollama's route but never report `vision`
                // there.
                vec![Listing::LlamaCpp, Listing::Ollama, Listing::LmStudio, Listing::Models]
            }
            listing => vec![listing.unwrap_or(Listing::Models)],
        };
        let answers = join_all(listings.iter().map(|&listing| self.list(credentials, listing, &target.model))).await;
        let mut models = answers.into_iter().flatten().reduce(|all, more| [all, more].concat())?;
        let server = Server::running(&target.model, &models);
        // A server on another machine is asked on its own route only once its list of models has identified it.
        if upstream.is_unidentified()
            && let Some(listing) = server.map(Server::listing)
            && !listings.contains(&listing)
        {
            models.extend(self.list(credentials, listing, &target.model).await.unwrap_or_default());
        }
        let catalogue = self.catalogue().await;
        let mut describers =
            listing::vision_models_by_price(&models, catalogue, upstream.provider.catalogue_id(), unix_now())
                .into_iter();
        let entries = || models.iter().filter(|listed| listed.has_name(&target.model));
        Some(ModelInfo {
            sees: entries().find_map(|listed| listed.sees),
            takes_pdf: entries().find_map(|listed| listed.takes_pdf),
            context_tokens: entries().find_map(|listed| listed.context_tokens),
            num_ctx: entries().find_map(|listed| listed.num_ctx),
            server,
            describer: describers.next(),
            runners_up: describers.take(MAX_RUNNERS_UP).collect(),
            expires: expiry_after(if upstream.is_local() || server.is_some() { SHORT_TTL } else { ANSWER_TTL }),
            target,
            key: None,
        })
    }

    /// Fetches one kind of model list. It returns `None` after a transient failure, and an empty list if the upstream
    /// has no such route.
    async fn list(&self, credentials: &Credentials, listing: Listing, model: &str) -> Option<Vec<ListedModel>> {
        let (path, json) = listing::request(listing, model);
        let (uri, headers) = credentials.for_listing(path)?;
        let call = self.client.get_or_post(uri, &headers, json);
        let Ok(Ok((status, answer))) = timeout(ASK_TIMEOUT, call).await else { return None };
        match status.as_u16() {
            200 => Some(listing::parse(listing, model, answer.into())),
            400 | 404 | 405 => Some(Vec::new()),
            _ => None,
        }
    }
}

fn catalogue_key() -> Key {
    Namespace::Catalogue.key(Digest::of(b"models.dev"))
}

pub fn unix_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// Returns the time at which `period` from now ends, in seconds since 1970.
fn expiry_after(period: Duration) -> u64 {
    unix_now() + period.as_secs()
}

impl fmt::Display for VisionSupport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = match self.source {
            KnownFrom::Config => "set in the config",
            KnownFrom::Lesson => "learned from the upstream's answers",
            KnownFrom::Upstream => "the upstream says so",
            KnownFrom::Catalogue => "from the models.dev catalogue",
            KnownFrom::Nobody => return f.write_str("is sent images (unknown whether it sees them)"),
        };
        write!(f, "{} ({source})", if self.sees { "sees images" } else { "text-only" })
    }
}
