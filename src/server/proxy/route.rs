//! Picks the upstream for a request. If the upstream is in doubt, the request is refused, so that no key goes to the
//! wrong host.

use std::{borrow::Cow, collections::BTreeMap, ops::RangeInclusive, sync::Arc};

use http::{HeaderMap, header::HOST};

use super::{
    chatgpt,
    error::ProxyError,
    keys::{Key, KeyRule},
};
use crate::{
    domain::provider::{Provider, Upstream},
    util::typo,
};

/// Codex has some features only under a base URL that ends like this, whichever its login.
pub const CODEX_PATH: &str = "/backend-api/codex";

/// Only a first segment of such a length is compared with the names. That spares most requests, which start with `/v1/`.
const NAME_LENGTHS: RangeInclusive<usize> = 3..=64;

#[derive(Default)]
pub struct Router {
    /// The config's `upstream`.
    pub default: Option<Arc<Upstream>>,
    /// The upstreams that are reached as `/NAME/`.
    pub named: BTreeMap<String, Arc<Upstream>>,
    /// The rules of those names that do not have the default one.
    pub key_rules: BTreeMap<String, KeyRule>,
}

/// Where one request goes.
pub(super) struct Route<'a> {
    pub upstream: Arc<Upstream>,
    /// The part of the client's path that is forwarded.
    pub path: Cow<'a, str>,
    pub query: Option<String>,
}

impl Router {
    /// Picks the upstream, and leaves the request only the credentials that may go there.
    pub(super) fn route<'a>(
        &self,
        path: &'a str,
        headers: &mut HeaderMap,
        query: Option<&str>,
    ) -> Result<Route<'a>, ProxyError> {
        let first = path.split('/').nth(1).unwrap_or_default();
        let mut rest = Cow::from(path);
        let upstream = match (self.named.get(first), &self.default) {
            (Some(named), _) => {
                rest = path.get(1 + first.len()..).filter(|rest| !rest.is_empty()).unwrap_or("/").into();
                named
            }
            (None, Some(default)) => default,
            // Vertex's express keys start with `AQ.`, as the Gemini API's do (NousResearch/hermes-agent#114335).
            (None, None) if is_for_vertex(path) => return Err(ProxyError::VertexRequest),
            (None, None) => {
                // The key must not pick a provider if the user has tried to name another.
                if NAME_LENGTHS.contains(&first.len())
                    && let Some(meant) = typo::nearest(first, self.named.keys())
                {
                    return Err(ProxyError::MisspelledUpstream { meant: meant.clone() });
                }
                let upstream = self.by_credential(headers, query).ok_or_else(|| unrouted(path, headers, query))?;
                if let Some(resource) = path.strip_prefix(CODEX_PATH).filter(|_| upstream.name == "openai") {
                    rest = format!("/v1{resource}").into();
                }
                upstream
            }
        };
        // Azure's own paths start with /openai/, so they match the built-in name. Its `api-key` must not go to OpenAI.
        if headers.contains_key("api-key") && is_hosted_by(upstream, "openai") {
            return Err(ProxyError::AzureKey);
        }
        // A program that `pixgate run` has pointed at the Gemini API can switch to Vertex after it has started.
        if is_for_vertex(&rest) && is_hosted_by(upstream, "gemini") {
            return Err(ProxyError::VertexRequest);
        }
        let mut query = query.map(str::to_owned);
        self.key_rules.get(first).unwrap_or(&KeyRule::NotForeign).apply(upstream, headers, &mut query)?;
        Ok(Route { upstream: upstream.clone(), path: rest, query })
    }

    /// Returns the provider's upstream if every key in the request is recognizably that provider's.
    fn by_credential(&self, headers: &HeaderMap, query: Option<&str>) -> Option<&Arc<Upstream>> {
        if headers.contains_key(chatgpt::ACCOUNT) {
            return self.named.get("codex");
        }
        let keys = Key::all(headers, query);
        let mut issuers = keys.iter().map(|key| Provider::of_key(&key.text).map(|provider| &provider.name));
        let issuer = issuers.next()??;
        if issuers.any(|other| other != Some(issuer)) {
            return None;
        }
        self.named.get(issuer)
    }
}

/// The error for a request whose credential picks no upstream.
fn unrouted(path: &str, headers: &HeaderMap, query: Option<&str>) -> ProxyError {
    if !Key::all(headers, query).is_empty() {
        return ProxyError::NoUpstream;
    }
    // Whoever asks for `/` is probably a person who looks for the inspector.
    let host = headers.get(HOST).filter(|_| path == "/").and_then(|host| host.to_str().ok());
    ProxyError::NoKey { root_of_host: host.map(str::to_owned) }
}

fn is_hosted_by(upstream: &Upstream, name: &str) -> bool {
    upstream.url.provider().is_some_and(|provider| provider.name == name)
}

/// Whether the path starts as only Vertex's do. The Gemini API has no version `v1beta1`, no projects and no publishers.
fn is_for_vertex(path: &str) -> bool {
    ["/v1beta1/", "/v1/projects/", "/v1/publishers/"].iter().any(|start| path.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(path: &str, headers: &[(&'static str, &'static str)], query: Option<&str>) -> Option<String> {
        let built_in = Provider::all().iter().filter_map(Upstream::built_in);
        let named = built_in.map(|upstream| (upstream.name.clone(), upstream.into())).collect();
        let router = Router { named, ..Router::default() };
        let mut headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        router.route(path, &mut headers, query).ok().map(|route| format!("{} {}", route.upstream.name, route.path))
    }

    #[test]
    fn codex_has_one_base_url_for_both_of_its_logins() {
        let path = "/backend-api/codex/responses";
        assert_eq!(route(path, &[("authorization", "Bearer sk-proj-1")], None).unwrap(), "openai /v1/responses");
        assert_eq!(route(path, &[("chatgpt-account-id", "1")], None).unwrap(), format!("codex {path}"));
    }

    #[test]
    fn a_name_or_an_unmistakable_credential_picks_the_upstream() {
        assert_eq!(route("/deepseek/v1/x", &[("authorization", "Bearer sk-1")], None).unwrap(), "deepseek /v1/x");
        assert_eq!(route("/v1/x", &[("authorization", "Bearer sk-ant-1")], None).unwrap(), "anthropic /v1/x");
        assert_eq!(
            route("/v1/x", &[("authorization", "Bearer e30"), ("chatgpt-account-id", "1")], None).unwrap(),
            "codex /v1/x"
        );
        assert_eq!(route("/v1beta/x", &[], Some("alt=sse&key=AIza1")).unwrap(), "gemini /v1beta/x");
    }

    #[test]
    fn a_request_for_vertex_never_goes_to_the_gemini_api() {
        let key = [("x-goog-api-key", "AQ.made-up")];
        assert_eq!(route("/v1beta/models/m", &key, None).unwrap(), "gemini /v1beta/models/m");
        for path in ["/v1/publishers/google/models/m", "/v1/projects/p/locations/l", "/v1beta1/interactions"] {
            assert_eq!(route(path, &key, None), None, "{path}");
            assert_eq!(route(&format!("/gemini{path}"), &[("authorization", "Bearer ya29.1")], None), None, "{path}");
        }
    }

    #[test]
    fn a_providers_own_paths_are_not_taken_for_misspelled_names() {
        let key = [("x-api-key", "sk-ant-1")];
        assert_eq!(route("/deepsek/v1/messages", &key, None), None);
        for path in
            ["/api/hello", "/chat/completions", "/models", "/upload/v1beta/files", "/backend-api/codex", "/props"]
        {
            assert_eq!(route(path, &key, None).unwrap(), format!("anthropic {path}"));
        }
    }

    #[test]
    fn a_doubtful_key_goes_nowhere() {
        assert_eq!(route("/v1/x", &[], None), None);
        assert_eq!(route("/v1/x", &[("authorization", "Bearer sk-1")], None), None);
        assert_eq!(route("/v1/x", &[("authorization", "Bearer sk-or-1"), ("x-api-key", "sk-ant-1")], None), None);
        assert_eq!(route("/openai/v1/responses", &[("api-key", "1")], None), None);
    }
}
