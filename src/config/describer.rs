//! Resolves `auxiliary.vision`: the describer's upstream, and the key that may go to it.

use std::{env, sync::Arc};

use super::{Config, ConfigError, resolve::base_url};
use crate::{
    domain::provider::Upstream,
    services::{describe::DescriberSettings, http::Credentials},
};

/// The prefixes of the provider names that only Hermes Agent has. We treat such a provider as `auto`.
const HERMES_PROVIDERS: &str = "main custom nous openai- xai- qwen- copilot kimi- stepfun arcee gmi minimax alibaba nvidia \
    opencode- kilocode huggingface xiaomi tencent- ollama- bedrock azure-";

impl Config {
    pub fn describer(&self) -> Result<DescriberSettings, ConfigError> {
        let settings = &self.auxiliary.vision;
        let key = self.describer_key();
        let credentials = |upstream: Arc<Upstream>| {
            let dialect = settings.api.unwrap_or(upstream.provider.dialect());
            Credentials::with_key(upstream, dialect, key.as_deref())
        };
        Ok(DescriberSettings {
            credentials: self.describer_upstream()?.map(credentials),
            keyless: key.is_none(),
            names_dialect: settings.api.is_some(),
            model: settings.model.clone(),
            timeout: settings.timeout.0,
            max_images: settings.max_images,
        })
    }

    pub(super) fn names_describer_upstream(&self) -> bool {
        matches!(self.describer_upstream(), Ok(Some(_)))
    }

    /// Returns the upstream that `auxiliary.vision` names, or `None` if each request is to use its own.
    fn describer_upstream(&self) -> Result<Option<Arc<Upstream>>, ConfigError> {
        let settings = &self.auxiliary.vision;
        let known = self.known_upstreams()?;
        if let Some(url) = &settings.base_url {
            return Ok(Some(Upstream::new("auxiliary", base_url("auxiliary.vision.base_url", url)?).into()));
        }
        if let Some(named) = known.get(&settings.provider) {
            return Ok(Some(named.clone()));
        }
        if settings.provider == "auto" || is_hermes_provider(&settings.provider) {
            return Ok(None);
        }
        let names: Vec<_> = known.into_keys().collect();
        Err(ConfigError::new(
            "auxiliary.vision.provider",
            format!("expected auto, a base_url beside it, or an upstream's name: {}", names.join(", ")),
        ))
    }

    /// Returns `api_key` itself, or else the value of the first variable that is set.
    fn describer_key(&self) -> Option<String> {
        if let Some(key) = &self.auxiliary.vision.api_key
            && referenced_variable(key).is_none()
        {
            return Some(key.clone());
        }
        self.describer_key_variables().into_iter().filter_map(|name| env::var(name).ok()).find(|key| !key.is_empty())
    }

    /// Returns the variables that may hold the describer's key, in the order in which they are read.
    pub(super) fn describer_key_variables(&self) -> Vec<&str> {
        let settings = &self.auxiliary.vision;
        let referenced = settings.api_key.as_deref().and_then(referenced_variable);
        let mut variables: Vec<_> = referenced.into_iter().chain(settings.api_key_env.as_deref()).collect();
        // A `base_url` gets only the key that the config names. Otherwise a provider's key could go to any URL.
        if settings.base_url.is_none()
            && let Ok(Some(named)) = self.describer_upstream()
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
