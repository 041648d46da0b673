//! Keeps each credential from the providers that it is not for.

use http::{HeaderMap, HeaderValue};

use super::{chatgpt, error::ProxyError};
use crate::{
    domain::{
        dialect::key_headers,
        provider::{Provider, Upstream},
    },
    services::http::query_key,
};

/// These headers name an account at OpenAI, so they leave with its credential.
const OPENAI_ACCOUNT_HEADERS: [&str; 3] = [chatgpt::ACCOUNT, "openai-organization", "openai-project"];

/// Which credentials may take a route.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum KeyRule {
    /// A known provider's host gets no credential that is recognisably another's. Any other host may be a gateway.
    #[default]
    NotForeign,
    /// `pixgate run` has only assumed that the agent calls this provider, so a key must be recognisably its own.
    OnlyOwn,
    /// The user has named this provider to `pixgate run`, which holds its `key` and has given the agent `stand_in`.
    /// Agents also send their key to their maker, and the stand-in is of no use there.
    Exchange { stand_in: String, key: Option<String> },
}

/// A credential in a request.
pub(super) struct Key {
    /// It is `None` for the query's `key`.
    header: Option<&'static str>,
    pub text: String,
}

impl KeyRule {
    /// Removes the credentials that may not go to `upstream`. It fails if that leaves none for a server that needs one.
    pub(super) fn apply(
        &self,
        upstream: &Upstream,
        headers: &mut HeaderMap,
        query: &mut Option<String>,
    ) -> Result<(), ProxyError> {
        let Some(owner) = self.provider_at(upstream) else { return Ok(()) };
        let keys = Key::all(headers, query.as_deref());
        if let Self::Exchange { stand_in, key } = self
            && let Some(offered) = keys.iter().find(|offered| offered.text == *stand_in)
        {
            remove(keys.iter(), owner, headers, query);
            if let Some(key) = key {
                offered.put_in_its_place(key, headers);
            }
            return Ok(());
        }

        let needs_proof = *self == Self::OnlyOwn && (owner.local || owner.has_recognisable_keys());
        let may_go = |key: &Key| key.issuer(headers).map_or(!needs_proof, |issuer| owner.takes_keys_of(issuer));
        let refused: Vec<_> = keys.iter().filter(|key| !may_go(key)).collect();
        let Some(first) = refused.first() else { return Ok(()) };
        if refused.len() == keys.len() && !owner.local {
            return Err(match first.issuer(headers) {
                Some(issuer) => ProxyError::ForeignKey { issuer, owner },
                None => ProxyError::UnknownKey { owner },
            });
        }
        remove(refused.into_iter(), owner, headers, query);
        Ok(())
    }

    /// The known provider that would get the request. An unknown host under a provider's name may be a gateway, unless
    /// the name is a local server's, or the user has asked for that provider.
    fn provider_at(&self, upstream: &Upstream) -> Option<&'static Provider> {
        let is_chosen = matches!(self, Self::Exchange { .. });
        upstream.owner.filter(|owner| owner.local || is_chosen || upstream.url.provider().is_some())
    }
}

impl Key {
    pub fn all(headers: &HeaderMap, query: Option<&str>) -> Vec<Self> {
        let in_headers = key_headers().flat_map(|name| {
            headers.get_all(name).into_iter().map(move |value| {
                let value = String::from_utf8_lossy(value.as_bytes());
                let without_scheme = value.split_once(' ').map_or(value.trim_start_matches("Bearer"), |(_, key)| key);
                Self { header: Some(name), text: without_scheme.trim().to_owned() }
            })
        });
        let in_query = query_key(query).map(|text| Self { header: None, text: text.to_owned() });
        in_headers.chain(in_query).filter(|key| !key.text.is_empty()).collect()
    }

    /// The name of the provider whose credential it recognisably is.
    fn issuer(&self, headers: &HeaderMap) -> Option<&'static str> {
        if let Some(issuer) = Provider::of_credential(&self.text) {
            return Some(&issuer.name);
        }
        let is_beside_account = self.header == Some("authorization") && headers.contains_key(chatgpt::ACCOUNT);
        let is_login = (is_beside_account && !self.text.starts_with("sk-")) || chatgpt::claims(&self.text).is_some();
        is_login.then_some("openai")
    }

    fn put_in_its_place(&self, key: &str, headers: &mut HeaderMap) {
        let name = self.header.unwrap_or("x-goog-api-key");
        let scheme = if name == "authorization" { "Bearer " } else { "" };
        if let Ok(mut value) = HeaderValue::try_from(format!("{scheme}{key}")) {
            value.set_sensitive(true);
            headers.insert(name, value);
        }
    }
}

fn remove<'a>(
    keys: impl Iterator<Item = &'a Key>,
    owner: &Provider,
    headers: &mut HeaderMap,
    query: &mut Option<String>,
) {
    for key in keys {
        if let Some(name) = key.header {
            headers.remove(name);
        } else if let Some(whole) = query.take() {
            let others: Vec<_> = whole.split('&').filter(|pair| !pair.starts_with("key=")).collect();
            *query = (!others.is_empty()).then(|| others.join("&"));
        }
    }
    if !owner.takes_keys_of("openai") {
        for name in OPENAI_ACCOUNT_HEADERS {
            headers.remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEEPSEEK: &str = "https://api.deepseek.com";
    const OPENAI: &str = "https://api.openai.com/v1";

    /// `request` is a list of headers, and `?` with a query. Returns what is left of it, or `None` if it is refused.
    fn sent(rule: &KeyRule, url: &str, request: &str) -> Option<String> {
        let (headers, query) = request.split_once('?').map_or((request, None), |(start, query)| (start, Some(query)));
        let pairs = headers.split(", ").filter_map(|line| line.split_once(": "));
        let mut headers = pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let mut query = query.map(str::to_owned);
        rule.apply(&Upstream::new("up", url.parse().unwrap()), &mut headers, &mut query).ok()?;
        let lines: Vec<_> =
            headers.iter().map(|(name, value)| format!("{name}: {}", value.to_str().unwrap())).collect();
        Some(lines.join(", ") + &query.map(|query| format!("?{query}")).unwrap_or_default())
    }

    #[test]
    fn a_providers_credential_alone_is_refused_for_another_providers_host() {
        for (url, request) in [
            (DEEPSEEK, "authorization: Bearer sk-ant-oat01-1"),
            (DEEPSEEK, "x-api-key: sk-ant-1, authorization: Bearer"),
            (DEEPSEEK, "x-api-key: sk-ant-1, authorization: bearer  sk-proj-1"),
            (DEEPSEEK, "authorization: Bearer e30.e30.1, chatgpt-account-id: 1"),
            (DEEPSEEK, "authorization: Bearer ya29.1"),
            (DEEPSEEK, "?alt=sse&key=AIza1"),
            (OPENAI, "authorization: Bearer ABSK1"),
            ("https://mine.openai.azure.com", "api-key: sk-proj-1"),
        ] {
            assert_eq!(sent(&KeyRule::NotForeign, url, request), None, "{url} {request}");
        }
    }

    #[test]
    fn it_is_removed_beside_another_credential_and_for_a_server_that_needs_none() {
        for (url, request, left) in [
            (DEEPSEEK, "x-api-key: sk-ant-1, authorization: Bearer sk-1", "authorization: Bearer sk-1"),
            (DEEPSEEK, "x-api-key: sk-1?key=AIza1&alt=sse", "x-api-key: sk-1?alt=sse"),
            ("http://box:11434", "authorization: Bearer e30, chatgpt-account-id: 1", ""),
        ] {
            assert_eq!(sent(&KeyRule::NotForeign, url, request).unwrap(), left);
        }
    }

    #[test]
    fn the_same_company_and_an_unknown_host_get_what_was_sent() {
        for (url, request) in [
            ("https://chatgpt.com/backend-api/codex", "authorization: Bearer e30, chatgpt-account-id: 1"),
            ("https://aiplatform.googleapis.com", "x-goog-api-key: AQ.1"),
            ("https://claude.googleapis.com", "authorization: Bearer ya29.1"),
            ("https://gateway.test", "x-api-key: sk-ant-1"),
            (OPENAI, "authorization: Bearer sk-1"),
        ] {
            assert_eq!(sent(&KeyRule::NotForeign, url, request).unwrap(), request);
        }
    }

    #[test]
    fn an_assumed_provider_gets_only_what_is_recognisably_its_own() {
        let key = "authorization: Bearer sk-1";
        assert_eq!(sent(&KeyRule::OnlyOwn, OPENAI, key), None);
        assert_eq!(sent(&KeyRule::OnlyOwn, "http://127.0.0.1:11434", key).unwrap(), "");
        assert!(sent(&KeyRule::OnlyOwn, OPENAI, "authorization: Bearer sk-proj-1").is_some());
        // No key of DeepSeek's can be recognised, and only an agent's entry for DeepSeek leads to it.
        assert_eq!(sent(&KeyRule::OnlyOwn, DEEPSEEK, key).unwrap(), key);
    }

    #[test]
    fn only_the_stand_in_is_exchanged_for_the_key() {
        let rule = KeyRule::Exchange { stand_in: "stand-in".into(), key: Some("sk-real".into()) };
        for (request, expected) in [
            ("authorization: Bearer stand-in, x-api-key: other, openai-project: 1", "authorization: Bearer sk-real"),
            ("x-api-key: stand-in", "x-api-key: sk-real"),
            ("?key=stand-in", "x-goog-api-key: sk-real"),
            ("x-api-key: guessed", "x-api-key: guessed"),
            ("", ""),
        ] {
            assert_eq!(sent(&rule, DEEPSEEK, request).unwrap(), expected);
        }
        assert_eq!(sent(&rule, DEEPSEEK, "x-api-key: sk-ant-1"), None);
    }
}
