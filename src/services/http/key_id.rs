//! Tells one client's credentials from another's.

use super::Credentials;
use crate::domain::provider::KeyId;

/// A header or parameter holds a credential, or chooses the account whose rights apply, if its name ends in one of these words.
const LAST_WORDS: [&str; 12] = [
    "authorization",
    "auth",
    "key",
    "apikey",
    "token",
    "secret",
    "organization",
    "project",
    "account-id",
    "workspace-id",
    "client-id",
    "provider",
];

impl Credentials {
    /// It is `None` in a dry run. One key has one id, whichever header carries it.
    pub fn key_id(&self) -> Option<KeyId> {
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let parameters = self.query.split(['?', '&']).filter_map(|pair| pair.split_once('='));
        let all = headers.chain(parameters.map(|(name, value)| (name, value.as_bytes())));
        let values = all.filter(|(name, _)| identifies_client(&name.to_ascii_lowercase())).map(|(_, value)| value);
        let keys = values.map(|value| value.strip_prefix(b"Bearer ").unwrap_or(value));
        (!self.dry_run).then(|| KeyId::of(keys.collect()))
    }
}

fn identifies_client(name: &str) -> bool {
    let is_last = |word| name.strip_suffix(word).is_some_and(|start| start.is_empty() || start.ends_with(['-', '_']));
    // These differ between one client's requests.
    let varies = ["idempotency", "cache", "session"].iter().any(|word| name.contains(word));
    LAST_WORDS.into_iter().any(is_last) && !varies
}

#[cfg(test)]
mod tests {
    use http::Request;

    use super::*;
    use crate::domain::{dialect::Dialect, provider::Upstream};

    fn id(query: &str, headers: &[(&str, &str)]) -> Option<KeyId> {
        let request = Request::post(format!("http://localhost/v1/messages{query}"));
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        Credentials::of_client(Upstream::nowhere().into(), Dialect::Chat, &request.body(()).unwrap().into_parts().0)
            .key_id()
    }

    #[test]
    fn only_credentials_and_accounts_change_the_id() {
        let key = ("authorization", "Bearer one");
        let plain = id("", &[key]);
        for query in ["?key=one", "?region=eu&api_key=one", "?apiKey=one"] {
            assert_eq!(id(query, &[]), plain, "{query}");
        }
        assert_eq!(id("", &[("x-api-key", "one"), ("x-idempotency-key", "7"), ("x-request-id", "8")]), plain);
        for name in ["x-portkey-virtual-key", "cf-aig-authorization", "openai-project", "chatgpt-account-id"] {
            assert_ne!(id("", &[key, (name, "other")]), plain, "{name}");
        }
        assert_ne!(id("", &[("authorization", "Bearer two")]), plain);
        assert_eq!(id("", &[]), Some(KeyId::NONE));
    }
}
