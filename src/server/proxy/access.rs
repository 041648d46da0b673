//! Access control for the proxy and the inspector, by token, user, `Host` and `Origin`.

use http::{HeaderMap, header, uri::Authority};
use serde::{Deserialize, Serialize};

use super::{error::ProxyError, headers, peer::Peer};
use crate::{
    domain::provider::is_loopback,
    server::{admin, admin::Page},
};

/// The token may come at the start of the path, because most agents can be given only a base URL.
const TOKEN_PATH: &str = "/_pixgate/key/";

/// Containers reach their host under these names.
const CONTAINER_HOSTS: [&str; 3] = ["host.docker.internal", "host.containers.internal", "host.lima.internal"];

/// Desktop apps are recognized by their scheme, but Tauri apps on Windows use these web origins.
const APP_ORIGINS: [&str; 2] = ["http://tauri.localhost", "https://tauri.localhost"];

/// The config's `access` section.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AccessSettings {
    pub token: Option<String>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    /// Whether the proxy's own user needs the token only for the inspector. Only `pixgate run` sets this.
    #[serde(skip)]
    pub admits_own_user: bool,
}

impl AccessSettings {
    /// Returns the path that carries the token in a base URL, which is empty if no token is set.
    pub fn path_prefix(&self) -> String {
        self.token.as_ref().map(|token| format!("{TOKEN_PATH}{token}")).unwrap_or_default()
    }

    /// Checks that the request is allowed, and returns its path without the token. `on_loopback` says whether the
    /// proxy listens on a loopback address.
    pub(super) async fn admit<'a>(
        &self,
        path: &'a str,
        headers: &HeaderMap,
        on_loopback: bool,
        peer: &Peer,
    ) -> Result<&'a str, ProxyError> {
        let (token_in_path, path) = split_token(path);
        let page = admin::page(path);
        if page == Some(Page::Health) {
            return Ok(path);
        }
        let text = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let host = text(header::HOST);
        // In a DNS rebinding attack, a web page's own name resolves to 127.0.0.1, and only `Host` shows that.
        if on_loopback && let Some(host) = &host {
            self.check_host(host)?;
        }
        if let Some(origin) = text(header::ORIGIN) {
            let own_page =
                page.is_some() && origin.split_once("://").map(|(_, authority)| authority) == host.as_deref();
            if !own_page && !self.allows_origin(&origin) {
                return Err(ProxyError::ForeignOrigin(origin.into_owned()));
            }
        }

        if page == Some(Page::Metrics) {
            return Ok(path);
        }
        let offered = token_in_path.map(str::as_bytes).or_else(|| Some(headers.get(headers::TOKEN)?.as_bytes()));
        match &self.token {
            // The hashes are compared, because `blake3::Hash` does that in constant time.
            Some(token) if offered.map(blake3::hash) != Some(blake3::hash(token.as_bytes())) => {
                let needs_none =
                    self.admits_own_user && page.is_none() && Box::pin(peer.is_own_user()).await != Some(false);
                if needs_none { Ok(path) } else { Err(ProxyError::NoToken) }
            }
            None if page.is_some() && !on_loopback => Err(ProxyError::InspectorClosed),
            None if page.is_some() && Box::pin(peer.is_own_user()).await != Some(true) => Err(ProxyError::OtherUser),
            _ => Ok(path),
        }
    }

    fn check_host(&self, host: &str) -> Result<(), ProxyError> {
        let authority = host.parse::<Authority>().ok();
        let name = authority.as_ref().map_or(host, Authority::host);
        let listed = self.allowed_hosts.iter().map(String::as_str).chain(CONTAINER_HOSTS);
        let allowed = is_loopback(name)
            || listed.into_iter().any(|entry| entry.eq_ignore_ascii_case(name) || entry == host || entry == "*");
        if allowed { Ok(()) } else { Err(ProxyError::ForeignHost(name.to_owned())) }
    }

    /// Any scheme other than http and https belongs to a desktop app, and is allowed. `null` is not, because a
    /// sandboxed web page sends it.
    fn allows_origin(&self, origin: &str) -> bool {
        let is_app = origin
            .split_once("://")
            .is_some_and(|(scheme, _)| !["http", "https"].iter().any(|web| scheme.eq_ignore_ascii_case(web)));
        let mut listed = self.allowed_origins.iter().map(|entry| entry.trim_end_matches('/')).chain(APP_ORIGINS);
        is_app || listed.any(|entry| entry.eq_ignore_ascii_case(origin) || entry == "*")
    }
}

/// Splits `/_pixgate/key/TOKEN/rest` into the token and `/rest`. Any other path has no token.
fn split_token(path: &str) -> (Option<&str>, &str) {
    let Some(rest) = path.strip_prefix(TOKEN_PATH) else { return (None, path) };
    match rest.find('/') {
        Some(slash) => (Some(&rest[..slash]), &rest[slash..]),
        None => (Some(rest), "/"),
    }
}
