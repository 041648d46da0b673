//! Reads the headers that are meant for pixgate, and removes those that must not be forwarded.

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{self, AsHeaderName},
    request::Parts,
};

use crate::{domain::dialect::Dialect, services::http::belongs_to_turn};

/// A request that has this header with the value `off` is not edited.
const OFF_SWITCH: HeaderName = HeaderName::from_static("x-pixgate");

pub const TOKEN: HeaderName = HeaderName::from_static("x-pixgate-token");

/// This response header says what was done to the request's attachments.
pub const REPORT: HeaderName = HeaderName::from_static("x-pixgate-report");

const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authenticate",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Codex, Claude Code and OpenCode mark a subagent's requests with these headers.
const SUBAGENT: [&str; 4] =
    ["x-openai-subagent", "x-codex-parent-thread-id", "x-claude-code-agent-id", "x-parent-session-id"];

/// These headers describe the body, so they would be wrong for an edited one.
const BODY_HEADERS: [&str; 6] =
    ["content-length", "content-encoding", "content-md5", "digest", "content-digest", "repr-digest"];

/// The starts of the names of headers that hold no credential.
const PUBLIC: [&str; 8] = [
    "accept",
    "content-",
    "user-agent",
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
    "x-stainless-",
    "x-codex-",
];

/// What the client's headers say about the request. They are read before pixgate removes its own.
#[derive(Clone, Copy)]
pub struct RequestFlags {
    pub off: bool,
    /// The request is signed with SigV4, which covers the body.
    pub signed: bool,
    pub subagent: bool,
    pub awaits_continue: bool,
}

impl RequestFlags {
    pub fn of(head: &Parts) -> Self {
        let headers = &head.headers;
        Self {
            off: has_token(headers, OFF_SWITCH, b"off"),
            signed: headers.get(header::AUTHORIZATION).is_some_and(|value| value.as_bytes().starts_with(b"AWS4-"))
                || head.uri.query().is_some_and(|query| query.contains("X-Amz-Signature=")),
            subagent: headers.keys().any(|name| SUBAGENT.contains(&name.as_str())),
            awaits_continue: headers.contains_key(header::EXPECT),
        }
    }
}

/// Guesses the dialect from the headers of the client's SDK, for a route that does not show it.
pub fn dialect(headers: &HeaderMap) -> Option<Dialect> {
    Dialect::ALL
        .into_iter()
        .find(|dialect| dialect.quirks().client_header.is_some_and(|name| headers.contains_key(name)))
}

/// The values that may hold a credential, so that a provider's message can be cleared of them. A gateway can have a
/// credential in any header or parameter, so only those that are known to hold none are left out.
pub fn secrets(head: &Parts) -> Vec<HeaderValue> {
    let is_public = |name: &HeaderName| PUBLIC.iter().any(|start| name.as_str().starts_with(start));
    let in_headers = head.headers.iter().filter(|(name, _)| !is_public(name)).map(|(_, value)| value.clone());
    let parameters = head.uri.query().into_iter().flat_map(|query| query.split('&'));
    let in_query = parameters.filter_map(|pair| pair.split_once('=')).filter(|(name, _)| *name != "api-version");
    in_headers.chain(in_query.filter_map(|(_, value)| value.parse().ok())).collect()
}

pub fn prepare_request(headers: &mut HeaderMap) {
    // An offer of cleartext HTTP/2, which Java's client makes unasked, concerns this hop alone.
    let upgrading = has_token(headers, header::CONNECTION, b"upgrade") && !has_token(headers, header::UPGRADE, b"h2c");
    remove_hop_by_hop(headers, upgrading);
    for name in [header::HOST, header::EXPECT, OFF_SWITCH, TOKEN] {
        headers.remove(name);
    }
}

pub fn remove_hop_by_hop(headers: &mut HeaderMap, upgrading: bool) {
    let protocol = if upgrading { headers.get(header::UPGRADE).cloned() } else { None };
    let listed: Vec<_> = tokens(headers, header::CONNECTION).collect();
    let is_hop_by_hop = |name: &str| {
        HOP_BY_HOP.contains(&name) || listed.iter().any(|token| token.eq_ignore_ascii_case(name.as_bytes()))
    };
    for name in headers.keys().filter(|name| is_hop_by_hop(name.as_str())).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
    if let Some(protocol) = protocol {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, protocol);
    }
}

/// Prepares the headers for a body that pixgate wrote, which goes out uncompressed.
pub fn remove_body_headers(headers: &mut HeaderMap) {
    for name in BODY_HEADERS {
        headers.remove(name);
    }
}

/// Prepares the client's headers for a probe, which must not pass for a handshake, a retry or a part of Codex's turn.
pub fn remove_conversation_headers(headers: &mut HeaderMap) {
    remove_hop_by_hop(headers, false);
    for name in headers.keys().filter(|name| belongs_to_turn(name.as_str())).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
}

/// Adds `token` to a list in one header line, which is how Anthropic reads its betas.
pub fn add_token(headers: &mut HeaderMap, name: &'static str, token: &str) {
    let others = tokens(headers, name).filter(|other| *other != token.as_bytes());
    let list = others.chain([token.as_bytes()]).collect::<Vec<_>>().join(&b',');
    if let Ok(list) = HeaderValue::from_bytes(&list) {
        headers.insert(name, list);
    }
}

pub fn has_token(headers: &HeaderMap, name: impl AsHeaderName, token: &[u8]) -> bool {
    tokens(headers, name).any(|own| own.eq_ignore_ascii_case(token))
}

fn tokens(headers: &HeaderMap, name: impl AsHeaderName) -> impl Iterator<Item = &[u8]> {
    headers
        .get_all(name)
        .into_iter()
        .flat_map(|value| value.as_bytes().split(|&byte| byte == b','))
        .map(<[u8]>::trim_ascii)
}
