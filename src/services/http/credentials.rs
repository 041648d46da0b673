//! The credentials with which pixgate makes requests of its own.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue, Uri, request::Parts};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::domain::{
    activity::Payer,
    dialect::{Dialect, key_headers},
    provider::Upstream,
};

/// A shorter key is a placeholder, such as `ollama`.
pub const MIN_KEY_BYTES: usize = 8;

/// These headers name the account that a key belongs to, so they are wrong beside another key.
const ACCOUNT_HEADERS: [&str; 4] =
    ["chatgpt-account-id", "openai-organization", "openai-project", "anthropic-workspace-id"];

/// The starts of the names of the client's headers that concern only its body, its connection, the form of its answer
/// or its model. Any other header may hold a term, such as a region, so it goes along.
const REQUEST_HEADERS: [&str; 9] = [
    "content-",
    "digest",
    "repr-digest",
    "connection",
    "upgrade",
    "accept-encoding",
    "x-codex-exclude",
    "x-codex-routing-hint",
    "x-openai-internal-codex-responses-lite",
];

/// Gemini's key goes into a header instead, and `alt` chooses the form of the answer. Any other parameter may hold a term.
const REQUEST_PARAMETERS: [&str; 2] = ["key=", "alt="];

const DEPLOYMENT_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// An upstream with the credentials that are meant for it, and for no other.
#[derive(Clone)]
pub struct Credentials {
    pub upstream: Arc<Upstream>,
    /// The dialect decides which header carries the key.
    pub dialect: Dialect,
    pub headers: HeaderMap,
    /// The part of the client's path before `/v1/`. For example, DeepSeek serves Anthropic's dialect under
    /// `/anthropic`.
    pub prefix: String,
    /// The client's query with its `?`, or else nothing.
    pub(super) query: String,
    /// The client's own URL, if it has Azure's form.
    azure_url: Option<AzureUrl>,
    /// Whether the config gave no key. One that is no valid header value is still a key, so none is borrowed for it.
    is_keyless: bool,
    /// In a dry run, pixgate makes no requests of its own to this upstream.
    pub dry_run: bool,
}

/// Azure's URLs may name a deployment in place of `/v1/`, and are refused without their `api-version`.
#[derive(Clone)]
struct AzureUrl {
    /// The URL up to the deployment or the route, such as `https://NAME.openai.azure.com/openai`.
    root: String,
    has_deployment: bool,
}

impl Credentials {
    /// Takes the client's key and terms. `head` is the request's head as it is sent upstream.
    pub fn of_client(upstream: Arc<Upstream>, dialect: Dialect, head: &Parts) -> Self {
        let goes_along = |name: &str| {
            name != "accept" && !belongs_to_turn(name) && !REQUEST_HEADERS.iter().any(|start| name.starts_with(start))
        };
        let kept = head.headers.iter().filter(|(name, _)| goes_along(name.as_str()));
        let mut headers: HeaderMap = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        if let Some(key) = query_key(head.uri.query()).and_then(|key| HeaderValue::from_str(key).ok()) {
            headers.entry("x-goog-api-key").or_insert(key);
        }
        let prefix = head.uri.path().rsplit_once("/v1/").unwrap_or_default().0.to_owned();
        let is_term = |pair: &&str| !REQUEST_PARAMETERS.iter().any(|start| pair.starts_with(start));
        let terms: Vec<_> = head.uri.query().into_iter().flat_map(|query| query.split('&')).filter(is_term).collect();
        let query = if terms.is_empty() { String::new() } else { format!("?{}", terms.join("&")) };
        let azure_url = AzureUrl::of(&head.uri, dialect);
        Self { upstream, dialect, headers, prefix, query, azure_url, is_keyless: false, dry_run: false }
    }

    /// Puts `key` in the header that `dialect` expects. A key that is not a valid header value is left out.
    pub fn with_key(upstream: Arc<Upstream>, dialect: Dialect, key: Option<&str>) -> Self {
        let mut headers = HeaderMap::new();
        if let Some((name, value)) = key.map(|key| dialect.key_header(key.trim()))
            && let Ok(mut value) = HeaderValue::from_str(&value)
        {
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        for (name, value) in dialect.quirks().required_headers {
            headers.insert(*name, HeaderValue::from_static(value));
        }
        Self {
            upstream,
            dialect,
            headers,
            prefix: String::new(),
            query: String::new(),
            azure_url: None,
            is_keyless: key.is_none(),
            dry_run: false,
        }
    }

    pub fn for_dry_run(upstream: Arc<Upstream>, dialect: Dialect) -> Self {
        Self { headers: HeaderMap::new(), dry_run: true, ..Self::with_key(upstream, dialect, None) }
    }

    /// Returns these configured credentials with the client's terms, which hold on the client's own host. Without a key
    /// of their own they borrow the client's, which was going to that host anyway.
    pub fn on_terms_of(&self, client: Option<&Self>, may_change_dialect: bool) -> Self {
        let Some(client) = client.filter(|client| self.upstream.url.same_origin(&client.upstream.url)) else {
            return self.clone();
        };
        // The terms in a body or a query hold only in their own dialect. A gateway may serve a model in another alone.
        let is_same_provider = self.upstream.url == client.upstream.url && client.upstream.url.provider().is_some();
        let takes_route = is_same_provider && (may_change_dialect || self.dialect == client.dialect);
        let mut credentials =
            Self { headers: client.headers.clone(), ..if takes_route { client } else { self }.clone() };
        if self.dialect == client.dialect && !self.upstream.url.has_query() {
            credentials.query.clone_from(&client.query);
        }
        if !self.is_keyless {
            credentials.use_key_of(self);
        }
        credentials
    }

    /// Takes the key of `other`, which is for the same host, and keeps every header that does not depend on the key.
    fn use_key_of(&mut self, other: &Self) {
        if self.bare_keys().eq(other.bare_keys()) {
            return;
        }
        for name in key_headers().chain(ACCOUNT_HEADERS) {
            self.headers.remove(name);
        }
        self.headers.extend(other.headers.clone());
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        key_headers().filter_map(|name| Some(self.headers.get(name)?.as_bytes()))
    }

    /// Who pays for a call with these credentials that is made for a request of `client`.
    pub fn payer(&self, client: Option<&Self>) -> Payer {
        if self.bare_keys().all(|key| key.len() < MIN_KEY_BYTES) {
            Payer::Nobody
        } else if client.is_some_and(|client| client.bare_keys().eq(self.bare_keys())) {
            Payer::ClientKey
        } else {
            Payer::ConfiguredKey
        }
    }

    fn bare_keys(&self) -> impl Iterator<Item = &[u8]> {
        self.keys().map(|key| key.strip_prefix(b"Bearer ").unwrap_or(key))
    }

    /// Returns the URL at which `model` is asked.
    pub fn model_uri(&self, model: &str) -> Option<Uri> {
        self.route_uri(model, &self.dialect.path(model))
    }

    /// Returns the URL at which `model` serves `path`.
    pub fn route_uri(&self, model: &str, path: &str) -> Option<Uri> {
        let Self { prefix, query, .. } = self;
        let Some(AzureUrl { root, has_deployment }) = &self.azure_url else {
            return self.uri(&format!("{prefix}{path}{query}"));
        };
        let mut url = root.clone();
        if *has_deployment {
            url += &format!("/deployments/{}", utf8_percent_encode(model, DEPLOYMENT_NAME));
        }
        format!("{url}{}{query}", path.strip_prefix("/v1")?).parse().ok()
    }

    /// Returns the URL and the headers with which to ask for the list of models at `target`.
    pub fn for_listing(&self, target: &str) -> Option<(Uri, HeaderMap)> {
        let mut headers = self.headers.clone();
        if !self.upstream.provider.lists_at_root {
            return Some((self.uri(target)?, headers));
        }
        if let Some(key) = headers.remove("x-api-key") {
            headers.insert("authorization", HeaderValue::from_bytes(&[b"Bearer ", key.as_bytes()].concat()).ok()?);
        }
        Some((self.upstream.url.outside("/anthropic").join(target, None, Some(self.dialect)).ok()?, headers))
    }

    /// Returns the upstream's URL for `target`, which is a path and an optional query as an SDK would write them.
    pub fn uri(&self, target: &str) -> Option<Uri> {
        if let Some(AzureUrl { root, .. }) = &self.azure_url
            && self.upstream.provider.name == "azure"
            && target == "/v1/models"
        {
            return format!("{root}/models{}", self.query).parse().ok();
        }
        let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        self.upstream.join(path, query, Some(self.dialect)).ok()
    }
}

impl AzureUrl {
    fn of(uri: &Uri, dialect: Dialect) -> Option<Self> {
        let (base, _) = uri.path().rsplit_once(dialect.quirks().azure_route?)?;
        let before_deployment = base.rsplit_once("/deployments/").map(|(root, _)| root);
        let query = uri.query().unwrap_or_default();
        if before_deployment.is_none() && !query.contains("api-version=") && !base.ends_with("/openai/v1") {
            return None;
        }
        let root = format!("{}://{}{}", uri.scheme()?, uri.authority()?, before_deployment.unwrap_or(base));
        Some(Self { root, has_deployment: before_deployment.is_some() })
    }
}

/// Whether a header would make a request pass for a handshake, a retry or a part of Codex's turn.
pub fn belongs_to_turn(header: &str) -> bool {
    header.starts_with("sec-websocket-") || header.starts_with("x-codex-turn-") || header == "idempotency-key"
}

/// Returns the `key` parameter, in which Gemini's clients may send their key.
pub fn query_key(query: Option<&str>) -> Option<&str> {
    query?.split('&').find_map(|pair| pair.strip_prefix("key="))
}
