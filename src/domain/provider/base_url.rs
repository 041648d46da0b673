//! An upstream's base URL, as its SDK would be given it, and the rules for joining a client's path to it.

use std::{fmt, net::IpAddr, str::FromStr};

use http::{
    Uri,
    uri::{Authority, Scheme},
};

use super::Provider;
use crate::domain::dialect::Dialect;

const EXPECTED: &str = "expected a URL that starts with http:// or https://, such as https://api.openai.com/v1";

#[derive(Clone, PartialEq, Eq)]
pub struct BaseUrl {
    scheme: Scheme,
    authority: Authority,
    /// The path has no final slash.
    path: String,
    /// The query may hold an API key, so it is never shown.
    query: Option<String>,
}

impl BaseUrl {
    /// RFC 2606 reserves the name `invalid`, so it never resolves.
    pub(super) fn nowhere() -> Self {
        Self { scheme: Scheme::HTTP, authority: Authority::from_static("invalid"), path: String::new(), query: None }
    }

    /// Also accepts an address without a scheme, and a port alone. A host that may be on the internet gets HTTPS, so
    /// that no key crosses it in the clear.
    pub fn parse_typed(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        if let Ok(port) = text.trim_start_matches(':').parse::<u16>() {
            return format!("http://127.0.0.1:{port}").parse();
        }
        if text.contains("://") {
            return text.parse();
        }
        let url: Self = format!("https://{text}").parse().map_err(|_| EXPECTED)?;
        let host = url.authority.host();
        let port = url.authority.port_u16();
        // A single word is more likely a misspelled name than a host, and `http:/host` is a misspelled scheme.
        if port.is_none() && !host.contains(['.', '[']) && !is_loopback(host) {
            return Err(EXPECTED);
        }
        let scheme = if is_private(host) && port != Some(443) { Scheme::HTTP } else { Scheme::HTTPS };
        Ok(Self { scheme, ..url })
    }

    /// Builds the upstream URL for a client's `path` and `query`. `dialect` tells which SDK the client uses, if known.
    pub fn join(&self, path: &str, query: Option<&str>, dialect: Option<Dialect>) -> Result<Uri, http::Error> {
        let (base, rest) = self.parts_to_join(path, dialect);
        let mut target = format!("{base}{rest}");
        let queries =
            [query, self.query.as_deref().filter(|base_query| query.is_none_or(|query| !query.contains(base_query)))];
        for (query, separator) in queries.into_iter().flatten().zip(['?', '&']) {
            target.push(separator);
            target.push_str(query);
        }
        Uri::builder().scheme(self.scheme.clone()).authority(self.authority.clone()).path_and_query(target).build()
    }

    /// Returns the start of the base path and the end of `path` that together name the resource.
    fn parts_to_join<'a>(&'a self, path: &'a str, dialect: Option<Dialect>) -> (&'a str, &'a str) {
        // An SDK that adds the version itself sends it twice if its base URL also has one, as in `/v1/v1/messages`.
        let path = path
            .strip_prefix("/v1")
            .filter(|rest| rest.split('/').nth(1).is_some_and(is_version) && rest.starts_with('/'))
            .unwrap_or(path);
        if strip_segments(path, &self.path).is_some() {
            return ("", path);
        }
        let (root, version) = self.path.rsplit_once('/').filter(|(_, last)| is_version(last)).unzip();
        // Ollama, LM Studio and llama.cpp keep their own routes beside /v1, not under it.
        if version == Some("v1") && (path.starts_with("/api/") || path == "/props") {
            return (root.unwrap_or_default(), path);
        }
        let adds_version = dialect.is_some_and(|dialect| dialect.quirks().sdk_adds_version);
        match path.split('/').nth(1).filter(|first| is_version(first)) {
            Some("v1") if version.is_some() || !adds_version => (&self.path, &path["/v1".len()..]),
            Some(_) => (root.unwrap_or(&self.path), path),
            None => (&self.path, path),
        }
    }

    /// Turns a base URL like `usual` into the one with the path `route` on the same server, or returns `None` if it is
    /// neither. What a mirror has put before the path stays.
    pub(super) fn moved(&self, usual: &Self, route: &str) -> Option<Self> {
        let own = without_version(&self.path);
        let root = [without_version(route), without_version(&usual.path), ""]
            .into_iter()
            .find_map(|end| own.strip_suffix(end).filter(|_| !end.is_empty() || own.is_empty() || usual.is_bare()))?;
        Some(Self { path: format!("{root}{route}"), ..self.clone() })
    }

    /// Whether the path holds no more than a version.
    fn is_bare(&self) -> bool {
        without_version(&self.path).is_empty()
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// The URL without `segment` and what follows it in the path, if that is there.
    pub fn outside(&self, segment: &str) -> Self {
        let path = self.path.rsplit_once(segment).map_or(self.path.as_str(), |(before, _)| before);
        Self { path: path.to_owned(), ..self.clone() }
    }

    pub fn provider(&self) -> Option<&'static Provider> {
        let default_port = if self.scheme == Scheme::HTTPS { 443 } else { 80 };
        Provider::at(self.authority.host(), self.authority.port_u16().unwrap_or(default_port))
    }

    /// The host, with the port if the URL has one.
    pub fn authority(&self) -> &str {
        self.authority.as_str()
    }

    pub fn is_loopback(&self) -> bool {
        is_loopback(self.authority.host())
    }

    pub fn has_query(&self) -> bool {
        self.query.is_some()
    }

    pub fn same_origin(&self, other: &Self) -> bool {
        self.scheme == other.scheme && self.authority == other.authority
    }
}

/// Whether `host`, as a URL writes it, is this machine.
pub fn is_loopback(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']).to_ascii_lowercase();
    let address = host.parse::<IpAddr>().map(|address| address.to_canonical());
    address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
        || host == "localhost"
        || host.ends_with(".localhost")
}

/// Whether `host` is this machine or on a private network.
fn is_private(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']).to_ascii_lowercase();
    is_loopback(&host)
        || match host.parse() {
            Ok(IpAddr::V4(address)) => address.is_private(),
            Ok(IpAddr::V6(address)) => address.is_unique_local(),
            Err(_) => !host.contains('.') || [".local", ".internal", ".lan"].iter().any(|end| host.ends_with(end)),
        }
}

fn without_version(path: &str) -> &str {
    path.rsplit_once('/').filter(|(_, last)| is_version(last)).map_or(path, |(root, _)| root)
}

pub(super) fn strip_segments<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether `segment` is an API version, such as `v1`, `v4` or `v1beta`.
fn is_version(segment: &str) -> bool {
    let rest = segment.strip_prefix('v').unwrap_or_default();
    rest.starts_with(|first: char| first.is_ascii_digit()) && rest.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

impl FromStr for BaseUrl {
    /// The message never quotes the URL, which may hold an API key.
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let uri: Uri = text.trim().parse().map_err(|_| EXPECTED)?;
        let scheme = uri.scheme().filter(|scheme| [Scheme::HTTP, Scheme::HTTPS].contains(scheme)).ok_or(EXPECTED)?;
        let authority = uri.authority().filter(|authority| !authority.host().is_empty()).ok_or(EXPECTED)?;
        if authority.as_str().contains('@') {
            return Err("a user name or password in the URL is not supported; clients send their own credentials");
        }
        if authority.port_u16().is_none() && authority.as_str() != authority.host() {
            return Err("the URL's port is not a number up to 65535");
        }
        let path = uri.path().trim_end_matches('/').to_owned();
        Ok(Self { scheme: scheme.clone(), authority: authority.clone(), path, query: uri.query().map(str::to_owned) })
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.authority, self.path)
    }
}

impl fmt::Debug for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::dialect::Endpoint;

    #[test]
    fn a_path_joins_the_base_url_as_the_sdk_would_join_it() {
        for (base, path, joined) in [
            ("", "/v1/chat/completions", "/v1/chat/completions"),
            ("/v1/", "/v1/chat/completions", "/v1/chat/completions"),
            ("/v1", "/chat/completions", "/v1/chat/completions"),
            ("/api/paas/v4", "/v1/chat/completions", "/api/paas/v4/chat/completions"),
            ("/v1beta/openai", "/v1/chat/completions", "/v1beta/openai/chat/completions"),
            ("/backend-api/codex", "/v1/responses", "/backend-api/codex/responses"),
            ("/backend-api/codex", "/backend-api/codex/responses", "/backend-api/codex/responses"),
            ("/anthropic", "/v1/messages", "/anthropic/v1/messages"),
            ("/api/v1", "/v1/messages", "/api/v1/messages"),
            ("/gateway", "/v1/models/m:generateContent", "/gateway/v1/models/m:generateContent"),
            ("/v1", "/v1beta/models/m:generateContent", "/v1beta/models/m:generateContent"),
            ("/v1", "/api/chat", "/api/chat"),
            ("/api", "/apiary", "/api/apiary"),
        ] {
            let url: BaseUrl = format!("http://host{base}").parse().unwrap();
            let dialect = Endpoint::of_path(path).map(|endpoint| endpoint.dialect);
            assert_eq!(url.join(path, None, dialect).unwrap().path(), joined, "{base} + {path}");
        }
    }

    #[test]
    fn a_base_urls_query_is_sent_but_never_shown() {
        let url: BaseUrl = "https://host/v1?key=secret".parse().unwrap();
        assert_eq!(url.join("/models", Some("a=1"), None).unwrap(), "https://host/v1/models?a=1&key=secret");
        assert_eq!(format!("{url} {url:?}"), "https://host/v1 https://host/v1");
    }

    #[test]
    fn a_typed_address_gets_plain_http_only_on_a_private_network() {
        for (typed, url) in [
            ("8080", "http://127.0.0.1:8080"),
            (":8080", "http://127.0.0.1:8080"),
            (" LocalHost:8080/v1/ ", "http://LocalHost:8080/v1"),
            ("[::1]:1234", "http://[::1]:1234"),
            ("192.168.1.5:11434", "http://192.168.1.5:11434"),
            ("gpu-box:8000", "http://gpu-box:8000"),
            ("host.docker.internal:11434", "http://host.docker.internal:11434"),
            ("gateway.internal:443", "https://gateway.internal:443"),
            ("api.deepseek.com", "https://api.deepseek.com"),
            ("example.com:8080/v1", "https://example.com:8080/v1"),
            ("203.0.113.7:8080", "https://203.0.113.7:8080"),
            ("http://example.com", "http://example.com"),
        ] {
            assert_eq!(BaseUrl::parse_typed(typed).unwrap().to_string(), url);
        }
        for typed in ["olama", "http:/host", "http//host", "/v1", "99999", "user@host.com", ""] {
            assert!(BaseUrl::parse_typed(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn what_is_no_base_url_is_refused() {
        for text in ["localhost:8080", "ftp://host", "http://", "http://user:word@host", "http://host:99999", "/v1"] {
            assert!(text.parse::<BaseUrl>().is_err(), "{text}");
        }
    }
}
