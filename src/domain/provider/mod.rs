//! What a target takes: its provider's limits, tightened by lessons, overridden by the config.

mod base_url;
mod family;
mod file_rules;
mod finding;
mod lesson;
mod model_key;
mod routes;
mod table;

pub use base_url::{BaseUrl, is_loopback};
pub use family::ModelFamily;
pub use file_rules::FileRules;
pub use finding::{Finding, Limit, ProvenFinding};
pub use lesson::{Lesson, Workaround};
pub use model_key::{KeyId, ModelKey, Scope};
use serde::{Deserialize, Serialize};
pub use table::{Listing, Provider};

use crate::domain::{
    attachment::{Format, HardLimits},
    dialect::Dialect,
};

/// A server that requests are sent to.
#[derive(Clone, Debug)]
pub struct Upstream {
    pub name: String,
    pub url: BaseUrl,
    /// Where the server is looked for if nothing listens at `url`. Only a built-in URL has one.
    pub fallback_url: Option<BaseUrl>,
    pub provider: &'static Provider,
    /// The known provider that runs it. This follows from its URL or its name, never from a configured `profile`,
    /// because a provider's key must not go to another host that merely has the same limits.
    pub owner: Option<&'static Provider>,
    /// Whether the config's `profile` chose the provider.
    pub has_configured_profile: bool,
    /// The limits that the config sets for it.
    pub limits: LimitOverrides,
    /// Whether its requests may be edited.
    pub enabled: bool,
    /// Whether Responses over WebSocket is relayed, rather than answered with 426.
    pub websocket: bool,
    /// Its host is no known provider's, so it might be pixgate itself.
    pub may_loop_back: bool,
}

impl Upstream {
    /// An upstream with the provider that its host suggests.
    pub fn new(name: &str, url: BaseUrl) -> Self {
        let provider = url.provider().unwrap_or(Provider::generic());
        let may_loop_back = url.provider().is_none_or(|provider| provider.local);
        Self {
            name: name.to_owned(),
            owner: url.provider().or_else(|| Provider::named(name)),
            url,
            fallback_url: None,
            provider,
            has_configured_profile: false,
            limits: LimitOverrides::default(),
            enabled: true,
            websocket: true,
            may_loop_back,
        }
    }

    /// The upstream that is reached under a provider's name, if the provider has one URL for everybody.
    pub fn built_in(provider: &'static Provider) -> Option<Self> {
        let url = provider.url.as_ref()?.parse().ok()?;
        let fallback_url = provider.fallback_url.as_ref().and_then(|url| url.parse().ok());
        Some(Self { provider, fallback_url, ..Self::new(&provider.name, url) })
    }

    /// A stand-in with the generic profile, for work that has no upstream.
    pub fn nowhere() -> Self {
        Self::new("generic", BaseUrl::nowhere())
    }

    /// Whether it has the generic profile only because nothing has said which server it is.
    pub fn is_unidentified(&self) -> bool {
        self.provider.listing == Some(Listing::Guess) && !self.has_configured_profile
    }

    /// Whether it is a model server on the user's own machine.
    pub fn is_local(&self) -> bool {
        self.provider.local || (self.provider.listing == Some(Listing::Guess) && self.url.is_loopback())
    }

    /// The environment variables that usually hold its key.
    pub fn key_variables(&self) -> &'static [String] {
        self.owner.map_or(&[], |owner| &owner.key_env)
    }

    /// The profile in the provider's own dialect.
    pub fn profile(&self, learned: &LimitOverrides) -> Profile {
        self.profile_in(self.provider.dialect(), learned)
    }

    /// The config overrides what was learned, which can only tighten the provider's own limits.
    pub fn profile_in(&self, dialect: Dialect, learned: &LimitOverrides) -> Profile {
        let mut profile = Profile::generic();
        profile.bounds.ignores_exif_and_alpha = self.provider.local;
        profile.set(self.provider.limits_in.get(&dialect).unwrap_or(&self.provider.limits));
        profile.tighten(learned);
        profile.set(&self.limits);
        profile
    }
}

/// The formats and limits that apply to one model on one upstream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub formats: Vec<Format>,
    pub animation: bool,
    pub bounds: HardLimits,
    pub max_images: usize,
    pub max_request_bytes: usize,
    /// The largest WebSocket message.
    pub max_message_bytes: usize,
    /// The dialects in which images are legal in user content alone.
    pub user_images_only: Vec<Dialect>,
    pub remote_urls: bool,
    /// Whether empty text, anything between tool results and another dialect's parts are refused.
    pub strict_messages: bool,
}

/// The fields of a [`Profile`] that are set, as the provider table, the config and lessons state it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LimitOverrides {
    pub formats: Option<Vec<Format>>,
    pub animation: Option<bool>,
    pub max_image_bytes: Option<usize>,
    pub max_edge: Option<u32>,
    pub max_pixels: Option<u64>,
    pub min_edge: Option<u32>,
    pub min_pixels: Option<u64>,
    pub max_aspect: Option<u32>,
    pub max_images: Option<usize>,
    pub max_request_bytes: Option<usize>,
    pub max_message_bytes: Option<usize>,
    pub user_images_only: Option<Vec<Dialect>>,
    pub remote_urls: Option<bool>,
    pub strict_messages: Option<bool>,
}

impl Profile {
    fn generic() -> Self {
        Self {
            formats: vec![Format::Png, Format::Jpeg, Format::Gif, Format::Webp],
            animation: true,
            bounds: HardLimits::NONE,
            max_images: usize::MAX,
            max_request_bytes: usize::MAX,
            max_message_bytes: usize::MAX,
            user_images_only: Vec::new(),
            remote_urls: true,
            strict_messages: false,
        }
    }

    fn set(&mut self, limits: &LimitOverrides) {
        self.merge(limits, Precedence::Newer);
    }

    fn tighten(&mut self, limits: &LimitOverrides) {
        self.merge(limits, Precedence::Stricter);
    }

    fn merge(&mut self, limits: &LimitOverrides, precedence: Precedence) {
        let bounds = &mut self.bounds;
        precedence.merge(&mut self.formats, &limits.formats, |old, new| {
            new.into_iter().filter(|format| old.contains(format)).collect()
        });
        precedence.merge(&mut self.animation, &limits.animation, Ord::min);
        precedence.merge(&mut bounds.max_bytes, &limits.max_image_bytes, Ord::min);
        precedence.merge(&mut bounds.max_edge, &limits.max_edge, Ord::min);
        precedence.merge(&mut bounds.max_pixels, &limits.max_pixels, Ord::min);
        precedence.merge(&mut bounds.min_edge, &limits.min_edge, Ord::max);
        precedence.merge(&mut bounds.min_pixels, &limits.min_pixels, Ord::max);
        precedence.merge(&mut bounds.max_aspect, &limits.max_aspect, Ord::min);
        precedence.merge(&mut self.max_images, &limits.max_images, Ord::min);
        precedence.merge(&mut self.max_request_bytes, &limits.max_request_bytes, Ord::min);
        precedence.merge(&mut self.max_message_bytes, &limits.max_message_bytes, Ord::min);
        precedence.merge(&mut self.user_images_only, &limits.user_images_only, |old, new| [old, new].concat());
        precedence.merge(&mut self.remote_urls, &limits.remote_urls, Ord::min);
        precedence.merge(&mut self.strict_messages, &limits.strict_messages, Ord::max);
    }
}

#[derive(Clone, Copy)]
enum Precedence {
    Newer,
    Stricter,
}

impl Precedence {
    fn merge<T: Clone>(self, value: &mut T, new: &Option<T>, stricter: impl FnOnce(T, T) -> T) {
        let Some(new) = new.clone() else { return };
        *value = match self {
            Self::Newer => new,
            Self::Stricter => stricter(value.clone(), new),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_and_the_dialect_choose_the_limits() {
        for (host, dialect, expected) in [
            ("api.anthropic.com", Dialect::Anthropic, (600, 128_000_000)),
            ("aws-external-anthropic.us-east-1.api.aws", Dialect::Anthropic, (600, 128_000_000)),
            ("mine.services.ai.azure.com", Dialect::Anthropic, (600, 128_000_000)),
            ("mine.services.ai.azure.com", Dialect::Responses, (50, usize::MAX)),
            ("generativelanguage.googleapis.com", Dialect::Interactions, (3600, 100_000_000)),
            ("aiplatform.googleapis.com", Dialect::Gemini, (3600, 100_000_000)),
            ("aiplatform.googleapis.com", Dialect::Anthropic, (600, 30_000_000)),
        ] {
            let upstream = Upstream::new("up", format!("https://{host}").parse().unwrap());
            let profile = upstream.profile_in(dialect, &LimitOverrides::default());
            assert_eq!((profile.max_images, profile.max_request_bytes), expected, "{host} {dialect}");
        }
    }

    #[test]
    fn a_lesson_only_tightens_and_never_overrides_the_config() {
        let mut upstream = Upstream::new("up", "https://api.anthropic.com".parse().unwrap());
        upstream.limits.max_images = Some(700);
        let learned = LimitOverrides {
            max_images: Some(5),
            max_edge: Some(9000),
            min_edge: Some(8),
            ..LimitOverrides::default()
        };
        let profile = upstream.profile(&learned);
        assert_eq!((profile.max_images, profile.bounds.max_edge, profile.bounds.min_edge), (700, 3000, 8));
    }
}
