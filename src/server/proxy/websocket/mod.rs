//! Upgrades: Responses over WebSocket is relayed message by message, and everything else is tunnelled.

mod lanes;
mod relay;

use std::{
    num::NonZeroUsize,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use http::{Request, Response, StatusCode, header};
use hyper::{body::Incoming, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use lru::LruCache;
use tracing::debug;

use self::relay::Relay;
use super::{
    Outbound, Proxy,
    error::ProxyError,
    headers::{self, RequestFlags},
    request,
};
use crate::{
    domain::{dialect::Endpoint, digest::Digest},
    services::http::Body,
    util::sync::lock,
};

const FALLBACK_LASTS: Duration = Duration::from_secs(3600);
const MAX_FALLBACKS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// The conversations that have sent a message over the size limit, and so must use HTTP for a while.
pub struct Fallbacks(Mutex<LruCache<Digest, Instant>>);

impl Proxy {
    pub(super) async fn upgrade(
        self: Arc<Self>,
        outbound: Outbound,
        endpoint: Option<Endpoint>,
        flags: RequestFlags,
    ) -> Response<Body> {
        let open_record = self.open_record(&outbound);
        let dialect = outbound.dialect;
        let is_websocket = headers::has_token(&outbound.head.headers, header::UPGRADE, b"websocket");
        let endpoint = endpoint.filter(|endpoint| is_websocket && endpoint.dialect.quirks().has_websocket);
        match self.handshake(outbound, endpoint, flags).await {
            Ok(response) => request::relay(response, &open_record),
            Err(error) => error.respond(dialect, &open_record),
        }
    }

    /// The client's handshake is forwarded as it is, so its key, a refusal and sticky-routing headers all pass through.
    async fn handshake(
        self: &Arc<Self>,
        mut outbound: Outbound,
        endpoint: Option<Endpoint>,
        flags: RequestFlags,
    ) -> Result<Response<Incoming>, ProxyError> {
        if endpoint.is_some() && !outbound.upstream.websocket {
            return Err(ProxyError::UseHttp("the config turns WebSocket off for this upstream"));
        }
        let may_edit = request::reason_not_to_edit(&outbound.upstream, flags).is_none();
        let endpoint = if may_edit { endpoint } else { None };
        if endpoint.is_some() {
            if self.settings.load().policy.needs_history() {
                return Err(ProxyError::UseHttp("replay_recent_images and max_calls_per_image need the whole history"));
            }
            if self.fallbacks.contains(&outbound) {
                return Err(ProxyError::UseHttp(
                    "this conversation is larger than the upstream's WebSocket messages may be",
                ));
            }
            // Compression is not offered, because pixgate must read the messages, and base64 gains little from it.
            outbound.head.headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
        }

        let client = outbound.head.extensions.remove::<OnUpgrade>();
        let mut response = outbound.send(Request::from_parts(outbound.head.clone(), Body::default())).await?;
        if let Some(client) = client
            && response.status() == StatusCode::SWITCHING_PROTOCOLS
        {
            let upstream = hyper::upgrade::on(&mut response);
            let proxy = self.clone();
            self.tasks.spawn(async move {
                let (mut client, mut upstream) = match tokio::try_join!(client, upstream) {
                    Ok((client, upstream)) => (TokioIo::new(client), TokioIo::new(upstream)),
                    Err(error) => return debug!("an upgrade failed: {error}"),
                };
                match endpoint {
                    Some(endpoint) => Relay::run(&proxy, outbound, endpoint, flags, client, upstream).await,
                    None => _ = tokio::io::copy_bidirectional(&mut client, &mut upstream).await,
                }
            });
        }
        Ok(response)
    }
}

impl Default for Fallbacks {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(MAX_FALLBACKS)))
    }
}

impl Fallbacks {
    fn add(&self, handshake: &Outbound) {
        lock(&self.0).put(conversation(handshake), Instant::now());
    }

    fn contains(&self, handshake: &Outbound) -> bool {
        lock(&self.0).get(&conversation(handshake)).is_some_and(|since| since.elapsed() < FALLBACK_LASTS)
    }
}

/// Identifies a conversation by the most specific header that its next handshake will have too.
fn conversation(handshake: &Outbound) -> Digest {
    let identifying_headers = ["thread-id", "session-id", "session_id", "authorization", "api-key"];
    let identifier = identifying_headers.into_iter().find_map(|name| handshake.head.headers.get(name));
    Digest::of_parts(&[handshake.upstream.name.as_bytes(), identifier.map_or(&[], |identifier| identifier.as_bytes())])
}
