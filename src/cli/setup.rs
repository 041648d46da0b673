//! The start-up that the commands share: it loads the config, starts the log and builds the services.

use std::{net::SocketAddr, path::Path, sync::Arc};

use anyhow::{Context, anyhow};
use tracing::warn;

use super::log::Log;
use crate::{
    config::{Config, Loaded, Sources, with_profile},
    domain::{
        attachment::Recipe,
        policy,
        policy::SlotNeeds,
        provider::{LimitOverrides, Upstream},
    },
    pipeline,
    server::proxy::{Proxy, Routing},
    services::{
        Services,
        http::{Client, Credentials, Fetcher},
        store::{Retention, Store},
        worker::Pool,
    },
    util::paths,
};

/// Loads the config and starts the log. Each of `flags` is a config key and the value that the user gave for it, if
/// any.
pub fn configure(file: Option<&Path>, flags: &[(&'static str, &Option<String>)], log: Log) -> anyhow::Result<Loaded> {
    let flags = flags.iter().filter_map(|&(key, value)| Some((key, value.clone()?))).collect();
    let loaded = Sources { flags, ..Sources::gather(file)? }.load()?;
    log.start(loaded.config.log_format);
    for warning in &loaded.warnings {
        warn!("{warning}");
    }
    Ok(loaded)
}

pub fn store(config: &Config) -> anyhow::Result<Store> {
    Store::new(&config.store_location()?, retention(config)).context("store")
}

pub fn retention(config: &Config) -> Retention {
    Retention { quotas: config.quotas, keep_originals: config.policy().keep_originals().0 }
}

/// Returns the recipe for a command that does not know the model. The proxy later fits the result to the model, as it
/// does any other image.
pub fn generic_recipe(config: &Config) -> Recipe {
    policy::recipe(&config.vision, &Upstream::nowhere().profile(&LimitOverrides::default()), SlotNeeds::default())
}

pub fn services(config: &Config) -> anyhow::Result<Arc<Services>> {
    let client = Client::new(config.ca_file.as_deref().map(paths::expand).as_deref())?;
    let (workers, caps) = config.workers();
    Ok(Services::new(client, store(config)?, Pool::new(workers, caps))?.into())
}

/// Builds the proxy for a listener on `address`, and starts its periodic tasks.
pub fn proxy(config: &Config, routing: Routing, address: SocketAddr) -> anyhow::Result<Arc<Proxy>> {
    let services = services(config)?;
    tokio::spawn(services.store.clone().maintain());
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    tokio::spawn(super::free_memory::return_periodically());
    let settings = settings(config, &services)?;
    Ok(Proxy::new(address, config.proxy_limits(), routing, settings, services)?.into())
}

pub fn settings(config: &Config, services: &Services) -> anyhow::Result<Arc<pipeline::Settings>> {
    let fetcher = Fetcher::new(&services.client, config.fetch);
    Ok(pipeline::Settings {
        policy: config.policy(),
        describer: config.describer()?,
        recordings: config.recordings,
        transcriber: config.transcriber()?,
        fetcher,
        recovery: config.recovery,
    }
    .into())
}

/// The flags with which a command that is no proxy chooses its upstream.
#[derive(clap::Args)]
pub struct UpstreamFlags {
    /// The upstream, by name or URL [default: the config's upstream]
    #[arg(long, value_name = "NAME|URL")]
    pub upstream: Option<String>,

    /// The provider whose formats and limits apply to the upstream [default: recognised by its host]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

impl UpstreamFlags {
    /// Returns the upstream that the flags name, or else the config's.
    pub fn resolve(&self, config: &Config) -> anyhow::Result<Option<Arc<Upstream>>> {
        let upstream = match &self.upstream {
            Some(flag) => Some(config.find_upstream(flag, None).map_err(|error| anyhow!("--{error}"))?),
            None => config.router()?.default.map(Arc::unwrap_or_clone),
        };
        upstream.map(|upstream| self.with_profile(upstream)).transpose()
    }

    /// Returns a stand-in if there is no upstream, for a command that needs only its limits.
    pub fn resolve_or_nowhere(&self, config: &Config) -> anyhow::Result<Arc<Upstream>> {
        self.resolve(config)?.map_or_else(|| self.with_profile(Upstream::nowhere()), Ok)
    }

    fn with_profile(&self, upstream: Upstream) -> anyhow::Result<Arc<Upstream>> {
        with_profile(upstream, self.profile.as_deref()).map(Arc::new).map_err(|error| anyhow!("--{error}"))
    }
}

/// Returns the credentials with which a command calls `upstream`.
pub fn credentials(upstream: Arc<Upstream>) -> Credentials {
    let dialect = upstream.provider.dialect();
    let key = usual_key(&upstream);
    Credentials::with_key(upstream, dialect, key.as_deref())
}

/// Reads the key from the provider's usual variable, such as `OPENAI_API_KEY`.
pub fn usual_key(upstream: &Upstream) -> Option<String> {
    upstream.key_variables().iter().filter_map(|name| std::env::var(name).ok()).find(|key| !key.is_empty())
}
