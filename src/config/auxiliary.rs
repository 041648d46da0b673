//! Resolves `auxiliary`: the upstreams of the describer and the transcriber, and the keys that may go to them.

use std::{env, sync::Arc};

use super::{AuxiliaryTranscription, AuxiliaryVision, Config, ConfigError, resolve::base_url};
use crate::{
    domain::{dialect::Dialect, provider::Upstream},
    services::{describe::DescriberSettings, http::Credentials, recordings::TranscriberSettings},
};

/// The prefixes of the provider names that only Hermes Agent has. We treat such a provider as `auto`.
const HERMES_PROVIDERS: &str = "main custom nous openai- xai- qwen- copilot kimi- stepfun arcee gmi minimax alibaba nvidia \
    opencode- kilocode huggingface xiaomi tencent- ollama- bedrock azure-";

/// The keys with which a section of `auxiliary` names a server.
pub(super) struct Server<'a> {
    config: &'a Config,
    pub section: &'static str,
    pub provider: &'a str,
    base_url: &'a Option<String>,
    api_key: &'a Option<String>,
    api_key_env: &'a Option<String>,
}

impl Config {
    pub fn describer(&self) -> Result<DescriberSettings, ConfigError> {
        let (settings, server) = (&self.auxiliary.vision, self.describer_server());
        let key = server.key();
        let credentials = |upstream: Arc<Upstream>| {
            let dialect = settings.api.unwrap_or(upstream.provider.dialect());
            Credentials::with_key(upstream, dialect, key.as_deref())
        };
        Ok(DescriberSettings {
            credentials: server.upstream()?.map(credentials),
            names_dialect: settings.api.is_some(),
            model: settings.model.clone(),
            timeout: settings.timeout.0,
            max_images: settings.max_images,
        })
    }

    pub fn transcriber(&self) -> Result<TranscriberSettings, ConfigError> {
        let (settings, server) = (&self.auxiliary.transcription, self.transcriber_server());
        let credentials = |upstream| Credentials::with_key(upstream, Dialect::Chat, server.key().as_deref());
        Ok(TranscriberSettings {
            credentials: server.upstream()?.map(credentials),
            model: settings.model.clone(),
            timeout: settings.timeout.0,
        })
    }

    pub(super) fn auxiliary_servers(&self) -> [Server<'_>; 2] {
        [self.describer_server(), self.transcriber_server()]
    }

    pub(super) fn describer_server(&self) -> Server<'_> {
        let AuxiliaryVision { provider, base_url, api_key, api_key_env, .. } = &self.auxiliary.vision;
        Server { config: self, section: "auxiliary.vision", provider, base_url, api_key, api_key_env }
    }

    pub(super) fn transcriber_server(&self) -> Server<'_> {
        let AuxiliaryTranscription { provider, base_url, api_key, api_key_env, .. } = &self.auxiliary.transcription;
        Server { config: self, section: "auxiliary.transcription", provider, base_url, api_key, api_key_env }
    }
}

impl Server<'_> {
    pub fn is_named(&self) -> bool {
        matches!(self.upstream(), Ok(Some(_)))
    }

    /// Returns the upstream that the section names, or `None` if each request is to use its own.
    pub fn upstream(&self) -> Result<Option<Arc<Upstream>>, ConfigError> {
        let known = self.config.known_upstreams()?;
        if let Some(url) = self.base_url {
            return Ok(Some(Upstream::new("auxiliary", base_url(&format!("{}.base_url", self.section), url)?).into()));
        }
        if let Some(named) = known.get(self.provider).or_else(|| known.get(&self.provider.to_lowercase())) {
            return Ok(Some(named.clone()));
        }
        if self.provider.eq_ignore_ascii_case("auto") || is_hermes_provider(self.provider) {
            return Ok(None);
        }
        let names: Vec<_> = known.into_keys().collect();
        Err(ConfigError::new(
            format!("{}.provider", self.section),
            format!("expected auto, a base_url beside it, or an upstream's name: {}", names.join(", ")),
        ))
    }

    /// Returns `api_key` itself, or else the value of the first variable that is set.
    pub fn key(&self) -> Option<String> {
        if let Some(key) = self.api_key
            && referenced_variable(key).is_none()
        {
            return Some(key.clone());
        }
        self.key_variables().into_iter().filter_map(|name| env::var(name).ok()).find(|key| !key.is_empty())
    }

    /// Returns the variables that may hold the key, in the order in which they are read.
    pub fn key_variables(&self) -> Vec<&str> {
        let referenced = self.api_key.as_deref().and_then(referenced_variable);
        let mut variables: Vec<_> = referenced.into_iter().chain(self.api_key_env.as_deref()).collect();
        // A `base_url` gets only the key that the config names. Otherwise a provider's key could go to any URL.
        if self.base_url.is_none()
            && let Ok(Some(named)) = self.upstream()
        {
            variables.extend(named.key_variables().iter().map(String::as_str));
        }
        variables
    }
}

/// Returns `NAME` if `api_key` is `${NAME}`, which is how Hermes refers to a variable.
fn referenced_variable(api_key: &str) -> Option<&str> {
    api_key.strip_prefix("${")?.strip_suffix('}')
}

fn is_hermes_provider(name: &str) -> bool {
    HERMES_PROVIDERS.split(' ').any(|prefix| name.starts_with(prefix))
}
