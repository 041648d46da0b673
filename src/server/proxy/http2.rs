//! Serves a client that speaks HTTP/2 without TLS, as AWS's JavaScript client for Bedrock does by default.

use std::{io::Cursor, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use http::{HeaderMap, HeaderValue, Request, Response, header};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http2, service::Service};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    io::{self, AsyncReadExt},
    net::TcpStream,
    sync::watch,
    time::timeout,
};

use super::{Proxy, idle_timeout::IdleTimeout, peer::Peer};
use crate::services::http::Body;

const MAX_STREAMS: u32 = 100;

/// How much of one request's body a client may send before we read it.
const STREAM_WINDOW_BYTES: u32 = 256 << 10;

/// hyper's default of 16 KiB would refuse heads that pass over HTTP/1.
const MAX_HEAD_BYTES: u32 = 128 << 10;

impl Proxy {
    /// `already_read` is the start of the connection, which was read in the attempt to parse it as HTTP/1.
    pub(super) async fn serve_http2(
        self: Arc<Self>,
        stream: IdleTimeout<TcpStream>,
        already_read: Bytes,
        peer: Arc<Peer>,
    ) -> hyper::Result<()> {
        let (reader, writer) = io::split(stream);
        let io = TokioIo::new(io::join(Cursor::new(already_read).chain(reader), writer));

        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).auto_date_header(false);
        builder.max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEAD_BYTES);
        // The connection's window holds every stream's own, so that a body that waits for memory does not
        // stall the others.
        builder.initial_stream_window_size(STREAM_WINDOW_BYTES);
        builder.initial_connection_window_size(MAX_STREAMS * STREAM_WINDOW_BYTES);
        builder.keep_alive_interval(self.client_timeout).keep_alive_timeout(self.client_timeout);

        let streams = OpenStreams::new(0);
        let handler = StreamHandler { proxy: self.clone(), peer, streams: streams.clone() };
        let mut connection = Box::pin(builder.serve_connection(io, handler));
        tokio::select! {
            ended = connection.as_mut() => return ended,
            () = self.stopping.cancelled() => {}
            () = until_idle(&streams, self.client_timeout) => {}
        }
        connection.as_mut().graceful_shutdown();
        connection.await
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

struct StreamHandler {
    proxy: Arc<Proxy>,
    peer: Arc<Peer>,
    streams: OpenStreams,
}

impl Service<Request<Incoming>> for StreamHandler {
    type Response = Response<Body>;
    type Error = h2::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, h2::Error>>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        self.proxy.clone().handle_stream(self.peer.clone(), request, OpenStream::new(&self.streams)).boxed()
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
    while timeout(limit, count.changed()).await.is_ok() || *count.borrow() > 0 {}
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
