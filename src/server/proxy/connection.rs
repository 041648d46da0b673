//! Serves one client's connection, in HTTP/1 or in HTTP/2 without TLS. AWS's JavaScript client for Bedrock speaks the
//! latter by default.

use std::{
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use http::{HeaderMap, HeaderValue, Request, Response, Version, header};
use http_body_util::BodyExt;
use hyper::{body::Incoming, service::Service};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::{net::TcpStream, sync::watch, time::timeout};
use tracing::debug;

use super::{Proxy, idle_timeout::IdleTimeout, peer::Peer};
use crate::services::http::{Body, Client};

/// hyper grows a connection's buffer to 400 KB for a large body, and keeps it while the response streams. That is
/// fastest, so this many connections may do it. Later ones get [`SMALL_BUFFER_BYTES`], which is enough for any usual
/// request head.
const MAX_LARGE_BUFFERS: usize = 32;
const SMALL_BUFFER_BYTES: usize = 32 << 10;

const MAX_STREAMS: u32 = 100;

/// How much of one request's body a client may send over HTTP/2 before we read it.
const STREAM_WINDOW_BYTES: u32 = 256 << 10;

/// hyper's default of 16 KiB for HTTP/2 would refuse heads that pass over HTTP/1.
const MAX_HEAD_BYTES: u32 = 128 << 10;

impl Proxy {
    pub(super) async fn serve_connection(self: Arc<Self>, stream: TcpStream) {
        // With Nagle's algorithm, a small event would wait until the previous one was acknowledged.
        let _ = stream.set_nodelay(true);
        let streams = OpenStreams::new(0);
        let handler = Handler {
            proxy: self.clone(),
            peer: Peer::of(&stream).into(),
            streams: streams.clone(),
            http1: OnceLock::new(),
        };
        let builder = self.connection_builder();
        let io = TokioIo::new(IdleTimeout::new(stream, self.client_timeout));
        let mut connection = pin!(builder.serve_connection_with_upgrades(io, handler));
        let closing = self.stopping.run_until_cancelled(until_idle(&streams, self.client_timeout));
        // The set polls its future only when that is woken, and not on every read and write, which would take two locks.
        let mut closing = FuturesUnordered::from_iter([closing]);
        let ended = tokio::select! {
            biased;
            ended = connection.as_mut() => ended,
            _ = closing.next() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Err(error) = ended {
            debug!("a client's connection ended: {error}");
        }
    }

    fn connection_builder(&self) -> auto::Builder<TokioExecutor> {
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().timer(TokioTimer::new()).header_read_timeout(self.client_timeout).auto_date_header(false);
        if self.tasks.len() > MAX_LARGE_BUFFERS {
            builder.http1().max_buf_size(SMALL_BUFFER_BYTES);
        }
        let mut http2 = builder.http2();
        http2.timer(TokioTimer::new()).auto_date_header(false);
        http2.max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEAD_BYTES);
        // The connection's window holds every stream's own, so that a body that waits for memory does not
        // stall the others.
        http2.initial_stream_window_size(STREAM_WINDOW_BYTES);
        http2.initial_connection_window_size(MAX_STREAMS * STREAM_WINDOW_BYTES);
        http2.keep_alive_interval(self.client_timeout).keep_alive_timeout(self.client_timeout);
        builder
    }

    async fn handle_stream(
        self: Arc<Self>,
        peer: Arc<Peer>,
        mut request: Request<Incoming>,
        stream: OpenStream,
    ) -> Result<Response<Body>, h2::Error> {
        copy_authority_to_host(&mut request)?;
        join_cookies(request.headers_mut());
        // A pool counts its users to stay within the provider's limit on streams. Here each stream is one user, until
        // its response ends.
        let client = self.pools.join();
        let response = self.handle(client.clone(), peer, request).await;
        Ok(response.map(|body| {
            Body::boxed(body.map_err(move |error| {
                let _held_by_the_body = (&client, &stream);
                error
            }))
        }))
    }
}

struct Handler {
    proxy: Arc<Proxy>,
    peer: Arc<Peer>,
    streams: OpenStreams,
    /// An HTTP/1 connection counts as one stream from its first request on, since hyper closes it when it is idle.
    http1: OnceLock<(Arc<Client>, OpenStream)>,
}

impl Service<Request<Incoming>> for Handler {
    type Response = Response<Body>;
    type Error = h2::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, h2::Error>>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        let (proxy, peer) = (self.proxy.clone(), self.peer.clone());
        if request.version() == Version::HTTP_2 {
            return proxy.handle_stream(peer, request, OpenStream::new(&self.streams)).boxed();
        }
        let (client, _) = self.http1.get_or_init(|| (proxy.pools.join(), OpenStream::new(&self.streams)));
        proxy.handle(client.clone(), peer, request).map(Ok).boxed()
    }
}

/// The number of a connection's streams whose response has not ended.
type OpenStreams = watch::Sender<usize>;

/// Counts as one of the [`OpenStreams`] until it is dropped.
struct OpenStream(OpenStreams);

impl OpenStream {
    fn new(streams: &OpenStreams) -> Self {
        streams.send_modify(|count| *count += 1);
        Self(streams.clone())
    }
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

/// Completes once the connection has had no stream for `limit`. Pings find only a client that is gone.
async fn until_idle(streams: &OpenStreams, limit: Duration) {
    let mut count = streams.subscribe();
    while timeout(limit, count.wait_for(|&open| open > 0)).await.is_ok() {
        let _ = count.wait_for(|&open| open == 0).await;
    }
}

/// The access checks read `Host`. A request in which that differs from `:authority` is malformed (RFC 9113, section
/// 8.3.1).
fn copy_authority_to_host(request: &mut Request<Incoming>) -> Result<(), h2::Reason> {
    let Some(authority) = request.uri().authority() else { return Ok(()) };
    let authority = HeaderValue::from_str(authority.as_str()).map_err(|_| h2::Reason::PROTOCOL_ERROR)?;
    match request.headers_mut().insert(header::HOST, authority.clone()) {
        Some(host) if !host.as_bytes().eq_ignore_ascii_case(authority.as_bytes()) => Err(h2::Reason::PROTOCOL_ERROR),
        _ => Ok(()),
    }
}

/// HTTP/2 may split `Cookie` into several fields, while an HTTP/1 upstream expects one (RFC 9113, section 8.2.3).
fn join_cookies(headers: &mut HeaderMap) {
    let cookies: Vec<_> = headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&cookies.join(&b"; "[..]))
    {
        headers.insert(header::COOKIE, joined);
    }
}
