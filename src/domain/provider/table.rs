//! The providers that pixgate knows, read from the table in `providers.yaml`.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;
use wildmatch::WildMatch;

use super::{FileRules, LimitOverrides};
use crate::{
    domain::dialect::{ApiVariant, Dialect},
    util::yaml::Yaml,
};

static PROVIDERS: LazyLock<Vec<Provider>> = LazyLock::new(|| {
    let table = Yaml::parse(include_str!("providers.yaml")).expect("the table is YAML");
    serde_json::from_value(table.value).expect("the table's rows are providers")
});

/// One row of `providers.yaml`, whose header explains the fields.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Provider {
    pub name: String,
    pub url: Option<String>,
    pub fallback_url: Option<String>,
    hosts: Vec<String>,
    pub serves: Vec<Dialect>,
    pub(super) routes: BTreeMap<Dialect, String>,
    pub model: Option<String>,
    pub transcription_model: Option<String>,
    keys: Vec<String>,
    logins: Vec<String>,
    takes_keys_of: Vec<String>,
    pub key_env: Vec<String>,
    speaks: Option<Dialect>,
    pub variant: ApiVariant,
    pub listing: Option<Listing>,
    catalogue: Option<String>,
    pub local: bool,
    pub limits: LimitOverrides,
    pub(super) limits_in: BTreeMap<Dialect, LimitOverrides>,
    aliases: Vec<(String, String)>,
    pub lists_at_root: bool,
    files: Vec<FileRules>,
}

/// Which route of a provider tells what its models accept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Listing {
    /// The usual list at `/models` tells it.
    Models,
    Anthropic,
    Codex,
    Xai,
    Ollama,
    #[serde(rename = "llama.cpp")]
    LlamaCpp,
    LmStudio,
    /// The server is unknown, so the routes of the common local servers are tried.
    Guess,
}

impl Provider {
    pub fn all() -> &'static [Self] {
        &PROVIDERS
    }

    pub fn generic() -> &'static Self {
        &PROVIDERS[0]
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.name == name)
    }

    /// The provider whose `hosts` match this address.
    pub fn at(host: &str, port: u16) -> Option<&'static Self> {
        let address = format!("{host}:{port}");
        let host = host.to_ascii_lowercase();
        PROVIDERS.iter().find(|provider| any_matches(&provider.hosts, &host) || any_matches(&provider.hosts, &address))
    }

    /// The provider that issued `key`, if its form leaves no doubt.
    pub fn of_key(key: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| any_matches(&provider.keys, key))
    }

    /// Like [`Self::of_key`], but the credential may be for any host of that provider's company.
    pub fn of_credential(credential: &str) -> Option<&'static Self> {
        Self::of_key(credential).or_else(|| PROVIDERS.iter().find(|provider| any_matches(&provider.logins, credential)))
    }

    /// Whether a credential of the provider called `issuer` may go to this provider's hosts.
    pub fn takes_keys_of(&self, issuer: &str) -> bool {
        self.name == issuer || self.takes_keys_of.iter().any(|name| name == issuer)
    }

    /// Whether [`Self::of_credential`] recognises the credentials that it takes.
    pub fn has_recognisable_keys(&self) -> bool {
        PROVIDERS.iter().any(|issuer| !issuer.keys.is_empty() && self.takes_keys_of(&issuer.name))
    }

    /// Whether it serves `dialect`, or nothing is known of that.
    pub fn may_serve(&self, dialect: Dialect) -> bool {
        self.serves.is_empty() || self.serves.contains(&dialect)
    }

    pub fn dialect(&self) -> Dialect {
        self.speaks.unwrap_or(Dialect::Chat)
    }

    /// The first entry of `files` that applies to `dialect`. Without one, nothing is known.
    pub fn file_rules(&self, dialect: Dialect, model: &str) -> &FileRules {
        static UNKNOWN: LazyLock<FileRules> = LazyLock::new(FileRules::default);
        let applies = |rules: &&FileRules| {
            (rules.dialects.is_empty() || rules.dialects.contains(&dialect))
                && (rules.models.is_empty() || rules.models.iter().any(|glob| WildMatch::new(glob).matches(model)))
        };
        self.files.iter().find(applies).unwrap_or(&UNKNOWN)
    }

    /// The model that really answers a request for `model`.
    pub fn served_model<'a>(&'a self, model: &'a str) -> &'a str {
        let alias = self.aliases.iter().find(|(glob, _)| WildMatch::new(glob).matches(model));
        alias.map_or(model, |(_, served)| served)
    }

    pub fn catalogue_id(&self) -> &str {
        self.catalogue.as_deref().unwrap_or(&self.name)
    }
}

fn any_matches(globs: &[String], text: &str) -> bool {
    globs.iter().any(|glob| WildMatch::new(glob).matches(text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::provider::BaseUrl;

    #[test]
    fn every_built_in_url_parses_and_picks_its_own_profile() {
        assert_eq!(Provider::generic().name, "generic");
        for provider in Provider::all().iter().filter(|provider| !provider.hosts.is_empty()) {
            let Some(url) = &provider.url else { continue };
            assert_eq!(url.parse::<BaseUrl>().unwrap().provider().unwrap().name, provider.name);
        }
    }

    #[test]
    fn the_rows_agree_with_themselves_and_each_other() {
        for provider in Provider::all() {
            let name = &provider.name;
            assert!(provider.url.is_none() || provider.serves.contains(&provider.dialect()), "{name}");
            assert!(provider.routes.keys().all(|dialect| provider.serves.contains(dialect)), "{name}");
            assert!(provider.takes_keys_of.iter().all(|issuer| Provider::named(issuer).is_some()), "{name}");
        }
    }

    #[test]
    fn only_an_unmistakable_key_names_a_provider() {
        let issuer = |key| Provider::of_key(key).map(|provider| provider.name.as_str());
        assert_eq!(issuer("sk-proj-abc"), Some("openai"));
        assert_eq!(issuer("sk-ant-oat01-abc"), Some("anthropic"));
        assert_eq!(issuer("sk-or-v1-abc"), Some("openrouter"));
        // DeepSeek, Moonshot and most gateways issue keys like this one.
        assert_eq!(issuer("sk-0123456789abcdef"), None);
    }
}
