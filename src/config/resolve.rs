//! Turns settings into the values that the rest of pixgate works with.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs},
    num::NonZeroUsize,
    sync::Arc,
    thread,
};

use super::{Config, ConfigError, DEFAULT_PORT, UpstreamSettings};
use crate::{
    domain::{
        policy::Policy,
        provider::{BaseUrl, Provider, Upstream},
    },
    server::{proxy, proxy::Router},
    services::{http::CA_VARIABLES, worker::Caps},
    util::typo,
};

/// The name of the config's `upstream` in reports.
const DEFAULT_UPSTREAM: &str = "upstream";

impl Config {
    /// Resolves `listen`. A port alone is on loopback. Of a host name's addresses, IPv4 is preferred.
    pub fn address(&self) -> Result<SocketAddr, ConfigError> {
        let listen = self.listen.trim().trim_start_matches("http://").trim_end_matches('/');
        if let Ok(port) = listen.strip_prefix(':').unwrap_or(listen).parse() {
            return Ok((Ipv4Addr::LOCALHOST, port).into());
        }
        if let Ok(address) = listen.replace("localhost", "127.0.0.1").parse::<IpAddr>() {
            return Ok((address, DEFAULT_PORT).into());
        }
        let mut found = listen.to_socket_addrs().into_iter().flatten().collect::<Vec<_>>();
        found.sort_by_key(SocketAddr::is_ipv6);
        found.first().copied().ok_or_else(|| {
            ConfigError::new("listen", "expected a port, or an address and a port such as 127.0.0.1:7494")
        })
    }

    pub fn router(&self) -> Result<Router, ConfigError> {
        let mut named = self.known_upstreams()?;
        let Some(upstream) = &self.upstream else { return Ok(Router { named, ..Router::default() }) };
        let default = self.find_upstream(upstream, self.profile.as_deref())?;
        // With `upstream` set, the built-in names are off, because Azure's own paths start with /openai/.
        named.retain(|name, _| self.upstreams.contains_key(name));
        Ok(Router { default: Some(default.into()), named, ..Router::default() })
    }

    /// Resolves a value of `upstream`, which is a name or a URL, and of `profile`.
    pub fn find_upstream(&self, name_or_url: &str, profile: Option<&str>) -> Result<Upstream, ConfigError> {
        let known = self.known_upstreams()?;
        let typed = name_or_url.trim();
        let named = known.get(typed).or_else(|| known.get(&typed.to_lowercase()));
        let upstream = match (named, BaseUrl::parse_typed(typed)) {
            (Some(named), _) => Upstream::clone(named),
            (None, Ok(url)) => Upstream { websocket: self.websocket, ..Upstream::new(DEFAULT_UPSTREAM, url) },
            (None, Err(_)) if Provider::named(typed).is_some() => {
                let problem = format!("{typed} has no fixed address; give its URL, and {typed} as the profile");
                return Err(ConfigError::new("upstream", problem));
            }
            (None, Err(problem)) => {
                let names: Vec<_> = known.into_keys().collect();
                let hint = match typo::nearest(typed, &names) {
                    Some(meant) => format!("; did you mean {meant}?"),
                    None => format!(", or one of these names: {}", names.join(", ")),
                };
                return Err(ConfigError::new("upstream", format!("{problem}{hint}")));
            }
        };
        with_profile(upstream, profile)
    }

    /// Returns the built-in and the configured upstreams by name. A configured one replaces the built-in one of its name.
    pub fn known_upstreams(&self) -> Result<BTreeMap<String, Arc<Upstream>>, ConfigError> {
        let mut upstreams = BTreeMap::new();
        for mut upstream in Provider::all().iter().filter_map(Upstream::built_in) {
            upstream.websocket = self.websocket;
            upstreams.insert(upstream.name.clone(), upstream.into());
        }
        for (name, settings) in &self.upstreams {
            upstreams.insert(name.clone(), self.named_upstream(name, settings)?.into());
        }
        Ok(upstreams)
    }

    fn named_upstream(&self, name: &str, settings: &UpstreamSettings) -> Result<Upstream, ConfigError> {
        let key = format!("upstreams.{name}");
        if name.is_empty() || name == "_pixgate" || !name.bytes().all(|byte| is_url_safe(byte) || byte == b'.') {
            return Err(ConfigError::new(key, "a name becomes part of a URL, so use only letters, digits, ., - and _"));
        }
        let built_in = Provider::named(name);
        let url = settings
            .url
            .as_ref()
            .or_else(|| built_in?.url.as_ref())
            .ok_or_else(|| ConfigError::new(&key, "it needs a url"))?;
        let mut upstream = Upstream::new(name, base_url(&format!("{key}.url"), url)?);
        upstream.has_configured_profile = settings.profile.is_some();
        if settings.url.is_none() {
            upstream.fallback_url = built_in.and_then(Upstream::built_in).and_then(|built_in| built_in.fallback_url);
        }
        let provider = match &settings.profile {
            Some(profile) => provider(&format!("{key}.profile"), profile)?,
            None => upstream.url.provider().or(built_in).unwrap_or(upstream.provider),
        };
        let enabled = settings.enabled.unwrap_or(true);
        let websocket = settings.websocket.unwrap_or(self.websocket);
        Ok(Upstream { provider, limits: settings.limits.clone(), enabled, websocket, ..upstream })
    }

    /// Whether another pixgate process needs the variable `name` to act as this one does.
    pub fn needs_variable(&self, name: &str) -> bool {
        ["PIXGATE_", "XDG_", "SSL_CERT_"].iter().any(|prefix| name.starts_with(prefix))
            || name.to_ascii_uppercase().ends_with("_PROXY")
            || CA_VARIABLES.contains(&name)
            || self.auxiliary_servers().iter().any(|server| server.key_variables().contains(&name))
    }

    pub fn policy(&self) -> Policy {
        Policy::new(self.agent.image_input_mode, self.vision.clone(), self.documents, &self.models)
    }

    /// Returns the number of worker processes and the caps on each. The default is at least 4 even on a small machine,
    /// so that a few costly images cannot occupy every worker.
    pub fn workers(&self) -> (usize, Caps) {
        let default = || thread::available_parallelism().map_or(1, NonZeroUsize::get).clamp(4, 8);
        let caps = Caps { processor_time: self.limits.image_time.0, memory_bytes: self.limits.image_memory_bytes };
        (self.limits.workers.map_or_else(default, |workers| workers.get().min(1024)), caps)
    }

    pub fn routing(&self) -> Result<proxy::Routing, ConfigError> {
        Ok(proxy::Routing { router: self.router()?, access: self.access.clone() })
    }

    pub fn proxy_limits(&self) -> proxy::ProxyLimits {
        proxy::ProxyLimits {
            max_request_bytes: self.limits.max_request_bytes,
            max_buffered_bytes: self.limits.max_buffered_bytes,
            client_timeout: self.limits.client_timeout.0,
            shutdown_timeout: self.limits.shutdown_timeout.0,
        }
    }
}

pub(super) fn base_url(key: &str, text: &str) -> Result<BaseUrl, ConfigError> {
    BaseUrl::parse_typed(text).map_err(|problem| ConfigError::new(key, problem))
}

/// Gives `upstream` the formats and limits of the provider that `profile` names, if it names one.
pub fn with_profile(upstream: Upstream, profile: Option<&str>) -> Result<Upstream, ConfigError> {
    let Some(profile) = profile else { return Ok(upstream) };
    Ok(Upstream { provider: provider("profile", profile)?, has_configured_profile: true, ..upstream })
}

pub(super) fn provider(key: &str, name: &str) -> Result<&'static Provider, ConfigError> {
    Provider::named(&name.trim().to_lowercase()).ok_or_else(|| {
        let names: Vec<_> = Provider::all().iter().map(|provider| provider.name.clone()).collect();
        let meant = typo::nearest(name, &names).map(|meant| format!("did you mean {meant}? ")).unwrap_or_default();
        ConfigError::new(key, format!("there is no such profile; {meant}they are {}", names.join(", ")))
    })
}

pub(super) fn is_url_safe(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_".contains(&byte)
}
