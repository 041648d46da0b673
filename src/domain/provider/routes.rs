//! Finds the URL for a request on a provider that serves some dialects under base URLs of their own.

use http::Uri;

use super::{BaseUrl, Provider, Upstream, base_url::strip_segments};
use crate::domain::dialect::Dialect;

impl Upstream {
    /// Builds the URL for a client's `path` and `query`. `dialect` tells which SDK the client uses, if known.
    pub fn join(&self, path: &str, query: Option<&str>, dialect: Option<Dialect>) -> Result<Uri, http::Error> {
        match self.other_route(path) {
            Some((url, rest)) => url.join(rest, query, dialect),
            None => self.url.join(path, query, dialect),
        }
    }

    /// Returns the base URL and the rest of `path`, if the provider serves `path` under one of its `routes`.
    fn other_route<'a>(&self, path: &'a str) -> Option<(BaseUrl, &'a str)> {
        let Provider { url: usual, routes, .. } = self.owner?;
        routes.iter().find_map(|(&dialect, route)| {
            let url = self.url.moved(&usual.as_ref()?.parse().ok()?, route)?;
            let rest = strip_segments(path, url.path()).or_else(|| strip_segments(path, route));
            Some((url, rest.or(calls(dialect, path).then_some(path))?))
        })
    }
}

/// Whether `path` is the dialect's own, or one below it, with nothing but a version before it.
fn calls(dialect: Dialect, path: &str) -> bool {
    strip_segments(path.trim_start_matches("/v1"), dialect.path("").trim_start_matches("/v1")).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::dialect::Endpoint;

    fn joined(upstream: &Upstream, path: &str) -> String {
        let dialect = Endpoint::of_path(path).map(|endpoint| endpoint.dialect);
        upstream.join(path, None, dialect).unwrap().path().to_owned()
    }

    #[test]
    fn each_dialect_goes_where_the_providers_documentation_has_it() {
        for (name, path, expected) in [
            ("deepseek", "/v1/messages", "/anthropic/v1/messages"),
            ("deepseek", "/v1/messages/count_tokens", "/anthropic/v1/messages/count_tokens"),
            ("deepseek", "/anthropic/v1/messages", "/anthropic/v1/messages"),
            ("deepseek", "/v1/responses", "/v1/responses"),
            ("deepseek", "/v1/models", "/v1/models"),
            ("moonshot", "/v1/messages", "/anthropic/v1/messages"),
            ("moonshot", "/anthropic/v1/messages", "/anthropic/v1/messages"),
            ("zai", "/v1/chat/completions", "/api/paas/v4/chat/completions"),
            ("zai", "/v1/messages", "/api/anthropic/v1/messages"),
            ("zai", "/v1/responses", "/api/v1/responses"),
            ("zai", "/api/v1/responses", "/api/v1/responses"),
            ("dashscope", "/v1/v1/messages", "/apps/anthropic/v1/messages"),
            ("dashscope", "/responses", "/compatible-mode/v1/responses"),
            ("openrouter", "/v1/messages", "/api/v1/messages"),
            ("gemini", "/v1/chat/completions", "/v1beta/openai/chat/completions"),
            ("gemini", "/v1beta/openai/chat/completions", "/v1beta/openai/chat/completions"),
            ("gemini", "/v1alpha/openai/chat/completions", "/v1alpha/openai/chat/completions"),
            ("gemini", "/v1beta/models/m:generateContent", "/v1beta/models/m:generateContent"),
        ] {
            let upstream = Upstream::built_in(Provider::named(name).unwrap()).unwrap();
            assert_eq!(joined(&upstream, path), expected, "{name} {path}");
        }
    }

    #[test]
    fn a_url_of_the_users_own_gets_a_route_once_and_only_if_it_is_like_the_providers() {
        for (name, url, expected) in [
            ("up", "https://api.deepseek.com/v1", "/anthropic/v1/messages"),
            ("up", "https://api.deepseek.com/anthropic", "/anthropic/v1/messages"),
            ("up", "https://api.deepseek.com/anthropic/v1", "/anthropic/v1/messages"),
            ("up", "https://open.bigmodel.cn/api/paas/v4", "/api/anthropic/v1/messages"),
            ("up", "https://dashscope.aliyuncs.com/api/v2/apps/claude-code", "/api/v2/apps/claude-code/v1/messages"),
            ("up", "https://gateway.test/v1", "/v1/messages"),
            ("moonshot", "https://mirror.test/kimi/v1", "/kimi/anthropic/v1/messages"),
            ("zai", "https://mirror.test", "/api/anthropic/v1/messages"),
        ] {
            let upstream = Upstream::new(name, url.parse().unwrap());
            assert_eq!(joined(&upstream, "/v1/messages"), expected, "{url}");
            // pixgate's own requests start from the path that was sent.
            assert_eq!(joined(&upstream, expected), expected, "{url}");
        }
    }
}
