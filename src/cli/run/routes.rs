//! The routes of one run. Each upstream gets a path of its own, and there is no default upstream. Some agents probe the
//! root of their base URL, and that must not carry one provider's key to another.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{bail, ensure};

use crate::{
    config::{Config, ConfigError},
    domain::{
        dialect::Dialect,
        provider::{BaseUrl, Provider, Upstream},
    },
    server::proxy::{KeyRule, Router},
};

/// The config's `upstream` may replace these providers, if it is a gateway.
pub const SDK_PROVIDERS: [&str; 3] = ["openai", "anthropic", "gemini"];

/// What sets one run apart from another with the same config.
pub struct Run {
    /// The proxy's own URL.
    pub origin: String,
    /// The start of a path that carries the run's access token. It is empty if there is none.
    pub token_path: String,
    /// The random key that the agent is given in place of the upstream's.
    pub stand_in: String,
    /// Whether `--upstream` was given, as opposed to the config's `upstream`.
    pub has_flag: bool,
}

pub struct Routes {
    run: Run,
    /// The config's `upstream`.
    default: Option<Arc<Upstream>>,
    /// Its key, if it is a known provider.
    key: Option<String>,
    /// The built-in upstreams and the config's, by name.
    known: BTreeMap<String, Arc<Upstream>>,
    /// The upstreams that the config names, whose settings apply if an agent uses the same URL.
    configured: Vec<Arc<Upstream>>,
    /// The base URLs of the user's own settings.
    own_urls: Vec<BaseUrl>,
    websocket: bool,
    router: Router,
}

/// A pixgate URL, with the key that the agent must send to it.
pub struct KeyedRoute {
    pub url: String,
    pub key: String,
}

impl Routes {
    pub fn new(config: &Config, run: Run, env: &BTreeMap<String, String>) -> Result<Self, ConfigError> {
        let default = config.router()?.default;
        let known = config.known_upstreams()?;
        let named = config.upstreams.keys().filter_map(|name| known.get(name));
        let configured = named.chain(&default).cloned().collect();
        let key = default.as_ref().and_then(|upstream| {
            let mut keys = upstream.key_variables().iter().filter_map(|name| Some(env.get(name)?.trim()));
            keys.find(|key| may_be_key_of(upstream, key)).map(str::to_owned)
        });
        let (own_urls, router) = Default::default();
        Ok(Self { run, default, key, known, configured, own_urls, websocket: config.websocket, router })
    }

    /// Leaves the access token out of the URLs that are returned from now on.
    pub fn leave_out_token(&mut self) {
        self.run.token_path.clear();
    }

    pub fn has_flag(&self) -> bool {
        self.run.has_flag
    }

    pub fn urls_have_token(&self) -> bool {
        !self.run.token_path.is_empty()
    }

    /// Returns the upstream that [`Self::sole_provider`] leads to.
    pub fn destination(&self, name: &str) -> Option<&Arc<Upstream>> {
        self.default.as_ref().or(self.known.get(name))
    }

    /// Returns the known provider that the config's `upstream` is, if it is one.
    pub fn chosen(&self) -> Option<&'static Provider> {
        self.default.as_ref()?.owner
    }

    /// Fails if the chosen provider does not serve `dialect`, in which `agent` speaks.
    pub fn require_dialect(&self, agent: &str, dialect: Dialect) -> anyhow::Result<()> {
        let Some(provider) = self.chosen() else { return Ok(()) };
        let served = || provider.serves.iter().map(Dialect::to_string).collect::<Vec<_>>().join(", ");
        ensure!(
            provider.may_serve(dialect),
            "{agent} speaks the {dialect} dialect, which {} does not serve (it serves {}); choose another agent or upstream",
            provider.name,
            served()
        );
        Ok(())
    }

    /// Whether `--upstream` takes the requests for `base_url`, which the user has set for the agent. It does only if it
    /// is a known provider other than that URL's, since a gateway would get the key that was meant for the URL.
    pub fn overrules(&self, base_url: &str) -> bool {
        let (Some(upstream), Some(chosen)) = (&self.default, self.chosen()) else { return false };
        let is_same = |url: BaseUrl| {
            url.same_origin(&upstream.url) || url.provider().is_some_and(|provider| provider.name == chosen.name)
        };
        self.run.has_flag && chosen.url.is_some() && !base_url.parse().is_ok_and(is_same)
    }

    /// Whether the agent needs [`Self::keyed`], because what it has for the provider `usual` is of no use with the chosen
    /// one. `own_key` is the key that the user has set for the agent, which may be meant for the chosen provider.
    pub fn replaces_login(&self, usual: &str, own_key: Option<&str>) -> bool {
        let (Some(upstream), Some(chosen)) = (&self.default, self.chosen()) else { return false };
        let keeps_own = self.key.is_none() && own_key.is_some_and(|key| may_be_key_of(upstream, key));
        !chosen.takes_keys_of(usual) && (chosen.local || !chosen.key_env.is_empty()) && !keeps_own
    }

    /// Whether the chosen provider's key is in its usual variable, or it needs none.
    pub fn can_supply_key(&self) -> bool {
        self.key.is_some() || self.chosen().is_some_and(|provider| provider.local)
    }

    /// Takes `key` for the chosen provider, unless its usual variable has one or `key` is another provider's.
    pub fn offer_key(&mut self, key: &str) {
        if self.default.as_ref().is_some_and(|upstream| may_be_key_of(upstream, key)) {
            self.key.get_or_insert_with(|| key.to_owned());
        }
    }

    /// Returns the route on which the proxy supplies the chosen provider's key. It fails if there is no key.
    pub fn keyed(&mut self) -> anyhow::Result<KeyedRoute> {
        let (Some(provider), Some(url)) = (self.chosen(), self.upstream()) else { bail!("name a provider") };
        let Provider { name, key_env, .. } = provider;
        match key_env.first() {
            _ if self.can_supply_key() => Ok(KeyedRoute { url, key: self.run.stand_in.clone() }),
            Some(variable) => bail!("set {variable} to your key for {name}; no other provider's login is sent there"),
            None => bail!("{name} takes no API key, only a login that this agent does not have"),
        }
    }

    /// Returns a pixgate URL that forwards to `base_url`, or `None` if that is not a valid base URL. Another pixgate
    /// needs no special case, because the second one finds nothing left to change.
    pub fn base_url(&mut self, base_url: &str) -> Option<String> {
        // Only the agent can fill in a placeholder such as `{region}`.
        if base_url.contains('{') {
            return None;
        }
        let url: BaseUrl = base_url.parse().ok()?;
        if !self.own_urls.contains(&url) {
            self.own_urls.push(url.clone());
        }
        let mut existing = self.configured.iter().chain(self.router.named.values());
        let upstream = existing
            .find(|upstream| upstream.url == url)
            .cloned()
            .unwrap_or_else(|| Upstream { websocket: self.websocket, ..Upstream::new(&host(&url), url) }.into());
        Some(self.add_route(upstream, KeyRule::NotForeign))
    }

    /// Returns the pixgate URL for the config's `upstream`.
    pub fn upstream(&mut self) -> Option<String> {
        let rule = match self.chosen() {
            Some(_) => KeyRule::Exchange { stand_in: self.run.stand_in.clone(), key: self.key.clone() },
            None => KeyRule::NotForeign,
        };
        Some(self.add_route(self.default.clone()?, rule))
    }

    /// Returns the pixgate URL for an agent that talks to a single provider. The config's `upstream` always replaces
    /// that provider.
    pub fn sole_provider(&mut self, name: &str) -> Option<String> {
        self.upstream().or_else(|| self.assumed(name))
    }

    /// Returns the pixgate URL for one of an agent's many providers. The config's `upstream` replaces it only if
    /// [`may_replace`] allows.
    pub fn provider(&mut self, name: &str) -> Option<String> {
        let is_replaced = self.default.as_ref().is_some_and(|upstream| may_replace(upstream, name));
        if is_replaced { self.upstream() } else { self.assumed(name) }
    }

    /// Returns a pixgate URL at which each request's credential picks OpenAI or ChatGPT.
    pub fn openai_or_chatgpt(&mut self) -> String {
        let both = ["openai", "codex"].into_iter().filter_map(|name| self.known.get_key_value(name));
        self.router.named.extend(both.map(|(name, upstream)| (name.clone(), upstream.clone())));
        self.root()
    }

    /// Returns the config's `upstream`, if the agent has been pointed at it.
    pub fn upstream_in_use(&self) -> Option<&Upstream> {
        let default = self.default.as_ref()?;
        self.router.named.values().any(|upstream| Arc::ptr_eq(upstream, default)).then_some(default)
    }

    /// Returns the base URLs that the user has set for the agent, if they take requests from the config's `upstream`.
    pub fn beside_upstream(&self) -> impl Iterator<Item = &BaseUrl> {
        self.own_urls.iter().filter(|url| self.default.as_ref().is_some_and(|default| default.url != **url))
    }

    pub fn into_router(self) -> Router {
        self.router
    }

    /// Returns the pixgate URL for a provider that the user has not named. A program may have a base URL in settings
    /// that we cannot see, and let ours override it. Its key is then for that URL.
    fn assumed(&mut self, name: &str) -> Option<String> {
        let upstream = self.known.get(name)?.clone();
        let is_configured = self.configured.iter().any(|other| Arc::ptr_eq(other, &upstream));
        let is_gateway = is_configured && upstream.url.provider().is_none_or(|provider| provider.local);
        Some(self.add_route(upstream, if is_gateway { KeyRule::NotForeign } else { KeyRule::OnlyOwn }))
    }

    /// Adds a route to `upstream` unless there is one, and returns its URL.
    fn add_route(&mut self, upstream: Arc<Upstream>, rule: KeyRule) -> String {
        let Router { named, key_rules, .. } = &mut self.router;
        let existing = key_rules.iter().find(|(name, other)| **other == rule && Arc::ptr_eq(&named[*name], &upstream));
        // The path contains the upstream's host, because agents search the whole URL for a provider's host to enable
        // its quirks.
        let new_name = || format!("{}-{}", named.len() + 1, host(&upstream.url));
        let name = existing.map_or_else(new_name, |(name, _)| name.clone());
        named.insert(name.clone(), upstream);
        key_rules.insert(name.clone(), rule);
        format!("{}/{name}", self.root())
    }

    fn root(&self) -> String {
        format!("{}{}", self.run.origin, self.run.token_path)
    }
}

/// Whether `upstream` may get the requests, and so the key, meant for the provider `name`. A gateway or a local server
/// may serve all three SDKs. A cloud such as Azure has no SDK variable of its own, and is called through the SDK of its
/// dialect. Any other provider gets only its own requests.
fn may_replace(upstream: &Upstream, name: &str) -> bool {
    match upstream.owner {
        Some(owner) if owner.name == name => true,
        None | Some(Provider { local: true, .. }) => SDK_PROVIDERS.contains(&name),
        Some(Provider { url: Some(_), .. }) => false,
        Some(cloud) => name == if cloud.dialect() == Dialect::Anthropic { "anthropic" } else { "openai" },
    }
}

fn may_be_key_of(upstream: &Upstream, key: &str) -> bool {
    let is_foreign = |issuer: &Provider| upstream.owner.is_some_and(|owner| !owner.takes_keys_of(&issuer.name));
    !key.is_empty() && !Provider::of_credential(key).is_some_and(is_foreign)
}

/// Returns the host and port in a form that fits in one path segment.
fn host(url: &BaseUrl) -> String {
    let url = url.to_string();
    let authority = url.split('/').nth(2).unwrap_or_default();
    authority.replace(|character: char| !character.is_ascii_alphanumeric() && character != '.', "-")
}
